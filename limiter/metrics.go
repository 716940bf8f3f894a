package limiter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

// ScopeName is the instrumentation scope of the limiter's metrics.
const ScopeName = "github.com/weir/weir/limiter"

// State is what a semaphore holds at one moment.
type State struct {
	// Limit is 0 or less while it is disabled, and there are then no limit or usage points.
	Limit, Used int64
	Waiting     int
	// MaxAge is the age of the oldest permit, 0 with none. Nil is unknown.
	MaxAge *time.Duration
}

// Metrics records the limiter's metrics for a semaphore of your own. It is safe for concurrent use.
type Metrics struct {
	scope              *component.Scope
	state              func() State
	acquires, releases *instrument.Counter
	waits              *instrument.Histogram
	// Bound beforehand, because a closed scope makes no more handles.
	full, queueFull, timeout, canceled, closed *instrument.Counter
}

// NewMetrics returns metrics under the given limiter name. state is called at
// each collection: it should be quick, and must be safe for concurrent use.
// Of the options, only [WithMeterProvider] and [WithAttributes] apply.
func NewMetrics(name string, state func() State, opts ...Option) (*Metrics, error) {
	switch c, err := newConfig(name, opts); {
	case err != nil:
		return nil, err
	case state == nil:
		return nil, errors.New("limiter: NewMetrics: the state function is nil")
	case c.limiterOnly != "":
		return nil, fmt.Errorf("limiter: %s does not apply to NewMetrics", c.limiterOnly)
	default:
		return newMetrics(name, state, c)
	}
}

func newMetrics(name string, state func() State, c config) (*Metrics, error) {
	scope := c.NewScope(ScopeName, []attribute.KeyValue{semconv.LimiterNameKey.String(name)})
	rejections := scope.CounterVec(semconv.InflightReadRejections)
	m := &Metrics{
		scope:    scope,
		state:    state,
		acquires: scope.Counter(semconv.InflightReadAcquireCount),
		releases: scope.Counter(semconv.InflightReadReleaseCount),
		waits:    scope.Histogram(semconv.InflightReadWaitDuration),
		full:     rejections.With("full"), queueFull: rejections.With("queue_full"), timeout: rejections.With("timeout"),
		canceled: rejections.With("canceled"), closed: rejections.With("closed"),
	}
	scope.GaugesFunc(func(o *instrument.Observer) { observe(o, m.state()) }, semconv.InflightReadLimit,
		semconv.InflightReadUsage, semconv.InflightReadQueueSize, semconv.InflightReadPermitMaxAge)
	if err := scope.Err(); err != nil {
		return nil, errors.Join(fmt.Errorf("limiter: %w", err), scope.Close())
	}
	return m, nil
}

func observe(o *instrument.Observer, s State) {
	if s.Limit > 0 {
		used := max(s.Used, 0)
		o.Set(semconv.InflightReadLimit, float64(s.Limit))
		o.Set(semconv.InflightReadUsage, float64(used), "used")
		o.Set(semconv.InflightReadUsage, float64(max(s.Limit-used, 0)), "free")
	}
	o.Set(semconv.InflightReadQueueSize, float64(max(s.Waiting, 0)))
	if s.MaxAge != nil {
		o.Set(semconv.InflightReadPermitMaxAge, max(*s.MaxAge, 0).Seconds())
	}
}

// countFrom adds totals that the limiter keeps under its own lock.
func (m *Metrics) countFrom(acquires, releases func() int64) {
	m.scope.CounterFunc(semconv.InflightReadAcquireCount, acquires)
	m.scope.CounterFunc(semconv.InflightReadReleaseCount, releases)
}

// Acquired records that bytes were taken.
func (m *Metrics) Acquired() { m.acquires.Add(1) }

// Released records that bytes came back.
func (m *Metrics) Released() { m.releases.Add(1) }

// Waited records how long a request waited, whether or not it was then granted. Leave out requests that did not wait.
func (m *Metrics) Waited(d time.Duration) { m.waits.Record(max(d, 0).Seconds()) }

// Rejected records a refusal. This package's errors and a context's give their
// own error.type; any other, and nil, count as "full".
func (m *Metrics) Rejected(err error) {
	switch {
	case errors.Is(err, ErrQueueFull):
		m.queueFull.Add(1)
	case errors.Is(err, ErrTimeout), errors.Is(err, context.DeadlineExceeded):
		m.timeout.Add(1)
	case errors.Is(err, context.Canceled):
		m.canceled.Add(1)
	case errors.Is(err, ErrClosed):
		m.closed.Add(1)
	default:
		m.full.Add(1)
	}
}

// Close ends the metrics. Closing again does nothing.
func (m *Metrics) Close() error { return m.scope.Close() }
