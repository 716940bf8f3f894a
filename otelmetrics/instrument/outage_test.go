package instrument_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"
	"weak"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
)

// failing returns a cumulative exporter that fails, or hangs, until restore is called.
func failing(hangs bool) (_ *testkit.Exporter, restore func()) {
	var up atomic.Bool
	restored := make(chan struct{})
	return &testkit.Exporter{Before: func(context.Context) error {
		if up.Load() {
			return nil
		}
		if hangs {
			<-restored
		}
		return errors.New("down")
	}}, func() { up.Store(true); close(restored); synctest.Wait() }
}

// received adds up a cumulative counter as a backend does: the last value of each series and start.
func received(exports []metricdata.ResourceMetrics) (sum, overflowed int64) {
	type life struct {
		scope string
		set   attribute.Distinct
		start int64
	}
	last := map[life]int64{}
	for _, rm := range exports {
		for _, sm := range rm.ScopeMetrics {
			for i := 0; i < len(sm.Metrics) && sm.Metrics[i].Name == "counter"; i++ {
				for _, p := range sm.Metrics[i].Data.(metricdata.Sum[int64]).DataPoints {
					last[life{sm.Scope.Name, p.Attributes.Equivalent(), p.StartTime.UnixNano()}] = p.Value
				}
			}
		}
	}
	for l, n := range last {
		if sum += n; l.set == overflowSet.Equivalent() {
			overflowed += n
		}
	}
	return sum, overflowed
}

func TestSeriesThatEndInAnOutageAllArrive(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		pushed, restore := failing(false)
		metrics := metrictest.New(t, otelmetrics.WithExporter(pushed), otelmetrics.WithSeriesLimit(500))
		vec := scopeOn(metrics).CounterVec(keyed("counter"))
		for i := range 1500 {
			if vec.With(strconv.Itoa(i)).Inc(); i%100 == 99 {
				vec.Reset()
				time.Sleep(time.Minute)
			}
		}
		restore()
		time.Sleep(10 * time.Minute)
		if sum, overflowed := received(pushed.Take()); sum != 1500 || overflowed != 500 {
			t.Errorf("%d arrived, %d of them in the overflow series", sum, overflowed)
		}
	})
}

func TestNoReaderChangesWhatAnotherCounts(t *testing.T) {
	testkit.CaptureErrors(t)
	for _, oneHangs := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			sound := new(testkit.Exporter)
			other, restore := failing(true)
			metrics := metrictest.New(t, otelmetrics.WithExporter(sound), otelmetrics.WithExporter(other), otelmetrics.WithSeriesLimit(100))
			if !oneHangs {
				restore()
			}
			vec := scopeOn(metrics).CounterVec(keyed("counter"))
			var pulled []metricdata.ResourceMetrics
			for i := range 1000 {
				if vec.With(strconv.Itoa(i)).Add(10); i%5 == 4 {
					pulled = append(pulled, must(metrics.Collect(t.Context())))
					vec.Reset()
					time.Sleep(time.Second)
				}
			}
			if oneHangs {
				restore()
			}
			time.Sleep(2 * time.Minute)
			for i, exports := range [][]metricdata.ResourceMetrics{pulled, sound.Take(), other.Take()} {
				if sum, _ := received(exports); sum != 10_000 {
					t.Errorf("with a hung exporter %t, reader %d got %d", oneHangs, i, sum)
				}
			}
		})
	}
}

func TestIdleSeriesLeaveTheLimitInAnOutageAndStillArrive(t *testing.T) {
	testkit.CaptureErrors(t)
	for _, hangs := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			pushed, restore := failing(hangs)
			metrics := metrictest.New(t, otelmetrics.WithExporter(pushed), otelmetrics.WithSeriesLimit(1000))
			scope := scopeOn(metrics, instrument.WithExpiry(3*time.Minute))
			counters, gauges := scope.CounterVec(keyed("counter")), scope.GaugeVec(keyed("gauge"))
			for i := range 1200 {
				counters.With(strconv.Itoa(i)).Inc()
				gauges.With(strconv.Itoa(i)).Set(1)
				time.Sleep(time.Second)
			}
			metrics.AssertAbsent("gauge", overflow)
			restore()
			time.Sleep(2 * time.Minute)
			if sum, overflowed := received(pushed.Take()); sum != 1200 || overflowed != 0 {
				t.Errorf("with a hung exporter %t, %d arrived, %d of them in the overflow series", hangs, sum, overflowed)
			}
		})
	}
}

func TestScopesThatComeAndGoInAnOutageAreBoundedAndAllArrive(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		pushed, restore := failing(true)
		metrics := metrictest.New(t, otelmetrics.WithExporter(pushed))
		for i := range 3000 {
			scope := instrument.NewScope(strconv.Itoa(i), instrument.WithMeterProvider(metrics))
			scope.Counter(plain("counter")).Inc()
			_ = scope.Close()
			time.Sleep(time.Second)
		}
		if n := len(must(metrics.Collect(t.Context())).ScopeMetrics); n > 1200 {
			t.Errorf("%d scopes are held", n)
		}
		restore()
		time.Sleep(3 * time.Minute)
		if sum, _ := received(pushed.Take()); sum != 3000 {
			t.Errorf("%d arrived", sum)
		}
		instrument.NewScope("test", instrument.WithMeterProvider(metrics)).Counter(plain("later"))
		if len(testScope(must(metrics.Collect(t.Context()))).Metrics) != 1 {
			t.Error("after the outage, a new scope does not have its name")
		}
	})
}

func TestClosedScopesAreFreedThoughNobodyCollects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := metrictest.New(t)
		var first weak.Pointer[byte]
		for i := range 200 {
			name := strings.Repeat("a name of its own", 10) + strconv.Itoa(i)
			if i == 0 {
				first = weak.Make(unsafe.StringData(name)) //nolint:gosec // Only watched, to see it freed.
			}
			scope := instrument.NewScope(name, instrument.WithMeterProvider(metrics))
			counter := scope.Counter(plain("counter"))
			_ = scope.Close()
			counter.Inc()
			time.Sleep(10 * time.Second)
		}
		if runtime.GC(); first.Value() != nil {
			t.Error("the first scope is still held")
		}
	})
}

func TestMetricNamesThatComeAndGoAreRefusedAtTheBound(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		provider := must(otelmetrics.New(t.Context(), otelmetrics.WithoutRuntimeMetrics()))
		var err error
		made := 0
		for ; err == nil && made < 20_000; made++ {
			scope := scopeOn(provider)
			scope.Counter(plain("counter." + strconv.Itoa(made))).Inc()
			err, _ = scope.Err(), scope.Close()
		}
		if made < 10_000 || made > 12_000 || !strings.Contains(err.Error(), "no room") {
			t.Errorf("after %d: %v", made, err)
		}
	})
}
