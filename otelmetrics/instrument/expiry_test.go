package instrument_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
)

const idle = 10 * time.Minute

// passIdleTime collects before and after, since idleness is judged at collections.
func passIdleTime(t *testing.T, metrics *metrictest.Provider) {
	must(metrics.Collect(t.Context()))
	time.Sleep(idle + time.Second)
	must(metrics.Collect(t.Context()))
}

func firstPoint(t *testing.T, metrics *metrictest.Provider, name string) metricdata.DataPoint[int64] {
	return testkit.Find(must(metrics.Collect(t.Context())), name).(metricdata.Sum[int64]).DataPoints[0]
}

func TestAnIdleSeriesLeavesAndComesBackFromZeroThroughItsHandle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := metrictest.New(t)
		scope := scopeOn(metrics, instrument.WithExpiry(idle))
		counter, float := scope.CounterVec(keyed("counter")).With("a"), scope.FloatCounterVec(keyed("float")).With("a")
		gauge, histogram := scope.GaugeVec(keyed("gauge")).With("a"), scope.HistogramVec(keyed("histogram")).With("a")
		var lastSeen time.Time
		for _, n := range []int64{5, 1, 1 << 40, 1024} {
			counter.Add(n)
			float.Add(float64(n))
			gauge.Set(7)
			histogram.Record(float64(n))
			metrics.AssertCounter("counter", float64(n))
			metrics.AssertCounter("float", float64(n))
			metrics.AssertGauge("gauge", 7)
			metrics.AssertHistogram("histogram", 1, float64(n))
			if start := firstPoint(t, metrics, "counter").StartTime; !start.After(lastSeen) {
				t.Errorf("it starts at %v, and was last exported at %v", start, lastSeen)
			}
			lastSeen = time.Now()
			passIdleTime(t, metrics)
			counter.Add(0)
			float.Add(0)
			for _, name := range []string{"counter", "float", "gauge", "histogram"} {
				metrics.AssertAbsent(name)
			}
		}
		gauge.Add(2)
		metrics.AssertGauge("gauge", 2)
	})
}

func TestSomeSeriesNeverExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := metrictest.New(t)
		metrics.Series("weir.measurement.invalid") // the mistakes are meant
		scope := scopeOn(metrics, instrument.WithExpiry(idle))
		scope.Counter(plain("plain")).Inc()
		scope.CounterVec(keyed("listed", "a")).With("unlisted").Inc()
		scope.UpDownCounterVec(keyed("updown")).With("a").Inc()
		scope.GaugeVec(keyed("added")).With("a").Add(1)
		scope.CountersFunc(func(o *instrument.Observer) { o.Set(keyed("function"), 1, "a") }, keyed("function"))
		same := scope.GaugeVec(keyed("same")).With("a")
		for range 3 {
			same.Set(1)
			time.Sleep(idle)
			metrics.AssertGauge("same", 1)
		}
		metrics.AssertCounter("listed", 0)
		metrics.AssertGauge("added", 1)
		for _, name := range []string{"plain", "updown", "function"} {
			metrics.AssertCounter(name, 1)
		}
	})
}

func TestASeriesDoesNotExpireBeforeEveryPushHasItsLastValue(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		var up atomic.Bool
		pushed := &testkit.Exporter{Before: func(context.Context) error {
			if !up.Load() {
				return errors.New("down")
			}
			return nil
		}}
		metrics := metrictest.New(t, otelmetrics.WithExporter(pushed), otelmetrics.WithExporter(new(testkit.Exporter)))
		scopeOn(metrics, instrument.WithExpiry(idle)).CounterVec(keyed("counter")).With("a").Add(3)
		time.Sleep(time.Hour + time.Second)
		up.Store(true)
		time.Sleep(2 * time.Minute)
		if got := testkit.Sums(pushed.Take(), "counter"); !slices.Equal(got, []int64{3, 0}) {
			t.Errorf("the pushes after the outage had %v", got)
		}
	})
}

func TestTheLastMeasurementThroughADroppedHandleIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := metrictest.New(t)
		scope := scopeOn(metrics, instrument.WithExpiry(idle))
		vec := scope.CounterVec(keyed("counter"))
		used, atClose, unused := vec.With("used"), vec.With("at close"), weak.Make(vec.With("unused"))
		passIdleTime(t, metrics)
		used.Add(3)
		runtime.GC()
		if metrics.AssertCounter("counter", 3); unused.Value() != nil {
			t.Error("a cell that nobody holds was not freed")
		}
		atClose.Add(4)
		_ = scope.Close()
		metrics.AssertCounter("counter", 7)
	})
}

