package uploader_test

import (
	"context"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/uploader"
)

func TestSevenUploadsThatFailTwiceAreCountedExactly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(_ context.Context, b uploader.Batch) error {
			if b.Attempt < 3 {
				return errSink
			}
			return nil
		}, uploader.WithMaxBatchItems(2))
		for range 14 {
			r.submit("12345")
		}
		wantIs(t, r.Flush(t.Context()), nil)
		r.metrics.AssertCounter("upload.requests", 7)
		r.metrics.AssertCounter("upload.retries", 14)
		r.metrics.AssertCounter("upload.failures", 0)
		r.metrics.AssertHistogram("upload.attempts_needed", 7, 21)
		r.metrics.AssertHistogram("upload.attempts_made", 7, 21)
		r.metrics.AssertHistogram("upload.size", 7, 70)
		r.metrics.AssertHistogram("upload.batch.size", 7, 14)
		r.metrics.AssertHistogramCount("upload.attempt.duration", 21)
		r.metrics.AssertHistogramCount("upload.attempt.duration", 14, errorType("_OTHER"))
		for i, c := range r.store.seen() { // sorted by ID, so one ID's attempts are together
			wantEqual(t, "attempt", c.attempt, i%3+1)
		}
		testkit.AssertEmitsExactly(t, r.metrics, uploader.ScopeName, "upload.")
	})
}

func TestATimeoutOnTheLastAttemptFailsTheBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(ctx context.Context, b uploader.Batch) error {
			if b.Attempt < 3 {
				return errSink
			}
			return takes(time.Hour)(ctx, b)
		}, uploader.WithBackoff(0, 0), uploader.WithMaxAttempts(3))
		wantIs(t, r.outcome(r.submit("x")), context.DeadlineExceeded)
		r.metrics.AssertCounter("upload.failures", 1)
		r.metrics.AssertCounter("upload.failures", 1, errorType("timeout"))
		r.metrics.AssertHistogram("upload.duration", 1, 30, errorType("timeout"))
		r.metrics.AssertHistogram("upload.attempts_made", 1, 3, errorType("timeout"))
		r.metrics.AssertAbsent("upload.attempts_needed")
	})
}

func TestBackoffDoublesWithJitterUpToItsMaximum(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, fails, uploader.WithMaxAttempts(40))
		wantIs(t, r.outcome(r.submit("x")), errSink)
		calls, base, distinct := r.store.seen(), 500*time.Millisecond, map[time.Duration]bool{}
		wantEqual(t, "attempts", len(calls), 40)
		for i := range calls[1:] {
			pause := calls[i+1].at.Sub(calls[i].at)
			if pause < base*3/4 || pause > min(base*5/4+1, 30*time.Second) {
				t.Errorf("pause %d is %v, want about %v", i, pause, base)
			}
			base, distinct[pause] = min(2*base, 30*time.Second), true
		}
		if len(distinct) <= 7 {
			t.Errorf("only %d different pauses: there is no jitter", len(distinct))
		}
	})
}

func TestPermanentErrorsAndPanicsAreNotRetried(t *testing.T) {
	for want, behave := range map[string]func(context.Context, uploader.Batch) error{
		"is down":   func(context.Context, uploader.Batch) error { return fmt.Errorf("put: %w", uploader.Permanent(errSink)) },
		"boom":      func(context.Context, uploader.Batch) error { panic("boom") },
		"goroutine": func(context.Context, uploader.Batch) error { runtime.Goexit(); return nil },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, behave)
			if err := r.outcome(r.submit("x")); !uploader.IsPermanent(err) || !strings.Contains(err.Error(), want) {
				t.Errorf("the outcome is %v, want a permanent error with %q", err, want)
			}
			r.wantBatches([]string{"x"})
			r.metrics.AssertCounter("upload.failures", 1, errorType("permanent"))
		})
	}
	wantIs(t, uploader.Permanent(nil), nil)
}

func TestAStragglerDelaysNothingKeepsItsBytesAndIsDiscarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(_ context.Context, b uploader.Batch) error {
			if string(b.Data) == "stuck" {
				time.Sleep(time.Hour)
				wantEqual(t, "the straggler's data", string(b.Data), "stuck")
			}
			return nil
		}, uploader.WithMaxAttempts(1), uploader.WithMaxDelay(0), uploader.WithWorkers(1))
		start := time.Now()
		wantIs(t, r.outcome(r.submit("stuck")), context.DeadlineExceeded)
		for range 20 {
			wantIs(t, r.outcome(r.submit("later")), nil)
		}
		wantEqual(t, "stragglers", r.Stats().Stragglers, 1)
		wantIs(t, r.Close(t.Context()), context.DeadlineExceeded)
		wantEqual(t, "time taken", time.Since(start), 30*time.Second)

		time.Sleep(time.Hour)
		objects, discarded := r.store.counts()
		wantEqual(t, "objects and discards", [2]int{objects, discarded}, [2]int{20, 1})
		wantEqual(t, "stragglers", r.Stats().Stragglers, 0)
	})
}

