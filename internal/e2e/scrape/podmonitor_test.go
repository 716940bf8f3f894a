package scrape_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// podMonitor has every field of podmonitor.yaml, so that a new one fails the test until it is translated.
type podMonitor struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Metadata   struct{ Name string }
	Spec       struct {
		Selector struct {
			Labels map[string]string `yaml:"matchLabels"`
		}
		JobLabel  string   `yaml:"jobLabel"`
		Protocols []string `yaml:"scrapeProtocols"`
		Native    bool     `yaml:"scrapeNativeHistograms"`
		Classic   bool     `yaml:"scrapeClassicHistograms"`
		Endpoints []struct {
			Port, Path, Interval string
			HonorLabels          bool `yaml:"honorLabels"`
			HonorTimestamps      bool `yaml:"honorTimestamps"`
		} `yaml:"podMetricsEndpoints"`
	}
}

// scrapeAsTheOperatorWould serves h as the pod of podmonitor.yaml, and starts a Prometheus with
// the settings and the target's labels that the Prometheus Operator makes of that file.
func scrapeAsTheOperatorWould(t *testing.T, h http.Handler, rules []byte) *servers.Prometheus {
	var monitor podMonitor
	decoder := yaml.NewDecoder(bytes.NewReader(must(os.ReadFile(servers.DeployFile(t, "podmonitor.yaml")))))
	decoder.KnownFields(true)
	if err := decoder.Decode(&monitor); err != nil {
		t.Fatal(err)
	}
	spec, endpoint, mux := monitor.Spec, monitor.Spec.Endpoints[0], http.NewServeMux()
	mux.Handle(endpoint.Path, h)
	pod := httptest.NewServer(mux)
	t.Cleanup(pod.Close)
	return servers.StartPrometheus(t, servers.WriteFile(t, "prometheus.yaml", fmt.Sprintf(`
global: {evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: podMonitor/default/%s/0
    metrics_path: %s
    scrape_interval: %s
    honor_labels: %t
    honor_timestamps: %t
    scrape_native_histograms: %t
    always_scrape_classic_histograms: %t
    scrape_protocols:
%s
    static_configs:
      - targets: [%q]
        labels: {job: %q, endpoint: %q, namespace: default, pod: shop-7, container: shop}
`, servers.WriteFile(t, "rules.yaml", string(rules)), monitor.Metadata.Name, endpoint.Path, endpoint.Interval, endpoint.HonorLabels, endpoint.HonorTimestamps,
		spec.Native, spec.Classic,
		"      - "+strings.Join(spec.Protocols, "\n      - "), pod.Listener.Addr(), spec.Selector.Labels[spec.JobLabel], endpoint.Port)))
}

func recordWaits(t *testing.T, p *metrictest.Provider) *instrument.Scope {
	scope := instrument.NewScope("shop", instrument.WithMeterProvider(p))
	t.Cleanup(func() { _ = scope.Close() })
	waits := scope.Histogram(semconv.Metric{Name: "shop.wait", Unit: "s", Buckets: []float64{1, 10}, Exponential: true})
	waits.Record(1.5)
	waits.Record(5)
	return scope
}

func waitForBothKindsOfBuckets(prometheus *servers.Prometheus, job string) {
	for query, want := range map[string]float64{
		`histogram_fraction(1, 2, shop_wait_seconds{job=%q})`: 0.5, // which the classic bounds cannot tell
		`shop_wait_seconds_bucket{job=%q,le="10.0"}`:          2,
		`shop_wait_seconds_sum{job=%q}`:                       6.5,
		`shop_wait_seconds_count{job=%q}`:                     2,
	} {
		prometheus.WaitValue(fmt.Sprintf(query, job), want)
	}
}

func TestThePodMonitorKeepsBothKindsOfBucketsAndAnAttributeNamedEndpoint(t *testing.T) {
	t.Parallel()
	p := metrictest.New(t)
	backlog := semconv.Metric{Name: "shop.backlog", Kind: semconv.KindGauge, Attributes: []semconv.Attribute{{Key: "endpoint"}}}
	recordWaits(t, p).GaugeVec(backlog).With("checkout").Set(9)
	rules := must(health.Rules(health.WithRules(health.Rule{
		Name: "CheckoutBacklog", When: health.Value(backlog, attribute.String("endpoint", "checkout")).Over(5),
	})))
	prometheus := scrapeAsTheOperatorWould(t, p.Handler(), rules)
	waitForBothKindsOfBuckets(prometheus, "shop")
	prometheus.WaitValue(`count(ALERTS{alertname="CheckoutBacklog",job="shop"})`, 1)
	prometheus.WaitValue(`up{job="shop",endpoint="metrics",pod="shop-7"}`, 1)
}

func TestTheExampleConfigurationKeepsBothKindsOfBucketsAndTakesAnOldTimestamp(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(to chan<- prometheus.Metric) {
		backup := prometheus.MustNewConstMetric(prometheus.NewDesc("backup_bytes", "", nil, nil), prometheus.GaugeValue, 3)
		to <- prometheus.NewMetricWithTimestamp(time.Now().Add(-48*time.Hour), backup)
	}))
	p := metrictest.New(t, otelmetrics.WithPrometheusGatherer(registry))
	recordWaits(t, p)
	service := httptest.NewServer(p.Handler())
	t.Cleanup(service.Close)
	dir := t.TempDir()
	if err := errors.Join(os.CopyFS(dir, os.DirFS(servers.DeployFile(t, "."))),
		os.WriteFile(filepath.Join(dir, "targets.yaml"), fmt.Appendf(nil, "- targets: [%q]", service.Listener.Addr()), 0o600)); err != nil {
		t.Fatal(err)
	}
	server := servers.StartPrometheus(t, filepath.Join(dir, "prometheus.yaml"))
	waitForBothKindsOfBuckets(server, "weir")
	server.WaitValue("clamp_max(count_over_time(up[1m]), 2)", 2) // an empty database takes any time
	if up, err := server.Query("min_over_time(up[1m])"); err != nil || up[0].Value != 1 {
		t.Errorf("up is %v, %v", up, err)
	}
}
