package health_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// staleness is a gauge that fires WeirTieringBehind at once when it is over 3.
func staleness(t *testing.T) (*metrictest.Provider, *instrument.Gauge) {
	p := metrictest.New(t)
	return p, newScope(t, p, semconv.TieringNameKey.String("lake")).Gauge(semconv.TieringStaleness)
}

func TestNewNamesTheBadSetting(t *testing.T) {
	p := metrictest.New(t)
	for want, opt := range map[string]health.Option{
		"WithInterval: the interval is 0s": health.WithInterval(0),
		"Window is -1s":                    health.WithThresholds(health.Thresholds{Window: -time.Second}),
		"PermitMaxAge is 300ns":            health.WithThresholds(health.Thresholds{PermitMaxAge: 300}),
		"UploadFailureRatio is 5":          health.WithThresholds(health.Thresholds{UploadFailureRatio: 5}),
		"TieringStaleness is NaN":          health.WithThresholds(health.Thresholds{TieringStaleness: math.NaN()}),
		"WithRunbookURL":                   health.WithRunbookURL("javascript:alert(1)"),
	} {
		if _, err := health.New(p, nil, opt); err == nil || !strings.HasPrefix(err.Error(), "health: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
	for _, src := range []health.Source{nil, (*otelmetrics.Provider)(nil)} {
		if _, err := health.New(src); err == nil {
			t.Errorf("a nil %T was taken", src)
		}
	}
}

func TestTheCallbackHearsOfChangesOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, gauge := staleness(t)
		var heard [][]string
		watch(t, p, health.WithOnChange(func(firing []health.Alert) { heard = append(heard, names(firing)) }))
		for _, v := range []float64{1, 4, 5, 6, 1, 2} {
			gauge.Set(v)
			pass(interval)
		}
		if diff := cmp.Diff([][]string{{"WeirTieringBehind"}, nil}, heard); diff != "" {
			t.Error(diff)
		}
	})
}

func TestASlowCallbackHoldsUpNothingAndThenGetsTheLatest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, gauge := staleness(t)
		heard := make(chan []health.Alert)
		m := watch(t, p, health.WithOnChange(func(firing []health.Alert) { heard <- firing }))
		for _, v := range []float64{4, 1, 5, 1, 6} {
			gauge.Set(v)
			pass(interval)
		}
		assertFiring(t, m, "WeirTieringBehind")
		if first, last := <-heard, <-heard; first[0].Value != 4 || last[0].Value != 6 {
			t.Errorf("heard %v and %v", first, last)
		}
	})
}

func TestTheCallbackMayPanicAndMayClose(t *testing.T) {
	errs := testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		p, gauge := staleness(t)
		var m *health.Monitor
		m = watch(t, p, health.WithOnChange(func(firing []health.Alert) {
			if len(firing) > 0 {
				panic("boom")
			}
			_ = m.Close()
		}))
		for _, v := range []float64{4, 1, 4} {
			gauge.Set(v)
			pass(interval)
		}
		assertFiring(t, m)
		if s := statusOf(t, m); s.Error != "The monitor is closed." || len(errs.Containing("boom")) != 1 {
			t.Errorf("the page says %q, and the log %v", s.Error, errs.Containing(""))
		}
	})
}

func TestABrokenSourceLeavesAlertsFiringAndIsReportedOnce(t *testing.T) {
	for name, fault := range map[string]func(mended <-chan struct{}) error{
		"secret":       func(<-chan struct{}) error { return errors.New("secret") },
		"panicked":     func(<-chan struct{}) error { panic("secret") },
		"not answered": func(mended <-chan struct{}) error { <-mended; return nil },
	} {
		errs := testkit.CaptureErrors(t)
		synctest.Test(t, func(t *testing.T) {
			p, gauge := staleness(t)
			gauge.Set(4)
			var broken atomic.Bool
			var running atomic.Int32
			mended := make(chan struct{})
			m := watch(t, sourceFunc(func(ctx context.Context) (metricdata.ResourceMetrics, error) {
				defer running.Add(-1)
				if running.Add(1) > 1 {
					t.Error("the source was called while it still ran")
				}
				if broken.Load() {
					return metricdata.ResourceMetrics{}, fault(mended)
				}
				return p.Collect(ctx)
			}))
			broken.Store(true)
			gauge.Set(1)
			pass(10 * interval)
			assertFiring(t, m, "WeirTieringBehind")
			if s := statusOf(t, m); s.State != "unknown" || strings.Contains(s.Error, "secret") || len(errs.Containing(name)) != 1 {
				t.Errorf("%s: state %s, error %q, log %v", name, s.State, s.Error, errs.Containing(""))
			}
			broken.Store(false)
			close(mended)
			pass(interval)
			if s := statusOf(t, m); s.State != "no_alerts" || s.Error != "" {
				t.Errorf("%s: once mended, state %s and error %q", name, s.State, s.Error)
			}
		})
	}
}

func TestCloseDoesNotWaitForAStuckSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		stuck := make(chan struct{})
		defer close(stuck)
		m := watch(t, sourceFunc(func(context.Context) (metricdata.ResourceMetrics, error) {
			if calls.Add(1) > 1 {
				<-stuck
			}
			return metricdata.ResourceMetrics{}, nil
		}))
		pass(interval)
		start := time.Now()
		if err := errors.Join(m.Close(), m.Close()); err != nil || time.Since(start) != 0 {
			t.Errorf("Close took %v: %v", time.Since(start), err)
		}
	})
}
