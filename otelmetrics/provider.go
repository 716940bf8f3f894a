package otelmetrics

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/embedded"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/attrs"
	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/internal/binding"
	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/otelmetrics/internal/guard"
	"github.com/weir/weir/otelmetrics/internal/runtimestats"
	"github.com/weir/weir/otelmetrics/internal/scrape"
)

// ScopeName is the instrumentation scope of the provider's own metrics.
const ScopeName = "github.com/weir/weir/otelmetrics"

// Provider is a metric.MeterProvider that pushes and is scraped.
type Provider struct {
	embedded.MeterProvider

	config   *config
	resource *resource.Resource
	self     *selfMetrics
	log      report.Throttle

	registry *cells.Registry          // holds the handles
	sdk      *sdkmetric.MeterProvider // holds the plain API's instruments
	// makingHistogram is held only if an exporter has bounds of its own: see newHistogram.
	makingHistogram sync.Mutex
	aggregated      aggregatedStreams

	guard     guard.Guard
	callbacks guard.Callbacks
	producers []*guard.Task[[]metricdata.ScopeMetrics]
	functions functionTasks

	pull      *reader // serves scrapes
	inProcess *reader // serves Collect: it is pull with a place of its own in the cells
	scrape    *scrape.Endpoint
	pushers   []*pusher

	runtimeDuplicates runtimestats.Duplicates

	stopping atomic.Bool
	stopped  chan struct{}
}

// New returns a provider, and starts the pushes and the listener that were asked
// for. ctx is for New alone. If New fails it leaves nothing running.
//
// Package-level metrics need [Setup]: New does not set the global provider, so it
// exports only the scopes and components that are given it with WithMeterProvider.
func New(ctx context.Context, opts ...Option) (*Provider, error) {
	p, err := newProvider(ctx, opts)
	if err != nil {
		return nil, err
	}
	// After Setup, the stores' own metrics follow the global provider by themselves.
	for _, e := range p.config.exporters {
		if serve, _ := otlp.StoreOf(e); serve != nil {
			serve(p)
		}
	}
	return p, nil
}

func newProvider(ctx context.Context, opts []Option) (*Provider, error) {
	p := &Provider{pull: newPullReader(), stopped: make(chan struct{})}
	p.inProcess = &reader{cells: new(cells.Reader), sdk: p.pull.sdk}
	if err := p.prepare(ctx, opts); err != nil {
		return nil, fmt.Errorf("otelmetrics: %w", err)
	}
	if p.registry = p.newRegistry(); !p.config.disabled {
		p.start()
	}
	p.scrape.Start()
	return p, nil
}

// Setup is [New], and makes the result the global provider. Handles and
// components on the global provider move to it with their values: those made
// before the first Setup at once, and those of an earlier Setup when that
// provider is shut down, as in a reload of the configuration.
//
// If there is a push or a listener, Setup says where metrics go, in one line
// to slog's default logger at level Info. New does not.
func Setup(ctx context.Context, opts ...Option) (*Provider, error) {
	p, err := newProvider(ctx, opts)
	if err != nil {
		return nil, err
	}
	binding.SetGlobal(p, p.registry)
	p.announce(ctx)
	return p, nil
}

func (p *Provider) prepare(ctx context.Context, opts []Option) (err error) {
	if p.config, err = newConfig(opts); err != nil {
		return err
	}
	p.config.views = p.firstOfEachName(p.config.views)
	if p.resource, err = newResource(ctx, p.config); err != nil {
		return err
	}
	// A small limit must not cut what tells one replica from another.
	if kvs, changes := attrs.Clean(p.resource.Attributes(), max(p.config.maxValueBytes, cells.DefaultMaxValueBytes)); changes.Cut {
		p.resource = resource.NewWithAttributes(p.resource.SchemaURL(), kvs...)
	}
	p.guard = guard.Guard{Timeout: p.config.callbackTimeout, Failed: func(string) {}, Log: &p.log}
	if p.pushers, err = newPushers(p.config); err != nil {
		return err
	}
	p.scrape, err = p.newScrapeEndpoint(ctx)
	return err
}

