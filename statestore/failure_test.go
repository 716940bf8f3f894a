package statestore_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/weir/weir/semconv"
	"github.com/weir/weir/statestore"
)

func TestAFaultCostsOnlyItsOwnStore(t *testing.T) {
	type sampler = func(context.Context) (statestore.Sample, error)
	wrong := statestore.Sample{Owned: new(int64(99))}
	failing := func(err error) sampler {
		return func(context.Context) (statestore.Sample, error) { return wrong, err }
	}
	for name, fault := range map[string]struct {
		errorType, message string
		sample             sampler
	}{
		"error":           {"_OTHER", "disk on fire", failing(errors.New("disk on fire"))},
		"shutting down":   {"_OTHER", "context canceled", failing(context.Canceled)},
		"network timeout": {"timeout", "i/o timeout", failing(&net.OpError{Op: "read", Err: os.ErrDeadlineExceeded})},
		"nil in an error": {"panic", "nil pointer", failing((*net.OpError)(nil))},
		"panic":           {"panic", "failure_test.go", func(context.Context) (statestore.Sample, error) { panic("oops") }},
		"Goexit": {"panic", "ended its goroutine", func(context.Context) (statestore.Sample, error) {
			runtime.Goexit()
			return wrong, nil
		}},
		"too late": {"timeout", "no answer within 5s", func(ctx context.Context) (statestore.Sample, error) {
			<-ctx.Done()
			return wrong, nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r rig) {
				store := holding(7)
				m := r.monitor("bad", source(store))
				r.monitor("good", source(holding(1)))
				bad, good := semconv.StatestoreNameKey.String("bad"), semconv.StatestoreNameKey.String("good")

				store.does(fault.sample)
				pass(45 * time.Second)
				r.AssertGauge(up, 0, bad)
				r.AssertGauge(entries, 7, bad)
				r.AssertGauge(age, 45, bad)
				pass(time.Millisecond)
				r.AssertAbsent(entries, bad)

				pass(time.Hour - time.Millisecond)
				stats := m.Stats()
				r.AssertGauge(age, 3645, bad)
				r.AssertCounter(failures, float64(stats.Samples-1), bad, semconv.ErrorTypeKey.String(fault.errorType))
				equal(r, "Stats show it", !stats.Up && stats.Err != nil && stats.Owned == nil && stats.Failures == stats.Samples-1, true)
				r.assertReported(`store "bad"`, 1)
				r.assertReported(fault.message, 1)
				r.AssertGauge(up, 1, good)
				r.AssertGauge(entries, 1, good)
				r.AssertCounter(failures, 0, good)

				store.returns(statestore.Sample{Owned: new(int64(8))}, nil)
				pass(interval)
				r.AssertGauge(up, 1, bad)
				r.AssertGauge(entries, 8, bad)
			})
		})
	}
}

func TestAHungSourceIsNotCalledAgainAndItsLateResultIsDropped(t *testing.T) {
	run(t, func(r rig) {
		store := holding(0)
		release := store.hangs(statestore.Sample{Owned: new(int64(99))})
		m := r.monitor("s", source(store))
		r.AssertAbsent(up)
		pass(5 * time.Second)
		r.AssertGauge(up, 0)
		r.AssertAbsent(age)

		pass(time.Hour)
		equal(r, "Refresh times out", errors.Is(m.Refresh(r.Context()), context.DeadlineExceeded), true)
		equal(r, "calls", store.calls.Load(), 1)
		equal(r, "failures go on being counted", m.Stats().Failures > 200, true)
		r.AssertHistogram(durations, 1, 5)
		r.assertReported("", 1)

		store.returns(statestore.Sample{Owned: new(int64(2))}, nil)
		release()
		pass(time.Second)
		r.AssertAbsent(entries)
		equal(r, "Refresh", m.Refresh(r.Context()), nil)
		r.AssertGauge(entries, 2)
	})
}

func TestEachErrorIsReportedOnceUntilTheStoreAnswersAgain(t *testing.T) {
	run(t, func(r rig) {
		store := holding(1)
		m := r.monitor("s", source(store))
		sampleWith := func(err error) {
			store.returns(statestore.Sample{}, err)
			equal(r, "Refresh gives the error", errors.Is(m.Refresh(r.Context()), err), true)
		}
		for port := range 20 {
			sampleWith(fmt.Errorf("read tcp 127.0.0.1:%d: reset, request f%xe1", 50000+port, port))
		}
		r.assertReported("reset", 1)
		sampleWith(errors.New("refused"))
		sampleWith(errors.New("refused"))
		sampleWith(errors.New("read tcp 127.0.0.1:1: reset, request f1e1"))
		sampleWith(errors.New("refused"))
		r.assertReported("refused", 1)
		sampleWith(nil)
		sampleWith(errors.New("refused"))
		r.assertReported("refused", 2)
		r.assertReported("", 3)
	})
}

func TestANegativeFigureIsLeftOutAndTheRestKept(t *testing.T) {
	run(t, func(r rig) {
		r.monitor("s", source(returning(statestore.Sample{Owned: new(int64(0)), DiskBytes: new(int64(-1))})))
		pass(time.Hour)
		r.AssertGauge(up, 1)
		r.AssertGauge(entries, 0)
		r.AssertAbsent(disk)
		r.assertReported("DiskBytes is -1", 1)
	})
}
