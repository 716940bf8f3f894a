package sqlmetrics

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/component"
)

// Option configures [Watch].
type Option interface{ apply(*component.Config) }

type optionFunc func(*component.Config)

func (f optionFunc) apply(c *component.Config) { f(c) }

func newConfig(opts []Option) component.Config {
	var c component.Config
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&c)
		}
	}
	return c
}

// WithMeterProvider sets the provider. The default, and nil, is the global one.
func WithMeterProvider(mp metric.MeterProvider) Option {
	return optionFunc(func(c *component.Config) { c.Provider = mp })
}

// WithAttributes adds attributes to every series, such as db.system.name.
func WithAttributes(attributes ...attribute.KeyValue) Option {
	return optionFunc(func(c *component.Config) { c.Attributes = append(c.Attributes, attributes...) })
}
