package exposition

import (
	"math"
	"slices"
	"strconv"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
)

// gathered writes what expfmt would, if that quoted a label name with a colon and knew of the rest of the page.
func (w *textWriter) gathered(e *entry) {
	family := e.gathered
	if w.openMetrics && slices.ContainsFunc(family.Metric, func(m *dto.Metric) bool { return HasFloatCounts(m.GetHistogram()) }) {
		w.found.add("format", e.name, "metric %q is left out of OpenMetrics, which has no histograms with fractional counts", e.name)
		return
	}
	w.header(e, family.Help, family.Unit)
	var labels []label
	for _, m := range family.Metric {
		labels = labelsOfPairs(labels[:0], m.GetLabel())
		w.labels = appendLabels(w.labels[:0], labels...)
		switch e.typ {
		case dto.MetricType_COUNTER:
			w.endSample(w.appendFloat(closeLabels(w.startSample(e.name)), m.GetCounter().GetValue()), m, m.GetCounter().GetExemplar())
		case dto.MetricType_GAUGE:
			w.endSample(w.appendFloat(closeLabels(w.startSample(e.name)), m.GetGauge().GetValue()), m, nil)
		case dto.MetricType_UNTYPED:
			w.endSample(w.appendFloat(closeLabels(w.startSample(e.name)), m.GetUntyped().GetValue()), m, nil)
		case dto.MetricType_SUMMARY:
			w.gatheredSummary(e.name, m)
		case dto.MetricType_HISTOGRAM, dto.MetricType_GAUGE_HISTOGRAM:
			w.gatheredHistogram(e.familyKey, m)
		}
		if !w.flush(flushSize) {
			return
		}
	}
}

func (w *textWriter) gatheredSummary(name string, m *dto.Metric) {
	s := m.GetSummary()
	for _, q := range s.GetQuantile() {
		w.endSample(w.appendFloat(w.appendBound(w.startSample(name), model.QuantileLabel, q.GetQuantile()), q.GetValue()), m, nil)
	}
	if w.takesSum(name, nil, s.GetSampleSum()) {
		w.endSample(w.appendFloat(closeLabels(w.startSample(name+"_sum")), s.GetSampleSum()), m, nil)
	}
	w.endSample(w.appendCount(closeLabels(w.startSample(name+"_count")), s.GetSampleCount()), m, nil)
}

func (w *textWriter) gatheredHistogram(key familyKey, m *dto.Metric) {
	h, bucketName := m.GetHistogram(), key.name+"_bucket"
	appendCount := func(b []byte, n float64) []byte {
		if w.openMetrics {
			return w.appendCount(b, uint64(n))
		}
		return w.appendFloat(b, n)
	}
	bucket := func(bound, n float64, e *dto.Exemplar) {
		w.endSample(appendCount(w.appendBound(w.startSample(bucketName), model.BucketLabel, bound), n), m, e)
	}
	for _, b := range h.GetBucket() {
		bucket(b.GetUpperBound(), cumulativeCount(b), b.GetExemplar())
	}
	bounds := boundsOf(h)
	if len(finiteBounds(bounds)) == len(bounds) {
		bucket(math.Inf(1), sampleCount(h), nil)
	}
	if key.typ == dto.MetricType_GAUGE_HISTOGRAM || w.takesSum(key.name, bounds, h.GetSampleSum()) {
		w.endSample(w.appendFloat(closeLabels(w.startSample(key.name+"_sum")), h.GetSampleSum()), m, nil)
		w.endSample(appendCount(closeLabels(w.startSample(key.name+"_count")), sampleCount(h)), m, nil)
	}
}

// startSample returns the buffer with a name and the labels of the current series.
func (w *textWriter) startSample(name string) []byte {
	return append(appendStart(w.buf, name), w.labels...)
}

// endSample takes the buffer back, with a line that is written up to its value.
func (w *textWriter) endSample(b []byte, m *dto.Metric, e *dto.Exemplar) {
	switch {
	case m.TimestampMs == nil:
	case w.openMetrics:
		b = w.appendFloat(append(b, ' '), float64(*m.TimestampMs)/1000)
	default:
		b = strconv.AppendInt(append(b, ' '), *m.TimestampMs, 10)
	}
	if w.openMetrics && e != nil {
		written := exemplar{labels: appendLabels(nil, labelsOfPairs(nil, e.GetLabel())...), value: e.GetValue()}
		if e.Timestamp != nil {
			written.time = e.Timestamp.AsTime()
		}
		b = w.appendExemplar(b, &written)
	}
	b = append(b, '\n')
	w.buf = b
}
