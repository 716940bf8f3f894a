package otlp

import (
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
)

// Store is embedded in the exporters that store requests for later delivery. By it the provider,
// which cannot import their packages, knows that they take the place of its own push.
// It has no exported field or method, since those would become the exporter's.
type Store struct{ serve func(metric.MeterProvider) }

// NewStore takes a function that is to be called with the provider that the exporter is given to.
func NewStore(serve func(metric.MeterProvider)) Store { return Store{serve} }

func (s Store) store() Store { return s }

// StoreOf reports whether the exporter embeds a Store, and returns its function, which may be nil.
func StoreOf(e sdkmetric.Exporter) (serve func(metric.MeterProvider), ok bool) {
	if stores, ok := e.(interface{ store() Store }); ok {
		return stores.store().serve, true
	}
	return nil, false
}
