package history

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/semconv"
)

// OverflowKey marks the series into which a metric folds those over its limit.
const OverflowKey attribute.Key = "otel.metric.overflow"

// point is a data point of any kind of metric.
type point struct {
	attributes attribute.Set
	start      time.Time
	delta      bool
	total
	// A histogram has bounds, or is exponential.
	bounds      []float64
	exponential bool
}

// shapeOf returns the kind of a metric and its number of series. A summary has no kind.
func shapeOf(data metricdata.Aggregation) (kind semconv.Kind, series int) {
	if d, ok := data.(metricdata.Summary); ok {
		return 0, len(d.DataPoints)
	}
	if kind, series = typedShape[int64](data); kind == 0 {
		return typedShape[float64](data)
	}
	return kind, series
}

func typedShape[N int64 | float64](data metricdata.Aggregation) (kind semconv.Kind, series int) {
	switch d := data.(type) {
	case metricdata.Gauge[N]:
		return semconv.KindGauge, len(d.DataPoints)
	case metricdata.Sum[N]:
		if d.IsMonotonic {
			return semconv.KindCounter, len(d.DataPoints)
		}
		return semconv.KindUpDownCounter, len(d.DataPoints)
	case metricdata.Histogram[N]:
		return semconv.KindHistogram, len(d.DataPoints)
	case metricdata.ExponentialHistogram[N]:
		return semconv.KindHistogram, len(d.DataPoints)
	}
	return 0, 0
}

// eachPoint calls f for every point. Buckets cost an allocation, so they are read only if asked for.
func eachPoint(data metricdata.Aggregation, withBuckets bool, f func(point)) {
	if d, ok := data.(metricdata.Summary); ok {
		for _, p := range d.DataPoints {
			f(point{attributes: p.Attributes, start: p.StartTime, total: total{value: float64(p.Count), sum: p.Sum}})
		}
	}
	eachTypedPoint[int64](data, withBuckets, f)
	eachTypedPoint[float64](data, withBuckets, f)
}

func eachTypedPoint[N int64 | float64](data metricdata.Aggregation, withBuckets bool, f func(point)) {
	switch d := data.(type) {
	case metricdata.Gauge[N]:
		for _, p := range d.DataPoints {
			f(point{attributes: p.Attributes, total: total{value: float64(p.Value)}})
		}
	case metricdata.Sum[N]:
		for _, p := range d.DataPoints {
			f(point{p.Attributes, p.StartTime, d.Temporality == metricdata.DeltaTemporality, total{value: float64(p.Value)}, nil, false})
		}
	case metricdata.Histogram[N]:
		for _, p := range d.DataPoints {
			t := total{value: float64(p.Count), sum: float64(p.Sum)}
			if withBuckets {
				t.buckets = explicitBuckets(p.Bounds, p.BucketCounts)
			}
			f(point{p.Attributes, p.StartTime, d.Temporality == metricdata.DeltaTemporality, t, p.Bounds, false})
		}
	case metricdata.ExponentialHistogram[N]:
		for _, p := range d.DataPoints {
			t := total{value: float64(p.Count), sum: float64(p.Sum)}
			if withBuckets {
				t.buckets = exponentialBuckets(p.Scale, p.NegativeBucket, p.ZeroCount, p.PositiveBucket)
			}
			f(point{p.Attributes, p.StartTime, d.Temporality == metricdata.DeltaTemporality, t, nil, true})
		}
	}
}

// Text returns an attribute's value as Prometheus has it: a number is its
// digits, and an attribute that is absent is empty.
func Text(attributes *attribute.Set, key attribute.Key) string {
	if v, ok := attributes.Value(key); ok {
		return v.String()
	}
	return ""
}
