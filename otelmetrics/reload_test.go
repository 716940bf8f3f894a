package otelmetrics_test

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
)

func sumOf(exports []metricdata.ResourceMetrics, name string) (sum int64) {
	for _, n := range testkit.Sums(exports, name) {
		sum += n
	}
	return sum
}

func TestHandlesFollowAReloadInEitherOrder(t *testing.T) {
	inFreshProcess(t, func() {
		scope, deltas := instrument.NewScope("test"), &testkit.Exporter{Select: sdkmetric.DeltaTemporalitySelector}
		counter, level, histogram := scope.CounterVec(keyed("counter")).With("a"), scope.UpDownCounter(plain("level")), scope.Histogram(plain("histogram"))
		scope.Gauge(plain("gauge")).Set(5)
		scope.GaugeFunc(plain("function"), func() float64 { return 6 })
		record := func() {
			counter.Inc()
			level.Inc()
			histogram.Record(1)
		}
		setup := func() *otelmetrics.Provider {
			return must(otelmetrics.Setup(t.Context(), otelmetrics.WithExporter(deltas)))
		}
		startOf := func(p *otelmetrics.Provider) int64 {
			return testkit.Find(must(p.Collect(t.Context())), "counter").(metricdata.Sum[int64]).DataPoints[0].StartTime.UnixNano()
		}

		first := setup()
		record()
		closed := instrument.NewScope("test")
		closed.Counter(plain("closed")).Add(9)
		check(t, closed.Close())
		start := startOf(first)
		check(t, first.Shutdown(t.Context()))
		record()
		second := setup()
		instrument.NewScope("test").Counter(plain("closed")).Inc() // its old total stays behind
		record()

		third := setup()
		instrument.NewScope("test").CounterVec(keyed("counter")).With("a").Add(10)
		record()
		assertSums(t, must(second.Collect(t.Context())), map[string]int64{"counter": 4}) // they stay while it is live
		check(t, second.Shutdown(t.Context()))
		record()

		rm := must(third.Collect(t.Context()))
		assertSums(t, rm, map[string]int64{"counter": 15, "level": 5, "closed": 1, "histogram": 5, "weir.export.requests": 0})
		if testkit.Find(rm, "gauge") == nil || testkit.Find(rm, "function") == nil || startOf(third) != start {
			t.Errorf("a gauge or the start time was lost: %+v", testScope(rm))
		}
		check(t, third.Shutdown(t.Context()))
		if exports := deltas.Take(); sumOf(exports, "counter") != 15 || sumOf(exports, "histogram") != 5 {
			t.Errorf("the deltas are %v and %v", testkit.Sums(exports, "counter"), testkit.Sums(exports, "histogram"))
		}
	})
}

func TestEarlyMeasurementsTakeTheViewsOfSetup(t *testing.T) {
	inFreshProcess(t, func() {
		scope, closed := instrument.NewScope("test"), instrument.NewScope("test")
		closed.Counter(plain("closed")).Add(4)
		check(t, closed.Close())
		for _, name := range []string{"explicit", "exponential"} {
			for _, v := range []float64{1, 30, 700} {
				scope.HistogramVec(keyed(name)).With(name[:int(v)%3]).Record(v)
			}
		}
		merge := attribute.NewAllowKeysFilter()
		p := must(otelmetrics.Setup(t.Context(), otelmetrics.WithView(
			named("explicit", sdkmetric.Stream{AttributeFilter: merge, Aggregation: sdkmetric.AggregationExplicitBucketHistogram{Boundaries: []float64{10, 100}}}),
			named("exponential", sdkmetric.Stream{AttributeFilter: merge, Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 4, MaxScale: 0}}))))
		scope.HistogramVec(keyed("explicit")).With("e").Record(11)
		rm := must(p.Collect(t.Context()))
		assertSums(t, rm, map[string]int64{"closed": 4})
		if h := testkit.Find(rm, "explicit").(metricdata.Histogram[float64]).DataPoints[0]; h.Sum != 742 || !slices.Equal(h.BucketCounts, []uint64{1, 2, 1}) {
			t.Errorf("got %+v", h)
		}
		if h := testkit.Find(rm, "exponential").(metricdata.ExponentialHistogram[float64]).DataPoints[0]; h.Sum != 731 || h.Count != 3 {
			t.Errorf("got %+v", h)
		}
	})
}

