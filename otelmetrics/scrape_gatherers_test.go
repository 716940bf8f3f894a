package otelmetrics_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	prombridge "go.opentelemetry.io/contrib/bridges/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/internal/testkit/scrapetest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
)

func scrapedFamily(t *testing.T, h http.Handler, name string) *dto.MetricFamily {
	t.Helper()
	for _, family := range scrapetest.Families(t, h, scrapetest.Protobuf) {
		if family.GetName() == name {
			return family
		}
	}
	t.Fatalf("%s was not scraped", name)
	return nil
}

// legacyRegistry has the counter legacy_total at 5.
func legacyRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "legacy_total", Help: "Old."}, func() float64 { return 5 }))
	return registry
}

// registryOfEveryKind adds a summary, both kinds of histogram, an untyped metric, a unit and a timestamp.
func registryOfEveryKind() *prometheus.Registry {
	registry := legacyRegistry()
	summary := prometheus.NewSummary(prometheus.SummaryOpts{Name: "legacy_summary", Objectives: map[float64]float64{0.5: 0.01}})
	classic := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "legacy_classic_seconds", Unit: "seconds"})
	native := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "legacy_native", NativeHistogramBucketFactor: 1.1, Buckets: []float64{1}})
	for _, observer := range []prometheus.Observer{summary, classic, native} {
		observer.Observe(2)
	}
	registry.MustRegister(summary, classic, native, prometheus.CollectorFunc(func(to chan<- prometheus.Metric) {
		untyped := prometheus.MustNewConstMetric(prometheus.NewDesc("legacy.untyped", "", nil, nil), prometheus.UntypedValue, 1)
		to <- prometheus.NewMetricWithTimestamp(time.Unix(1_700_000_000, 0), untyped)
	}))
	return registry
}

// onlyNames serves the named families of h.
func onlyNames(h http.Handler, names ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.RawQuery = "name[]=" + strings.Join(names, "&name[]=")
		h.ServeHTTP(w, r)
	})
}

func TestAGatherersFamiliesAreScrapedAsTheyAre(t *testing.T) {
	registry := registryOfEveryKind()
	p := metrictest.New(t, otelmetrics.WithPrometheusGatherer(registry), otelmetrics.WithPrometheusNamespace("shop"))
	scopeOn(p).Counter(plain("orders")).Add(1)
	assertScraped(t, onlyNames(p.Handler(), "shop_orders_total"), "shop_orders_total", values{"{}": 1})

	theirs := promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true})
	ours := onlyNames(p.Handler(), "legacy_total", "legacy_summary", "legacy_classic_seconds", "legacy_native", "legacy.untyped")
	for _, format := range scrapetest.Formats {
		for _, escaping := range scrapetest.Escapings {
			scrapetest.AssertSame(t, theirs, ours, format+escaping)
		}
	}
}

func TestAGatherersFamiliesArePushedOnce(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		reported, registry := testkit.CaptureErrors(t), registryOfEveryKind()
		p := pushingTo(t, receiver, otelmetrics.WithPrometheusGatherer(registry), otelmetrics.WithPrometheusGatherer(registry))
		check(t, p.ForceFlush(t.Context()))
		got := receiver.Metrics("legacy")
		if len(got) != 5 {
			t.Fatalf("%d of 5 metrics arrived: %v", len(got), got)
		}
		for name, pushed := range (values{
			"untyped":  got[0].GetGauge().GetDataPoints()[0].GetAsDouble() + 1,
			"classic":  got[1].GetHistogram().GetDataPoints()[0].GetSum(),
			"native":   got[2].GetExponentialHistogram().GetDataPoints()[0].GetSum(),
			"quantile": got[3].GetSummary().GetDataPoints()[0].GetQuantileValues()[0].GetValue(),
			"counter":  got[4].GetSum().GetDataPoints()[0].GetAsDouble() - 3,
		}) {
			if pushed != 2 {
				t.Errorf("the %s is wrong in %v", name, got)
			}
		}
		assertReports(t, reported, "", 0)
	})
}

func TestAFamilyOfClassicAndNativeHistogramsIsPushedWithAllItsBuckets(t *testing.T) {
	registry := prometheus.NewRegistry()
	for shard, factor := range map[string]float64{"a": 0, "b": 1.1, "c": 0} {
		histogram := prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "wait", ConstLabels: prometheus.Labels{"shard": shard}, NativeHistogramBucketFactor: factor,
		})
		registry.MustRegister(histogram)
		histogram.Observe(2)
	}
	var classic, native uint64
	for _, scope := range must(metrictest.New(t, otelmetrics.WithPrometheusGatherer(registry)).Collect(t.Context())).ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Histogram[float64]:
				for _, point := range data.DataPoints {
					classic += slices.Max(append(point.BucketCounts, 0))
				}
			case metricdata.ExponentialHistogram[float64]:
				for _, point := range data.DataPoints {
					native += slices.Max(append(point.PositiveBucket.Counts, 0))
				}
			}
		}
	}
	if classic != 2 || native != 1 {
		t.Errorf("%d measurements are in classic buckets and %d in native ones, want 2 and 1", classic, native)
	}
}

