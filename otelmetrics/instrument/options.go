package instrument

import (
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/attrs"
)

// Option configures a [Scope].
type Option interface{ apply(*config) }

type config struct {
	provider    metric.MeterProvider
	attributes  []attribute.KeyValue
	seriesLimit int
	expiry      time.Duration
	zeroStart   bool
	errs        []error
}

type optionFunc func(*config)

func (f optionFunc) apply(c *config) { f(c) }

// WithMeterProvider sets the provider. The default, and nil, is the global one.
func WithMeterProvider(mp metric.MeterProvider) Option {
	return optionFunc(func(c *config) { c.provider = mp })
}

// WithAttributes adds attributes to every series of the scope. Of two with the
// same key the later wins, and a value given to With wins over both.
func WithAttributes(attributes ...attribute.KeyValue) Option {
	repaired := attrs.Repair(attributes)
	return optionFunc(func(c *config) { c.attributes = append(c.attributes, repaired...) })
}

// WithSeriesLimit sets how many series each metric may have, counted over all
// scopes of the name and after a view's filter, besides its overflow series. The default is 10,000, or
// the limit given to Weir's provider. Another provider applies its own limit as
// well: the stock SDK's is 2,000.
func WithSeriesLimit(n int) Option {
	return optionFunc(func(c *config) {
		if n < 1 {
			c.errs = append(c.errs, fmt.Errorf("WithSeriesLimit(%d): the limit must be at least 1", n))
			return
		}
		c.seriesLimit = n
	})
}

// WithExpiry lets a series of a family or Vec leave the export and the series limit when it
// has had no measurement for idle. It is exported until the pushes and the scrape
// have had its last value. Use it for attribute values that come and go, such as
// tenants or pods. The default, and 0, is never.
//
// The series comes back at its next measurement, from zero and with a new start
// time, also through a handle that you have kept. Idleness is judged at each
// collection, so choose several times the interval of your scrapes and pushes.
//
// Up-down counters, gauges that Add has moved, functions, and series whose values
// the definition lists never expire. Setting a gauge to the same value is a
// measurement, and adding 0 to a counter is not. On a provider other than Weir's,
// an expired counter is exported for five more minutes, and histograms do not expire.
func WithExpiry(idle time.Duration) Option {
	return optionFunc(func(c *config) {
		if idle < 0 {
			c.errs = append(c.errs, fmt.Errorf("WithExpiry(%v): the time must not be negative", idle))
			return
		}
		c.expiry = idle
	})
}

// WithZeroStart makes gauges and histograms exist at 0 once they are made, as
// counters do and as all do in client_golang. By default they are absent until
// their first measurement. An empty histogram needs Weir's provider, and is left
// out of a delta push.
func WithZeroStart() Option {
	return optionFunc(func(c *config) { c.zeroStart = true })
}
