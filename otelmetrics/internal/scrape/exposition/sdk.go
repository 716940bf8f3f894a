package exposition

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// FromSDK returns the metrics of scopes, which read their points in place.
func FromSDK(scopes []metricdata.ScopeMetrics) []Metric {
	var metrics []Metric
	for _, scope := range scopes {
		for _, m := range scope.Metrics {
			kind, points := pointsOf[int64](m.Data)
			if points == nil {
				kind, points = pointsOf[float64](m.Data)
			}
			metrics = append(metrics, Metric{scope.Scope, m.Name, m.Unit, m.Description, kind, points, false})
		}
	}
	return metrics
}

func pointsOf[N int64 | float64](data metricdata.Aggregation) (Kind, Points) {
	switch data := data.(type) {
	case metricdata.Gauge[N]:
		return Gauge, numberPoints[N](data.DataPoints)
	case metricdata.Sum[N]:
		if data.IsMonotonic {
			return Counter, numberPoints[N](data.DataPoints)
		}
		return UpDownCounter, numberPoints[N](data.DataPoints)
	case metricdata.Histogram[N]:
		return Histogram, histogramPoints[N](data.DataPoints)
	case metricdata.ExponentialHistogram[N]:
		return Histogram, exponentialPoints[N](data.DataPoints)
	}
	return 0, nil
}

type numberPoints[N int64 | float64] []metricdata.DataPoint[N]

func (p numberPoints[N]) Len() int                        { return len(p) }
func (p numberPoints[N]) Attributes(i int) *attribute.Set { return &p[i].Attributes }
func (p numberPoints[N]) Key(i int) attribute.Distinct    { return p[i].Attributes.Equivalent() }

func (p numberPoints[N]) Read(i int, into *Point) {
	into.Start, into.Value = nanoseconds(p[i].StartTime), float64(p[i].Value)
	addExemplars(into, p[i].Exemplars)
}

type histogramPoints[N int64 | float64] []metricdata.HistogramDataPoint[N]

func (p histogramPoints[N]) Len() int                        { return len(p) }
func (p histogramPoints[N]) Attributes(i int) *attribute.Set { return &p[i].Attributes }
func (p histogramPoints[N]) Key(i int) attribute.Distinct    { return p[i].Attributes.Equivalent() }

func (p histogramPoints[N]) Read(i int, into *Point) {
	h := &p[i]
	into.Start, into.Value, into.Count = nanoseconds(h.StartTime), float64(h.Sum), h.Count
	into.Bounds, into.Buckets, into.Exponential = h.Bounds, h.BucketCounts, nil
	addExemplars(into, h.Exemplars)
}

type exponentialPoints[N int64 | float64] []metricdata.ExponentialHistogramDataPoint[N]

func (p exponentialPoints[N]) Len() int                        { return len(p) }
func (p exponentialPoints[N]) Attributes(i int) *attribute.Set { return &p[i].Attributes }
func (p exponentialPoints[N]) Key(i int) attribute.Distinct    { return p[i].Attributes.Equivalent() }

func (p exponentialPoints[N]) Read(i int, into *Point) {
	h := &p[i]
	into.Start, into.Value, into.Count = nanoseconds(h.StartTime), float64(h.Sum), h.Count
	into.Bounds, into.Buckets = nil, nil
	into.Exponential = &exponential{
		Scale: h.Scale, ZeroCount: h.ZeroCount, ZeroThreshold: h.ZeroThreshold, PositiveBucket: h.PositiveBucket, NegativeBucket: h.NegativeBucket,
	}
	addExemplars(into, h.Exemplars)
}

func nanoseconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func addExemplars[N int64 | float64](to *Point, exemplars []metricdata.Exemplar[N]) {
	for _, e := range exemplars {
		to.Exemplars = append(to.Exemplars, metricdata.Exemplar[float64]{
			FilteredAttributes: e.FilteredAttributes, Time: e.Time, Value: float64(e.Value), SpanID: e.SpanID, TraceID: e.TraceID,
		})
	}
}
