// Package push exports collections on a schedule, and keeps the deltas that it cannot deliver.
package push

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/instrument"
)

// Settings say how often a push exports, and how long it may take.
type Settings struct {
	Interval time.Duration
	Timeout  time.Duration // of one call of the exporter; 0 is none
}

// firstPush is early over OTLP, so that a wrong address or key shows at once and counters get a baseline.
const firstPush = 5 * time.Second

// Collect makes a collection. The push calls delivered once that has arrived, or is kept until it does.
type Collect func(context.Context) (rm metricdata.ResourceMetrics, delivered func(), err error)

// Pusher exports to one exporter, from one goroutine. It stands in for the
// SDK's PeriodicReader, which has no hook before a collection and whose Shutdown
// cancels the export under way.
type Pusher struct {
	*status
	name        string
	destination string // for logs and errors
	exporter    sdkmetric.Exporter
	settings    Settings
	collect     Collect
	hasDeltas   bool
	first       time.Duration // the time until the first export

	life     context.Context // of all but the last export
	abort    context.CancelFunc
	flushes  chan chan error
	stopping chan struct{}
	stopped  chan error
	overdue  <-chan error // of a call that has outlived its context; only loop uses it
}

// status is what a pusher shares with its OTLP exporter.
type status struct {
	metrics *exportMetrics
	log     report.Throttle
	last    atomic.Pointer[context.Context] // of the last export; set before stopping is closed
}

func (s *status) isStopping() bool { return s.last.Load() != nil }

// New returns a push to the exporter, which does nothing until Start. Its metrics carry the name, and its errors the destination.
func New(name, destination string, exporter sdkmetric.Exporter, settings Settings) *Pusher {
	p := &Pusher{
		status: new(status), name: name, destination: destination, exporter: exporter, settings: settings, first: settings.Interval,
		flushes: make(chan chan error), stopping: make(chan struct{}), stopped: make(chan error, 1),
	}
	if _, stores := otlp.StoreOf(exporter); stores {
		p.first = firstPush
	}
	for kind := sdkmetric.InstrumentKindCounter; kind <= sdkmetric.InstrumentKindGauge; kind++ {
		p.hasDeltas = p.hasDeltas || exporter.Temporality(kind) == metricdata.DeltaTemporality
	}
	return p
}

// Name returns the value of weir.exporter.name.
func (p *Pusher) Name() string { return p.name }

// String says where the push goes, with no secret.
func (p *Pusher) String() string { return p.destination }

// Exporter returns the exporter, whose temporality and aggregation the collections must have.
func (p *Pusher) Exporter() sdkmetric.Exporter { return p.exporter }

// Start starts to push. The push's own metrics go to a scope that it makes with newScope.
func (p *Pusher) Start(collect Collect, newScope func(...instrument.Option) *instrument.Scope) {
	p.collect, p.metrics = collect, newExportMetrics(newScope, p.name)
	p.life, p.abort = context.WithCancel(context.Background())
	go p.loop()
}

func (p *Pusher) loop() {
	ticker, first := time.NewTicker(p.settings.Interval), time.NewTimer(p.first)
	defer ticker.Stop()
	if p.first >= p.settings.Interval {
		first.Stop()
	}
	for {
		select {
		case <-p.stopping:
		case result := <-p.flushes:
			first.Stop()
			err := p.export(p.life)
			if !p.isStuck() {
				err = errors.Join(err, p.call(p.life, p.exporter.ForceFlush))
			}
			result <- err
		case <-first.C:
			p.exportOnSchedule()
		case <-ticker.C:
			p.exportOnSchedule()
		}
		if last := p.last.Load(); last != nil {
			p.stopped <- p.finish(*last)
			return
		}
	}
}

func (p *Pusher) exportOnSchedule() {
	err := p.export(p.life)
	// The OTLP exporter reports refused data itself.
	if _, refused := errors.AsType[*otlp.RefusalError](err); err != nil && !refused && p.life.Err() == nil {
		p.log.Report(p.name+" "+exportErrorType(err), err)
	}
}

