package scrape_test

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
)

func TestAPushChangesWhatTheDocsSay(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewRegistry()
	old := promauto.With(registry)
	old.NewCounter(prometheus.CounterOpts{Name: "app_errors", ConstLabels: prometheus.Labels{"job": "own"}}).Add(2)
	old.NewCounter(prometheus.CounterOpts{Name: "app_total_bytes_total"}).Add(3)
	old.NewHistogram(prometheus.HistogramOpts{Name: "app_size", Buckets: []float64{1}}).Observe(1)
	server := servers.StartPrometheus(t, servers.ScrapeConfig(t))
	p := metrictest.New(t, otelmetrics.WithServiceName("shop"), otelmetrics.WithPrometheusGatherer(registry), otelmetrics.WithOTLP(server.OTLPEndpoint()))
	recordWaits(t, p)
	if err := p.ForceFlush(t.Context()); err != nil {
		t.Fatal(err)
	}
	for query, want := range map[string]float64{
		`app_errors_total{job="shop",exported_job=""}`: 2,
		`app_bytes_total`:                  3,
		`app_size_bucket{le="1"}`:          1,
		`histogram_sum(shop_wait_seconds)`: 6.5,
		`absent(shop_wait_seconds_sum)`:    1,
	} {
		server.WaitValue(query, want)
	}
}
