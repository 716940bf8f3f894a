package uploader_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/uploader"
)

// scripted acts on an item such as "3s" or "3s fail".
func scripted(ctx context.Context, b uploader.Batch) error {
	text, fail := strings.CutSuffix(string(b.Data), " fail")
	d, err := time.ParseDuration(text)
	if err == nil {
		err = takes(d)(ctx, b)
	}
	if err == nil && fail {
		err = uploader.Permanent(errSink)
	}
	return err
}

func TestFlushCoversExactlyWhatWasInFlightAtTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := newRig(t, scripted, uploader.WithMaxDelay(time.Hour)), time.Now()
		r.submit("1s fail")
		wantIs(t, r.Flush(t.Context()), errSink)
		r.submit("2s")
		time.AfterFunc(time.Second, func() { r.submit("9s fail") })
		wantIs(t, r.Flush(t.Context()), nil)
		wantEqual(t, "time taken", time.Since(start), 3*time.Second)
	})
}

func TestFlushWrapsEveryFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, scripted, uploader.WithMaxBatchItems(1), uploader.WithMaxAttempts(1))
		r.submit("1s fail")
		r.submit("1h")
		r.submit("1s")
		err := r.Flush(t.Context())
		wantIs(t, err, errSink, context.DeadlineExceeded)
		if !strings.Contains(err.Error(), "2 items were not delivered") {
			t.Errorf("Flush = %v", err)
		}
	})
}

func TestFlushAndCloseReturnWhatWasGivenUpSinceTheLastFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(ctx context.Context, b uploader.Batch) error {
			for item := range b.Items() {
				b.Data = item // the last item scripts the batch
			}
			return scripted(ctx, b)
		}, uploader.WithMaxBatchItems(3))
		lose := func(items int) {
			for range items {
				r.submit("1s fail")
			}
			time.Sleep(time.Hour)
		}
		lose(1000)
		wantUndelivered(t, r.Flush(t.Context()), "1000 items")
		wantIs(t, r.Flush(t.Context()), nil)

		r.submit("9s fail") // it fails after a Flush has stopped waiting for it
		wantIs(t, r.Flush(within(t, time.Second)), context.DeadlineExceeded)
		lose(1000)
		r.submit("1h")
		err := r.Close(within(t, time.Second))
		wantUndelivered(t, err, "1002 items")
		wantIs(t, err, uploader.ErrClosed)
		wantIs(t, r.Close(t.Context()), nil)
	})
}

func TestFlushesThatOverlapEachGetTheFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, first := newRig(t, scripted), make(chan error)
		wantIs(t, r.outcome(r.submit("1s fail")), errSink)
		r.submit("1s fail")
		go func() { first <- r.Flush(t.Context()) }()
		synctest.Wait()
		r.submit("2s")
		wantUndelivered(t, r.Flush(t.Context()), "2 items")
		wantUndelivered(t, <-first, "2 items")
		wantIs(t, r.Close(t.Context()), nil)
	})
}

func wantUndelivered(t *testing.T, err error, items string) {
	t.Helper()
	if !errors.Is(err, errSink) || !strings.Contains(err.Error(), ": "+items+" were not delivered") {
		t.Errorf("the error is %v, want %s and the sink's error", err, items)
	}
}

func TestTheDefaultsOutlastAnOutageOf45Seconds(t *testing.T) {
	for range 10 { // the pauses are random
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			r := newRig(t, func(context.Context, uploader.Batch) error {
				if time.Since(start) < 45*time.Second {
					return errSink
				}
				return nil
			})
			for range 50 {
				r.submit("x")
				time.Sleep(time.Second)
			}
			wantIs(t, r.Close(t.Context()), nil)
			wantEqual(t, "delivered items", r.Stats().DeliveredItems, 50)
		})
	}
}

func TestGivingUpOnFlushOrWaitLeavesTheUploadGoing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, scripted)
		receipt := r.submit("9s")
		wantIs(t, r.Flush(within(t, time.Second)), context.DeadlineExceeded)
		_, err := receipt.Wait(within(t, time.Second))
		wantIs(t, err, context.DeadlineExceeded)
		wantIs(t, r.outcome(receipt), nil)
		for range 20 {
			_, err = receipt.Wait(within(t, 0))
			wantIs(t, err, nil)
		}
	})
}

