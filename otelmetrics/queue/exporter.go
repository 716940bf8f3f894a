package queue

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/otlp"
)

// Exporter is an [sdkmetric.Exporter] that publishes standard OTLP to a queue.
type Exporter struct {
	config      config
	driver      broker.Driver
	aggregation sdkmetric.AggregationSelector
	shutDown    atomic.Bool
}

var _ sdkmetric.Exporter = (*Exporter)(nil)

// NewExporter returns an exporter to q. Close q after the provider has shut down.
func NewExporter(_ context.Context, q Queue, opts ...Option) (*Exporter, error) {
	if q == nil {
		return nil, errors.New("queue: the queue is nil")
	}
	c := config{limit: otlp.Size{Bytes: otlp.MaxRequestBytes}}
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&c)
		}
	}
	if c.err == nil && c.limit.Points == 0 {
		c.limit.Points, c.err = otlp.MaxBatchSize(os.Getenv)
	}
	if c.err != nil {
		return nil, describe(c.err)
	}
	temporality, aggregation, err := otlp.Preferences(os.Getenv)
	if err != nil {
		return nil, describe(err)
	}
	if c.temporality == nil {
		c.temporality = temporality
	}
	return &Exporter{config: c, driver: broker.DriverOf(q), aggregation: aggregation}, nil
}

// Temporality returns the temporality for a kind of instrument.
func (e *Exporter) Temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	return e.config.temporality(kind)
}

// Aggregation follows OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION.
func (e *Exporter) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return e.aggregation(kind)
}

// Export returns nil once the queue has stored all of rm.
func (e *Exporter) Export(ctx context.Context, rm *metricdata.ResourceMetrics) error {
	if e.shutDown.Load() {
		return fmt.Errorf("queue: %w: %w", sdkmetric.ErrExporterShutdown, ErrClosed)
	}
	request, err := otlp.Encode(rm) // an error may come with the metrics that did encode
	return describe(errors.Join(err, publish(ctx, e.driver, producerOf(rm.Resource), request, e.config.limit)))
}

// producerOf leaves out what a deployment changes about an instance. With a new
// partition, its new points could overtake the backlog of the same series.
func producerOf(r *resource.Resource) string {
	identity := *r.Set()
	if identity.HasValue("service.instance.id") {
		identity, _ = identity.Filter(attribute.NewDenyKeysFilter("service.version", "host.name", "process.runtime.name", "process.runtime.version"))
	}
	return identity.Encoded(attribute.DefaultEncoder())
}

// ForceFlush does nothing: the exporter holds no data.
func (*Exporter) ForceFlush(context.Context) error { return nil }

// Shutdown makes later exports fail. It leaves the queue open.
func (e *Exporter) Shutdown(context.Context) error {
	e.shutDown.Store(true)
	return nil
}
