package service_test

// These tests hold docs/client_golang.md to what it says.

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// shopLines returns, sorted, the lines of a text scrape that are about the shop's metrics.
func shopLines(h http.Handler) []string {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	lines := slices.DeleteFunc(strings.Split(w.Body.String(), "\n"), func(line string) bool { return !strings.Contains(line, "shop_") })
	slices.Sort(lines)
	return lines
}

func TestPortedMetricsAreScrapedAsTheyWere(t *testing.T) {
	registry := prometheus.NewRegistry()
	old := promauto.With(registry)
	oldOrders := old.NewCounterVec(prometheus.CounterOpts{Namespace: "shop", Name: "orders_total", Help: "Orders."}, []string{"region", "outcome"})
	oldOrders.WithLabelValues("eu", "paid").Inc()
	oldOrders.MustCurryWith(prometheus.Labels{"region": "us"}).WithLabelValues("declined").Add(2)
	old.NewCounter(prometheus.CounterOpts{Name: "shop_busy_seconds_total", Help: "Busy."}).Add(0.5)
	old.NewGauge(prometheus.GaugeOpts{Name: "shop_carts", Help: "Carts."}).Inc()
	old.NewGauge(prometheus.GaugeOpts{Name: "shop_is_leader", Help: "Never set."})
	old.NewHistogram(prometheus.HistogramOpts{Name: "shop_wait_seconds", Help: "Waits.", Buckets: prometheus.ExponentialBuckets(0.001, 1.7, 12)}).Observe(0.02)
	old.NewHistogram(prometheus.HistogramOpts{Name: "shop_idle_seconds", Help: "Never observed."})

	provider := metrictest.New(t, otelmetrics.WithoutPrometheusScopeLabels())
	scope := instrument.NewScope("shop", instrument.WithMeterProvider(provider), instrument.WithZeroStart())
	type order struct{ Region, Outcome string }
	orders := instrument.CounterBy[order](scope, semconv.Metric{Name: "shop_orders_total", Description: "Orders."})
	orders.With(order{Region: "eu", Outcome: "paid"}).Inc()
	orders.With(order{Region: "us", Outcome: "declined"}).Add(2)
	scope.FloatCounter(semconv.Metric{Name: "shop_busy_seconds_total", Unit: "s", Description: "Busy."}).Add(0.5)
	scope.Gauge(semconv.Metric{Name: "shop_carts", Description: "Carts."}).Inc()
	scope.Gauge(semconv.Metric{Name: "shop_is_leader", Description: "Never set."})
	scope.Histogram(semconv.Metric{Name: "shop_wait_seconds", Unit: "s", Description: "Waits.", Buckets: semconv.ExponentialBuckets(0.001, 1.7, 12)}).Record(0.02)
	scope.Histogram(semconv.Metric{Name: "shop_idle_seconds", Unit: "s", Description: "Never observed.", Buckets: prometheus.DefBuckets})
	must(t, scope.Err())

	want := shopLines(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	if diff := cmp.Diff(want, shopLines(provider.Handler())); diff != "" {
		t.Errorf("-client_golang +ported:\n%s", diff)
	}
	if diff := cmp.Diff(want, shopLines(metrictest.New(t, otelmetrics.WithPrometheusGatherer(registry)).Handler())); diff != "" {
		t.Errorf("-client_golang +gathered:\n%s", diff)
	}
}

func TestTheTrapsOfAPortAreAsTheDocsSay(t *testing.T) {
	provider := metrictest.New(t, otelmetrics.WithoutPrometheusScopeLabels())
	scope := instrument.NewScope("shop", instrument.WithMeterProvider(provider))
	scope.Histogram(semconv.Metric{Name: "shop_wait_seconds"}).Record(0.02)
	scope.Histogram(semconv.Metric{Name: "shop_latency", Unit: "s"}).Record(1)
	scope.Counter(semconv.Metric{Name: "shop_errors"}).Inc()
	scope.Counter(semconv.Metric{Name: "shop_total_refunds"}).Inc()
	scope.Gauge(semconv.Metric{Name: "shop_unset"})
	scope.GaugeVec(semconv.Metric{Name: "shop__carts_", Attributes: []semconv.Attribute{{Key: "a__b"}}}).With("x").Set(1)
	scope.Gauge(semconv.Metric{Name: "shop:stock"}).Set(1)

	lines := shopLines(provider.Handler())
	for _, want := range []string{
		`shop_wait_seconds_bucket{le="0.0005"} 0`, `shop_wait_seconds_bucket{le="0.025"} 1`,
		"shop_latency_seconds_count 1", "shop_errors_total 1", "shop_refunds_total 1", `shop_carts{a_b="x"} 1`,
	} {
		if !slices.Contains(lines, want) {
			t.Errorf("%q is missing from:\n%s", want, strings.Join(lines, "\n"))
		}
	}
	provider.AssertAbsent("shop_unset")
	provider.AssertAbsent("shop:stock")
	provider.Series("weir.measurement.invalid") // that bad definition is meant
}

func TestTheRunsOfABatchJobShareTheirSeries(t *testing.T) {
	server := servers.StartPrometheus(t, servers.ScrapeConfig(t))
	for _, finished := range []float64{1000, 2000} {
		provider, err := otelmetrics.New(t.Context(), otelmetrics.WithoutEnvironment(), otelmetrics.WithOTLP(server.OTLPEndpoint()),
			otelmetrics.WithServiceName("nightly-report"),
			otelmetrics.WithResource(resource.NewSchemaless(attribute.String("service.instance.id", "eu"))))
		must(t, err)
		instrument.NewScope("report", instrument.WithMeterProvider(provider)).Gauge(semconv.Metric{Name: "report.last_success", Unit: "s"}).Set(finished)
		must(t, provider.Shutdown(t.Context()))
		server.WaitValue("last_over_time(report_last_success_seconds[2d])", finished)
	}
}
