package exposition

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// Kind is what a metric's points measure.
type Kind uint8

// The zero Kind is data that has no form in a scrape.
const (
	Histogram Kind = iota + 1
	Counter
	UpDownCounter
	Gauge
)

// Metric is one metric of a collection. Its text is valid UTF-8.
type Metric struct {
	Scope                   instrumentation.Scope
	Name, Unit, Description string
	Kind                    Kind
	Points                  Points
	// Handle says that the metric is a handle's, and not the SDK's or a producer's.
	Handle bool
}

// Points reads a metric's data points from wherever they are kept. It is
// cheapest if their order is the same in every collection.
type Points interface {
	Len() int
	// Key is that of Attributes, and is cheaper.
	Key(i int) attribute.Distinct
	Attributes(i int) *attribute.Set
	// Read sets Start and Value, and for a histogram all of its fields. It appends to Exemplars,
	// and makes a new Exponential.
	Read(i int, into *Point)
}

// Point is the value of a series. Its slices are read and copied, never changed.
type Point struct {
	// Start is in Unix nanoseconds, or 0 if it is not known.
	Start int64
	// Value is the sum if the point is a histogram.
	Value     float64
	Exemplars []metricdata.Exemplar[float64]

	// A histogram has classic buckets, exponential ones, or both.
	Count       uint64
	Bounds      []float64
	Buckets     []uint64
	Exponential *exponential
}

// exponential holds the scale and the buckets of a base-2 exponential histogram. Its other fields are not set.
type exponential = metricdata.ExponentialHistogramDataPoint[float64]