func TestHandlesFollowASetupAfterOneThatWasDisabledOrSetByHand(t *testing.T) {
	inFreshProcess(t, func() {
		early := instrument.NewScope("early").Counter(plain("early"))
		byHand := must(otelmetrics.New(t.Context()))
		otel.SetMeterProvider(byHand)
		check(t, byHand.Shutdown(t.Context()))
		t.Setenv("OTEL_SDK_DISABLED", "true")
		disabled := must(otelmetrics.Setup(t.Context()))
		late := instrument.NewScope("late").Counter(plain("late"))
		check(t, disabled.Shutdown(t.Context()))
		p := must(otelmetrics.Setup(t.Context(), otelmetrics.WithoutEnvironment()))
		early.Inc()
		late.Inc()
		assertSums(t, must(p.Collect(t.Context())), map[string]int64{"early": 1, "late": 1})
	})
}

func TestNothingIsLostToReloadsUnderLoad(t *testing.T) {
	inFreshProcess(t, func() {
		deltas, scope := &testkit.Exporter{Select: sdkmetric.DeltaTemporalitySelector}, instrument.NewScope("test")
		counters, histograms := scope.CounterVec(keyed("counter")), scope.HistogramVec(keyed("histogram"))
		var recorded atomic.Int64
		var stop atomic.Bool
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				for i := 0; i < 20_000 && !stop.Load(); i++ {
					value := string(rune('a' + recorded.Add(1)%20))
					counters.With(value).Inc()
					histograms.With(value).Record(1)
					passing := instrument.NewScope("test")
					passing.Counter(plain("scopes")).Inc()
					_ = passing.Close()
					runtime.Gosched()
				}
			})
		}
		const reloads = 100
		for i := range reloads {
			p := must(otelmetrics.Setup(t.Context(), otelmetrics.WithExporter(deltas), otelmetrics.WithoutRuntimeMetrics(), otelmetrics.WithView(
				named("histogram", sdkmetric.Stream{Aggregation: sdkmetric.AggregationExplicitBucketHistogram{Boundaries: []float64{0, 1, 2}[:i%4]}}))))
			if i == reloads-1 {
				stop.Store(true)
				wg.Wait()
			}
			check(t, p.Shutdown(t.Context()))
		}
		exports := deltas.Take()
		for _, name := range []string{"counter", "histogram", "scopes"} {
			if got := sumOf(exports, name); got != recorded.Load() {
				t.Errorf("the deltas of %s add up to %d, want %d", name, got, recorded.Load())
			}
		}
	})
}

func TestAnOverflowSeriesThatIsUsedDuringAReloadGainsNothing(t *testing.T) {
	inFreshProcess(t, func() {
		first := must(otelmetrics.Setup(t.Context()))
		vec := instrument.NewScope("test", instrument.WithExpiry(time.Nanosecond), instrument.WithSeriesLimit(1)).CounterVec(keyed("counter"))
		expired := vec.With("expired")
		for testkit.Find(must(first.Collect(t.Context())), "counter") != nil {
			runtime.Gosched()
		}
		vec.With("live")
		vec.With("too many").Inc()
		check(t, first.Shutdown(t.Context()))

		// The filter is called for the total of "live", and then for the series, which moves before the overflow series does.
		var calls atomic.Int64
		second := must(otelmetrics.Setup(t.Context(), otelmetrics.WithView(named("counter", sdkmetric.Stream{AttributeFilter: func(attribute.KeyValue) bool {
			if calls.Add(1) == 2 {
				expired.Inc()
				vec.Delete("none")
			}
			return true
		}}))))
		assertSums(t, must(second.Collect(t.Context())), map[string]int64{"counter": 2})
	})
}

func TestProvidersThatWereReplacedAreFreed(t *testing.T) {
	inFreshProcess(t, func() {
		counter := instrument.NewScope("test").Counter(plain("counter"))
		var providers []weak.Pointer[otelmetrics.Provider]
		for range 4 {
			p := must(otelmetrics.Setup(t.Context()))
			providers = append(providers, weak.Make(p))
			instrument.NewScope("test").Counter(plain("later")).Inc()
			check(t, p.Shutdown(t.Context()))
		}
		// The API keeps the first for good, and the last is still the global one.
		for i, p := range providers[1:3] {
			for try := 0; p.Value() != nil; try++ {
				if runtime.GC(); try == 100 {
					t.Fatalf("provider %d is still held", i+2)
				}
			}
		}
		counter.Inc()
	})
}

func TestAReloadRepeatsNoDeltaOfAnExporterThatHasItsOwnAggregation(t *testing.T) {
	inFreshProcess(t, func() {
		histogram := instrument.NewScope("test").Histogram(plain("histogram"))
		var exports []metricdata.ResourceMetrics
		for _, bounds := range [][]float64{{1}, {2}} {
			deltas := &testkit.Exporter{Select: sdkmetric.DeltaTemporalitySelector, Aggregate: func(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
				if kind == sdkmetric.InstrumentKindHistogram {
					return sdkmetric.AggregationExplicitBucketHistogram{Boundaries: bounds}
				}
				return nil
			}}
			p := must(otelmetrics.Setup(t.Context(), otelmetrics.WithExporter(deltas)))
			histogram.Record(1)
			check(t, p.Shutdown(t.Context()))
			exports = append(exports, deltas.Take()...)
		}
		if got := testkit.Sums(exports, "histogram"); !slices.Equal(got, []int64{1, 1}) {
			t.Errorf("the deltas are %v", got)
		}
	})
}