func TestCloseFailsWhatItsDeadlineLeavesAndSaysHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, straggles(2*time.Second), uploader.WithWorkers(1), uploader.WithMaxBatchItems(2), uploader.WithMaxInFlightBytes(7))
		var receipts []uploader.Receipt
		for range 7 {
			receipts = append(receipts, r.submit("x"))
		}
		blocked, start, logged := r.submitBlocked(t.Context(), "x"), time.Now(), testkit.CaptureErrors(t)

		err := r.Close(within(t, 3*time.Second))
		wantIs(t, err, uploader.ErrClosed, context.DeadlineExceeded)
		if !strings.Contains(err.Error(), "5 items were not delivered") {
			t.Errorf("Close = %v", err)
		}
		wantEqual(t, "losses logged", len(logged.Containing("5 items were not delivered")), 1)
		wantEqual(t, "time taken", time.Since(start), 3*time.Second)
		wantIs(t, <-blocked, uploader.ErrClosed)
		wantIs(t, r.outcome(receipts[1]), nil)
		for _, receipt := range receipts[2:] {
			wantIs(t, r.outcome(receipt), uploader.ErrClosed)
		}
		_, err = r.TrySubmit(nil)
		wantIs(t, err, uploader.ErrClosed)
		wantIs(t, r.Close(t.Context()), nil)
		wantIs(t, r.Flush(t.Context()), nil)

		r.metrics.AssertCounter("upload.requests", 4)
		r.metrics.AssertCounter("upload.failures", 3, errorType("canceled"))
		r.metrics.AssertHistogram("upload.attempts_made", 3, 1, errorType("canceled"))
		r.metrics.AssertAbsent("upload.inflight.usage")
	})
}

func TestUnlimitedAttemptsLastUntilACancelledCloseHasHadFiveSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, fails, uploader.WithMaxAttempts(0))
		receipt := r.submit("x")
		time.Sleep(time.Hour)
		wantEqual(t, "failed items", r.Stats().FailedItems, 0)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		start := time.Now()
		wantIs(t, r.Close(ctx), uploader.ErrClosed, errSink)
		wantEqual(t, "time taken", time.Since(start), 5*time.Second)
		wantIs(t, r.outcome(receipt), uploader.ErrClosed, errSink)
	})
}

func TestCloseDeliversForFiveSecondsAfterItsContextsDeadline(t *testing.T) {
	for _, cancelledFirst := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, scripted, uploader.WithMaxBatchItems(1))
			job, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if cancelledFirst {
				cancel()
			}
			time.Sleep(time.Minute)
			quick, slow, start := r.submit("4s"), r.submit("6s"), time.Now()
			wantIs(t, r.Close(job), uploader.ErrClosed)
			wantEqual(t, "time taken", time.Since(start), 5*time.Second)
			wantIs(t, r.outcome(quick), nil)
			wantIs(t, r.outcome(slow), uploader.ErrClosed)
		})
	}
}

func TestASecondCloseKeepsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, first := newRig(t, fails, uploader.WithMaxAttempts(0)), make(chan error)
		r.submit("x")
		go func() { first <- r.Close(t.Context()) }()
		synctest.Wait()
		wantIs(t, r.Close(within(t, time.Second)), uploader.ErrClosed)
		wantIs(t, <-first, uploader.ErrClosed)
	})
}

func TestOrderedOutcomesWaitForEarlierOnesWhileUploadsOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := newRig(t, scripted, uploader.WithOrdered(), uploader.WithMaxBatchItems(1)), time.Now()
		r.submit("5s")
		wantIs(t, r.outcome(r.submit("1s")), nil)
		wantEqual(t, "time taken", time.Since(start), 5*time.Second)
	})
}

func TestOrderedAcknowledgesNothingAfterAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, scripted, uploader.WithOrdered(), uploader.WithMaxBatchItems(1), uploader.WithWorkers(3), uploader.WithMaxInFlightBytes(16))
		before, hole := r.submit("9s"), r.submit("3s fail")
		behind := []uploader.Receipt{r.submit("1s"), r.submit("20s"), r.submit("2s")} // stored, under way, ready
		start := time.Now()
		wantIs(t, <-r.submitBlocked(t.Context(), "1s"), uploader.ErrClosed, errSink)
		wantEqual(t, "time until the intake closed", time.Since(start), 3*time.Second)

		wantIs(t, r.outcome(hole), errSink)
		wantEqual(t, "time until the outcome", time.Since(start), 9*time.Second)
		wantIs(t, r.outcome(before), nil)
		for _, receipt := range behind {
			if err := r.outcome(receipt); !errors.Is(err, errSink) || !strings.Contains(err.Error(), "earlier batch") {
				t.Errorf("the outcome behind the hole is %v", err)
			}
		}
		wantEqual(t, "calls", len(r.store.seen()), 4)
		objects, discarded := r.store.counts()
		wantEqual(t, "objects and discards", [2]int{objects, discarded}, [2]int{1, 1})
		r.metrics.AssertCounter("upload.failures", 1, errorType("permanent"))
		r.metrics.AssertCounter("upload.failures", 3, errorType("canceled"))
	})
}

func TestAnEarlierFailureTakesOverFromALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, scripted, uploader.WithOrdered(), uploader.WithMaxBatchItems(1))
		r.submit("5s fail")
		between := r.submit("2s")
		r.submit("1s fail")
		wantIs(t, r.outcome(between), errSink)
		wantEqual(t, "delivered items", r.Stats().DeliveredItems, 0)
	})
}
