package tiering_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/tiering"
)

type tierFunc = func(context.Context, tiering.Lease) (tiering.Result, error)

func succeed(context.Context, tiering.Lease) (tiering.Result, error) { return tiering.Result{}, nil }

// taking returns a round that succeeds after d, unless it is cancelled.
func taking(d time.Duration, cause chan<- error) tierFunc {
	return func(ctx context.Context, _ tiering.Lease) (tiering.Result, error) {
		select {
		case <-time.After(d):
			return tiering.Result{}, nil
		case <-ctx.Done():
			select {
			case cause <- context.Cause(ctx):
			default:
			}
			return tiering.Result{}, ctx.Err()
		}
	}
}

// work starts a worker, and returns a function that stops it and gives its error.
func work(t *testing.T, c tiering.Coordinator, tier tierFunc, opts ...tiering.WorkOption) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = tiering.Work(ctx, c, tier, opts...)
	}()
	stop = func() error {
		cancel()
		<-done
		return err
	}
	t.Cleanup(func() { _ = stop() })
	pass(0)
	return stop
}

// link is the way to a coordinator. While it is down, calls fail at once or hang.
type link struct {
	tiering.Coordinator
	down, hangs, dropsAnswer atomic.Bool
	refused                  atomic.Int64
}

var errLink = errors.New("connection refused")

func (l *link) call(ctx context.Context, f func() error) error {
	if l.down.Load() {
		if l.refused.Add(1); l.hangs.Load() {
			<-ctx.Done()
		}
		return errLink
	}
	if err := f(); !l.dropsAnswer.Swap(false) {
		return err
	}
	return errLink
}

func (l *link) Next(ctx context.Context) (lease tiering.Lease, err error) {
	err = l.call(ctx, func() error { lease, err = l.Coordinator.Next(ctx); return err })
	return lease, err
}

func (l *link) Heartbeat(ctx context.Context, lease tiering.Lease, p tiering.Progress) error {
	return l.call(ctx, func() error { return l.Coordinator.Heartbeat(ctx, lease, p) })
}

func (l *link) Finish(ctx context.Context, lease tiering.Lease, r tiering.Result) error {
	return l.call(ctx, func() error { return l.Coordinator.Finish(ctx, lease, r) })
}

func (l *link) Release(ctx context.Context, lease tiering.Lease) error {
	return l.call(ctx, func() error { return l.Coordinator.Release(ctx, lease) })
}

func TestWorkKeepsALongRoundAlive(t *testing.T) {
	for _, timeout := range []time.Duration{time.Second, 2 * time.Minute} {
		inBubble(t, func(t *testing.T, f *fixture) {
			f.due("a")
			work(t, f, taking(20*timeout, nil))
			pass(20 * timeout)
			equal(t, "the stats", f.Stats(), tiering.Stats{Scheduled: 1, Successes: 1, Staleness: 20 * timeout.Seconds() / 180})
		}, tiering.WithLeaseTimeout(timeout))
	}
}

func TestWorkCancelsARoundWhoseLeaseIsGone(t *testing.T) {
	for want, lose := range map[error]func(*fixture){
		tiering.ErrUnknownTable: func(f *fixture) { must(f.t, f.Remove("a")) },
		tiering.ErrFenced:       func(*fixture) { pass(55 * time.Second) },
		tiering.ErrClosed:       func(f *fixture) { must(f.t, f.Close()) },
	} {
		inBubble(t, func(t *testing.T, f *fixture) {
			f.due("a")
			cause := make(chan error, 1)
			work(t, f, taking(time.Hour, cause))
			lose(f)
			pass(10 * time.Second)
			equal(t, "cancellations", len(cause), 1)
			wantError(t, <-cause, want)
			f.metrics.AssertCounter("tiering.failures", 0, errorType("reported"))
		}, tiering.WithMaxRoundDuration(time.Minute))
	}
}

func TestWorkTurnsWhatGoesWrongIntoAFailureAndGoesOn(t *testing.T) {
	for want, goWrong := range map[string]func() error{
		"the disk is full": func() error { return errDisk },
		"context canceled": func() error { return context.Canceled },
		"panic: boom":      func() error { panic("boom") },
		"the tier function called runtime.Goexit": func() error {
			runtime.Goexit()
			return nil
		},
	} {
		inBubble(t, func(t *testing.T, f *fixture) {
			f.due("a", "b")
			work(t, f, func(_ context.Context, l tiering.Lease) (tiering.Result, error) {
				if l.Table == "a" {
					return tiering.Result{Records: new(int64(1))}, goWrong()
				}
				return tiering.Result{}, nil
			})
			equal(t, "the stats", f.Stats(), tiering.Stats{Scheduled: 2, Successes: 1, Failures: 1})
			equal(t, "the cause", f.table("a").LastError, want)
			f.metrics.AssertAbsent("tiering.table.records")
		})
	}
}

