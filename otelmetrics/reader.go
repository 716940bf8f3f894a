package otelmetrics

import (
	"reflect"
	"slices"
	"sync/atomic"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/otelmetrics/internal/points"
	"github.com/weir/weir/semconv"
)

// reader is one consumer's place in the cells and in the SDK.
type reader struct {
	cells    *cells.Reader
	sdk      *sdkmetric.ManualReader
	selector sdkmetric.AggregationSelector
	cleaner  points.Cleaner
	// Each reader makes the SDK's synchronous instruments slower. So a push that
	// wants them just as the scrape does drops them, and takes the scrape's.
	sharesPull bool
	unitBounds atomic.Pointer[[]float64] // see newHistogram
}

var synchronousKinds = []sdkmetric.InstrumentKind{
	sdkmetric.InstrumentKindCounter, sdkmetric.InstrumentKindUpDownCounter, sdkmetric.InstrumentKindGauge, sdkmetric.InstrumentKindHistogram,
}

func newPullReader() *reader {
	r := &reader{cells: &cells.Reader{SeldomReadsSets: true}, selector: sdkmetric.DefaultAggregationSelector}
	r.sdk = sdkmetric.NewManualReader(sdkmetric.WithAggregationSelector(r.sdkAggregation))
	return r
}

func newPushReader(exporter sdkmetric.Exporter) *reader {
	delta := map[semconv.Kind]bool{}
	for kind, instrumentKind := range instrumentKinds {
		delta[kind] = exporter.Temporality(instrumentKind) == metricdata.DeltaTemporality
	}
	r := &reader{cells: cells.NewPush(delta), selector: exporter.Aggregation}
	r.sharesPull = !slices.ContainsFunc(synchronousKinds, func(kind sdkmetric.InstrumentKind) bool {
		return exporter.Temporality(kind) != metricdata.CumulativeTemporality ||
			!reflect.DeepEqual(r.aggregation(kind), sdkmetric.DefaultAggregationSelector(kind))
	})
	r.sdk = sdkmetric.NewManualReader(sdkmetric.WithTemporalitySelector(exporter.Temporality), sdkmetric.WithAggregationSelector(r.sdkAggregation))
	return r
}

func (p *Provider) readers() []*reader {
	readers := []*reader{p.pull}
	for _, push := range p.pushers {
		readers = append(readers, push.reader)
	}
	return readers
}

// aggregation returns the reader's choice for an instrument that no view decides.
func (r *reader) aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	switch chosen := r.selector(kind); chosen.(type) {
	case nil, sdkmetric.AggregationDefault:
		return sdkmetric.DefaultAggregationSelector(kind)
	default:
		return chosen
	}
}

func (r *reader) sdkAggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	if r.sharesPull && slices.Contains(synchronousKinds, kind) {
		return sdkmetric.AggregationDrop{}
	}
	if bounds := r.unitBounds.Load(); bounds != nil && kind == sdkmetric.InstrumentKindHistogram {
		return withBounds(r.aggregation(kind), *bounds)
	}
	return r.aggregation(kind)
}
