package uploader

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

const (
	stateFilling = "filling"
	stateReady   = "ready"
)

// Metrics records the metrics of an [Uploader] for an uploader of your own.
// Record each upload either as it goes, from [Metrics.Start], or afterwards with
// [Metrics.RecordSuccess] or [Metrics.RecordFailure].
//
// It is safe for concurrent use. A negative number is left out, and logged once.
//
// The error.type of an upload or an attempt is permanent if its error is [Permanent],
// timeout if it is context.DeadlineExceeded or its Timeout method says so,
// canceled if it is context.Canceled or [ErrClosed], and otherwise _OTHER.
// A batch that an Uploader fails before its first attempt counts as a request and a
// failure, so upload.failures never exceeds upload.requests.
type Metrics struct {
	name  string
	scope *component.Scope

	requests, retries    *instrument.Counter
	failures, rejections *instrument.CounterVec
	attemptsNeeded       *instrument.Histogram
	// rejectedAsClosed is bound beforehand, because a closed scope makes no more handles.
	rejectedAsClosed *instrument.Counter

	duration, attemptDuration, size, batchSize, attemptsMade *instrument.HistogramVec

	// These are nil for an Uploader, whose gauges come from one snapshot.
	usage, limit, waiters *instrument.Gauge
	queue                 *instrument.GaugeVec

	negativeReported atomic.Bool
}

// NewMetrics returns the metrics of the uploader of that name. Of the options,
// only [WithMeterProvider] and [WithAttributes] apply; another is an error.
func NewMetrics(name string, opts ...Option) (*Metrics, error) {
	cfg, err := newConfig(name, opts)
	if len(cfg.uploaderOnly) > 0 {
		return nil, fmt.Errorf("uploader: NewMetrics does not take %s", strings.Join(cfg.uploaderOnly, ", "))
	}
	if err != nil {
		return nil, err
	}
	return newMetrics(name, cfg, nil)
}

// newMetrics reads the gauges from stats. If stats is nil, the Set methods feed them.
func newMetrics(name string, cfg config, stats func() Stats) (*Metrics, error) {
	identity := []attribute.KeyValue{semconv.UploaderNameKey.String(name)}
	scope := cfg.NewScope(ScopeName, identity)
	m := &Metrics{
		name:            name,
		scope:           scope,
		requests:        scope.Counter(semconv.UploadRequests),
		retries:         scope.Counter(semconv.UploadRetries),
		failures:        scope.CounterVec(semconv.UploadFailures),
		rejections:      scope.CounterVec(semconv.UploadRejections),
		attemptsNeeded:  scope.Histogram(semconv.UploadAttemptsNeeded),
		duration:        scope.HistogramVec(semconv.UploadDuration),
		attemptDuration: scope.HistogramVec(semconv.UploadAttemptDuration),
		size:            scope.HistogramVec(semconv.UploadSize),
		batchSize:       scope.HistogramVec(semconv.UploadBatchSize),
		attemptsMade:    scope.HistogramVec(semconv.UploadAttemptsMade),
	}
	m.rejectedAsClosed = m.rejections.With("closed")
	if stats == nil {
		m.usage = scope.Gauge(semconv.UploadInflightUsage)
		m.limit = scope.Gauge(semconv.UploadInflightLimit)
		m.waiters = scope.Gauge(semconv.UploadWaiters)
		m.queue = scope.GaugeVec(semconv.UploadQueueSize)
	} else {
		scope.GaugesFunc(func(o *instrument.Observer) {
			s := stats()
			o.Set(semconv.UploadInflightUsage, float64(s.InFlightBytes))
			o.Set(semconv.UploadInflightLimit, float64(s.MaxInFlightBytes))
			o.Set(semconv.UploadQueueSize, float64(s.FillingItems), stateFilling)
			o.Set(semconv.UploadQueueSize, float64(s.ReadyItems), stateReady)
			o.Set(semconv.UploadWaiters, float64(s.Waiters))
		}, semconv.UploadInflightUsage, semconv.UploadInflightLimit, semconv.UploadQueueSize, semconv.UploadWaiters)
	}
	if err := scope.Err(); err != nil {
		return nil, fmt.Errorf("uploader: %w", errors.Join(err, scope.Close()))
	}
	return m, nil
}

// Close ends the series. Closing again does nothing.
func (m *Metrics) Close() error { return m.scope.Close() }

// SetInFlightBytes reports the bytes that are accepted and have no outcome yet.
func (m *Metrics) SetInFlightBytes(n int64) { m.set(m.usage, "in-flight bytes", n) }

// SetMaxInFlightBytes reports the limit on those bytes.
func (m *Metrics) SetMaxInFlightBytes(n int64) { m.set(m.limit, "in-flight limit", n) }

