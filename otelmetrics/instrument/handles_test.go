package instrument_test

import (
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

func TestIncDecAndGaugeAdd(t *testing.T) {
	testkit.CaptureErrors(t)
	metrics := metrictest.New(t)
	metrics.Series("weir.measurement.invalid") // the mistakes are meant
	scope := scopeOn(metrics)
	upDown, gauge := scope.UpDownCounter(plain("updown")), scope.Gauge(plain("gauge"))
	upDown.Inc()
	upDown.Dec()
	upDown.Dec()
	gauge.Add(2.5)
	gauge.Add(math.NaN())
	gauge.Add(-1)
	metrics.AssertCounter("updown", -1)
	metrics.AssertGauge("gauge", 1.5)
	gauge.Set(math.MaxFloat64)
	gauge.Add(math.MaxFloat64)
	metrics.AssertGauge("gauge", math.MaxFloat64)
}

func TestRecordSinceUsesTheMetricsUnit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics, start := metrictest.New(t), time.Now()
		time.Sleep(90 * time.Second)
		for unit, want := range map[string]float64{"": 90, "s": 90, "ms": 90e3, "us": 90e6, "ns": 90e9, "min": 1.5, "h": 0.025, "By": 90} {
			scopeOn(metrics).Histogram(semconv.Metric{Name: "in" + unit, Unit: unit}).RecordSince(start)
			metrics.AssertHistogram("in"+unit, 1, want)
		}
	})
}

func TestALevelLeavesWithItsOwner(t *testing.T) {
	everyRoute(t, func(t *testing.T, p pipeline) {
		stays, leaves := scopeOn(p).UpDownCounterVec(keyed("level")), scopeOn(p)
		level := leaves.UpDownCounterVec(keyed("level")).With("a")
		level.Add(7)
		stays.With("a").Add(2)
		deltas := testkit.Sums(p.collect(1), "level")[1]
		_ = leaves.Close()
		level.Dec() // as when a connection closes after its pool
		time.Sleep(time.Second)
		scopeOn(p).UpDownCounterVec(keyed("level")).With("a").Inc()
		if deltas += testkit.Sums(p.collect(1), "level")[1]; p.sum("level") != 3 || deltas != 3 {
			t.Errorf("the level is %d, and its deltas add up to %d, want 3", p.sum("level"), deltas)
		}
	})
}

func TestDeleteMatchingAndReset(t *testing.T) {
	metrics := metrictest.New(t)
	vec := scopeOn(metrics).GaugeVec(semconv.Metric{Name: "gauge", Attributes: []semconv.Attribute{{Key: "tenant"}, {Key: key}}})
	for _, tenant := range []string{"a", "b", "", "c\xff"} {
		vec.With(tenant, "a").Set(1)
		vec.With(tenant, "y").Set(1)
	}
	for _, step := range []struct {
		key   attribute.Key
		value string
		left  int
	}{{"unknown", "a", 8}, {"tenant", "a", 6}, {"tenant", "", 4}, {"tenant", "c\xff", 2}, {key, "y", 1}} {
		if vec.DeleteMatching(step.key, step.value); len(metrics.Series("gauge")) != step.left {
			t.Errorf("after deleting %s=%q: %v", step.key, step.value, metrics.Series("gauge"))
		}
	}
	vec.Reset()
	metrics.AssertAbsent("gauge")
	vec.With("b", "a").Set(2)
	metrics.AssertGauge("gauge", 2)
}

func TestResetFreesTheLimitAndLosesNoIncrement(t *testing.T) {
	metrics := metrictest.New(t, otelmetrics.WithSeriesLimit(1))
	vec := scopeOn(metrics).CounterVec(keyed("counter"))
	old := vec.With("old")
	old.Inc()
	vec.Reset()
	old.Inc()
	vec.With("new").Inc()
	metrics.AssertCounter("counter", 2, key.String("old"))
	metrics.AssertCounter("counter", 1, key.String("new"))
}

func TestTypedAttributesAreExportedAsNumbersAndBooleans(t *testing.T) {
	reported, metrics := testkit.CaptureErrors(t), metrictest.New(t)
	def := semconv.Metric{Name: "counter", Attributes: []semconv.Attribute{{Key: "code", Type: attribute.INT64}, {Key: "hit", Type: attribute.BOOL}}}
	scope := scopeOn(metrics)
	vec := scope.CounterVec(def)
	for _, values := range [][]string{{"200", "true"}, {"+200", "True"}, {"", "false"}, {"OK", "true"}, {"200", "yes"}, {"2.5", ""}} {
		vec.With(values...).Inc()
	}
	if series := metrics.Series("counter", attribute.Int("code", 200), attribute.Bool("hit", true)); len(series) != 1 || series[0].Value != 2 {
		t.Errorf("got %v", metrics.Series("counter"))
	}
	metrics.AssertCounter("counter", 3)
	metrics.AssertCounter("weir.measurement.invalid", 3, semconv.ErrorTypeKey.String("attribute_type"))
	def.Name = "observed"
	scope.GaugesFunc(func(o *instrument.Observer) { o.Set(def, 1, "404", "") }, def)
	metrics.AssertGauge("observed", 1, attribute.Int("code", 404))

	scope.CounterVec(semconv.Metric{Name: "m", Attributes: []semconv.Attribute{{Key: key, Type: attribute.FLOAT64}}})
	scope.CounterVec(semconv.Metric{Name: "m", Attributes: []semconv.Attribute{{Key: key, Type: attribute.INT64, Values: []string{"2xx"}}}})
	for _, want := range []string{"does not parse", "has type FLOAT64", `lists the value "2xx"`} {
		if len(reported.Containing(want)) != 1 {
			t.Errorf("%q is not once in %q", want, reported.Containing(""))
		}
	}
}

