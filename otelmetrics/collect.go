package otelmetrics

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/internal/binding"
	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/otelmetrics/internal/guard"
	"github.com/weir/weir/otelmetrics/internal/points"
)

// Every scrape, push and Collect takes two steps: runCallbacks, which may wait
// for the user's code, and read, which does not.

// prepared is what the user's code gave one collection.
type prepared struct {
	observed context.Context // holds the callbacks' observations, for the SDK
	reports  cells.Reports
	products [][]metricdata.ScopeMetrics
}

// runCallbacks runs all the user's code, and returns within the callback timeout.
func (p *Provider) runCallbacks(ctx context.Context) prepared {
	round := p.guard.Begin(ctx)
	waitCallbacks, waitProducers := p.callbacks.Start(round), guard.Start(round, p.producers...)
	reports := p.functions.run(round, p.registry.Sources())
	observed := binding.WithReports(waitCallbacks(context.WithoutCancel(ctx)), reports)
	return prepared{observed: observed, reports: reports, products: waitProducers()}
}

// collection is what a reader got by each of the two routes.
type collection struct {
	*cells.Collection
	scopes  []metricdata.ScopeMetrics // of the plain API and the producers
	handles []cells.Metric
}

func (p *Provider) read(given prepared, r *reader, buffer *cells.Buffer) (collection, error) {
	c := collection{Collection: p.registry.Begin(r.cells, given.reports)}
	var err error
	c.scopes, err = p.collectSDK(given.observed, r)
	for _, scope := range slices.Concat(given.products...) {
		scope.Metrics = slices.Clone(scope.Metrics) // collections share a product
		c.scopes = append(c.scopes, scope)
	}
	limit := p.config.maxValueBytes
	r.cleaner.Clean(c.scopes, limit, func(scope, metric string) { p.self.reportCut(scope, metric, limit) })
	p.self.countOverflows(c.scopes, p.config.seriesLimit)
	p.self.countDropped()
	// The provider's own metrics come last, so that they tell of this collection too.
	c.handles = c.Read(nil, buffer, func(scope string) bool { return scope != ScopeName })
	c.handles = c.Read(c.handles, buffer, func(scope string) bool { return scope == ScopeName })
	c.scopes, c.handles = p.runtimeDuplicates.Remove(c.scopes, c.handles)
	return c, err
}

var buffers = sync.Pool{New: func() any { return new(cells.Buffer) }}

// collect is a whole collection, for a push or for Collect.
func (p *Provider) collect(ctx context.Context, r *reader) (metricdata.ResourceMetrics, *cells.Collection, error) {
	rm := metricdata.ResourceMetrics{Resource: p.resource}
	if p.config.disabled || ctx.Err() != nil {
		return rm, nil, ctx.Err()
	}
	addGathered := p.scrape.StartProducing(ctx)
	given := p.runCallbacks(ctx)
	for i, scopes := range given.products {
		given.products[i] = points.WithoutImpossible(scopes, func(metric string) {
			p.log.Report("impossible "+metric, fmt.Errorf("otelmetrics: a point of produced metric %q is left out: a bucket is larger than its count", metric))
		})
	}
	given.products = addGathered(given.products)
	if err := ctx.Err(); err != nil {
		return rm, nil, err
	}
	// From here on deltas are taken from their instruments, so it is too late to give up.
	buffer := buffers.Get().(*cells.Buffer)
	c, err := p.read(given, r, buffer)
	rm.ScopeMetrics = points.AddHandles(c.scopes, c.handles)
	buffer.ResetPoints()
	buffers.Put(buffer)
	return rm, c.Collection, err
}
