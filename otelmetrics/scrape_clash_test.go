package otelmetrics_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/scrapetest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

type values = map[string]float64

// assertScraped checks the samples of one name in every format.
func assertScraped(t *testing.T, h http.Handler, name string, want values) {
	t.Helper()
	for format, accept := range scrapetest.Formats {
		if diff := cmp.Diff(want, scrapetest.Values(t, h, accept, name)); diff != "" {
			t.Errorf("%s in %s: -want +got:\n%s", name, format, diff)
		}
	}
}

func assertReports(t *testing.T, reported *testkit.Errors, text string, want int) {
	t.Helper()
	if got := reported.Containing(text); len(got) != want {
		t.Errorf("%d reports have %q, want %d; all are %q", len(got), text, want, reported.Containing(""))
	}
}

func with(kvs ...attribute.KeyValue) metric.MeasurementOption { return metric.WithAttributes(kvs...) }

func TestSeriesThatPrometheusSeesAsOneAddUpAndAreReportedOnce(t *testing.T) {
	for name, c := range map[string]struct {
		first, second metric.MeasurementOption
		labels        string
	}{
		"number and text":      {with(key.Int(200)), with(key.String("200")), `{k="200"}`},
		"empty and absent":     {with(key.String("")), with(), `{}`},
		"two empty ones":       {with(key.String(""), attribute.Bool("z", true)), with(attribute.String("p", ""), attribute.String("z", "true")), `{z="true"}`},
		"keys of one spelling": {with(attribute.Int("a.b", 1)), with(attribute.Int("a_b", 1)), `{a_b="1"}`},
		"joined values":        {with(attribute.Int("a.b", 1), attribute.Int("a_b", 2)), with(attribute.String("a-b", "1;2")), `{a_b="1;2"}`},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reported, registry := testkit.CaptureErrors(t), prometheus.NewRegistry()
				p := metrictest.New(t, otelmetrics.WithPrometheusRegisterer(registry))
				meter := p.Meter("library")
				counter, level := must(meter.Int64Counter("orders")), must(meter.Float64UpDownCounter("level"))
				histogram := must(meter.Int64Histogram("wait"))
				for value, attributes := range map[int64]metric.MeasurementOption{3: c.first, 4: c.second} {
					counter.Add(t.Context(), value, attributes)
					level.Add(t.Context(), -float64(value), attributes)
					histogram.Record(t.Context(), value, attributes)
				}
				for _, h := range []http.Handler{p.Handler(), promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true})} {
					for name, want := range (values{"orders_total": 7, "level": -7, "wait_sum": 7, "wait_count": 2}) {
						assertScraped(t, h, name, values{c.labels: want})
					}
					time.Sleep(time.Hour)
				}
				assertReports(t, reported, "orders{", 1)
				assertReports(t, reported, "", 3)
			})
		})
	}
}

func TestSeriesOfDifferentMetricsAddUpIfNothingSetsThemApart(t *testing.T) {
	reported := testkit.CaptureErrors(t)
	p := metrictest.New(t, otelmetrics.WithoutPrometheusScopeLabels())
	scopeOn(p).Counter(plain("shop.orders")).Add(1)
	assertScraped(t, p.Handler(), "shop_orders_total", values{"{}": 1})
	must(p.Meter("test").Int64Counter("shop.orders")).Add(t.Context(), 2)
	assertScraped(t, p.Handler(), "shop_orders_total", values{"{}": 3})
	assertReports(t, reported, "", 0) // so far it is one series to OpenTelemetry too

	must(p.Meter("other").Float64Counter("shop_orders_total")).Add(t.Context(), 4)
	assertScraped(t, p.Handler(), "shop_orders_total", values{"{}": 7})
	assertReports(t, reported, `of scope "other"`, 1)
}

func TestTwoViewsThatGiveOneInstrumentTheSameNameAreReported(t *testing.T) {
	reported, orders := testkit.CaptureErrors(t), sdkmetric.Instrument{Name: "orders"}
	p := metrictest.New(t,
		otelmetrics.WithView(sdkmetric.NewView(orders, sdkmetric.Stream{Description: "Orders placed."})),
		otelmetrics.WithView(sdkmetric.NewView(orders, sdkmetric.Stream{AttributeFilter: attribute.NewDenyKeysFilter(key)})))
	scopeOn(p).Counter(plain("orders")).Inc()
	assertScraped(t, p.Handler(), "orders_total", values{"{}": 1})
	assertReports(t, reported, `views 1 and 2 both export "orders"`, 1)
	assertReports(t, reported, "", 1)
}

func TestEscapingThatTheScraperAsksForCannotMakeTwoSeriesOfOneName(t *testing.T) {
	p := metrictest.New(t, otelmetrics.WithPrometheusTranslation(otlptranslator.NoTranslation))
	must(p.Meter("library").Int64Counter("a.b")).Add(t.Context(), 3, with(attribute.Int("x.y", 1), attribute.Int("x:y", 2)))
	must(p.Meter("library").Int64Counter("a_b")).Add(t.Context(), 4, with(attribute.String("x_y", "1;2")))
	assertScraped(t, p.Handler(), "a_b", values{`{x_y="1;2"}`: 7})
	if got := scrapetest.Values(t, p.Handler(), scrapetest.Text+"; escaping=allow-utf-8", "a.b"); got[`{x.y="1", x:y="2"}`] != 3 {
		t.Errorf("without escaping, a.b is %v", got)
	}
}

