package otelmetrics

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/attrs"
	"github.com/weir/weir/otelmetrics/internal/binding"
	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// instrumentKinds says what a handle is to a view or an exporter.
var instrumentKinds = map[semconv.Kind]sdkmetric.InstrumentKind{
	semconv.KindCounter:       sdkmetric.InstrumentKindObservableCounter,
	semconv.KindUpDownCounter: sdkmetric.InstrumentKindObservableUpDownCounter,
	semconv.KindGauge:         sdkmetric.InstrumentKindObservableGauge,
	semconv.KindHistogram:     sdkmetric.InstrumentKindHistogram,
}

func (p *Provider) newRegistry() *cells.Registry {
	c := p.config
	bridge := &binding.Bridge{Hosted: true, Meter: func(scope string) metric.Meter { return bridgeMeter{p.Meter(scope).(meter)} }}
	host := cells.Host{
		Plan: func(scope string, def cells.Definition) cells.Plan {
			if plan, ok := p.plan(scope, def); ok {
				return plan
			}
			return bridge.Plan(scope, def)
		},
		Pulls:       []*cells.Reader{p.pull.cells, p.inProcess.cells},
		Added:       bridge.Observe,
		Overflowed:  func(metric string) { p.self.overflowed(metric) },
		SeriesLimit: c.seriesLimit, MaxValueBytes: c.maxValueBytes, Exemplars: c.exemplars,
	}
	for _, push := range p.pushers {
		host.Pushes = append(host.Pushes, push.reader.cells)
	}
	return cells.NewRegistry(host)
}

// bridgeMeter leaves callbacks unguarded, since those of the bridge run no user code.
type bridgeMeter struct{ meter }

func (m bridgeMeter) RegisterCallback(f metric.Callback, instruments ...metric.Observable) (metric.Registration, error) {
	return m.sdk().RegisterCallback(f, instruments...)
}

// plan turns the views and the readers' aggregations into the streams of one
// metric. It fails if one of them asks for something that only the SDK can do.
func (p *Provider) plan(scope string, def cells.Definition) (plan cells.Plan, ok bool) {
	if p.config.disabled {
		return plan, true
	}
	for _, stream := range p.streamsOf(scope, def) {
		if needsSDK(stream, def) {
			return plan, false
		}
		var specs []cells.StreamSpec
		for _, r := range p.readers() {
			spec := cells.StreamSpec{
				Name: attrs.RepairText(stream.Name), Unit: attrs.RepairText(stream.Unit), Description: attrs.RepairText(stream.Description),
				Filter: stream.AttributeFilter,
			}
			aggregation := resolve(stream.Aggregation, r, def)
			if _, dropped := aggregation.(sdkmetric.AggregationDrop); dropped {
				continue
			}
			if spec.Layout, spec.NoMinMax, ok = layoutOf(aggregation, def.Kind); !ok {
				return plan, false
			}
			if def.Exponential && stream.Aggregation == nil && spec.Explicit {
				spec.MaxSize, spec.MaxScale = cells.DefaultMaxSize, cells.DefaultMaxScale
			}
			i := slices.IndexFunc(specs, func(s cells.StreamSpec) bool { return s.Equal(spec.Layout) && s.NoMinMax == spec.NoMinMax })
			if i < 0 {
				i, specs = len(specs), append(specs, spec)
			}
			if specs[i].Readers = append(specs[i].Readers, r.cells); r == p.pull {
				specs[i].Readers = append(specs[i].Readers, p.inProcess.cells)
			}
		}
		plan.Streams = append(plan.Streams, specs...)
	}
	return plan, true
}

