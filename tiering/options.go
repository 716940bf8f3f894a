package tiering

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/component"
)

const (
	defaultFreshness    = 3 * time.Minute
	defaultLeaseTimeout = 2 * time.Minute
	defaultTableSeries  = 10_000
)

// Option configures a [Manager] or [Metrics].
type Option interface{ apply(*config) }

type config struct {
	component.Config
	leaseTimeout time.Duration
	maxRound     time.Duration
	tableSeries  int
	onSuccess    func(Table, Result)
	managerOnly  string // the name of an option that NewMetrics must refuse
}

type optionFunc func(*config)

func (f optionFunc) apply(c *config) { f(c) }

func newConfig(name string, opts []Option) (config, error) {
	c := config{leaseTimeout: defaultLeaseTimeout, tableSeries: defaultTableSeries}
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&c)
		}
	}
	err := component.CheckName(name)
	if c.leaseTimeout <= 0 {
		err = errors.Join(err, fmt.Errorf("WithLeaseTimeout(%v): the timeout must be positive", c.leaseTimeout))
	}
	if c.maxRound < 0 {
		err = errors.Join(err, fmt.Errorf("WithMaxRoundDuration(%v): the duration must not be negative", c.maxRound))
	}
	if c.tableSeries < 0 {
		err = errors.Join(err, fmt.Errorf("WithTableSeries(%d): the number must not be negative", c.tableSeries))
	}
	if err != nil {
		return c, fmt.Errorf("tiering: %w", err)
	}
	return c, nil
}

// WithMeterProvider sets the provider. The default, and nil, is the global one.
func WithMeterProvider(mp metric.MeterProvider) Option {
	return optionFunc(func(c *config) { c.Provider = mp })
}

// WithAttributes adds attributes to every series.
func WithAttributes(attributes ...attribute.KeyValue) Option {
	attributes = slices.Clone(attributes)
	return optionFunc(func(c *config) { c.Attributes = append(c.Attributes, attributes...) })
}

// WithTableSeries sets how many tables have tiering.table.* series of their own:
// those that were added first. The default is 10,000, and 0 switches the series
// off. When a table is removed, the next in line takes its place. The other metrics
// always cover every table.
//
// This bound replaces the series limit of Weir's provider. The stock SDK's own limit,
// 2,000 by default, still applies. The counters of removed tables linger for 5 minutes:
// at most 20,000, or twice the peak of live ones in the process if that is more.
func WithTableSeries(tables int) Option {
	return optionFunc(func(c *config) { c.tableSeries = tables })
}

// WithLeaseTimeout sets how long a lease lasts without a heartbeat. The default
// is 2 minutes. It is for [New] only.
func WithLeaseTimeout(d time.Duration) Option {
	return optionFunc(func(c *config) { c.leaseTimeout, c.managerOnly = d, "WithLeaseTimeout" })
}

// WithMaxRoundDuration makes a lease expire d after it was granted, heartbeats or
// not, which takes a table from a worker that is stuck. The default, 0, is no
// cap. It is for [New] only.
func WithMaxRoundDuration(d time.Duration) Option {
	return optionFunc(func(c *config) { c.maxRound, c.managerOnly = d, "WithMaxRoundDuration" })
}

// WithOnSuccess sets a function that is told of each successful round, once. It
// gets the table as [Manager.Add] should get it after a restart, and the
// worker's result. It is for [New] only.
//
// Finish calls f before it returns, and f may call the manager. Calls for one
// table come one at a time and in order; those for different tables may overlap.
// A panic is logged, and the round still counts.
func WithOnSuccess(f func(Table, Result)) Option {
	return optionFunc(func(c *config) { c.onSuccess, c.managerOnly = f, "WithOnSuccess" })
}

// WorkOption configures [Work].
type WorkOption interface{ applyWork(*workConfig) }

type workConfig struct {
	concurrency int
	heartbeat   time.Duration
}

type workOptionFunc func(*workConfig)

func (f workOptionFunc) applyWork(c *workConfig) { f(c) }

func newWorkConfig(opts []WorkOption) (workConfig, error) {
	c := workConfig{concurrency: 1, heartbeat: 10 * time.Second}
	for _, opt := range opts {
		if opt != nil {
			opt.applyWork(&c)
		}
	}
	switch {
	case c.concurrency < 1 || c.concurrency > maxTables:
		return c, fmt.Errorf("tiering: WithWorkers(%d): the number must be from 1 to %d", c.concurrency, maxTables)
	case c.heartbeat <= 0:
		return c, fmt.Errorf("tiering: WithHeartbeatInterval(%v): the interval must be positive", c.heartbeat)
	}
	return c, nil
}

// WithWorkers sets how many tables are tiered at a time. The default is 1.
func WithWorkers(n int) WorkOption {
	return workOptionFunc(func(c *workConfig) { c.concurrency = n })
}

// WithHeartbeatInterval sets the time between heartbeats, which is also how soon
// a round learns that its lease is lost. The default is 10 seconds. A quarter of
// the lease's timeout is used where that is shorter.
func WithHeartbeatInterval(d time.Duration) WorkOption {
	return workOptionFunc(func(c *workConfig) { c.heartbeat = d })
}