func TestACleanStopReleasesTheLeases(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.due("a", "b", "c")
		stop := work(t, f, taking(time.Hour, nil), tiering.WithWorkers(2))
		equal(t, "the stats", f.Stats(), tiering.Stats{Pending: 1, Running: 2})
		must(t, stop())
		equal(t, "the stats", f.Stats(), tiering.Stats{Pending: 3})
	})
}

func TestARoundThatCommitsDuringAStopStillCounts(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.due("a")
		must(t, work(t, f, func(context.Context, tiering.Lease) (tiering.Result, error) {
			time.Sleep(10 * time.Minute)
			return tiering.Result{}, nil
		})())
		equal(t, "the stats", f.Stats(), tiering.Stats{Scheduled: 1, Successes: 1, Staleness: 10.0 / 3})
	})
}

func TestAStopTakesFiveSecondsAtMostWithTheCoordinatorAway(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.due("a")
		l := &link{Coordinator: f}
		stop := work(t, l, taking(time.Hour, nil))
		l.hangs.Store(true)
		l.down.Store(true)
		pass(15 * time.Second)
		start := time.Now()
		must(t, stop())
		equal(t, "the time to stop", time.Since(start), 5*time.Second)
	})
}

func TestWorkOutlivesACoordinatorThatIsAway(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.due("a")
		l := &link{Coordinator: f}
		l.down.Store(true)
		work(t, l, succeed)
		pass(time.Hour)
		if n := l.refused.Load(); n > 1500 {
			t.Errorf("%d calls in an hour", n)
		}
		equal(t, "outages logged", len(f.logged.Containing("connection refused")), 1)
		l.down.Store(false)
		pass(5 * time.Second)
		equal(t, "successes", f.Stats().Successes, 1)
	})
}

func TestAResultOutlastsAShortOutageAndCountsOnce(t *testing.T) {
	for _, hangs := range []bool{false, true} {
		inBubble(t, func(t *testing.T, f *fixture) {
			f.due("a")
			l := &link{Coordinator: f}
			work(t, l, taking(25*time.Second, nil))
			l.hangs.Store(hangs)
			l.down.Store(true)
			pass(time.Minute)
			l.dropsAnswer.Store(true)
			l.down.Store(false)
			pass(time.Minute)
			f.metrics.AssertHistogramCount("tiering.round.duration", 1)
			equal(t, "successes", f.Stats().Successes, 1)
			equal(t, "refusals logged", len(f.logged.Containing("not accepted")), 0)
		})
	}
}

func TestARoundIsCancelledWhenItsLeaseRunsOutUnheard(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.due("a")
		l, cause := &link{Coordinator: f}, make(chan error, 1)
		work(t, l, taking(time.Hour, cause))
		pass(30 * time.Second)
		l.hangs.Store(true)
		l.down.Store(true)
		start := time.Now()
		wantError(t, <-cause, tiering.ErrFenced)
		equal(t, "the time to notice", time.Since(start), 2*time.Minute)
	})
}

func TestWorkEndsWithItsManager(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		time.AfterFunc(time.Minute, func() { _ = f.Close() })
		wantError(t, tiering.Work(t.Context(), f, succeed, tiering.WithWorkers(3)), tiering.ErrClosed)
	})
}

func TestAReportedBacklogIsSentOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.due("a")
		tiering.ReportBacklog(t.Context(), 1)
		work(t, f, func(ctx context.Context, _ tiering.Lease) (tiering.Result, error) {
			tiering.ReportBacklog(ctx, 900)
			time.Sleep(time.Minute + time.Millisecond)
			tiering.ReportBacklog(ctx, 3)
			return tiering.Result{}, nil
		}, tiering.WithHeartbeatInterval(time.Second))
		pass(time.Second)
		f.metrics.AssertGauge("tiering.table.backlog", 900)
		must(t, f.SetBacklog("a", 950))
		pass(30 * time.Second)
		f.metrics.AssertGauge("tiering.table.backlog", 950)
		pass(30 * time.Second)
		f.metrics.AssertGauge("tiering.table.backlog", 3)
	})
}
