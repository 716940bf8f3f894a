package statestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/semconv"
)

const (
	defaultInterval     = 15 * time.Second
	defaultTimeout      = 5 * time.Second
	defaultSlowInterval = 5 * time.Minute
)

// Option configures a [Monitor].
type Option interface{ apply(*config) }

type config struct {
	component.Config
	fast, slow   schedule
	patient      schedule // fast, with a longer default timeout
	isLeader     func() bool
	countCluster func(context.Context) (int64, error)
	gauges       []userGauge
	errs         []error
}

type userGauge struct {
	metric semconv.Metric
	values []string
	read   func(context.Context) (float64, error)
}

type optionFunc func(*config)

func (f optionFunc) apply(c *config) { f(c) }

func newConfig(opts []Option) (config, error) {
	c := config{fast: schedule{interval: defaultInterval}}
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&c)
		}
	}
	c.slow.interval = cmp.Or(c.slow.interval, max(defaultSlowInterval, c.fast.interval))
	// A sample that is too slow shows in statestore.up. Any other call would only
	// leave a figure absent, so it gets as long as its schedule allows.
	c.patient = schedule{c.fast.interval, cmp.Or(c.fast.timeout, max(defaultTimeout, c.fast.interval))}
	c.fast.timeout = cmp.Or(c.fast.timeout, defaultTimeout)
	c.slow.timeout = cmp.Or(c.slow.timeout, max(c.slow.interval, c.fast.timeout))
	return c, errors.Join(c.errs...)
}

func (c *config) positive(option string, d time.Duration) time.Duration {
	if d <= 0 {
		c.errs = append(c.errs, fmt.Errorf("%s(%v): the duration must be positive", option, d))
	}
	return d
}

// WithMeterProvider sets the provider. The default, and nil, is the global one.
func WithMeterProvider(mp metric.MeterProvider) Option {
	return optionFunc(func(c *config) { c.Provider = mp })
}

// WithAttributes adds attributes to every series of the store. A server.address
// given here replaces the source's; the name and the backend cannot be replaced.
func WithAttributes(attributes ...attribute.KeyValue) Option {
	attributes = slices.Clone(attributes)
	return optionFunc(func(c *config) { c.Attributes = append(c.Attributes, attributes...) })
}

// WithInterval sets the time from the start of one sample to the next, which
// varies by up to a tenth either way. The default is 15 s.
func WithInterval(d time.Duration) Option {
	return optionFunc(func(c *config) { c.fast.interval = c.positive("WithInterval", d) })
}

// WithTimeout sets how long a sample, a leadership check or a gauge of your own may
// take. The default is 5 s, and for the last two the interval if that is longer.
func WithTimeout(d time.Duration) Option {
	return optionFunc(func(c *config) { c.fast.timeout = c.positive("WithTimeout", d) })
}

// WithSlowInterval sets the interval of the costly counts: the cluster's, and
// that of a [CountingSource]. The default is 5 min, or the interval if that is longer.
func WithSlowInterval(d time.Duration) Option {
	return optionFunc(func(c *config) { c.slow.interval = c.positive("WithSlowInterval", d) })
}

// WithSlowTimeout sets how long a costly count may take. The default is the slow
// interval, or the timeout of a sample if that is longer.
func WithSlowTimeout(d time.Duration) Option {
	return optionFunc(func(c *config) { c.slow.timeout = c.positive("WithSlowTimeout", d) })
}

// WithClusterCount exports statestore.cluster.entries while this node leads. By
// default there is no such count.
//
// isLeader is asked every interval and before each count; if it panics or hangs,
// the node does not lead. count is called when leadership is gained and then on
// the slow schedule, possibly while a sample runs. When leadership is lost, its
// context is cancelled and the figure leaves the export.
func WithClusterCount(isLeader func() bool, count func(context.Context) (int64, error)) Option {
	return optionFunc(func(c *config) {
		if isLeader == nil || count == nil {
			c.errs = append(c.errs, errors.New("WithClusterCount: neither isLeader nor count may be nil"))
		}
		c.isLeader, c.countCluster = isLeader, count
	})
}

// WithGauge adds a gauge of your own, with the store's attributes. values are
// those of m.Attributes, in order: repeat the option for each series.
//
// read is called every interval, possibly while a sample runs. If it fails, its
// last value stays for three intervals, and statestore.up is not affected.
func WithGauge(m semconv.Metric, read func(context.Context) (float64, error), values ...string) Option {
	m.Attributes = slices.Clone(m.Attributes)
	g := userGauge{metric: m, values: slices.Clone(values), read: read}
	return optionFunc(func(c *config) {
		if err := g.check(c.gauges); err != nil {
			c.errs = append(c.errs, fmt.Errorf("WithGauge(%q): %w", m.Name, err))
		}
		c.gauges = append(c.gauges, g)
	})
}

func (g userGauge) check(earlier []userGauge) error {
	sameKey := func(a, b semconv.Attribute) bool { return a.Key == b.Key }
	switch {
	case g.read == nil:
		return errors.New("the function is nil")
	case len(g.values) != len(g.metric.Attributes):
		return fmt.Errorf("got %d values for %d attributes", len(g.values), len(g.metric.Attributes))
	case isBuiltIn(g.metric.Name):
		return errors.New("the monitor has a metric of that name")
	}
	for _, a := range g.metric.Attributes {
		if a.Key == semconv.StatestoreNameKey || a.Key == semconv.StatestoreBackendKey {
			return fmt.Errorf("the monitor sets attribute %q", a.Key)
		}
	}
	for _, other := range earlier {
		switch {
		case other.metric.Name != g.metric.Name:
		case other.metric.Unit != g.metric.Unit || !slices.EqualFunc(other.metric.Attributes, g.metric.Attributes, sameKey):
			return errors.New("it was given before with another unit or other attributes")
		case slices.Equal(other.values, g.values):
			return errors.New("the same series was given before")
		}
	}
	return nil
}
