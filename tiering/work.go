package tiering

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/internal/report"
)

// maxPause is the longest wait between two tries to reach the coordinator.
const maxPause = 5 * time.Second

// Work tiers tables until ctx is done: it takes a lease from c, calls tier while
// it heartbeats in the background, and reports the outcome.
//
// The context that tier gets is cancelled when ctx is, when the lease is lost, or
// when no heartbeat has got through for the lease's timeout. [context.Cause] then
// tells which: [ErrUnknownTable] for a removed table, [ErrFenced] for another loss.
// An error or a panic in tier is a failed round, and Work goes on.
//
// When ctx is done, Work waits for tier. It then takes at most 5 seconds to report
// a success or else release the lease, and returns nil.
//
// While c is away, Work logs that once and keeps trying, at most
// 5 seconds apart. It retries an outcome while its lease lasts. It returns an error only
// if a retry cannot help. An error's Retryable() bool method
// decides that if it has one, and otherwise only [ErrClosed] is final. The Client of
// package tieringhttp marks ErrClosed as retryable, so Work waits out a restart.
func Work(ctx context.Context, c Coordinator, tier func(context.Context, Lease) (Result, error), opts ...WorkOption) error {
	config, err := newWorkConfig(opts)
	switch {
	case err != nil:
		return err
	case c == nil:
		return errors.New("tiering: Work: the coordinator is nil")
	case tier == nil:
		return errors.New("tiering: Work: the tier function is nil")
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w := &worker{coordinator: c, tier: tier, interval: config.heartbeat}
	w.outages.Interval = math.MaxInt64 // once, until the coordinator answers again
	var loops sync.WaitGroup
	var first sync.Once
	for range config.concurrency {
		loops.Go(func() {
			if fatal := w.loop(ctx); fatal != nil {
				first.Do(func() { err = fatal })
				stop()
			}
		})
	}
	loops.Wait()
	return err
}

type worker struct {
	coordinator Coordinator
	tier        func(context.Context, Lease) (Result, error)
	interval    time.Duration // between heartbeats
	outages     report.Throttle
}

func (w *worker) reportOutage(err error) {
	w.outages.Report("outage", fmt.Errorf("tiering: the coordinator is away, and the worker keeps trying: %w", err))
}

// loop runs rounds until ctx is done, or until an error that a retry cannot mend.
func (w *worker) loop(ctx context.Context) error {
	for ctx.Err() == nil {
		lease, err := w.next(ctx)
		if err == nil {
			w.round(ctx, lease)
		} else if errors.Is(err, backoff.ErrPermanent) {
			return backoff.AsRetryError(err).LastErr
		}
	}
	return nil
}

// next asks for a lease, and keeps asking while the coordinator is away.
func (w *worker) next(ctx context.Context) (Lease, error) {
	pauses := newPauses(maxPause)
	return backoff.Retry(ctx, func() (Lease, error) {
		asked := time.Now()
		lease, err := w.coordinator.Next(ctx)
		switch {
		case err == nil:
			w.outages.Reset()
		case ctx.Err() != nil:
			return lease, ctx.Err()
		case !retryable(err):
			return lease, backoff.Permanent(err)
		default:
			if time.Since(asked) > time.Minute { // the coordinator was back for a while, so this is a new outage
				w.outages.Reset()
				pauses.Reset()
			}
			w.reportOutage(err)
		}
		return lease, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
}

func (w *worker) round(ctx context.Context, lease Lease) {
	roundCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	h := w.startHeartbeat(ctx, lease, cancel)
	var result Result
	err, crashed := ctx.Err(), false
	if err == nil {
		result, crashed, err = w.call(context.WithValue(roundCtx, heartbeatKey{}, h), lease)
	}
	stopping := ctx.Err() != nil
	h.stop()

	switch {
	case err == nil:
		if result.Backlog == nil {
			result.Backlog = h.backlog.Load()
		}
		w.deliver(ctx, h, func(ctx context.Context) error { return w.coordinator.Finish(ctx, lease, result) })
	case stopping && !crashed:
		w.deliver(ctx, h, func(ctx context.Context) error { return w.coordinator.Release(ctx, lease) })
	default:
		w.deliver(ctx, h, func(ctx context.Context) error { return w.coordinator.Fail(ctx, lease, err) })
	}
}

// call runs tier in a goroutine of its own, so that not even runtime.Goexit ends the loop.
func (w *worker) call(ctx context.Context, lease Lease) (result Result, crashed bool, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
				report.Handle(fmt.Errorf("tiering: a round of table %q: %w\n%s", lease.Table, err, debug.Stack()))
			}
		}()
		crashed, err = true, errors.New("the tier function called runtime.Goexit")
		result, err = w.tier(ctx, lease)
		crashed = false
	}()
	<-done
	return result, crashed, err
}

// deliver sends a round's outcome until it is accepted or the lease has run out.
// After ctx is done, it keeps trying for the grace period only.
func (w *worker) deliver(ctx context.Context, h *heartbeat, send func(context.Context) error) {
	sending, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() {
		sleep(sending, component.GracePeriod)
		giveUp()
	})()

	_, err := backoff.Retry(sending, func() (struct{}, error) {
		err := h.attempt(sending, send)
		if err != nil && (lost(err) || !retryable(err) || time.Since(h.renewed) >= h.timeout) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(newPauses(min(h.interval, maxPause))), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { w.reportOutage(err) }))

	switch {
	case err == nil:
		w.outages.Reset()
	case errors.Is(err, ErrUnknownTable), errors.Is(err, ErrClosed): // somebody removed the table or closed the manager on purpose
	default:
		report.Handle(fmt.Errorf("tiering: the outcome of a round of table %q was not accepted: %w", h.lease.Table, backoff.AsRetryError(err).LastErr))
	}
}

func lost(err error) bool {
	return errors.Is(err, ErrFenced) || errors.Is(err, ErrUnknownTable) || errors.Is(err, ErrClosed)
}

func retryable(err error) bool {
	var verdict interface{ Retryable() bool }
	if errors.As(err, &verdict) {
		return verdict.Retryable()
	}
	return !errors.Is(err, ErrClosed)
}

// newPauses returns pauses that start at 100 ms and double. With their jitter, they stay within longest.
func newPauses(longest time.Duration) *backoff.ExponentialBackOff {
	const jitter = 0.25
	base := time.Duration(float64(longest) / (1 + jitter))
	return &backoff.ExponentialBackOff{
		InitialInterval: min(100*time.Millisecond, base), MaxInterval: base, Multiplier: 2, RandomizationFactor: jitter,
	}
}

// sleep waits for d, and returns false if ctx has ended by then.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