func TestAGathererStaysCumulativeInADeltaPush(t *testing.T) {
	exporter := &testkit.Exporter{Select: sdkmetric.DeltaTemporalitySelector}
	p := metrictest.New(t, otelmetrics.WithExporter(exporter), otelmetrics.WithPrometheusGatherer(legacyRegistry()))
	for range 2 {
		check(t, p.ForceFlush(t.Context()))
		if sum := testkit.Find(exporter.Take()[0], "legacy_total").(metricdata.Sum[float64]); sum.Temporality != metricdata.CumulativeTemporality || sum.DataPoints[0].Value != 5 {
			t.Errorf("got %+v", sum)
		}
	}
}

func TestAFaultyGathererCostsOnlyWhatIsFaulty(t *testing.T) {
	histogram := func(typ dto.MetricType, h *dto.Histogram) prometheus.GathererFunc {
		return func() ([]*dto.MetricFamily, error) {
			return []*dto.MetricFamily{{Name: new("odd"), Type: &typ, Metric: []*dto.Metric{{Histogram: h}}}}, nil
		}
	}
	partial := legacyRegistry()
	partial.MustRegister(prometheus.CollectorFunc(func(to chan<- prometheus.Metric) {
		to <- prometheus.NewInvalidMetric(prometheus.NewDesc("broken", "", nil, nil), errors.New("no database"))
	}))
	for cause, gatherers := range map[string][]prometheus.Gatherer{
		"no database":         {partial},
		"panic: boom":         {prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { panic("boom") }), legacyRegistry()},
		"two gatherers clash": {legacyRegistry(), prometheus.Gatherers{legacyRegistry()}},
		"is not a HISTOGRAM":  {histogram(dto.MetricType_HISTOGRAM, nil), legacyRegistry()},
		"is no metric name":   {prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return []*dto.MetricFamily{nil}, nil }), legacyRegistry()},
		"no gauge histograms": {histogram(dto.MetricType_GAUGE_HISTOGRAM, new(dto.Histogram)), legacyRegistry()},
		"malformed":           {histogram(dto.MetricType_HISTOGRAM, &dto.Histogram{PositiveSpan: []*dto.BucketSpan{{Length: new(uint32(3))}}}), legacyRegistry()},
	} {
		t.Run(cause, func(t *testing.T) {
			reported := testkit.CaptureErrors(t)
			var opts []otelmetrics.Option
			for _, g := range gatherers {
				opts = append(opts, otelmetrics.WithPrometheusGatherer(g))
			}
			p := metrictest.New(t, opts...)
			for range 2 {
				p.AssertCounter("legacy_total", 5)
				assertScraped(t, onlyNames(p.Handler(), "legacy_total"), "legacy_total", values{"{}": 5})
			}
			assertReports(t, reported, cause, 1)
		})
	}
}

func TestAGatheredFamilyWinsAClashAndSharesItsNameWithOneOfItsType(t *testing.T) {
	reported, registry := testkit.CaptureErrors(t), legacyRegistry()
	registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "load_count"}, func() float64 { return 9 }))
	p := metrictest.New(t, otelmetrics.WithPrometheusGatherer(registry), otelmetrics.WithoutPrometheusScopeLabels())
	scopeOn(p).Histogram(plain("load")).Record(1)
	counter := scopeOn(p).CounterVec(keyed("legacy"))
	counter.With("new").Add(1)
	counter.With("").Add(100)
	assertScraped(t, p.Handler(), "load_count", values{"{}": 9})
	assertScraped(t, p.Handler(), "legacy_total", values{"{}": 5, `{k="new"}`: 1})
	assertReports(t, reported, `metric "load" is left out, because the name load_count is taken`, 1)
	assertReports(t, reported, `a series of metric "legacy" is left out`, 1)
}

// hanging is a client_golang collector that does not return until it is closed.
type hanging chan struct{}

func (hanging) Describe(chan<- *prometheus.Desc)   {}
func (h hanging) Collect(chan<- prometheus.Metric) { <-h }

func TestACollectorThatHangsDelaysNothingPastTheCallbackTimeout(t *testing.T) {
	for name, option := range map[string]func(*prometheus.Registry) otelmetrics.Option{
		"registerer": func(r *prometheus.Registry) otelmetrics.Option { return otelmetrics.WithPrometheusRegisterer(r) },
		"gatherer":   func(r *prometheus.Registry) otelmetrics.Option { return otelmetrics.WithPrometheusGatherer(r) },
	} {
		for format, accept := range scrapetest.Formats {
			t.Run(name+" "+format, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					reported, registry, stuck := testkit.CaptureErrors(t), legacyRegistry(), make(hanging)
					registry.MustRegister(stuck)
					p := metrictest.New(t, option(registry), otelmetrics.WithCallbackTimeout(time.Second))
					scopeOn(p).Counter(plain("orders")).Add(1)
					scopeOn(p).GaugeFunc(plain("stuck"), func() float64 { <-stuck; return 0 }) // the two waits overlap
					start := time.Now()
					for range 3 {
						if got := scrapetest.Values(t, p.Handler(), accept, "orders_total"); got["{}"] != 1 {
							t.Errorf("got %v", got)
						}
						p.AssertCounter("orders", 1)
					}
					if took := time.Since(start); took != time.Second {
						t.Errorf("three scrapes and collections took %v", took)
					}
					assertReports(t, reported, "gatherer *prometheus.Registry did not return within 1s", 1)
					close(stuck)
					synctest.Wait()
					assertScraped(t, p.Handler(), "legacy_total", values{"{}": 5})
				})
			})
		}
	}
}