func TestWithZeroStartGaugesAndHistogramsExistOnceMade(t *testing.T) {
	p := weirPipeline(t, setup{})
	scope := scopeOn(p, instrument.WithZeroStart())
	scope.GaugeVec(keyed("gauge", "a", "b"))
	scope.Histogram(semconv.Metric{Name: "explicit", Buckets: []float64{1}})
	scope.Histogram(semconv.Metric{Name: "exponential", Exponential: true})
	if points := p.find("gauge").(metricdata.Gauge[float64]).DataPoints; len(points) != 2 || points[0].Value != 0 {
		t.Errorf("the gauge has %+v", points)
	}
	h := p.find("explicit").(metricdata.Histogram[float64]).DataPoints[0]
	if _, hasMin := h.Min.Value(); hasMin || h.Sum != 0 || !slices.Equal(h.BucketCounts, []uint64{0, 0}) {
		t.Errorf("the histogram is %+v", h)
	}
	if delta := testkit.Find(p.collect(1)[0], "explicit"); delta != nil || p.find("exponential") == nil {
		t.Errorf("the delta is %+v, and the exponential histogram %+v", delta, p.find("exponential"))
	}
}

func TestBucketHelpersAndALastBoundOfInfinity(t *testing.T) {
	p := weirPipeline(t, setup{})
	for name, c := range map[string]struct{ given, want []float64 }{
		"linear":      {semconv.LinearBuckets(1, 2, 3), []float64{1, 3, 5}},
		"exponential": {append(semconv.ExponentialBuckets(0.5, 4, 3), math.Inf(1)), []float64{0.5, 2, 8}},
		"only":        {[]float64{math.Inf(1)}, nil},
	} {
		scope := scopeOn(p)
		scope.Histogram(semconv.Metric{Name: name, Buckets: c.given}).Record(100)
		if h := p.find(name).(metricdata.Histogram[float64]).DataPoints[0]; !slices.Equal(h.Bounds, c.want) || h.BucketCounts[len(c.want)] != 1 {
			t.Errorf("%s: %+v", name, h)
		}
	}
}

func TestNoHandleAllocatesWithViewsOrExpiry(t *testing.T) {
	metrics := metrictest.New(t, otelmetrics.WithView(view("viewed", sdkmetric.Stream{
		Aggregation: exponential(160, 20), AttributeFilter: attribute.NewAllowKeysFilter(),
	})))
	scope := scopeOn(metrics, instrument.WithExpiry(time.Nanosecond))
	counter, gauge := scope.CounterVec(keyed("counter")).With("a"), scope.GaugeVec(keyed("gauge")).With("a")
	viewed, native := scope.HistogramVec(keyed("viewed")).With("a"), scope.Histogram(semconv.Metric{Name: "native", Exponential: true})
	must(metrics.Collect(t.Context()))
	metrics.AssertAbsent("counter") // so the first measurement wakes it
	start, v := time.Now(), 1.0
	if n := testing.AllocsPerRun(1, func() {
		for range 100 {
			v *= 1.5
			counter.Inc()
			gauge.Add(v)
			viewed.Record(v)
			native.Record(1 / v)
			native.RecordSince(start)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestTheSpellingsOfATypedValueAreOneSeries(t *testing.T) {
	p := metrictest.New(t, otelmetrics.WithMaxValueBytes(3)) // which is for text only
	gauges := instrument.NewScope("test", instrument.WithMeterProvider(p)).GaugeVec(semconv.Metric{
		Name: "level", Attributes: []semconv.Attribute{{Key: "hour", Type: attribute.INT64}, {Key: "up", Type: attribute.BOOL}},
	})
	gauges.With("7", "true").Add(3)
	gauges.With("07", "1").Add(3)
	p.AssertGauge("level", 6, attribute.Int("hour", 7))

	gauges.With("08", "true").Set(1)
	gauges.Delete("8", "true")
	p.AssertAbsent("level", attribute.Int("hour", 8))

	gauges.With("9", "0").Set(1)
	gauges.DeleteMatching("up", "false")
	p.AssertAbsent("level", attribute.Int("hour", 9))
}