func TestWithAndAKeptHandleAreOneSeriesAfterExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := metrictest.New(t)
		vec := scopeOn(metrics, instrument.WithExpiry(idle)).GaugeVec(keyed("gauge"))
		kept := vec.With("a")
		kept.Set(1)
		passIdleTime(t, metrics)
		vec.With("a")
		metrics.AssertAbsent("gauge")
		kept.Set(2)
		vec.With("a").Set(3)
		metrics.AssertGauge("gauge", 3)
		passIdleTime(t, metrics)
		vec.Delete("a")
		kept.Set(4)
		metrics.AssertAbsent("gauge")
	})
}

func TestASeriesThatReturnsToAFullLimitGoesToOverflow(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		metrics := metrictest.New(t)
		scope := scopeOn(metrics, instrument.WithExpiry(idle), instrument.WithSeriesLimit(1))
		counters, gauges := scope.CounterVec(keyed("counter")), scope.GaugeVec(keyed("gauge"))
		counter, gauge := counters.With("old"), gauges.With("old")
		passIdleTime(t, metrics)
		counters.With("new").Inc()
		gauges.With("new").Set(1)
		for i := range 2 {
			counter.Add(5)
			gauge.Set(float64(8 + i))
			metrics.AssertCounter("counter", float64(5+5*i), overflow)
			metrics.AssertGauge("gauge", float64(8+i), overflow)
		}
		passIdleTime(t, metrics)
		counter.Add(2)
		metrics.AssertCounter("counter", 2)
		metrics.AssertAbsent("counter", overflow)
	})
}

func TestAHistogramThatComesBackIsCollectedBeforeItExpiresAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := metrictest.New(t)
		vec := scopeOn(metrics, instrument.WithExpiry(idle)).HistogramVec(keyed("histogram"))
		kept := vec.With("a")
		passIdleTime(t, metrics)
		kept.Record(7)
		vec.With("a")
		time.Sleep(idle)
		metrics.AssertHistogram("histogram", 1, 7)
	})
}

func TestTheOverflowSeriesStaysWhileKeptHandlesFeedIt(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		metrics := metrictest.New(t)
		vec := scopeOn(metrics, instrument.WithExpiry(idle), instrument.WithSeriesLimit(1)).CounterVec(keyed("counter"))
		kept := vec.With("old")
		passIdleTime(t, metrics)
		for i := range 5 {
			vec.With("new").Inc()
			kept.Inc()
			metrics.AssertCounter("counter", float64(1+i), overflow)
			time.Sleep(idle / 2)
		}
	})
}

func TestAGaugeThatAddMovesKeepsItsLevelWhileItWaitsForRoom(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		metrics := metrictest.New(t)
		vec := scopeOn(metrics, instrument.WithExpiry(idle), instrument.WithSeriesLimit(1)).GaugeVec(keyed("gauge"))
		kept := vec.With("old")
		passIdleTime(t, metrics)
		vec.With("new").Set(1)
		kept.Add(5)
		metrics.AssertGauge("gauge", 5, overflow)
		vec.Delete("new")
		kept.Add(-1)
		metrics.AssertGauge("gauge", 4)
	})
}

func TestADeletedSeriesLingersThoughOneThatItWasMergedWithExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := metrictest.New(t, otelmetrics.WithView(view("counter", sdkmetric.Stream{AttributeFilter: attribute.NewAllowKeysFilter()})))
		vec := scopeOn(metrics, instrument.WithExpiry(idle)).CounterVec(keyed("counter"))
		vec.With("idle")
		time.Sleep(idle)
		vec.With("deleted").Add(7)
		vec.Delete("deleted")
		metrics.AssertCounter("counter", 7)
		passIdleTime(t, metrics)
		metrics.AssertAbsent("counter")
	})
}

func TestExpiryBehindAMergingViewNeverLowersTheSum(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := metrictest.New(t, otelmetrics.WithView(view("counter", sdkmetric.Stream{AttributeFilter: attribute.NewAllowKeysFilter()})))
		vec := scopeOn(metrics, instrument.WithExpiry(idle)).CounterVec(keyed("counter"))
		vec.With("leaves").Add(100)
		for i := range 3 {
			vec.With("stays").Inc()
			metrics.AssertCounter("counter", float64(101+i))
			time.Sleep(idle)
		}
	})
}

func TestOnAnotherProviderAnExpiredCounterLeavesTheLimitAndThenTheExport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := stockPipeline(t, setup{})
		vec := scopeOn(p, instrument.WithExpiry(idle), instrument.WithSeriesLimit(1)).CounterVec(keyed("counter"))
		vec.With("old").Add(5)
		p.collect(0)
		time.Sleep(idle)
		p.collect(0)
		vec.With("new").Inc()
		if got := p.delta("counter"); got != 6 {
			t.Errorf("the delta is %d", got)
		}
		time.Sleep(5 * time.Minute)
		if points := p.find("counter").(metricdata.Sum[int64]).DataPoints; len(points) != 1 || !points[0].Attributes.HasValue(key) {
			t.Errorf("left: %+v", points)
		}
	})
}