// wrappedProducer hides the type of a producer.
type wrappedProducer struct{ sdkmetric.Producer }

func TestTheProviderNeverCollectsItselfThroughARegistry(t *testing.T) {
	bridgeOn := func(r *prometheus.Registry) sdkmetric.Producer {
		return prombridge.NewMetricProducer(prombridge.WithGatherer(r))
	}
	for name, options := range map[string]func(*prometheus.Registry) []otelmetrics.Option{
		"gatherer": func(r *prometheus.Registry) []otelmetrics.Option {
			return []otelmetrics.Option{otelmetrics.WithPrometheusRegisterer(r), otelmetrics.WithPrometheusGatherer(r)}
		},
		"bridge": func(r *prometheus.Registry) []otelmetrics.Option {
			return []otelmetrics.Option{otelmetrics.WithPrometheusRegisterer(r), otelmetrics.WithProducer(bridgeOn(r))}
		},
		"wrapped bridge and no scope labels": func(r *prometheus.Registry) []otelmetrics.Option {
			return []otelmetrics.Option{
				otelmetrics.WithPrometheusRegisterer(r), otelmetrics.WithProducer(wrappedProducer{bridgeOn(r)}), otelmetrics.WithoutPrometheusScopeLabels(),
			}
		},
		"wrapped registerer and gatherer": func(r *prometheus.Registry) []otelmetrics.Option {
			return []otelmetrics.Option{
				otelmetrics.WithPrometheusRegisterer(prometheus.WrapRegistererWithPrefix("", r)), otelmetrics.WithPrometheusGatherer(prometheus.Gatherers{r}),
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reported, registry := testkit.CaptureErrors(t), legacyRegistry()
				p := metrictest.New(t, options(registry)...)
				scopeOn(p).Counter(plain("orders")).Add(3)
				must(p.Meter("library").Int64ObservableGauge("reads.registry", metric.WithInt64Callback(func(context.Context, metric.Int64Observer) error {
					_, err := registry.Gather()
					return err
				})))
				start := time.Now()
				// The service's own handler runs beside the provider's gathering, and must not be mistaken for it.
				var wg sync.WaitGroup
				for _, h := range []http.Handler{p.Handler(), promhttp.HandlerFor(registry, promhttp.HandlerOpts{})} {
					for range 3 {
						wg.Go(func() {
							assertScraped(t, h, "orders_total", values{"{}": 3})
							assertScraped(t, h, "legacy_total", values{"{}": 5})
							assertScraped(t, h, "weir_provider_placeholder", values{})
							p.AssertCounter("legacy_total", 5)
							p.AssertAbsent("orders_total")
							p.AssertAbsent("weir_provider_placeholder")
						})
					}
				}
				if wg.Wait(); time.Since(start) != 0 {
					t.Errorf("it stalled for %v", time.Since(start))
				}
				assertReports(t, reported, "", 0)
			})
		})
	}
}

func TestARegistryThatIsBothGatheredAndBridgedIsPushedOnce(t *testing.T) {
	reported, registry := testkit.CaptureErrors(t), legacyRegistry()
	p := metrictest.New(t, otelmetrics.WithPrometheusGatherer(registry),
		otelmetrics.WithProducer(prombridge.NewMetricProducer(prombridge.WithGatherer(registry))))
	for range 2 {
		p.AssertCounter("legacy_total", 5)
		assertScraped(t, p.Handler(), "legacy_total", values{"{}": 5})
	}
	assertReports(t, reported, "give each registry to WithPrometheusGatherer alone", 1)
}

func TestADisabledProviderStillServesTheRegistry(t *testing.T) {
	p := fromEnv(t, []string{"OTEL_SDK_DISABLED", "true"}, otelmetrics.WithPrometheusRegisterer(legacyRegistry()))
	if got, want := scrape(t, p.Handler()).Body.String(), "# HELP legacy_total Old.\n# TYPE legacy_total counter\nlegacy_total 5\n"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestARegistrysOwnHandlerSurvivesAMetricNamedLikeOneOfTheRuntimes(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "process_uptime_seconds"}, func() float64 { return -7 }))
	fromEnv(t, nil, otelmetrics.WithPrometheusRegisterer(registry))
	assertScraped(t, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "process_uptime_seconds", values{"{}": -7})
}
