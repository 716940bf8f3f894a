package health_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/limiter"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/statestore"
	"github.com/weir/weir/uploader"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestARealLimiterFiresOnlyWhenItLeaks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		l := must(limiter.New("reads", 100, limiter.WithMeterProvider(p)))
		defer l.Close()
		m := watch(t, p)
		for range 20 { // saturated, but releasing
			permit := must(l.Acquire(t.Context(), 100))
			pass(time.Minute)
			assertFiring(t, m)
			permit.Release()
		}
		leaked := must(l.Acquire(t.Context(), 100))
		pass(5*time.Minute - interval)
		assertFiring(t, m)
		pass(3 * interval)
		assertFiring(t, m, "WeirPermitLeak", "WeirPermitHeldTooLong")
		leaked.Release()
		pass(interval)
		assertFiring(t, m)
	})
}

func TestARealDisabledLimiterNeverLeaks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		l := must(limiter.New("reads", 0, limiter.WithMeterProvider(p)))
		defer l.Close()
		m := watch(t, p)
		must(l.Acquire(t.Context(), 100))
		pass(10 * time.Minute)
		for _, a := range m.Alerts() {
			if a.Name == "WeirPermitLeak" {
				t.Errorf("%+v", a)
			}
		}
	})
}

func TestARealUploaderFiresItsAlerts(t *testing.T) {
	testkit.CaptureErrors(t)
	for name, c := range map[string]struct {
		put   func() error
		items int
		want  []string
	}{
		"healthy": {func() error { return nil }, 20, nil},
		"failing": {func() error { return errors.New("no") }, 20, []string{"WeirUploadFailureRateHigh", "WeirUploadGivenUp"}},
		"slow":    {func() error { time.Sleep(40 * time.Second); return nil }, 20, []string{"WeirUploadLatencyHigh"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := metrictest.New(t)
				u := must(uploader.New("logs", uploader.SinkFunc(func(context.Context, uploader.Batch) error { return c.put() }),
					uploader.WithMeterProvider(p), uploader.WithMaxAttempts(1), uploader.WithAttemptTimeout(time.Minute)))
				defer u.Close(t.Context())
				m := watch(t, p)
				for range c.items {
					must(u.Submit(t.Context(), []byte("item")))
					pass(interval)
				}
				assertFiring(t, m, c.want...)
			})
		})
	}
}

func TestASinkThatBreaksIsBlamedWithoutItsErrorsText(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		p, start := metrictest.New(t), time.Now()
		u := must(uploader.New("logs", uploader.SinkFunc(func(context.Context, uploader.Batch) error {
			if time.Since(start) < 4*time.Minute {
				return nil
			}
			return errors.New("password=hunter2")
		}), uploader.WithMeterProvider(p), uploader.WithMaxAttempts(1), uploader.WithMaxBatchItems(1)))
		defer u.Close(t.Context())
		m := watch(t, p, health.WithThresholds(health.Thresholds{AdviceBatchItems: 1}))
		for range 21 {
			must(u.Submit(t.Context(), make([]byte, 1500)))
			pass(interval)
		}
		assertAdvice(t, m, findings{health.UploadsFail: 0.25}, "Look at the sink", "error.type was _OTHER")
		assertContains(t, m.Alerts()[0].Description, "error.type was _OTHER", "log")
		if strings.Contains(get(m, "/").Body.String(), "hunter2") {
			t.Error("the page has the sink's error")
		}
		if lines := statusOf(t, m).latest(0); lines["Throughput/stored"] != 0 || lines["Throughput/failed"] != 100 {
			t.Error(lines)
		}
	})
}

func TestARealUploaderThatRefusesAndBlocksFires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, stuck := metrictest.New(t), make(chan struct{})
		u := must(uploader.New("logs", uploader.SinkFunc(func(context.Context, uploader.Batch) error { <-stuck; return nil }),
			uploader.WithMeterProvider(p), uploader.WithAttemptTimeout(time.Hour), uploader.WithMaxBatchBytes(100), uploader.WithMaxInFlightBytes(100)))
		defer u.Close(t.Context())
		defer close(stuck)
		m, item := watch(t, p), make([]byte, 100)
		for range 1001 {
			_, _ = u.TrySubmit(item) // all but the first are refused
		}
		for range 10 {
			go u.Submit(t.Context(), item) //nolint:errcheck // it blocks until the end
		}
		pass(interval)
		assertFiring(t, m, "WeirUploadRefusing")
		assertContains(t, m.Alerts()[0].Description, "It refused 1000 for lack of room. Callers blocked now: 10.")
		if lines := statusOf(t, m).latest(0); lines["Items/blocked"] != 10 || lines["Refused items/refused"] != 66.67 {
			t.Error(lines)
		}
	})
}

func TestARealUploaderWithAStuckSinkBacksUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, stuck := metrictest.New(t), make(chan struct{})
		u := must(uploader.New("logs", uploader.SinkFunc(func(context.Context, uploader.Batch) error { <-stuck; return nil }),
			uploader.WithMeterProvider(p), uploader.WithAttemptTimeout(time.Hour), uploader.WithWorkers(1),
			uploader.WithMaxBatchItems(100), uploader.WithMaxBatchBytes(1<<20), uploader.WithMaxInFlightBytes(2<<20)))
		defer u.Close(t.Context())
		defer close(stuck)
		m := watch(t, p)
		for range 1700 {
			must(u.Submit(t.Context(), make([]byte, 1<<10)))
		}
		pass(5*time.Minute + interval)
		assertFiring(t, m, "WeirUploadBackpressure", "WeirUploadBacklog")
	})
}

func TestARealStoreThatIsDownFiresAndSaysForHowLong(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		down := statestore.Func("map", func(context.Context) (statestore.Sample, error) { return statestore.Sample{}, errors.New("down") })
		defer must(statestore.New("sessions", down, statestore.WithMeterProvider(p))).Close()
		m := watch(t, p)
		pass(2*time.Minute - interval)
		assertFiring(t, m)
		pass(2 * interval)
		assertFiring(t, m, "WeirStateStoreDown")
		pass(time.Hour)
		assertContains(t, m.Alerts()[0].Description, `"sessions" has given no good sample for 1h 2m.`, "error.type was _OTHER")
	})
}
