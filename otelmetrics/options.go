package otelmetrics

import (
	"errors"
	"fmt"
	"slices"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/env"
)

// Option configures a [Provider]. An option wins over its variable. One that is
// given an empty string leaves the setting to the variable, so that an unset flag can be passed on.
type Option interface{ apply(*config) error }

type optionFunc func(*config) error

func (f optionFunc) apply(c *config) error { return f(c) }

func set(change func(*config)) Option {
	return optionFunc(func(c *config) error {
		change(c)
		return nil
	})
}

func refuse(err error) Option { return optionFunc(func(*config) error { return err }) }

// WithServiceName sets service.name. It wins over [WithResource] and
// OTEL_SERVICE_NAME; the default is "unknown_service:" and the program's name.
func WithServiceName(name string) Option {
	return set(func(c *config) { c.serviceName = env.Clean(name) })
}

// WithResource adds attributes to the resource, whatever their schema URL.
// They win over OTEL_RESOURCE_ATTRIBUTES.
func WithResource(r *resource.Resource) Option {
	return set(func(c *config) { c.resources = append(c.resources, r) })
}

// WithProducer adds the data of p to every collection. It is guarded as a callback is.
func WithProducer(p sdkmetric.Producer) Option {
	if p == nil {
		return refuse(errors.New("WithProducer: the producer is nil"))
	}
	return set(func(c *config) { c.producers = append(c.producers, p) })
}

// WithView adds views, for handles and the plain API alike. A view costs a handle
// no speed, unless it changes the metric's kind or brings an exemplar reservoir:
// such a metric is left to the SDK. Of views that give one instrument the same name, the first counts.
func WithView(views ...sdkmetric.View) Option {
	if slices.ContainsFunc(views, func(v sdkmetric.View) bool { return v == nil }) {
		return refuse(errors.New("WithView: a view is nil"))
	}
	return set(func(c *config) { c.views = append(c.views, views...) })
}

// WithSeriesLimit sets how many series a metric may have, besides its overflow
// series. The default is 10,000.
func WithSeriesLimit(n int) Option {
	if n < 1 {
		return refuse(fmt.Errorf("WithSeriesLimit(%d): the limit must be at least 1", n))
	}
	return set(func(c *config) { c.seriesLimit = n })
}

// WithMaxValueBytes sets the length at which an attribute's value is cut, in
// every output. Series that are then equal are merged. The default is 16 KiB.
// A smaller limit does not apply to the resource, nor one below 255 to Weir's own metrics.
// A handle keeps only the cut value. For the plain API, the SDK keeps the whole value in memory.
func WithMaxValueBytes(n int) Option {
	if n < 1 {
		return refuse(fmt.Errorf("WithMaxValueBytes(%d): the length must be at least 1", n))
	}
	return set(func(c *config) { c.maxValueBytes = n })
}

// WithCallbackTimeout sets how long a collection waits for all callbacks
// together. The default is 2 s. The same goes for producers and gatherers.
//
// One that takes longer is reported and goes on running, and collections use its
// latest result. Its context ends after 30 s, or d if that is longer. Once a call
// has run for three minutes its series leave, but for counters and up-down
// counters, which keep their last values so that deltas stay right.
func WithCallbackTimeout(d time.Duration) Option {
	if d <= 0 {
		return refuse(fmt.Errorf("WithCallbackTimeout(%v): the timeout must be positive", d))
	}
	return set(func(c *config) { c.callbackTimeout = d })
}

// WithoutRuntimeMetrics leaves out the metrics of the Go runtime and of the process.
func WithoutRuntimeMetrics() Option {
	return set(func(c *config) { c.withoutRuntime = true })
}

// WithoutEnvironment ignores the OTEL_* variables, for a second provider or one in a test.
func WithoutEnvironment() Option {
	return set(func(c *config) { c.env = nil })
}