func TestNothingIsLostWhileSeriesExpireUnderTheirHandles(t *testing.T) {
	pushed := &testkit.Exporter{Select: allDelta}
	metrics := metrictest.New(t, otelmetrics.WithExporter(pushed))
	scope := scopeOn(metrics, instrument.WithExpiry(time.Nanosecond))
	counters, floats, histograms := scope.CounterVec(keyed("counter")), scope.FloatCounterVec(keyed("float")), scope.HistogramVec(keyed("histogram"))
	const workers, each = 4, 300
	var flushes atomic.Int64
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			name := strconv.Itoa(w % 2)
			counter, float, histogram := counters.With(name), floats.With(name), histograms.With(name)
			for i := range each {
				for until := flushes.Load() + int64(i%4); flushes.Load() < until; { // long enough to expire, or nearly
					runtime.Gosched()
				}
				if i%5 == 0 {
					counter, float, histogram = counters.With(name), floats.With(name), histograms.With(name)
				}
				counter.Inc()
				float.Inc()
				histogram.Record(1)
			}
		})
	}
	var done atomic.Bool
	go func() { wg.Wait(); done.Store(true) }()
	var counted, recorded, absent int64
	var added float64
	for last := false; !last; flushes.Add(1) {
		last = done.Load()
		if err := metrics.ForceFlush(t.Context()); err != nil {
			t.Fatal(err)
		}
		exports := pushed.Take()
		counted, recorded = counted+total(testkit.Sums(exports, "counter")), recorded+total(testkit.Sums(exports, "histogram"))
		sum, _ := testkit.Find(exports[0], "float").(metricdata.Sum[float64])
		for _, p := range sum.DataPoints {
			added += p.Value
		}
		absent += int64(2 - len(sum.DataPoints))
	}
	if counted != workers*each || recorded != workers*each || added != workers*each || absent == 0 {
		t.Errorf("of %d: counted %d, added %v, recorded %d; series were absent %d times", workers*each, counted, added, recorded, absent)
	}
}

// churn passes short-lived attribute values through a Vec, 2,000 a minute. It
// checks that each arrives once in both temporalities, and calls sample after each minute.
func churn(t testing.TB, values int, sample func(minute int)) {
	const perMinute = 2000
	cumulative, delta := new(testkit.Exporter), &testkit.Exporter{Select: allDelta}
	metrics := metrictest.New(t, otelmetrics.WithExporter(cumulative), otelmetrics.WithExporter(delta), otelmetrics.WithInterval(time.Hour))
	vec := scopeOn(metrics, instrument.WithExpiry(time.Nanosecond)).CounterVec(keyed("counter"))
	var deltas, totals int64
	previous := map[attribute.Distinct]int64{}
	for minute := range values / perMinute {
		for i := range perMinute {
			vec.With(strconv.Itoa(minute*perMinute + i)).Add(3)
		}
		if err := metrics.ForceFlush(t.Context()); err != nil {
			t.Fatal(err)
		}
		deltas += total(testkit.Sums(delta.Take(), "counter"))
		current := map[attribute.Distinct]int64{}
		for _, p := range testkit.Find(cumulative.Take()[0], "counter").(metricdata.Sum[int64]).DataPoints {
			current[p.Attributes.Equivalent()], totals = p.Value, totals+p.Value-previous[p.Attributes.Equivalent()]
		}
		if previous = current; len(current) > 2*perMinute {
			t.Fatalf("%d series are exported", len(current))
		}
		sample(minute)
	}
	if want := int64(3 * values); deltas != want || totals != want {
		t.Errorf("the deltas add up to %d and the totals to %d, want %d", deltas, totals, want)
	}
	metrics.AssertCounter("weir.series.overflows", 0)
}

func TestShortLivedValuesPassThroughWithExactTotalsAndNoOverflow(t *testing.T) {
	churn(t, 30_000, func(int) {})
}

// BenchmarkAMillionShortLivedValues reports the live heap after the first 100,000 values and after the last.
func BenchmarkAMillionShortLivedValues(b *testing.B) {
	for b.Loop() {
		churn(b, 1_000_000, func(minute int) {
			if unit, sampled := map[int]string{49: "KiB-early", 499: "KiB-late"}[minute]; sampled {
				b.ReportMetric(liveHeap()/1024, unit)
			}
		})
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
