package instrument

import (
	"context"
	"time"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// Counter counts events: requests served, errors, bytes written. Use it for a
// whole number that only rises, when what matters is how fast it rises. For an
// amount with fractions use a [FloatCounter], and for a number that also falls an
// [UpDownCounter]. Adding costs one atomic add, however many cores share the counter.
type Counter cells.Counter

// Counter returns the one series of m, which has no attributes.
func (s *Scope) Counter(m semconv.Metric) *Counter {
	if !s.plain(m, "CounterVec, or CounterBy with a struct") {
		return &Counter{}
	}
	return s.CounterVec(m).With()
}

// Add adds n. A negative n is dropped, and the sum stops at MaxInt64.
func (c *Counter) Add(n int64) { (*cells.Counter)(c).Add(n) }

// Inc adds 1.
func (c *Counter) Inc() { (*cells.Counter)(c).Add(1) }

// FloatCounter is a [Counter] for amounts with fractions, such as seconds spent
// or money taken. Adding costs a compare-and-swap, so prefer a Counter for whole numbers.
type FloatCounter cells.FloatCounter

// FloatCounter returns the one series of m, which has no attributes.
func (s *Scope) FloatCounter(m semconv.Metric) *FloatCounter {
	if !s.plain(m, "FloatCounterVec, or FloatCounterBy with a struct") {
		return &FloatCounter{}
	}
	return s.FloatCounterVec(m).With()
}

// Add adds v. A negative v, NaN and infinity are dropped.
func (c *FloatCounter) Add(v float64) { (*cells.FloatCounter)(c).Add(v) }

// Inc adds 1.
func (c *FloatCounter) Inc() { c.Add(1) }

// UpDownCounter counts things that come and go, such as open connections or
// queued jobs. Use it when you see each change, and when the values of several
// series or replicas add up to something meaningful. If you can only read the
// current value, use a [Gauge] or [Scope.GaugeFunc]. When the series is deleted
// or its scope is closed, what it had added is taken back.
type UpDownCounter cells.UpDownCounter

// UpDownCounter returns the one series of m, which has no attributes.
func (s *Scope) UpDownCounter(m semconv.Metric) *UpDownCounter {
	if !s.plain(m, "UpDownCounterVec, or UpDownCounterBy with a struct") {
		return &UpDownCounter{}
	}
	return s.UpDownCounterVec(m).With()
}

// Add adds n, which may be negative.
func (c *UpDownCounter) Add(n int64) { (*cells.UpDownCounter)(c).Add(n) }

// Inc adds 1.
func (c *UpDownCounter) Inc() { c.Add(1) }

// Dec subtracts 1.
func (c *UpDownCounter) Dec() { c.Add(-1) }

// Gauge holds the last value of something measured: a temperature, a ratio, the
// time of the last backup. Use it when you learn the value at some moment and want
// it exported until the next. It is absent until it is first set, unless its scope has
// [WithZeroStart]. If the value can be read at any time, [Scope.GaugeFunc] is simpler.
type Gauge cells.Gauge

// Gauge returns the one series of m, which has no attributes.
func (s *Scope) Gauge(m semconv.Metric) *Gauge {
	if !s.plain(m, "GaugeVec, or GaugeBy with a struct") {
		return &Gauge{}
	}
	return s.GaugeVec(m).With()
}

// Set sets the value. After NaN or infinity the gauge has no data point until its next value.
func (g *Gauge) Set(v float64) { (*cells.Gauge)(g).Set(v) }

// Add adds v, which may be negative. A gauge that was never set counts as 0.
// NaN and infinity are dropped. A gauge that Add has moved does not expire.
func (g *Gauge) Add(v float64) { (*cells.Gauge)(g).Add(v) }

// Inc adds 1.
func (g *Gauge) Inc() { g.Add(1) }

// Dec subtracts 1.
func (g *Gauge) Dec() { g.Add(-1) }

// Histogram counts measurements, such as durations or sizes, into buckets. Use
// it when you want quantiles, or the share of measurements under a threshold. It
// has their count and sum too, so it needs no counter beside it. If you cannot choose
// the bounds in advance, set Exponential in the definition. Recording costs about
// as much as four atomic adds.
type Histogram cells.Histogram

// Histogram returns the one series of m, which has no attributes.
func (s *Scope) Histogram(m semconv.Metric) *Histogram {
	if !s.plain(m, "HistogramVec, or HistogramBy with a struct") {
		return &Histogram{}
	}
	return s.HistogramVec(m).With()
}

// Record counts v. NaN and infinity are dropped.
func (h *Histogram) Record(v float64) { (*cells.Histogram)(h).Record(v) }

// RecordContext is Record, and keeps v as its bucket's exemplar if ctx has a
// sampled span.
func (h *Histogram) RecordContext(ctx context.Context, v float64) {
	if ctx == nil {
		ctx = context.Background()
	}
	(*cells.Histogram)(h).RecordContext(ctx, v)
}

// RecordSince records the time since start in the metric's unit: ns, us, ms, s,
// min, h or d, or without a unit the one that its name ends in. Otherwise it records seconds.
func (h *Histogram) RecordSince(start time.Time) {
	(*cells.Histogram)(h).RecordDuration(time.Since(start))
}