// SetQueueSize reports the items not yet handed to the store: those in batches
// that are still filling, and those in batches that wait for a worker.
func (m *Metrics) SetQueueSize(filling, ready int) {
	m.set(m.queue.With(stateFilling), "queue size", int64(filling))
	m.set(m.queue.With(stateReady), "queue size", int64(ready))
}

// SetWaiters reports how many submissions wait for room under the in-flight limit.
func (m *Metrics) SetWaiters(n int) { m.set(m.waiters, "number of waiters", int64(n)) }

// RecordRejection records an item that was not accepted, and the error that its
// caller got. The error.type is full for [ErrFull], too_large for [ErrTooLarge],
// closed for [ErrClosed], timeout or canceled for a context's error, and otherwise _OTHER.
func (m *Metrics) RecordRejection(err error) {
	if kind := rejectionType(err); kind == "closed" {
		m.rejectedAsClosed.Add(1)
	} else {
		m.rejections.With(kind).Add(1)
	}
}

// RecordSuccess records a whole upload that succeeded. attemptsNeeded is the
// number of the attempt that did, from 1. attemptsMade is how many were started,
// which is more if attempts overlap.
func (m *Metrics) RecordSuccess(items int, bytes int64, duration time.Duration, attemptsNeeded, attemptsMade int) {
	attemptsNeeded = max(attemptsNeeded, 1)
	attemptsMade = max(attemptsMade, attemptsNeeded)
	m.requests.Add(1)
	m.retries.Add(int64(attemptsMade - 1))
	m.record(m.duration.With(""), "duration", duration.Seconds())
	m.attemptsNeeded.Record(float64(attemptsNeeded))
	m.recordOutcome(items, bytes, int64(attemptsMade), "")
}

// RecordFailure records a whole upload that was given up after so many attempts.
func (m *Metrics) RecordFailure(items int, bytes int64, attempts int, err error) {
	m.requests.Add(1)
	m.retries.Add(int64(max(attempts, 1) - 1))
	kind := errorType(err)
	if err == nil {
		kind = "_OTHER"
	}
	m.recordOutcome(items, bytes, int64(attempts), kind)
}

// Start records that the upload of a batch begins. Call [Upload.End] with its outcome.
func (m *Metrics) Start(items int, bytes int64) *Upload {
	m.requests.Add(1)
	return &Upload{metrics: m, items: items, bytes: bytes, start: time.Now()}
}

// Upload records one batch as it goes. It is safe for concurrent use, so attempts may overlap.
type Upload struct {
	metrics      *Metrics
	items        int
	bytes        int64
	start        time.Time
	made, needed atomic.Int64
	ended        atomic.Bool
}

// StartAttempt records that an attempt begins. Call [Attempt.End] with its result.
func (u *Upload) StartAttempt() *Attempt {
	number := u.made.Add(1)
	if number > 1 {
		u.metrics.retries.Add(1)
	}
	return &Attempt{upload: u, number: number, start: time.Now()}
}

// End records the outcome: nil for success. Only the first call counts. A success
// is credited to the first attempt that succeeded, or to the last if none said so.
func (u *Upload) End(err error) {
	if u.ended.Swap(true) {
		return
	}
	m, kind, made := u.metrics, errorType(err), u.made.Load()
	m.duration.With(kind).Record(time.Since(u.start).Seconds())
	if err == nil {
		made = max(made, 1)
		u.needed.CompareAndSwap(0, made)
		m.attemptsNeeded.Record(float64(u.needed.Load()))
	}
	m.recordOutcome(u.items, u.bytes, made, kind)
}

// Attempt records one attempt of an [Upload].
type Attempt struct {
	upload *Upload
	number int64
	start  time.Time
	ended  atomic.Bool
}

// End records the attempt's result: nil for success. Only the first call counts.
func (a *Attempt) End(err error) {
	if a.ended.Swap(true) {
		return
	}
	if err == nil {
		a.upload.needed.CompareAndSwap(0, a.number)
	}
	m, kind := a.upload.metrics, errorType(err)
	m.attemptDuration.With(kind).Record(time.Since(a.start).Seconds())
}

func (m *Metrics) recordOutcome(items int, bytes, attempts int64, errorType string) {
	if errorType != "" {
		m.failures.With(errorType).Add(1)
	}
	m.record(m.size.With(errorType), "size", float64(bytes))
	m.record(m.batchSize.With(errorType), "item count", float64(items))
	m.record(m.attemptsMade.With(errorType), "attempt count", float64(attempts))
}

func (m *Metrics) record(h *instrument.Histogram, what string, v float64) {
	if m.valid(what, v) {
		h.Record(v)
	}
}

func (m *Metrics) set(g *instrument.Gauge, what string, v int64) {
	if m.valid(what, float64(v)) {
		g.Set(float64(v))
	}
}

func (m *Metrics) valid(what string, v float64) bool {
	if v < 0 && !m.negativeReported.Swap(true) {
		report.Handle(fmt.Errorf("uploader: %q left out a negative %s: %v", m.name, what, v))
	}
	return v >= 0
}
