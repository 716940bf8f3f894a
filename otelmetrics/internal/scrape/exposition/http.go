package exposition

import (
	"io"
	"mime"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

// Serve answers a scrape in the format and the compression that it asks for. For gathered, see [Exposer.Snapshot].
func (e *Exposer) Serve(w http.ResponseWriter, r *http.Request, gathered func() []*dto.MetricFamily) {
	format := e.negotiateFormat(r.Header)
	snapshot := e.Snapshot(format.ToEscapingScheme(), gathered)
	if r.URL != nil {
		if names := r.URL.Query()["name[]"]; len(names) > 0 {
			snapshot.keep(names, format.ToEscapingScheme())
		}
	}
	w.Header().Add("Vary", "Accept")
	w.Header().Add("Vary", "Accept-Encoding")
	w.Header().Set("Content-Type", string(format))
	var body io.Writer = w
	// Middleware that has named an encoding compresses by itself.
	if encoding := negotiateEncoding(r.Header); compressors[encoding] != nil && w.Header().Get("Content-Encoding") == "" {
		w.Header().Set("Content-Encoding", encoding)
		c := compressors[encoding].Get().(compressor)
		c.Reset(w)
		defer func() {
			_ = c.Close() // see below
			c.Reset(nil)
			compressors[encoding].Put(c)
		}()
		body = c
	}
	_ = snapshot.write(body, format) // it fails only if the client has gone, and then there is nobody to tell
}

var (
	formats     = expfmt.DefaultOpenMetricsAcceptedFormats()
	textFormats = []expfmt.Format{expfmt.FmtOpenMetrics_1_0_0, expfmt.FmtText_1_0_0}
)

// negotiateFormat is expfmt's choice, but for one case. Prometheus says that it takes UTF-8 names only
// beside the text formats that it accepts. If that did not count for protobuf, a translation that keeps such
// names would give underscores as soon as native histograms or start times are turned on.
func (e *Exposer) negotiateFormat(header http.Header) expfmt.Format {
	format := expfmt.NegotiateAccept(header, formats...)
	if e.config.Translation.ShouldEscape() || format.FormatType() != expfmt.TypeProtoDelim || protobufEscaping.MatchString(header.Get("Accept")) {
		return format
	}
	return format.WithEscapingScheme(expfmt.NegotiateAccept(header, textFormats...).ToEscapingScheme())
}

var protobufEscaping = regexp.MustCompile(`protobuf[^,]*escaping=`)

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// compressors favour speed, since a scrape repeats itself so much that a higher level gains little.
// Their constructors fail only for an option that is out of range.
var compressors = map[string]*sync.Pool{
	"gzip": {New: func() any {
		c, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
		return c
	}},
	"zstd": {New: func() any {
		c, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(128<<10))
		return c
	}},
}

// negotiateEncoding returns the first of the encodings that we have and the client rates highest.
func negotiateEncoding(header http.Header) string {
	best, bestQuality := "identity", 0.0
	for offer := range strings.SplitSeq(strings.Join(header.Values("Accept-Encoding"), ","), ",") {
		encoding, params, err := mime.ParseMediaType(offer)
		quality := 1.0
		if q, ok := params["q"]; ok {
			quality, err = strconv.ParseFloat(q, 64)
		}
		if err == nil && quality > bestQuality && (compressors[encoding] != nil || encoding == "identity") {
			best, bestQuality = encoding, quality
		}
	}
	return best
}
