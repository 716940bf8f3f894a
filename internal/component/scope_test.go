package component_test

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/limiter"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/otelmetrics/processor"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/boltqueue"
	"github.com/weir/weir/statestore"
	"github.com/weir/weir/tiering"
	"github.com/weir/weir/uploader"
)

var instance = attribute.Key("weir.instance")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func closeLater(t *testing.T, c io.Closer) { t.Cleanup(func() { _ = c.Close() }) }

func newLimiter(t *testing.T, p metric.MeterProvider, limit int64) *limiter.Limiter {
	l := must(limiter.New("reads", limit, limiter.WithMeterProvider(p)))
	closeLater(t, l)
	return l
}

// kinds open a component that is either sound and busy, or has the fault of the alert.
var kinds = map[string]func(t *testing.T, p metric.MeterProvider, faulty bool) (work func()){
	"WeirPermitLeak": func(t *testing.T, p metric.MeterProvider, faulty bool) func() {
		l := newLimiter(t, p, 100)
		return func() {
			if permit, _ := l.TryAcquire(100); !faulty {
				permit.Release()
			}
		}
	},
	"WeirUploadBackpressure": func(t *testing.T, p metric.MeterProvider, faulty bool) func() {
		sink := uploader.SinkFunc(func(context.Context, uploader.Batch) error { return failIf(faulty) })
		up := must(uploader.New("events", sink, uploader.WithMeterProvider(p), uploader.WithMaxInFlightBytes(100), uploader.WithMaxAttempts(0)))
		t.Cleanup(func() { _ = up.Close(t.Context()) })
		return func() { _, _ = up.TrySubmit(make([]byte, 100)) }
	},
	"WeirTieringBehind": func(t *testing.T, p metric.MeterProvider, faulty bool) func() {
		m := must(tiering.New("lake", tiering.WithMeterProvider(p)))
		closeLater(t, m)
		check(t, m.Add(tiering.Table{Name: "orders", Freshness: time.Minute}))
		return func() {
			if !faulty {
				check(t, m.Trigger("orders"))
				check(t, m.Finish(t.Context(), must(m.Next(t.Context())), tiering.Result{}))
			}
		}
	},
	"WeirStateStoreDown": func(t *testing.T, p metric.MeterProvider, faulty bool) func() {
		source := statestore.Func("map", func(context.Context) (statestore.Sample, error) { return statestore.Sample{}, failIf(faulty) })
		closeLater(t, must(statestore.New("sessions", source, statestore.WithMeterProvider(p))))
		return func() {}
	},
	"WeirProcessorDelayed": func(t *testing.T, p metric.MeterProvider, faulty bool) func() {
		q := must(boltqueue.Open(filepath.Join(t.TempDir(), "queue.db"), boltqueue.WithMeterProvider(p), boltqueue.WithPartitions(1)))
		closeLater(t, q)
		writer := processor.WriterFunc(func(ctx context.Context, _ []byte) error {
			if faulty {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		m := must(processor.New(t.Context(), q, map[string]processor.Writer{"w": writer}, processor.WithMeterProvider(p)))
		t.Cleanup(func() { _ = m.Shutdown(t.Context()) })
		return func() { check(t, queue.Publish(t.Context(), q, "shop", brokertest.Request(t, 1))) }
	},
}

func failIf(faulty bool) error {
	if faulty {
		return errors.New("down")
	}
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFaultAlertsBesideASoundComponentOfTheSameName(t *testing.T) {
	testkit.CaptureErrors(t)
	for alert, open := range kinds {
		for which, wantInstance := range map[string]string{"older": "", "newer": "2"} {
			t.Run(alert+"/"+which, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					p := metrictest.New(t)
					older, newer := open(t, p, which == "older"), open(t, p, which == "newer")
					monitor := must(health.New(p))
					defer monitor.Close()
					for range 20 {
						older()
						newer()
						time.Sleep(time.Minute)
					}
					fired := slices.DeleteFunc(monitor.Alerts(), func(a health.Alert) bool { return a.Name != alert })
					if len(fired) != 1 || fired[0].Attributes[string(instance)] != wantInstance {
						t.Errorf("the alerts are %+v", monitor.Alerts())
					}
				})
			})
		}
	}
}

func TestEveryKindOfComponentKeepsItsGaugesBesideANamesake(t *testing.T) {
	p, logged := metrictest.New(t), testkit.CaptureErrors(t)
	for range 2 {
		newLimiter(t, p, 1)
		closeLater(t, must(tiering.New("lake", tiering.WithMeterProvider(p))))

		sink := uploader.SinkFunc(func(context.Context, uploader.Batch) error { return nil })
		up := must(uploader.New("events", sink, uploader.WithMeterProvider(p)))

		source := statestore.Func("map", func(context.Context) (statestore.Sample, error) { return statestore.Sample{}, nil })
		store := must(statestore.New("sessions", source, statestore.WithMeterProvider(p)))
		closeLater(t, store)
		check(t, store.Refresh(t.Context()))

		q := must(boltqueue.Open(filepath.Join(t.TempDir(), "queue.db"), boltqueue.WithMeterProvider(p), boltqueue.WithPartitions(1)))
		closeLater(t, q)
		writers := map[string]processor.Writer{"w": processor.WriterFunc(func(context.Context, []byte) error { return nil })}
		manager := must(processor.New(t.Context(), q, writers, processor.WithMeterProvider(p)))
		t.Cleanup(func() {
			if err := errors.Join(up.Close(t.Context()), manager.Shutdown(t.Context())); err != nil {
				t.Error(err)
			}
		})
	}
	for _, gauge := range []string{
		"inflight.read.limit", "tiering.staleness", "upload.inflight.limit", "statestore.up",
		"weir.queue.limit", "weir.queue.disk.failing", "weir.processor.backlog",
	} {
		if all := p.Series(gauge); len(all) != 2 || len(p.Series(gauge, instance.Int(2))) != 1 {
			t.Errorf("%s has the series %v", gauge, all)
		}
	}
	if all := logged.Containing(""); len(all) > 0 {
		t.Errorf("logged %q", all)
	}
}

func TestComponentsThatReplaceEachOtherReuseTwoSeries(t *testing.T) {
	p := metrictest.New(t)
	current := newLimiter(t, p, 1)
	for range 10 {
		next := newLimiter(t, p, 1)
		must(next.Acquire(t.Context(), 1)).Release()
		check(t, errors.Join(current.Close(), current.Close()))
		current = next
	}
	p.AssertCounter("inflight.read.acquire.count", 10)
	p.AssertCounter("inflight.read.acquire.count", 5, instance.Int(2))
}

func TestOnlyNamesakesOnOneProviderAreNumbered(t *testing.T) {
	global, other := metrictest.Global(t), metrictest.New(t)
	newLimiter(t, nil, 1)
	newLimiter(t, global, 2)
	newLimiter(t, struct{ metric.MeterProvider }{global}, 3)
	global.AssertGauge("inflight.read.limit", 2, instance.Int(2))
	global.AssertGauge("inflight.read.limit", 3, instance.Int(3))

	newLimiter(t, other, 1)
	closeLater(t, must(limiter.New("reads", 1, limiter.WithMeterProvider(other), limiter.WithAttributes(attribute.Int("shard", 1)))))
	other.AssertAbsent("inflight.read.limit", instance.Int(2))
	other.AssertAbsent("inflight.read.limit", instance.Int(4))
}

func TestAComponentThatIsNeverClosedIsFreedWithItsProvider(t *testing.T) {
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	forgotten := weak.Make(must(limiter.New("forgotten", 1, limiter.WithMeterProvider(provider))))
	runtime.GC()
	runtime.GC()
	if forgotten.Value() != nil {
		t.Error("the limiter is still in memory")
	}
}
