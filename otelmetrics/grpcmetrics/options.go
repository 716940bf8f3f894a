package grpcmetrics

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/otelmetrics/internal/integration"
)

// Option configures [ServerHandler] or [ClientHandler].
type Option interface{ apply(*integration.Settings) }

type optionFunc func(*integration.Settings)

func (f optionFunc) apply(s *integration.Settings) { f(s) }

func newSettings(opts []Option) integration.Settings {
	var s integration.Settings
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&s)
		}
	}
	return s
}

// WithMeterProvider sets the provider. The default, and nil, is the global one.
func WithMeterProvider(mp metric.MeterProvider) Option {
	return optionFunc(func(s *integration.Settings) { s.Provider = mp })
}

// WithAttributes adds attributes to every series, for example to tell a public
// server from an internal one.
func WithAttributes(attributes ...attribute.KeyValue) Option {
	return optionFunc(func(s *integration.Settings) { s.Attributes = append(s.Attributes, attributes...) })
}

// WithBuckets sets the upper bounds of the duration's buckets, in seconds. The default
// is the conventions' 18 bounds from 0.1 ms to 60 s. Bounds that do not rise are reported,
// and the default is used.
//
// All servers of a provider share one set of bounds, and so do all its clients.
// One that asks for others than the first did is reported, and records with the first's.
func WithBuckets(bounds ...float64) Option {
	bounds = slices.Clone(bounds)
	return optionFunc(func(s *integration.Settings) { s.Buckets = bounds })
}