// finish exports a last time, and returns once the exporter has ended all its calls.
func (p *Pusher) finish(ctx context.Context) error {
	if p.isStuck() {
		select {
		case <-p.overdue:
			p.overdue = nil
		case <-ctx.Done():
		}
	}
	err := p.export(ctx)
	exporting := p.overdue
	p.overdue = nil
	err = errors.Join(err, p.call(ctx, p.exporter.Shutdown))
	for _, call := range []<-chan error{exporting, p.overdue} {
		if call != nil {
			<-call
		}
	}
	return err
}

// isStuck reports whether an overdue call has still not returned.
func (p *Pusher) isStuck() bool {
	select {
	case <-p.overdue:
		p.overdue = nil
	default:
	}
	return p.overdue != nil
}

// keptError is a failed export whose data the exporter will send later.
type keptError struct{ error }

func (e keptError) Unwrap() error { return e.error }

// incompleteError is an export that arrived, but for data that the receiver refused.
type incompleteError struct{ error }

func (e incompleteError) Unwrap() error { return e.error }

var errStuck = fmt.Errorf("the exporter has still not returned from an earlier call: %w", context.DeadlineExceeded)

func (p *Pusher) export(ctx context.Context) error {
	if p.isStuck() {
		// Exports must not overlap. Nothing is collected, so deltas stay with their instruments.
		p.metrics.ended(time.Now(), errStuck)
		return p.describe(errStuck)
	}
	rm, delivered, err := p.collect(ctx)
	if err != nil {
		return p.describe(err)
	}
	start := time.Now()
	err = p.call(ctx, func(ctx context.Context) error { return p.exporter.Export(ctx, &rm) })
	failure := err
	if _, arrived := errors.AsType[incompleteError](err); arrived {
		failure = nil
	}
	p.metrics.ended(start, failure)
	if _, kept := errors.AsType[keptError](err); failure == nil || kept {
		delivered()
	}
	return err
}

// call runs a method of the exporter within the export timeout, with a panic as an
// error. If the method ignores the timeout, call fails without it and leaves it overdue.
func (p *Pusher) call(ctx context.Context, method func(context.Context) error) error {
	if timeout := p.settings.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	result := make(chan error, 1)
	go func() {
		err := errors.New("the exporter ended its goroutine")
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
			result <- p.describe(err)
		}()
		err = method(ctx)
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-time.After(windDown):
		p.overdue = result
		return p.describe(fmt.Errorf("the exporter has not returned: %w", ctx.Err()))
	}
}

func (p *Pusher) describe(err error) error {
	if err == nil {
		return nil
	}
	_, failed := errors.AsType[*otlp.Error](err)
	if _, refused := errors.AsType[*otlp.RefusalError](err); failed || refused { // these name the endpoint
		return fmt.Errorf("otelmetrics: %w", err)
	}
	return fmt.Errorf("otelmetrics: export to %s: %w", p.destination, err)
}

// Flush pushes now, and waits for the result.
func (p *Pusher) Flush(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return p.describe(err)
	}
	result := make(chan error, 1)
	select {
	case p.flushes <- result:
	case <-p.stopping:
		return p.describe(sdkmetric.ErrReaderShutdown)
	case <-ctx.Done():
		return p.describe(ctx.Err())
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return p.describe(ctx.Err())
	}
}

// windDown is the time that an exporter gets to notice that its context has ended.
const windDown = 50 * time.Millisecond

// Stop exports a last time. ctx has a deadline.
func (p *Pusher) Stop(ctx context.Context) error {
	defer p.abort()
	deadline, _ := ctx.Deadline()
	left := time.Until(deadline)
	// The exporter's time ends just before the caller's, so that it can close and say what failed.
	last, cancel := context.WithDeadline(ctx, deadline.Add(-min(windDown, left/10)))
	defer cancel()
	defer context.AfterFunc(last, p.abort)()
	if !p.hasDeltas {
		// The last export repeats all that is under way, so that must not use up its time.
		defer time.AfterFunc(left/2, p.abort).Stop()
	}
	p.last.Store(&last)
	close(p.stopping)
	select {
	case err := <-p.stopped:
		return err
	case <-ctx.Done():
		return p.describe(ctx.Err())
	}
}
