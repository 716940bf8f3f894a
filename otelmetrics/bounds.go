package otelmetrics

import (
	"slices"

	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/otelmetrics/internal/cells"
)

// A histogram's bounds are those of its view, or else its own, or else those that
// the exporter chose. Only where the SDK would use its default ones, which suit
// milliseconds, does it get bounds that suit its unit.

// sdkBounds are the SDK's default bounds.
var sdkBounds = sdkmetric.DefaultAggregationSelector(sdkmetric.InstrumentKindHistogram).(sdkmetric.AggregationExplicitBucketHistogram).Boundaries

// withBounds gives an aggregation the bounds, if it has the SDK's default ones.
func withBounds(aggregation sdkmetric.Aggregation, bounds []float64) sdkmetric.Aggregation {
	if explicit, ok := aggregation.(sdkmetric.AggregationExplicitBucketHistogram); ok && slices.Equal(explicit.Boundaries, sdkBounds) {
		explicit.Boundaries = bounds
		return explicit
	}
	return aggregation
}

func (r *reader) hasOwnBounds() bool {
	explicit, ok := r.aggregation(sdkmetric.InstrumentKindHistogram).(sdkmetric.AggregationExplicitBucketHistogram)
	return ok && !slices.Equal(explicit.Boundaries, sdkBounds)
}

type histogramConfig interface {
	Unit() string
	ExplicitBucketBoundaries() []float64
}

// newHistogram makes a histogram of the plain API.
//
// The unit's bounds are normally passed as the instrument's advice. But advice
// wins over every reader's choice, so where an exporter has chosen bounds, the
// other readers must choose the unit's themselves. The SDK does not tell a reader
// which instrument it asks about, so then histograms are made one at a time.
func newHistogram[Histogram, Option any](
	p *Provider, name string, options []Option, config histogramConfig, create func(string, ...Option) (Histogram, error),
) (Histogram, error) {
	bounds, readers := cells.DefaultBounds(name, config.Unit()), p.readers()
	switch {
	case config.ExplicitBucketBoundaries() != nil:
	case slices.ContainsFunc(readers, (*reader).hasOwnBounds):
		p.makingHistogram.Lock()
		defer p.makingHistogram.Unlock()
		for _, r := range readers {
			r.unitBounds.Store(&bounds)
		}
	default:
		options = append(slices.Clip(options), any(metric.WithExplicitBucketBoundaries(bounds...)).(Option))
	}
	return create(name, options...)
}
