package binding

import (
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/otelmetrics/internal/cells"
)

// RegistryOf returns the registry of a provider of Weir's.
func RegistryOf(mp metric.MeterProvider) *cells.Registry {
	r, _ := hostedRegistry(mp.Meter(anyScope), anyScope)
	return r
}

// EarlyRegistry returns the registry of what was made before any global
// provider was set, such as package-level variables. It may be nil.
func EarlyRegistry() *cells.Registry {
	_, early, _ := global.others(nil)
	return early
}
