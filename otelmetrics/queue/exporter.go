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

// Exporter is an [sdkmetric.Exporter] that publishes standard OTLP to a queue. Beside it,
// OTEL_EXPORTER_OTLP_ENDPOINT alone starts no push of the provider's own.
type Exporter struct {
	store       //nolint:unused // otlp.StoreOf finds it
	limit       otlp.Size
	temporality sdkmetric.TemporalitySelector
	driver      broker.Driver
	aggregation sdkmetric.AggregationSelector
	shutDown    atomic.Bool
}

type store = otlp.Store //nolint:unused // it is embedded

var _ sdkmetric.Exporter = (*Exporter)(nil)

// NewExporter returns an exporter to q. Close q after the provider has shut down.
func NewExporter(_ context.Context, q Queue, opts ...Option) (*Exporter, error) {
	if q == nil {
		return nil, errors.New("queue: the queue is nil")
	}
	o := otlp.Options{Env: os.Getenv}
	var invalid error
	for _, opt := range opts {
		if opt != nil {
			invalid = errors.Join(invalid, opt.apply(&o))
		}
	}
	limit, limitErr := o.RequestLimit()
	temporality, aggregation, err := o.Preferences()
	if err = errors.Join(invalid, limitErr, err); err != nil {
		return nil, describe(err)
	}
	return &Exporter{limit: limit, temporality: temporality, driver: broker.DriverOf(q), aggregation: aggregation}, nil
}

// Temporality returns the temporality for a kind of instrument.
func (e *Exporter) Temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	return e.temporality(kind)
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
	return describe(errors.Join(err, publish(ctx, e.driver, producerOf(rm.Resource), request, e.limit)))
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
