package httpmetrics

import (
	"net/http"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/otelmetrics/internal/integration"
)

// Option configures [Handler] or [Transport].
type Option interface{ apply(*config) }

type config struct {
	integration.Settings
	bodySizes bool
	route     func(*http.Request) string
}

type optionFunc func(*config)

func (f optionFunc) apply(c *config) { f(c) }

func newConfig(opts []Option) config {
	var c config
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&c)
		}
	}
	return c
}

// WithMeterProvider sets the provider. The default, and nil, is the global one.
func WithMeterProvider(mp metric.MeterProvider) Option {
	return optionFunc(func(c *config) { c.Provider = mp })
}

// WithAttributes adds attributes to every series, for example to tell a public
// server from an internal one.
func WithAttributes(attributes ...attribute.KeyValue) Option {
	return optionFunc(func(c *config) { c.Attributes = append(c.Attributes, attributes...) })
}

// WithBuckets sets the upper bounds of the duration's buckets, in seconds. The default
// is the conventions' 14 bounds from 5 ms to 10 s. Bounds that do not rise are reported,
// and the default is used.
//
// All handlers of a provider share one set of bounds, and so do all its transports.
// One that asks for others than the first did is reported, and records with the first's.
func WithBuckets(bounds ...float64) Option {
	bounds = slices.Clone(bounds)
	return optionFunc(func(c *config) { c.Buckets = bounds })
}

// WithBodySizes also records how many bytes were read from each request's body
// and, on a server, how many were written to the response's. It triples a
// server's series and doubles a client's.
func WithBodySizes() Option {
	return optionFunc(func(c *config) { c.bodySizes = true })
}

// WithRoute sets the function that gives a request's http.route, for a router whose route
// can be read from the request that [Handler] passed on. For any other, see [SetRoute].
// The default, and nil, is the path of [http.Request.Pattern]. [Transport] ignores this option.
//
// route is called after the request has been served, and returns "" if no route
// matched. It must return a template such as "/orders/{id}", and never the
// request's own path: routes past the first 1,000 are recorded as _OTHER.
func WithRoute(route func(*http.Request) string) Option {
	return optionFunc(func(c *config) { c.route = route })
}
