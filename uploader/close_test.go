package uploader_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/weir/weir/uploader"
)

func TestCloseReturnsTheFailureOfTheBatchThatItCloses(t *testing.T) {
	refuse := uploader.SinkFunc(func(context.Context, uploader.Batch) error { return uploader.Permanent(errSink) })
	for range 300 {
		u, err := uploader.New("test", refuse, uploader.WithMaxDelay(time.Hour), uploader.WithMeterProvider(noop.NewMeterProvider()))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := u.Submit(t.Context(), []byte("last")); err != nil {
			t.Fatal(err)
		}
		// Contention for the lock lets the worker overtake Close.
		var closed atomic.Bool
		var readers sync.WaitGroup
		for range 3 {
			readers.Go(func() {
				for !closed.Load() {
					u.Stats()
					runtime.Gosched()
				}
			})
		}
		runtime.Gosched()
		err = u.Close(t.Context())
		closed.Store(true)
		readers.Wait()
		if !errors.Is(err, errSink) {
			t.Fatalf("Close returned %v, want the sink's error", err)
		}
	}
}

// stuckDiscarder stores a batch after a minute, and takes an hour to discard it.
type stuckDiscarder struct{}

func (stuckDiscarder) Put(context.Context, uploader.Batch) error {
	time.Sleep(time.Minute)
	return nil
}

func (stuckDiscarder) Discard(context.Context, string) error {
	time.Sleep(time.Hour)
	return nil
}

func TestClosingAgainDoesNotWaitForAStuckDiscard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Hour)
		u, err := uploader.New("test", stuckDiscarder{}, uploader.WithMaxAttempts(1), uploader.WithMeterProvider(noop.NewMeterProvider()))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := u.Submit(t.Context(), []byte("late")); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * time.Minute)
		wantIs(t, u.Flush(t.Context()), context.DeadlineExceeded)
		for _, want := range []time.Duration{30 * time.Second, 0} {
			start := time.Now()
			wantEqual(t, "the error of Close", u.Close(t.Context()), nil)
			wantEqual(t, "the time that Close took", time.Since(start), want)
		}
	})
}
