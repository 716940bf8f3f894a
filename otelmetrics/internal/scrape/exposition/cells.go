package exposition

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

var handleKinds = map[semconv.Kind]Kind{
	semconv.KindCounter: Counter, semconv.KindUpDownCounter: UpDownCounter, semconv.KindGauge: Gauge, semconv.KindHistogram: Histogram,
}

// FromCells returns the metrics of handles, which read their points in place.
func FromCells(handles []cells.Metric) []Metric {
	metrics := make([]Metric, len(handles))
	for i := range handles {
		m := &handles[i]
		metrics[i] = Metric{instrumentation.Scope{Name: m.Scope}, m.Name, m.Unit, m.Description, handleKinds[m.Kind], (*cellPoints)(m), true}
	}
	return metrics
}

type cellPoints cells.Metric

func (c *cellPoints) Len() int                        { return len(c.Points) }
func (c *cellPoints) Attributes(i int) *attribute.Set { return new(c.Points[i].Attrs.Set()) }
func (c *cellPoints) Key(i int) attribute.Distinct    { return c.Points[i].Attrs.Key() }

func (c *cellPoints) Read(i int, into *Point) {
	p := &c.Points[i]
	into.Start, into.Value = p.Start, p.Float+float64(p.Int) // a point sets one of the two
	h := p.Histogram
	if h == nil {
		return
	}
	into.Value, into.Count, into.Bounds, into.Buckets, into.Exponential = h.Sum, h.Count, c.Bounds, h.Buckets, nil
	if e := h.Exponential; e != nil {
		into.Exponential = &exponential{
			Scale: e.Scale, ZeroCount: e.Zero,
			PositiveBucket: metricdata.ExponentialBucket(e.Positive), NegativeBucket: metricdata.ExponentialBucket(e.Negative),
		}
	}
	for j := range h.Exemplars {
		e := &h.Exemplars[j]
		exemplar := metricdata.Exemplar[float64]{FilteredAttributes: e.Filtered, Time: e.Time, Value: e.Value}
		if e.TraceID.IsValid() {
			exemplar.TraceID, exemplar.SpanID = e.TraceID[:], e.SpanID[:]
		}
		into.Exemplars = append(into.Exemplars, exemplar)
	}
}
