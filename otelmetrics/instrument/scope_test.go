package instrument_test

import (
	"context"
	"math"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

const key attribute.Key = "k"

var overflow = attribute.Bool("otel.metric.overflow", true)

func plain(name string) semconv.Metric { return semconv.Metric{Name: name} }

func keyed(name string, values ...string) semconv.Metric {
	return semconv.Metric{Name: name, Attributes: []semconv.Attribute{{Key: key, Values: values}}}
}

func scopeOn(mp metric.MeterProvider, opts ...instrument.Option) *instrument.Scope {
	return instrument.NewScope("test", append(opts, instrument.WithMeterProvider(mp))...)
}

func TestCountersExistAtZeroAndGaugesDoNot(t *testing.T) {
	metrics := metrictest.New(t)
	scope := scopeOn(metrics)
	scope.Counter(plain("plain"))
	scope.FloatCounterVec(semconv.Metric{Name: "listed", Attributes: []semconv.Attribute{
		{Key: "a", Values: []string{"1", "2"}}, {Key: "b", Values: []string{"x", "y", "z"}},
	}})
	scope.Gauge(plain("gauge"))
	metrics.AssertCounter("plain", 0)
	metrics.AssertCounter("listed", 0, attribute.String("a", "2"), attribute.String("b", "z"))
	if n := len(metrics.Series("listed")); n != 6 {
		t.Errorf("%d series for 2 × 3 values", n)
	}
	metrics.AssertAbsent("gauge")
}

func TestInvalidMeasurementsAreDroppedCountedAndReportedOnce(t *testing.T) {
	reported, metrics := testkit.CaptureErrors(t), metrictest.New(t)
	scope := scopeOn(metrics)
	counter, float := scope.Counter(plain("counter")), scope.FloatCounter(plain("float"))
	gauge, histogram := scope.Gauge(plain("gauge")), scope.Histogram(plain("histogram"))
	for _, v := range []float64{2, math.NaN(), math.Inf(1), math.Inf(-1)} {
		float.Add(v)
		gauge.Set(v)
		histogram.Record(v)
	}
	counter.Add(-1)
	counter.Add(math.MinInt64)
	float.Add(-1)
	metrics.AssertCounter("counter", 0)
	metrics.AssertCounter("float", 2)
	metrics.AssertAbsent("gauge")
	metrics.AssertHistogram("histogram", 1, 2)
	metrics.AssertCounter("weir.measurement.invalid", 9, semconv.ErrorTypeKey.String("not_finite"))
	metrics.AssertCounter("weir.measurement.invalid", 3, semconv.ErrorTypeKey.String("negative"))
	if got := reported.Containing(`"histogram"`); len(got) != 1 {
		t.Errorf("reported: %q", got)
	}
}

func TestAWrongNumberOfValuesIsReportedAndHarmless(t *testing.T) {
	reported, metrics := testkit.CaptureErrors(t), metrictest.New(t)
	vec := scopeOn(metrics).CounterVec(keyed("counter"))
	vec.With("a").Add(1)
	vec.With().Add(1)
	vec.With("a", "b").Add(1)
	vec.Delete()
	metrics.AssertCounter("counter", 1)
	metrics.AssertCounter("weir.measurement.invalid", 3, semconv.ErrorTypeKey.String("attribute_count"))
	if got := reported.Containing("number of attribute values"); len(got) != 1 {
		t.Errorf("reported: %q", got)
	}
}

func TestBadDefinitionsAreNamedAndTheirHandlesDoNothing(t *testing.T) {
	testkit.CaptureErrors(t)
	metrics := metrictest.New(t)
	metrics.Series("weir.measurement.invalid") // the mistakes are meant
	scopeOn(metrics).Histogram(plain("taken"))
	twice := []semconv.Attribute{{Key: key}, {Key: key}}
	for want, use := range map[string]func(*instrument.Scope){
		"starts with a letter": func(s *instrument.Scope) { s.Counter(plain("9 lives")).Add(1) },
		"defined as a gauge":   func(s *instrument.Scope) { s.Counter(semconv.Metric{Name: "m", Kind: semconv.KindGauge}).Add(1) },
		"finite and rising":    func(s *instrument.Scope) { s.Histogram(semconv.Metric{Name: "m", Buckets: []float64{2, 1}}).Record(1) },
		"listed twice": func(s *instrument.Scope) {
			s.GaugeVec(semconv.Metric{Name: "m", Attributes: twice}).With("a", "b").Set(1)
		},
		"use UpDownCounterVec":  func(s *instrument.Scope) { s.UpDownCounter(keyed("m")).Add(1) },
		"in use as a histogram": func(s *instrument.Scope) { s.FloatCounter(plain("TAKEN")).Add(1) },
		"in use with buckets":   func(s *instrument.Scope) { s.Histogram(semconv.Metric{Name: "taken", Buckets: []float64{1}}).Record(1) },
		"function is nil":       func(s *instrument.Scope) { s.GaugeFunc(plain("m"), nil) },
	} {
		scope := scopeOn(metrics)
		if use(scope); scope.Err() == nil || !strings.Contains(scope.Err().Error(), want) {
			t.Errorf("got %v, want an error with %q", scope.Err(), want)
		}
	}
	metrics.AssertAbsent("m")
	metrics.AssertAbsent("taken")
	if err := scopeOn(metrics, instrument.WithSeriesLimit(0)).Err(); err == nil || !strings.Contains(err.Error(), "WithSeriesLimit") {
		t.Errorf("a limit of 0 gave %v", err)
	}
}

func TestNilAndZeroHandlesDoNotPanic(t *testing.T) {
	defer func() {
		if cause := recover(); cause != nil {
			t.Error(cause)
		}
	}()
	for _, counter := range []*instrument.Counter{nil, {}, (*instrument.CounterVec)(nil).With("a")} {
		counter.Add(1)
		counter.Add(-1)
	}
	for _, histogram := range []*instrument.Histogram{nil, {}, new(instrument.HistogramVec).With()} {
		histogram.Record(1)
		histogram.RecordContext(nil, math.NaN()) //nolint:staticcheck // A nil context is the point.
	}
	(*instrument.Gauge)(nil).Set(1)
	(*instrument.FloatCounter)(nil).Add(1)
	(*instrument.UpDownCounter)(nil).Add(1)
}

func TestSumsStopAtTheLargestValue(t *testing.T) {
	metrics := metrictest.New(t)
	scope := scopeOn(metrics)
	counter, upDown, histogram := scope.Counter(plain("counter")), scope.UpDownCounter(plain("updown")), scope.Histogram(plain("histogram"))
	for range 3 {
		counter.Add(math.MaxInt64)
		counter.Add(1 << 20)
		upDown.Add(math.MinInt64)
		histogram.Record(math.MaxFloat64)
	}
	metrics.AssertCounter("counter", math.MaxInt64)
	metrics.AssertCounter("updown", math.MinInt64)
	metrics.AssertHistogram("histogram", 3, math.MaxFloat64)
}

func TestValuesThatAreEqualOnceRepairedAreOneSeries(t *testing.T) {
	metrics := metrictest.New(t)
	vec := scopeOn(metrics, instrument.WithSeriesLimit(1), instrument.WithAttributes(attribute.String("zone", "\xff"))).CounterVec(keyed("counter"))
	for _, value := range []string{"a\xff", "a\xfe", "a\uFFFD"} {
		vec.With(value).Add(1)
	}
	metrics.AssertCounter("counter", 3, key.String("a\uFFFD"), attribute.String("zone", "\uFFFD"))
}

func TestTheOverflowSeriesComesOnTopOfTheLimit(t *testing.T) {
	reported, metrics := testkit.CaptureErrors(t), metrictest.New(t)
	scope := scopeOn(metrics, instrument.WithSeriesLimit(3))
	counter, gauge := scope.CounterVec(keyed("counter")), scope.GaugeVec(keyed("gauge"))
	scope.GaugesFunc(func(o *instrument.Observer) {
		for i := range 10 {
			o.Set(keyed("observed"), float64(i), strconv.Itoa(i))
		}
	}, keyed("observed"))
	for i := range 10 {
		counter.With(strconv.Itoa(i)).Add(1)
		gauge.With(strconv.Itoa(i)).Set(float64(i))
	}
	metrics.AssertCounter("weir.series.overflows", 1, semconv.WeirMetricNameKey.String("counter"))
	metrics.AssertCounter("counter", 7, overflow)
	metrics.AssertGauge("gauge", 9, overflow)
	for _, name := range []string{"counter", "gauge", "observed"} {
		if n, reports := len(metrics.Series(name)), reported.Containing(strconv.Quote(name)); n != 4 || len(reports) != 1 {
			t.Errorf("%s has %d series, and was reported as %q", name, n, reports)
		}
	}
	counter.Delete("0")
	counter.With("new").Add(5)
	metrics.AssertCounter("counter", 5, key.String("new"))
}

func TestRecordingAndLookupDoNotAllocate(t *testing.T) {
	testkit.CaptureErrors(t)
	for name, provider := range map[string]metric.MeterProvider{"weir": metrictest.New(t), "plain": sdkmetric.NewMeterProvider()} {
		scope := scopeOn(provider, instrument.WithSeriesLimit(1))
		counter, gauge, histogram := scope.CounterVec(keyed("c")), scope.GaugeVec(keyed("g")), scope.HistogramVec(keyed("h"))
		if n := testing.AllocsPerRun(100, func() {
			counter.With("a").Add(1)
			counter.With("over the limit").Add(1)
			gauge.With("a").Set(1)
			histogram.With("a").RecordContext(context.Background(), 1)
		}); n != 0 {
			t.Errorf("%v allocations on the %s provider", n, name)
		}
	}
}

func TestAnExemplarIsKeptOfASampledSpanAndPushedOnce(t *testing.T) {
	pushed := &testkit.Exporter{Select: allDelta}
	metrics := metrictest.New(t, otelmetrics.WithExporter(pushed))
	histogram := scopeOn(metrics).Histogram(plain("histogram"))
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{7}, SpanID: trace.SpanID{9}})
	for _, flags := range []trace.TraceFlags{trace.FlagsSampled, 0} {
		histogram.RecordContext(trace.ContextWithSpanContext(t.Context(), span.WithTraceFlags(flags)), 42)
		if err := metrics.ForceFlush(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	exemplars := func(rm metricdata.ResourceMetrics) []metricdata.Exemplar[float64] {
		return testkit.Find(rm, "histogram").(metricdata.Histogram[float64]).DataPoints[0].Exemplars
	}
	exports := pushed.Take()
	if e := exemplars(exports[0]); len(e) != 1 || e[0].Value != 42 || e[0].TraceID[0] != 7 || e[0].SpanID[0] != 9 {
		t.Errorf("the first delta has %+v", e)
	}
	if second, cumulative := exemplars(exports[1]), exemplars(must(metrics.Collect(t.Context()))); len(second) != 0 || len(cumulative) != 1 {
		t.Errorf("the second delta has %+v, and the total %+v", second, cumulative)
	}
}

func TestAFunctionThatPanicsCostsOnlyItsSeriesOnAPlainProvider(t *testing.T) {
	reported, reader := testkit.CaptureErrors(t), sdkmetric.NewManualReader()
	scope := scopeOn(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	scope.GaugeFunc(plain("bad"), func() float64 { panic("boom") })
	scope.GaugeFunc(plain("good"), func() float64 {
		scope.CounterVec(keyed("made.earlier")).With("a") // no lock of the scope is held
		return 1
	})
	scope.CounterVec(keyed("made.earlier"))
	var rm metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &rm); err != nil || testkit.Find(rm, "good") == nil || len(reported.Containing("boom")) != 1 {
		t.Errorf("collected %+v with %v; reported %q", rm.ScopeMetrics, err, reported.Containing(""))
	}
}

func TestTotalsAreExactUnderConcurrentUseDeletionAndCollection(t *testing.T) {
	pushed := &testkit.Exporter{Select: allDelta}
	metrics := metrictest.New(t, otelmetrics.WithExporter(pushed))
	const workers, rounds, each = 4, 20, 50
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for range rounds {
				scope := scopeOn(metrics)
				counter, histogram := scope.CounterVec(keyed("counter")), scope.HistogramVec(keyed("histogram"))
				for i := range each {
					counter.With(strconv.Itoa(i % 9)).Add(1)
					histogram.With(strconv.Itoa(i % 9)).Record(1)
					counter.Delete(strconv.Itoa(i % 5))
				}
				if scope.Close() != nil || metrics.ForceFlush(t.Context()) != nil {
					t.Error("closing or flushing failed")
				}
				metrics.Series("histogram")
			}
		})
	}
	wg.Wait()
	exports := pushed.Take()
	for _, name := range []string{"counter", "histogram"} {
		if got := total(testkit.Sums(exports, name)); got != workers*rounds*each {
			t.Errorf("the deltas of %s add up to %d, want %d", name, got, workers*rounds*each)
		}
	}
}

func total(values []int64) (sum int64) {
	for _, v := range values {
		sum += v
	}
	return sum
}