func TestAReloadGivesNoMetricTheTotalOfAnotherThatItWasMergedWith(t *testing.T) {
	inFreshProcess(t, func() {
		merging := otelmetrics.WithView(named("a", sdkmetric.Stream{Name: "both"}), named("b", sdkmetric.Stream{Name: "both"}))
		scope := instrument.NewScope("test")
		a, b := scope.Counter(plain("a")), scope.Counter(plain("b"))
		for i := range int64(2) {
			p := must(otelmetrics.Setup(t.Context(), merging))
			b.Add(100)
			assertSums(t, must(p.Collect(t.Context())), map[string]int64{"both": 100 + 100*i})
			check(t, p.Shutdown(t.Context()))
		}
		a.Add(1)
		b.Add(2)
		assertSums(t, must(must(otelmetrics.Setup(t.Context())).Collect(t.Context())), map[string]int64{"a": 1, "b": 2})
	})
}

func TestTheDeltasOfAnUpDownCounterAddUpOverAReload(t *testing.T) {
	inFreshProcess(t, func() {
		deltas := &testkit.Exporter{Select: func(sdkmetric.InstrumentKind) metricdata.Temporality { return metricdata.DeltaTemporality }}
		level := instrument.NewScope("test").UpDownCounter(plain("level"))
		for i := range int64(3) {
			level.Add(10)
			p := must(otelmetrics.Setup(t.Context(), otelmetrics.WithExporter(deltas)))
			level.Dec()
			assertSums(t, must(p.Collect(t.Context())), map[string]int64{"level": 9 + 9*i})
			check(t, p.Shutdown(t.Context()))
		}
		if got := testkit.Sums(deltas.Take(), "level"); !slices.Equal(got, []int64{9, 9, 9}) {
			t.Errorf("the deltas are %v", got)
		}
	})
}

func TestASeriesThatEndsBetweenTwoProvidersGoesOnFromItsTotal(t *testing.T) {
	inFreshProcess(t, func() {
		pushed, vec := new(testkit.Exporter), instrument.NewScope("test").CounterVec(keyed("counter"))
		first := must(otelmetrics.Setup(t.Context(), otelmetrics.WithExporter(pushed)))
		vec.With("a").Add(100)
		check(t, first.Shutdown(t.Context()))
		vec.With("a").Inc()
		vec.Delete("a")
		check(t, must(otelmetrics.Setup(t.Context(), otelmetrics.WithExporter(pushed))).Shutdown(t.Context()))
		if got := testkit.Sums(pushed.Take(), "counter"); !slices.Equal(got, []int64{100, 101}) {
			t.Errorf("the pushes had %v", got)
		}
	})
}

func TestAStartNeverGoesBackWhileAProviderPushesDuringAReload(t *testing.T) {
	inFreshProcess(t, func() {
		to, scope := newBackend("push"), instrument.NewScope("test", instrument.WithSeriesLimit(3), instrument.WithExpiry(time.Millisecond))
		vec := scope.CounterVec(keyed("counter"))
		var recorded atomic.Int64
		var stop atomic.Bool
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() {
				for !stop.Load() {
					value := string(rune('a' + recorded.Add(1)%20))
					if vec.With(value).Inc(); value == "a" {
						vec.Reset()
					}
					runtime.Gosched()
				}
			})
		}
		// The filter runs while the series move, and gives the new provider time to push.
		slow := named("counter", sdkmetric.Stream{AttributeFilter: func(attribute.KeyValue) bool { time.Sleep(100 * time.Microsecond); return true }})
		const reloads = 30
		for i := range reloads {
			p := must(otelmetrics.Setup(t.Context(), otelmetrics.WithExporter(&backendExporter{backend: to, scope: "test"}),
				otelmetrics.WithInterval(time.Millisecond), otelmetrics.WithoutRuntimeMetrics(), otelmetrics.WithView(slow)))
			if check(t, p.ForceFlush(t.Context())); i == reloads-1 {
				stop.Store(true)
				wg.Wait()
			}
			check(t, p.Shutdown(t.Context()))
		}
		if got := to.totals["counter"]; got != recorded.Load() || len(to.faults) > 0 {
			t.Errorf("%d of %d arrived; %q", got, recorded.Load(), to.faults)
		}
	})
}
