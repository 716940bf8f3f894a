package durable_test

import (
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/processor"
	"github.com/weir/weir/otelmetrics/queue"
)

// shopMetrics is a counter, a histogram and a gauge of one instance of a service.
func shopMetrics(t *testing.T, service ...attribute.KeyValue) []byte {
	now, set := time.Now().Add(-time.Second), attribute.NewSet(attribute.String("tenant", "acme"), attribute.String("http.route", "/a b"))
	points := []metricdata.DataPoint[int64]{{Attributes: set, Time: now, Value: 1}}
	return brokertest.Encode(t, &metricdata.ResourceMetrics{
		Resource: resource.NewSchemaless(service...),
		ScopeMetrics: []metricdata.ScopeMetrics{{Metrics: []metricdata.Metrics{
			{Name: "orders", Data: metricdata.Sum[int64]{IsMonotonic: true, Temporality: metricdata.CumulativeTemporality, DataPoints: points}},
			{Name: "cart.size", Unit: "By", Data: metricdata.Gauge[int64]{DataPoints: points}},
			{Name: "latency", Unit: "s", Data: metricdata.Histogram[int64]{
				Temporality: metricdata.CumulativeTemporality,
				DataPoints:  []metricdata.HistogramDataPoint[int64]{{Attributes: set, Time: now, Count: 1, BucketCounts: []uint64{1}}},
			}},
		}}},
	})
}

func shopIn(t *testing.T, config string) (*servers.Prometheus, *processor.PrometheusWriter) {
	t.Helper()
	prometheus := servers.StartPrometheus(t, servers.WriteFile(t, "prometheus.yaml", config))
	w, err := processor.NewPrometheusWriter(prometheus.URL)
	must(t, err)
	t.Cleanup(func() { must(t, w.Close()) })
	must(t, w.Write(t.Context(), shopMetrics(t,
		attribute.String("service.name", "shop"), attribute.String("service.instance.id", "pod-1"), attribute.String("service.version", "1.2"))))
	must(t, w.Write(t.Context(), shopMetrics(t, attribute.String("service.name", "till"), attribute.String("service.namespace", "eu"))))
	return prometheus, w
}

// deletion takes metric names and key=value pairs.
func deletion(terms ...string) queue.Deletion {
	d := queue.Deletion{End: time.Now(), Attributes: map[string]string{}}
	for _, term := range terms {
		if key, value, ok := strings.Cut(term, "="); ok {
			d.Attributes[key] = value
		} else {
			d.Metrics = append(d.Metrics, term)
		}
	}
	return d
}

func TestADeletionThatMatchesNothingSaysSo(t *testing.T) {
	t.Parallel()
	prometheus, w := shopIn(t, "{}")
	for _, terms := range [][]string{
		{"orders"}, {"ordrs_total"}, {"cart.size"}, {"latency_seconds"}, {"service.name=shop"}, {"job=till"},
		{"service_version=1.2"}, {"http.route=/a b"}, {"tenant=ACME"}, {"orders_total", "tenant=other"}, {"名前", "名前=x"},
	} {
		wantError(t, w.Delete(t.Context(), deletion(terms...)), "no series at", "as Prometheus does")
	}
	prometheus.WaitValue(`count({tenant="acme"})`, 10)

	wantError(t, w.Delete(t.Context(), deletion("cart_size_bytes", "absent", "job=shop")), `matches {__name__=~"absent","job"="shop"}: `)
	for _, terms := range [][]string{{"orders_total", "job=shop"}, {"job=eu/till"}} {
		for range 2 { // as for each partition
			must(t, w.Delete(t.Context(), deletion(terms...)))
		}
	}
	prometheus.WaitValue(`count({tenant="acme"})`, 3)
}
