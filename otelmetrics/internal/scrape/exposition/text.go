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
	namer       *namer
	openMetrics bool

	translated []exemplar
	labels     []byte // of the current histogram series
	bounds     []float64
	les        [][]byte // the end of each bucket's labels, for bounds and +Inf
}

func (w *textWriter) family(v *familyValues) {
	w.header(v)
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
			if exemplars := w.exemplars(v.exemplars[slot]); len(exemplars) > 0 {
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
	typeNames   = map[dto.MetricType]string{dto.MetricType_COUNTER: "counter", dto.MetricType_GAUGE: "gauge", dto.MetricType_HISTOGRAM: "histogram"}
)

func (w *textWriter) header(v *familyValues) {
	name, typ, help := v.name, typeNames[v.typ], helpEscaper
	if w.openMetrics {
		help = escaper
		if v.typ == dto.MetricType_COUNTER {
			// OpenMetrics names a counter without the suffix that its samples must have.
			if base, ok := strings.CutSuffix(name, "_total"); ok && base != "" {
				name = base
			} else {
				typ = "unknown"
			}
		}
	}
	for _, line := range [...][2]string{{"# HELP ", help.Replace(v.help)}, {"# TYPE ", typ}} {
		if w.buf = append(w.buf, line[0]...); model.LegacyValidation.IsValidMetricName(name) {
			w.buf = append(w.buf, name...)
		} else {
			w.buf = appendQuoted(w.buf, name)
		}
		w.buf = append(append(append(w.buf, ' '), line[1]...), '\n')
	}
}

func (w *textWriter) histograms(v *familyValues) {
	bucketStart, sumStart, countStart := appendStart(nil, v.name+"_bucket"), appendStart(nil, v.name+"_sum"), appendStart(nil, v.name+"_count")
	for slot := range v.histograms {
		h := &v.histograms[slot]
		w.setBounds(h.bounds)
		w.labels = v.table.appendLabels(append(w.labels[:0], bucketStart...), slot)
		var exemplars []exemplar
		// Exemplars of exponential buckets have no place in text.
		if w.openMetrics && (h.exponential == nil || len(h.bounds) > 0) {
			exemplars = w.exemplars(v.exemplarsOf(slot))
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
		labels := w.labels[len(bucketStart):]
		b = append(w.appendFloat(closeLabels(append(append(b, sumStart...), labels...)), v.values[slot]), '\n')
		b = append(w.appendCount(closeLabels(append(append(b, countStart...), labels...)), h.count), '\n')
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
		text = append(w.appendFloat(append(text, `le="`...), bound), `"} `...)
		w.les = append(w.les, text[start:])
	}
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
