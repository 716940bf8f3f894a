package points

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// AddHandles adds the metrics of handles to the scopes, so that each scope stands once.
// One that the plain API has too is merged with it, or its series could stand twice.
func AddHandles(scopes []metricdata.ScopeMetrics, handles []cells.Metric) []metricdata.ScopeMetrics {
	type metricKey struct{ scope, name, unit string }
	scopePlaces, metricPlaces := map[string]int{}, map[metricKey][]int{}
	for i, sm := range scopes {
		if _, known := scopePlaces[sm.Scope.Name]; known || sm.Scope.Version != "" || sm.Scope.SchemaURL != "" || sm.Scope.Attributes.Len() > 0 {
			continue // the scope of a handle is just a name
		}
		scopePlaces[sm.Scope.Name] = i
		for j, m := range sm.Metrics {
			key := metricKey{sm.Scope.Name, m.Name, m.Unit}
			metricPlaces[key] = append(metricPlaces[key], j)
		}
	}
	for _, h := range handles {
		i, known := scopePlaces[h.Scope]
		if !known {
			i, scopePlaces[h.Scope] = len(scopes), len(scopes)
			scopes = append(scopes, metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: h.Scope}})
		}
		data := aggregationOf(h)
		if !joinAny(scopes[i].Metrics, metricPlaces[metricKey{h.Scope, h.Name, h.Unit}], data) {
			scopes[i].Metrics = append(scopes[i].Metrics, metricdata.Metrics{Name: h.Name, Description: h.Description, Unit: h.Unit, Data: data})
		}
	}
	return scopes
}

// joinAny merges data into the first of the candidates that has its type.
func joinAny(metrics []metricdata.Metrics, candidates []int, data metricdata.Aggregation) bool {
	for _, i := range candidates {
		if l := listOf(metrics[i].Data); l != nil {
			if joined, ok := l.joined(listOf(data)); ok {
				metrics[i].Data = joined
				return true
			}
		}
	}
	return false
}

func aggregationOf(m cells.Metric) metricdata.Aggregation {
	temporality := metricdata.CumulativeTemporality
	if m.Delta {
		temporality = metricdata.DeltaTemporality
	}
	floats := func(p *cells.Point) float64 { return p.Float }
	switch {
	case m.Kind == semconv.KindGauge:
		return metricdata.Gauge[float64]{DataPoints: numberPoints(m, floats)}
	case m.MaxSize > 0:
		return metricdata.ExponentialHistogram[float64]{Temporality: temporality, DataPoints: exponentialPoints(m)}
	case m.Kind == semconv.KindHistogram:
		return metricdata.Histogram[float64]{Temporality: temporality, DataPoints: explicitPoints(m)}
	case m.Float:
		return metricdata.Sum[float64]{Temporality: temporality, IsMonotonic: true, DataPoints: numberPoints(m, floats)}
	}
	return metricdata.Sum[int64]{
		Temporality: temporality, IsMonotonic: m.Kind == semconv.KindCounter,
		DataPoints: numberPoints(m, func(p *cells.Point) int64 { return p.Int }),
	}
}

func startOf(p *cells.Point) time.Time {
	if p.Start == 0 {
		return time.Time{}
	}
	return time.Unix(0, p.Start)
}

func numberPoints[N int64 | float64](m cells.Metric, value func(*cells.Point) N) []metricdata.DataPoint[N] {
	points := make([]metricdata.DataPoint[N], len(m.Points))
	for i := range m.Points {
		p := &m.Points[i]
		points[i] = metricdata.DataPoint[N]{Attributes: p.Attrs.Set(), StartTime: startOf(p), Time: m.Time, Value: value(p)}
	}
	return points
}

func explicitPoints(m cells.Metric) []metricdata.HistogramDataPoint[float64] {
	bounds := slices.Clone(m.Bounds)
	points := make([]metricdata.HistogramDataPoint[float64], len(m.Points))
	for i, p := range m.Points {
		h := p.Histogram
		points[i] = metricdata.HistogramDataPoint[float64]{
			Attributes: p.Attrs.Set(), StartTime: startOf(&p), Time: m.Time,
			Count: h.Count, Sum: h.Sum, Bounds: bounds, BucketCounts: h.Buckets, Exemplars: exemplarsOf(h),
		}
		points[i].Min, points[i].Max = extremaOf(m, h)
	}
	return points
}

func exponentialPoints(m cells.Metric) []metricdata.ExponentialHistogramDataPoint[float64] {
	points := make([]metricdata.ExponentialHistogramDataPoint[float64], len(m.Points))
	for i, p := range m.Points {
		h, e := p.Histogram, p.Histogram.Exponential
		points[i] = metricdata.ExponentialHistogramDataPoint[float64]{
			Attributes: p.Attrs.Set(), StartTime: startOf(&p), Time: m.Time,
			Count: h.Count, Sum: h.Sum, Scale: e.Scale, ZeroCount: e.Zero, Exemplars: exemplarsOf(h),
			PositiveBucket: metricdata.ExponentialBucket(e.Positive), NegativeBucket: metricdata.ExponentialBucket(e.Negative),
		}
		points[i].Min, points[i].Max = extremaOf(m, h)
	}
	return points
}

func extremaOf(m cells.Metric, h *cells.Distribution) (minimum, maximum metricdata.Extrema[float64]) {
	if m.NoMinMax || h.Count == 0 {
		return minimum, maximum
	}
	return metricdata.NewExtrema(h.Min), metricdata.NewExtrema(h.Max)
}

func exemplarsOf(h *cells.Distribution) (exemplars []metricdata.Exemplar[float64]) {
	for i := range h.Exemplars {
		e := &h.Exemplars[i]
		exemplar := metricdata.Exemplar[float64]{Value: e.Value, Time: e.Time, FilteredAttributes: slices.Clone(e.Filtered)}
		if e.TraceID.IsValid() {
			exemplar.TraceID = e.TraceID[:]
		}
		if e.SpanID.IsValid() {
			exemplar.SpanID = e.SpanID[:]
		}
		exemplars = append(exemplars, exemplar)
	}
	return exemplars
}
