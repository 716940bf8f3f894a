package binding

import (
	"context"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// Bridge exports handles through meters. Counters and gauges become observable
// instruments, and histograms forward each measurement.
type Bridge struct {
	Meter func(scope string) metric.Meter
	// Hosted says that the meters are Weir's. Its provider chooses default bounds,
	// and runs the sources itself and passes their reports by [WithReports].
	Hosted bool

	reader cells.Reader

	mu            sync.Mutex
	closed        bool
	registrations []metric.Registration
}

func newBridgedRegistry(b *Bridge) *cells.Registry {
	return cells.NewRegistry(cells.Host{
		Plan: b.Plan, Added: b.Observe, SeriesLimit: cells.DefaultSeriesLimit, MaxValueBytes: cells.DefaultMaxValueBytes,
	})
}

// Plan implements cells.Host.
func (b *Bridge) Plan(scope string, def cells.Definition) cells.Plan {
	stream := cells.StreamSpec{Name: def.Name, Unit: def.Unit, Description: def.Description, Readers: []*cells.Reader{&b.reader}}
	plan := cells.Plan{External: true, Streams: []cells.StreamSpec{stream}}
	if def.Kind != semconv.KindHistogram {
		return plan
	}
	meter := b.Meter(scope)
	options := []metric.Float64HistogramOption{metric.WithUnit(def.Unit), metric.WithDescription(def.Description)}
	if def.OwnBounds || !b.Hosted {
		options = append(options, metric.WithExplicitBucketBoundaries(def.Bounds...))
	}
	histogram, err := meter.Float64Histogram(def.Name, options...)
	if reportError(def.Name, err); histogram != nil {
		plan.Forward = func(set attribute.Set) func(context.Context, float64) {
			options := []metric.RecordOption{metric.WithAttributeSet(set)}
			return func(ctx context.Context, v float64) { histogram.Record(ctx, v, options...) }
		}
	}
	if !isPlaceholder(meter) {
		plan.Streams = nil
		return plan
	}
	// The placeholder drops measurements, so the cells keep them too, in case Setup follows.
	plan.Streams[0].Layout = cells.Layout{Explicit: true, Bounds: def.Bounds}
	if def.Exponential {
		plan.Streams[0].MaxSize, plan.Streams[0].MaxScale = cells.DefaultMaxSize, cells.DefaultMaxScale
	}
	return plan
}

func reportError(name string, err error) {
	if err != nil {
		report.Handle(fmt.Errorf("instrument: metric %q: %w", name, err))
	}
}

// Observe implements cells.Host. It registers one callback for the families, so
// that they come from one run of a source. The callback stays when their scopes
// close: a counter that missed a collection would export its whole value again as a delta.
func (b *Bridge) Observe(families []*cells.Family) {
	var observed []*cells.Family
	var instruments []metric.Observable
	for _, f := range families {
		if f.Plan.External && f.Kind != semconv.KindHistogram {
			instrument, err := newObservable(b.Meter(f.Scope), f.Definition)
			if reportError(f.Name, err); instrument != nil {
				observed, instruments = append(observed, f), append(instruments, instrument)
			}
		}
	}
	if len(observed) == 0 {
		return
	}
	registration, err := b.Meter(observed[0].Scope).RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		b.collect(ctx, o, observed, instruments)
		return nil
	}, instruments...)
	if reportError(observed[0].Name, err); registration == nil {
		return
	}
	b.mu.Lock()
	b.registrations = append(b.registrations, registration)
	closed := b.closed
	b.mu.Unlock()
	if closed {
		b.close()
	}
}

func newObservable(meter metric.Meter, def cells.Definition) (metric.Observable, error) {
	unit, description := metric.WithUnit(def.Unit), metric.WithDescription(def.Description)
	switch {
	case def.Kind == semconv.KindGauge:
		return meter.Float64ObservableGauge(def.Name, unit, description)
	case def.Kind == semconv.KindUpDownCounter:
		return meter.Int64ObservableUpDownCounter(def.Name, unit, description)
	case def.Float:
		return meter.Float64ObservableCounter(def.Name, unit, description)
	}
	return meter.Int64ObservableCounter(def.Name, unit, description)
}

type reportsKey struct{}

// WithReports returns the context with which Weir's provider collects from a hosted bridge.
func WithReports(ctx context.Context, reports cells.Reports) context.Context {
	return context.WithValue(ctx, reportsKey{}, reports)
}

func (b *Bridge) collect(ctx context.Context, o metric.Observer, families []*cells.Family, instruments []metric.Observable) {
	reports, given := ctx.Value(reportsKey{}).(cells.Reports)
	if !b.Hosted {
		reports = runSources(families)
	} else if !given {
		return // the collection wants the synchronous instruments only
	}
	collection := families[0].Registry().Begin(&b.reader, reports)
	for i, f := range families {
		for _, m := range collection.ReadFamily(f) {
			for _, p := range m.Points {
				if f.Float {
					o.ObserveFloat64(instruments[i].(metric.Float64Observable), p.Float, metric.WithAttributeSet(p.Attrs.Set()))
				} else {
					o.ObserveInt64(instruments[i].(metric.Int64Observable), p.Int, metric.WithAttributeSet(p.Attrs.Set()))
				}
			}
		}
	}
}

// runSources gives a failure to the error handler. The provider would drop the whole export for it.
func runSources(families []*cells.Family) cells.Reports {
	reports := cells.Reports{}
	for _, source := range cells.SourcesOf(families) {
		var err error
		if reports[source], err = source.RunRecovering(); err != nil {
			report.Handle(err)
		}
	}
	return reports
}

// close unregisters the callbacks.
func (b *Bridge) close() {
	b.mu.Lock()
	registrations := b.registrations
	b.closed, b.registrations = true, nil
	b.mu.Unlock()
	for _, registration := range registrations {
		if err := registration.Unregister(); err != nil {
			report.Handle(err)
		}
	}
}