func (p *Provider) start() {
	c := p.config
	options := []sdkmetric.Option{
		sdkmetric.WithView(p.aggregated.watch(c.views)...), sdkmetric.WithExemplarFilter(exemplarFilters[c.exemplars]),
		sdkmetric.WithCardinalityLimit(min(c.seriesLimit, math.MaxInt-1) + 1), // the SDK counts the overflow series too
	}
	for _, r := range p.readers() {
		options = append(options, sdkmetric.WithReader(r.sdk))
	}
	p.sdk = sdkmetric.NewMeterProvider(options...)
	p.self = newSelfMetrics(p)
	p.guard.Failed = p.self.callbackFailed
	for _, producer := range c.producers {
		p.producers = append(p.producers, producerTask(producer))
	}
	if !c.withoutRuntime {
		p.runtimeDuplicates = runtimestats.Start(p, p.registry)
	}
	for _, push := range p.pushers {
		p.startPush(push)
	}
}

var exemplarFilters = map[cells.ExemplarFilter]exemplar.Filter{
	cells.TraceBased: exemplar.TraceBasedFilter, cells.AlwaysOn: exemplar.AlwaysOnFilter, cells.AlwaysOff: exemplar.AlwaysOffFilter,
}

// Handler serves the metrics to Prometheus, as text, OpenMetrics or protobuf,
// and with gzip or zstd, as the request asks. It serves 64 scrapes at a time;
// another waits up to a second for its turn and then gets status 503.
func (p *Provider) Handler() http.Handler { return p.scrape }

// PrometheusAddr returns the host:port that the provider listens on, or "".
// It tells which port was chosen for port 0.
func (p *Provider) PrometheusAddr() string { return p.scrape.Addr() }

// Collect returns all metrics, cumulative, and disturbs no exporter.
// A callback that fails is reported, and is no error here.
func (p *Provider) Collect(ctx context.Context) (metricdata.ResourceMetrics, error) {
	rm, collection, err := p.collect(ctx, p.inProcess)
	if collection != nil {
		collection.Delivered()
	}
	return rm, err
}

// SeriesLimit returns how many series a metric of an instrumentation scope may
// have. That is the provider's limit, unless the scope of a handle sets its own.
func (p *Provider) SeriesLimit(scope, metric string) int {
	return p.registry.SeriesLimit(scope, metric)
}

// Resource returns the provider's resource, to share with a TracerProvider.
func (p *Provider) Resource() *resource.Resource { return p.resource }

// ForceFlush pushes now, and waits for the result. If ctx ends first the push
// goes on, so that no delta is lost. After Shutdown it returns
// sdkmetric.ErrReaderShutdown if there were pushes.
func (p *Provider) ForceFlush(ctx context.Context) error {
	return eachAtOnce(p.pushers, func(push *pusher) error { return push.Flush(ctx) })
}

// Shutdown pushes a last time, and stops the pushes and the listener. It returns
// by the deadline of ctx, or within 5 s if there is none. A ctx that has already
// ended, by a signal or by its deadline, still gets those 5 s. Later calls wait
// for the first, and return nil.
func (p *Provider) Shutdown(ctx context.Context) error {
	ctx, cancel := component.WithBoundedGrace(ctx)
	defer cancel()
	if p.stopping.Swap(true) {
		select {
		case <-p.stopped:
		case <-ctx.Done():
		}
		return nil
	}
	defer close(p.stopped)
	defer binding.Retire(p.registry) // after the last push
	defer p.guard.Stop()
	defer p.scrape.Stop(ctx)
	if p.config.disabled {
		return eachAtOnce(p.config.exporters, func(e sdkmetric.Exporter) error { return e.Shutdown(ctx) })
	}
	return eachAtOnce(p.pushers, func(push *pusher) error { return push.Stop(ctx) })
}

// eachAtOnce keeps a slow exporter from using up the time of the others.
func eachAtOnce[T any](items []T, do func(T) error) error {
	errs := make([]error, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() { errs[i] = do(item) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

var _ metric.MeterProvider = (*Provider)(nil)
