package peers_test

import (
	"net/http"
	"strconv"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/internal/testkit/scrapetest"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
)

// BenchmarkScrapeExponential1k scrapes as the shipped configurations do. Both libraries
// have classic and native buckets, and each series has a hundred measurements.
func BenchmarkScrapeExponential1k(b *testing.B) {
	fill := func(n int, record func(route string, value float64)) {
		for i := range 100 * n {
			record("/api/items/"+strconv.Itoa(i/100), latencies[i%len(latencies)])
		}
	}
	scrapeWork{series: 1000, accept: scrapetest.Protobuf}.run(b,
		library{"weir", func(b *testing.B, n int, _ bool) http.Handler {
			provider, def := metrictest.New(b), durationMetric
			def.Exponential = true
			scope := instrument.NewScope("bench", instrument.WithMeterProvider(provider))
			b.Cleanup(func() { _ = scope.Close() })
			h := scope.HistogramVec(def)
			fill(n, func(route string, value float64) { h.With(route, "200").Record(value) })
			return provider.Handler()
		}},
		library{"client_golang", func(_ *testing.B, n int, _ bool) http.Handler {
			registry, h := prometheus.NewRegistry(), prometheus.NewHistogramVec(prometheus.HistogramOpts{
				Name: "duration", Buckets: bounds, NativeHistogramBucketFactor: 1.1, NativeHistogramMaxBucketNumber: 160,
			}, labelNames)
			registry.MustRegister(h)
			fill(n, func(route string, value float64) { h.WithLabelValues(route, "200").Observe(value) })
			return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
		}})
}
