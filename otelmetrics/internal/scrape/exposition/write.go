package exposition

import (
	"bytes"
	"io"
	"sync"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// flushSize is how much of a response is held before it is written.
const flushSize = 64 << 10

// output is a buffer that its users append to directly.
type output struct {
	to  io.Writer
	buf []byte
	err error
}

var buffers = sync.Pool{New: func() any { return new([2 * flushSize]byte) }}

// flush writes the buffer if it has at least size bytes. It reports whether the client still reads.
func (o *output) flush(size int) bool {
	if len(o.buf) >= size {
		if o.err == nil {
			_, o.err = o.to.Write(o.buf)
		}
		o.buf = o.buf[:0]
	}
	return o.err == nil
}

// write writes the snapshot, and returns the first error of w.
func (s *Snapshot) write(w io.Writer, format expfmt.Format) error {
	room := buffers.Get().(*[2 * flushSize]byte)
	defer buffers.Put(room)
	out, typ := &output{to: w, buf: room[:0]}, format.FormatType()
	text := textWriter{output: out, namer: s.namer, openMetrics: typ == expfmt.TypeOpenMetrics}
	for _, e := range s.entries {
		switch {
		case e.gathered != nil:
			s.encode(out, e.gathered, format)
		case typ == expfmt.TypeTextPlain || typ == expfmt.TypeOpenMetrics:
			text.family(e.own)
		case typ == expfmt.TypeProtoDelim:
			s.exposer.converter.writeDelimited(out, e.own)
		default: // the forms of protobuf for people to read
			s.encode(out, s.exposer.converter.family(e.own), format)
		}
		if !out.flush(flushSize) {
			return out.err
		}
	}
	if text.openMetrics {
		out.buf = append(out.buf, "# EOF\n"...)
	}
	out.flush(1)
	return out.err
}

// encode writes the whole of a family, whose names are escaped already, or none of it.
func (s *Snapshot) encode(out *output, family *dto.MetricFamily, format expfmt.Format) {
	buf := bytes.NewBuffer(out.buf)
	if err := expfmt.NewEncoder(buf, format.WithEscapingScheme(model.NoEscaping)).Encode(family); err != nil {
		var found problems
		found.add("format", family.GetName(), "metric %q is left out: %w", family.GetName(), err)
		s.exposer.report(found)
		return
	}
	out.buf = buf.Bytes()
}
