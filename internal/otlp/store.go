package otlp

import (
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
)

// Store is embedded in the exporters that store requests for later delivery. By it the provider,
// which cannot import their packages, knows that they take the place of its own push.
type Store struct {
	// Serve, if set, is called with the provider that the exporter was given to.
	Serve func(metric.MeterProvider)
}

func (s Store) store() Store { return s }

// StoreOf reports whether the exporter embeds a Store, and returns it.
func StoreOf(e sdkmetric.Exporter) (Store, bool) {
	if stores, ok := e.(interface{ store() Store }); ok {
		return stores.store(), true
	}
	return Store{}, false
}