// firstOfEachName keeps a view from matching if an earlier one exports the instrument
// under the same name. A backend would add the two streams up.
func (p *Provider) firstOfEachName(views []sdkmetric.View) (first []sdkmetric.View) {
	for i, view := range views {
		first = append(first, func(instrument sdkmetric.Instrument) (sdkmetric.Stream, bool) {
			stream, matches := view(instrument)
			for j := 0; matches && j < i; j++ {
				earlier, matched := views[j](instrument)
				if _, drops := earlier.Aggregation.(sdkmetric.AggregationDrop); !matched || drops || !strings.EqualFold(earlier.Name, stream.Name) {
					continue
				}
				// If these are equal the SDK ignores the later view too, as with a catch-all after a special case.
				if matches = false; earlier.Description != stream.Description || earlier.Unit != stream.Unit {
					p.log.Report("views of "+instrument.Name, fmt.Errorf("otelmetrics: views %d and %d both export %q as %q, so the later is ignored: "+
						"join them, or give it another name", j+1, i+1, instrument.Name, stream.Name))
				}
			}
			return stream, matches
		})
	}
	return first
}

// streamsOf returns a stream for each view that matches, or the default one.
func (p *Provider) streamsOf(scope string, def cells.Definition) (streams []sdkmetric.Stream) {
	instrument := sdkmetric.Instrument{
		Name: def.Name, Description: def.Description, Unit: def.Unit,
		Kind: instrumentKinds[def.Kind], Scope: instrumentation.Scope{Name: scope},
	}
	for _, view := range p.config.views {
		if stream, matches := view(instrument); matches {
			streams = append(streams, stream)
		}
	}
	if streams == nil {
		return []sdkmetric.Stream{{Name: def.Name, Description: def.Description, Unit: def.Unit}}
	}
	return streams
}

// needsSDK reports whether the stream has a reservoir, or a setting that this package does not know.
func needsSDK(stream sdkmetric.Stream, def cells.Definition) bool {
	stream.Name, stream.Description, stream.Unit, stream.Aggregation, stream.AttributeFilter = "", "", "", nil, nil
	if def.Kind != semconv.KindHistogram { // the others have no exemplars
		stream.ExemplarReservoirProviderSelector = nil
	}
	return !reflect.ValueOf(stream).IsZero()
}

// resolve returns the aggregation that the reader gets, given that of the view.
func resolve(ofView sdkmetric.Aggregation, r *reader, def cells.Definition) sdkmetric.Aggregation {
	kind := instrumentKinds[def.Kind]
	switch ofView.(type) {
	case nil:
	case sdkmetric.AggregationDefault:
		return sdkmetric.DefaultAggregationSelector(kind)
	default:
		return ofView
	}
	chosen := r.aggregation(kind)
	if explicit, ok := chosen.(sdkmetric.AggregationExplicitBucketHistogram); ok && def.OwnBounds {
		explicit.Boundaries = def.Bounds
		return explicit
	}
	return withBounds(chosen, def.Bounds)
}

// layoutOf fails if the aggregation changes the metric's kind, or is invalid. The SDK reports the latter.
func layoutOf(aggregation sdkmetric.Aggregation, kind semconv.Kind) (layout cells.Layout, noMinMax, ok bool) {
	switch a := aggregation.(type) {
	case sdkmetric.AggregationSum:
		return layout, false, kind == semconv.KindCounter || kind == semconv.KindUpDownCounter
	case sdkmetric.AggregationLastValue:
		return layout, false, kind == semconv.KindGauge
	case sdkmetric.AggregationExplicitBucketHistogram:
		layout = cells.Layout{Explicit: true, Bounds: slices.Clone(a.Boundaries)}
		return layout, a.NoMinMax, kind == semconv.KindHistogram && cells.ValidBounds(a.Boundaries)
	case sdkmetric.AggregationBase2ExponentialHistogram:
		valid := a.MaxSize > 0 && a.MaxScale >= cells.MinScale && a.MaxScale <= cells.DefaultMaxScale
		return cells.Layout{MaxSize: a.MaxSize, MaxScale: a.MaxScale}, a.NoMinMax, kind == semconv.KindHistogram && valid
	}
	return layout, false, false
}