func TestAStragglersObjectStaysOnlyIfItsBatchSucceeds(t *testing.T) {
	for _, second := range []error{nil, errSink} {
		for _, late := range []time.Duration{31 * time.Second, time.Hour} { // before the outcome, and after
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, func(ctx context.Context, b uploader.Batch) error {
					if b.Attempt == 1 {
						return straggles(late)(ctx, b)
					}
					return second
				}, uploader.WithMaxAttempts(2), uploader.WithBackoff(time.Minute, time.Minute))
				wantIs(t, r.outcome(r.submit("x")), second)
				time.Sleep(2 * time.Hour)
				objects, _ := r.store.counts()
				wantEqual(t, fmt.Sprintf("stored after %v and %v", late, second), objects == 1, second == nil)
			})
		}
	}
}

func TestStragglersAreBoundedAndUploadsResumeWhenTheyReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		healed := time.Now().Add(time.Hour)
		r := newRig(t, func(ctx context.Context, b uploader.Batch) error { return straggles(time.Until(healed))(ctx, b) },
			uploader.WithWorkers(2), uploader.WithMaxBatchItems(1))
		for range 30 {
			wantIs(t, r.outcome(r.submit("x")), context.DeadlineExceeded)
		}
		wantEqual(t, "calls", len(r.store.seen()), 8)
		r.metrics.AssertCounter("upload.failures", 30, errorType("timeout"))
		time.Sleep(time.Hour)
		wantIs(t, r.outcome(r.submit("x")), nil)
	})
}

type failingDiscarder struct{ uploader.SinkFunc }

func (failingDiscarder) Discard(context.Context, string) error { panic("no delete") }

func TestFailuresAreReportedOnceAMinuteAndFailedDiscardsAlways(t *testing.T) {
	reported := testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		up, err := uploader.New("events", failingDiscarder{straggles(2 * time.Second)},
			uploader.WithAttemptTimeout(time.Second), uploader.WithMaxAttempts(1), uploader.WithMaxDelay(0))
		wantIs(t, err, nil)
		for range 10 {
			_, err = up.Submit(t.Context(), nil)
			wantIs(t, err, nil)
			time.Sleep(10 * time.Second)
		}
		wantIs(t, up.Close(t.Context()), context.DeadlineExceeded)
	})
	wantEqual(t, "reported failures", len(reported.Containing(`uploader "events", failed items`)), 2)
	wantEqual(t, "reported discards", len(reported.Containing("could not discard")), 10)
}

func TestCloseWaitsForDiscardsButNotForever(t *testing.T) {
	for takes, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			up, err := uploader.New("wal", slowDiscarder{scripted, takes}, uploader.WithOrdered(), uploader.WithMaxDelay(0))
			wantIs(t, err, nil)
			for _, item := range []string{"2s fail", "1s"} {
				_, err = up.Submit(t.Context(), []byte(item))
				wantIs(t, err, nil)
			}
			start := time.Now()
			wantIs(t, up.Close(t.Context()), errSink)
			wantEqual(t, "time taken", time.Since(start), 2*time.Second+want)
			time.Sleep(time.Hour)
		})
	}
}

type slowDiscarder struct {
	uploader.SinkFunc
	takes time.Duration
}

func (s slowDiscarder) Discard(context.Context, string) error {
	time.Sleep(s.takes)
	return nil
}

func TestAnErrorThatPanicsFailsOnlyItsBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var nilPointer *fs.PathError
		r := newRig(t, func(context.Context, uploader.Batch) error { return nilPointer })
		wantEqual(t, "IsPermanent", uploader.IsPermanent(r.outcome(r.submit("a"))), true)

		own, err := uploader.NewMetrics("own", uploader.WithMeterProvider(r.metrics))
		if err != nil {
			t.Fatal(err)
		}
		defer own.Close()
		own.RecordFailure(1, 1, 1, nilPointer)
		r.metrics.AssertCounter("upload.failures", 1, errorType("_OTHER"))
	})
}

func TestASinksOwnUseOfPackageBackoffDoesNotEndTheRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(context.Context, uploader.Batch) error { return backoff.Permanent(errSink) })
		wantIs(t, r.outcome(r.submit("x")), errSink)
		wantEqual(t, "attempts", len(r.store.seen()), 8)
	})
}
