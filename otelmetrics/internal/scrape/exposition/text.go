package exposition

import (
	"math"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
)

// textWriter writes Prometheus text or OpenMetrics 1.0, and spells them as expfmt does.
type textWriter struct {
	*output
	openMetrics bool
	found       *problems

	labels []byte // of the current series
	bounds []float64
	les    [][]byte // the end of each bucket's labels, for bounds and +Inf
}

func (w *textWriter) family(e *entry) {
	v := e.own
	w.header(e, &v.help, nil)
	if v.typ == dto.MetricType_HISTOGRAM {
		w.histograms(v)
		return
	}
	var room [128]byte
	start := appendStart(room[:0], v.name)
	withExemplars := w.openMetrics && v.exemplars != nil
	b := w.buf // a local, since each store to w.buf costs the garbage collector's barrier
	for slot, value := range v.values {
		b = w.appendFloat(closeLabels(v.table.appendLabels(append(b, start...), slot)), value)
		if withExemplars {
			if exemplars := v.exemplars[slot]; len(exemplars) > 0 {
				b = w.appendExemplar(b, &exemplars[len(exemplars)-1])
			}
		}
		if b = append(b, '\n'); len(b) >= flushSize {
			if w.buf = b; !w.flush(flushSize) {
				return
			}
			b = w.buf
		}
	}
	w.buf = b
}

var (
	helpEscaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	typeNames   = map[dto.MetricType]string{
		dto.MetricType_COUNTER: "counter", dto.MetricType_GAUGE: "gauge", dto.MetricType_UNTYPED: "untyped",
		dto.MetricType_SUMMARY: "summary", dto.MetricType_HISTOGRAM: "histogram", dto.MetricType_GAUGE_HISTOGRAM: "histogram",
	}
)

func (w *textWriter) header(e *entry, help, unit *string) {
	name, typ, escape := e.name, typeNames[e.typ], helpEscaper
	if w.openMetrics {
		escape = escaper
		switch base, cut := e.openMetricsName(); {
		case cut && !e.baseTaken:
			name = base
		case cut: // Its samples keep their name, and the other family keeps its type.
			typ, unit = "unknown", nil
		case e.typ == dto.MetricType_COUNTER || e.typ == dto.MetricType_UNTYPED:
			typ = "unknown"
		case e.typ == dto.MetricType_GAUGE_HISTOGRAM:
			typ = "gaugehistogram"
		}
	}
	if help != nil {
		w.comment("# HELP ", name, escape.Replace(*help))
	}
	if w.comment("# TYPE ", name, typ); w.openMetrics && unit != nil {
		w.comment("# UNIT ", name, escape.Replace(*unit))
	}
}

func (w *textWriter) comment(keyword, name, text string) {
	if w.buf = append(w.buf, keyword...); model.LegacyValidation.IsValidMetricName(name) {
		w.buf = append(w.buf, name...)
	} else {
		w.buf = appendQuoted(w.buf, name)
	}
	w.buf = append(append(append(w.buf, ' '), text...), '\n')
}

func (w *textWriter) histograms(v *familyValues) {
	bucketStart, sumStart, countStart := appendStart(nil, v.name+"_bucket"), appendStart(nil, v.name+"_sum"), appendStart(nil, v.name+"_count")
	for slot := range v.histograms {
		h := &v.histograms[slot]
		w.setBounds(h.bounds)
		w.labels = v.table.appendLabels(append(w.labels[:0], bucketStart...), slot)
		var exemplars []exemplar
		// Exemplars of exponential buckets have no place in text.
		if w.openMetrics && h.isClassic() {
			exemplars = v.exemplarsOf(slot)
		}
		b, cumulative := w.buf, uint64(0)
		for i, le := range w.les {
			if i < len(h.buckets) {
				cumulative += h.buckets[i]
			} else {
				cumulative = h.count
			}
			b = w.appendCount(append(append(b, w.labels...), le...), cumulative)
			if len(exemplars) > 0 {
				b = w.appendExemplar(b, lastInBucket(exemplars, h.bounds, i))
			}
			b = append(b, '\n')
		}
		if labels := w.labels[len(bucketStart):]; w.takesSum(v.origin, h.bounds, v.values[slot]) {
			b = append(w.appendFloat(closeLabels(append(append(b, sumStart...), labels...)), v.values[slot]), '\n')
			b = append(w.appendCount(closeLabels(append(append(b, countStart...), labels...)), h.count), '\n')
		}
		if w.buf = b; !w.flush(flushSize) {
			return
		}
	}
}

func (w *textWriter) setBounds(bounds []float64) {
	if w.les != nil && slices.Equal(bounds, w.bounds) {
		return
	}
	w.bounds, w.les = bounds, w.les[:0]
	text := make([]byte, 0, 16*(len(bounds)+1))
	for _, bound := range append(slices.Clip(bounds), math.Inf(1)) {
		start := len(text)
		text = w.appendBound(text, model.BucketLabel, bound)
		w.les = append(w.les, text[start:])
	}
}

// takesSum reports whether the format allows a sum, and so a histogram's _count, which never stands alone.
// To OpenMetrics a sum is a counter, so it must not be able to fall.
func (w *textWriter) takesSum(metric string, bounds []float64, sum float64) bool {
	if !w.openMetrics || sum >= 0 && (len(bounds) == 0 || bounds[0] >= 0) {
		return true
	}
	w.found.add("sum", metric, "the _sum of metric %q, and with it a histogram's _count, is left out of OpenMetrics, "+
		"which allows none that is negative, NaN or beside a negative bound; text and protobuf have them", metric)
	return false
}

// appendBound appends the last label of a bucket or a quantile, up to the value.
func (w *textWriter) appendBound(b []byte, name string, bound float64) []byte {
	return append(w.appendFloat(append(append(b, name...), `="`...), bound), `"} `...)
}

func (w *textWriter) appendExemplar(b []byte, e *exemplar) []byte {
	if e == nil || len(e.labels) == 0 {
		return b
	}
	b = w.appendFloat(closeLabels(append(append(b, " # {"...), e.labels...)), e.value)
	if e.time.IsZero() {
		return b
	}
	return w.appendFloat(append(b, ' '), float64(e.time.UnixNano())/1e9)
}

// appendStart appends a sample's line up to its labels. A name that is not a legacy one stands among them.
func appendStart(b []byte, name string) []byte {
	if model.LegacyValidation.IsValidMetricName(name) {
		return append(append(b, name...), '{')
	}
	return append(appendQuoted(append(b, '{'), name), ',')
}

// closeLabels takes a line that ends in a comma or the opening brace up to its value.
func closeLabels(b []byte) []byte {
	last := len(b) - 1
	if b[last] == '{' {
		return append(b[:last], ' ')
	}
	return append(b[:last], '}', ' ')
}

// exponentFrom is the least number that is written with an exponent.
const exponentFrom = 1e6

func (w *textWriter) appendFloat(b []byte, v float64) []byte {
	if math.Abs(v) < exponentFrom && v == float64(int32(v)) {
		if b = strconv.AppendInt(b, int64(v), 10); w.openMetrics {
			b = append(b, ".0"...)
		}
		return b
	}
	return strconv.AppendFloat(b, v, 'g', -1, 64)
}

func (w *textWriter) appendCount(b []byte, n uint64) []byte {
	if w.openMetrics || n < exponentFrom {
		return strconv.AppendUint(b, n, 10)
	}
	return w.appendFloat(b, float64(n))
}