func TestMergedHistogramsKeepEveryMeasurement(t *testing.T) {
	p := metrictest.New(t, otelmetrics.WithView(sdkmetric.NewView(sdkmetric.Instrument{Name: "native"},
		sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 4, MaxScale: 20}})))
	meter := p.Meter("library")
	must(meter.Float64Histogram("a.b", metric.WithExplicitBucketBoundaries(1.5, 4.5))).Record(t.Context(), 1)
	other := must(meter.Float64Histogram("a_b", metric.WithExplicitBucketBoundaries(2.5, 10)))
	native := must(meter.Float64Histogram("native"))
	for _, value := range []float64{2, 5, 50} {
		other.Record(t.Context(), value)
		native.Record(t.Context(), value, with(key.Int(1)))
	}
	native.Record(t.Context(), -0.001, with(key.String("1")))
	native.Record(t.Context(), 1000, with(key.String("1")))

	assertScraped(t, p.Handler(), "a_b_bucket", values{`{le="1.5"}`: 1, `{le="4.5"}`: 2, `{le="+Inf"}`: 4})
	assertScraped(t, p.Handler(), "native_count", values{`{k="1"}`: 5})
	h := scrapedFamily(t, p.Handler(), "native").GetMetric()[0].GetHistogram()
	var inBuckets int64
	for _, deltas := range [][]int64{h.GetPositiveDelta(), h.GetNegativeDelta()} {
		var count int64
		for _, delta := range deltas {
			count += delta
			inBuckets += count
		}
	}
	if inBuckets != 5 {
		t.Errorf("the native buckets hold %d of 5 measurements: %v", inBuckets, h)
	}
}

func TestAClashHasTheSameWinnerInAnyOrderAndIsReportedOnce(t *testing.T) {
	type record func(*testing.T, *metrictest.Provider)
	gauge := func(name string, value int64, kvs ...attribute.KeyValue) record {
		return func(t *testing.T, p *metrictest.Provider) {
			must(p.Meter("library").Int64Gauge(name)).Record(t.Context(), value, with(kvs...))
		}
	}
	histogram := func(name string) record {
		return func(_ *testing.T, p *metrictest.Provider) { scopeOn(p).Histogram(plain(name)).Record(1) }
	}
	counter := func(_ *testing.T, p *metrictest.Provider) { scopeOn(p).Counter(plain("load")).Add(1) }
	for name, c := range map[string]struct {
		winner, loser record
		sample        string
	}{
		"a histogram and its count":        {histogram("load"), gauge("load.count", 9), "load_count"},
		"a histogram and its sum":          {histogram("load"), gauge("load.sum", 9), "load_sum"},
		"a histogram and another's bucket": {histogram("load"), histogram("load.bucket"), "load_count"},
		"a histogram and a gauge":          {histogram("load"), gauge("load", 9), "load_count"},
		"a counter and a gauge":            {counter, gauge("load.total", 9), "load_total"},
		"two gauges":                       {gauge("load_now", 1), gauge("load.now", 9), "load_now"},
		"two series of a gauge":            {gauge("load", 1, key.String("200")), gauge("load", 9, key.Int(200)), "load"},
		"the resource and a gauge":         {func(*testing.T, *metrictest.Provider) {}, gauge("target.info", 9), "target_info"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, order := range [][]record{{c.winner, c.loser}, {c.loser, c.winner}} {
				reported, p := testkit.CaptureErrors(t), metrictest.New(t)
				order[0](t, p)
				scrape(t, p.Handler())
				order[1](t, p)
				for range 3 {
					for format, accept := range scrapetest.Formats {
						got := scrapetest.Values(t, p.Handler(), accept, c.sample)
						for _, value := range got {
							if value != 1 {
								t.Errorf("%s has %v", format, got)
							}
						}
						if len(got) != 1 {
							t.Errorf("%s has %v", format, got)
						}
					}
				}
				assertReports(t, reported, "", 1)
			}
		})
	}
}

func TestTheLoserOfAClashReturnsWhenTheWinnerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		histogram := scopeOn(p).HistogramVec(keyed("load"))
		histogram.With("x").Record(1)
		scopeOn(p).Gauge(plain("load.count")).Set(9)
		histogram.Delete("x")
		assertScraped(t, p.Handler(), "load_count", values{`{k="x"}`: 1})
		time.Sleep(time.Hour) // a deleted series is still exported for some minutes
		assertScraped(t, p.Handler(), "load_count", values{"{}": 9})
	})
}

func TestALabelWhoseNameIsTakenIsMovedAside(t *testing.T) {
	p := metrictest.New(t, otelmetrics.WithServiceName("shop"),
		otelmetrics.WithPrometheusResourceLabels(attribute.NewAllowKeysFilter("service.name")))
	scopeOn(p).HistogramVec(semconv.Metric{Name: "wait", Attributes: []semconv.Attribute{
		{Key: "le"}, {Key: "exported_le"}, {Key: "service.name"}, {Key: "otel.scope.name"},
	}}).With("1", "2", "3", "4").Record(1)
	assertScraped(t, p.Handler(), "wait_count", values{
		`{exported_exported_le="1", exported_le="2", exported_otel_scope_name="4", exported_service_name="3", service_name="shop"}`: 1,
	})
}

func TestAKeyThatGivesNoLabelCostsOnlyItsSeries(t *testing.T) {
	reported, p := testkit.CaptureErrors(t), metrictest.New(t)
	counter := must(p.Meter("library").Int64Counter("orders"))
	counter.Add(t.Context(), 1, with(attribute.Int("名前", 1)))
	counter.Add(t.Context(), 2, with(attribute.Int("__name__", 1)))
	counter.Add(t.Context(), 4, with(attribute.Int("", 1)))
	assertScraped(t, p.Handler(), "orders_total", values{"{}": 4})
	assertReports(t, reported, `series of metric "orders" are left out`, 1)
}
