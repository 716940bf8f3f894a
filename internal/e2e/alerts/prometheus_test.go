package alerts_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// breakEverything reports a component of each kind with every fault, until the test ends.
func breakEverything(t *testing.T, p metric.MeterProvider) {
	scope := func(m semconv.Metric) *instrument.Scope {
		attributes := []attribute.KeyValue{attribute.String("tenant", "acme")}
		for _, a := range m.Identity {
			attributes = append(attributes, a.Key.String("main"))
		}
		return instrument.NewScope("test", instrument.WithMeterProvider(p), instrument.WithAttributes(attributes...))
	}
	set := func(m semconv.Metric, v float64, values ...string) { scope(m).GaugeVec(m).With(values...).Set(v) }
	counter := func(m semconv.Metric, values ...string) *instrument.Counter {
		return scope(m).CounterVec(m).With(values...)
	}
	set(semconv.InflightReadLimit, 100)
	set(semconv.InflightReadUsage, 100, "used")
	set(semconv.InflightReadUsage, 0, "free")
	set(semconv.InflightReadPermitMaxAge, 1000)
	counter(semconv.InflightReadReleaseCount)
	set(semconv.UploadInflightLimit, 100)
	set(semconv.UploadInflightUsage, 90)
	set(semconv.UploadQueueSize, 2000, "ready")
	set(semconv.TieringStaleness, 4)
	set(semconv.StatestoreUp, 0)
	set(semconv.WeirProcessorDelayOldest, 1000)
	set(semconv.WeirQueueDiskFailing, 1)
	set(semconv.ProcessUnixFileDescriptorLimit, 100)
	scope(semconv.ProcessUnixFileDescriptorCount).UpDownCounter(semconv.ProcessUnixFileDescriptorCount).Add(95)
	requests := scope(semconv.HTTPServerRequestDuration).HistogramVec(semconv.HTTPServerRequestDuration).With("GET", "/", "500", "500", "http", "", "")
	calls := scope(semconv.RPCServerCallDuration).HistogramVec(semconv.RPCServerCallDuration).With("grpc", "shop.Orders/Get", "INTERNAL", "INTERNAL")
	set(semconv.ProcessCgroupMemoryLimit, 100)
	set(semconv.ProcessCgroupMemoryWorkingSet, 95)
	scope(semconv.DBClientConnectionLimit).UpDownCounterVec(semconv.DBClientConnectionLimit).With("main").Add(4)
	scope(semconv.DBClientConnectionCount).UpDownCounterVec(semconv.DBClientConnectionCount).With("main", "used").Add(4)
	rising := []*instrument.Counter{
		counter(semconv.DBClientConnectionWaits, "main"), counter(semconv.ProcessCgroupCPUPeriods), counter(semconv.ProcessCgroupCPUThrottledPeriods),
		counter(semconv.UploadRequests), counter(semconv.UploadFailures, "timeout"), counter(semconv.TieringFailures, "reported"),
		counter(semconv.WeirExportRequests), counter(semconv.WeirExportFailures, "timeout"), counter(semconv.WeirSeriesOverflows, "orders"),
		counter(semconv.WeirProcessorDeadLetters, "rejected"), counter(semconv.WeirQueueDropped), counter(semconv.UploadRejections, "full"),
		counter(semconv.WeirExportRejectedPoints),
	}
	duration := scope(semconv.UploadDuration).HistogramVec(semconv.UploadDuration).With("timeout")

	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			duration.Record(45)
			requests.Record(0.1)
			requests.Record(0.2)
			calls.Record(0.1)
			calls.Record(0.2)
			for _, c := range rising {
				c.Add(1)
			}
		}
	})
}

func TestPrometheusAndTheMonitorFireEveryAlertScrapedPushedAndNative(t *testing.T) {
	fast := health.WithThresholds(health.DefaultThresholds().Faster(60))
	own := health.WithRules(health.Rule{Name: "RouteBusy", When: health.Rate(semconv.HTTPServerRequestDuration).By(semconv.HTTPRouteKey).Over(2)})
	// With a day's budget, it burns within seconds.
	objective := health.WithObjectives(health.Objective{Name: "Latency", Target: 0.99999, Period: 24 * time.Hour, Bad: health.Above(0.1, semconv.HTTPServerRequestDuration)})
	all := len(parseRules(t, own)) - 1 + 2 // but for WeirStoppedReporting, and with the objective's
	addr, renamedAddr, names := servers.FreeAddr(t), servers.FreeAddr(t), namings[2]
	prometheus := servers.StartPrometheus(t, servers.WriteFile(t, "prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: [%q, %q]
scrape_configs: [{job_name: scraped, static_configs: [{targets: [%q]}]}, {job_name: renamed, static_configs: [{targets: [%q]}]}]
`, writeRules(t, fast, own, objective, health.WithSelector("job!=renamed")),
		writeRules(t, fast, own, objective, health.WithSelector("job=renamed"), health.WithPrometheusNames(names.Namespace, names.Translation)), addr, renamedAddr)))
	native := otelmetrics.WithView(sdkmetric.NewView(sdkmetric.Instrument{Name: "*.duration"},
		sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}}))

	providers, monitors := map[string]*metrictest.Provider{}, map[string]*health.Monitor{}
	for job, opts := range map[string][]otelmetrics.Option{
		"scraped": {otelmetrics.WithPrometheusAddr(addr)},
		"renamed": {
			otelmetrics.WithPrometheusAddr(renamedAddr), otelmetrics.WithPrometheusNamespace(names.Namespace), otelmetrics.WithPrometheusTranslation(names.Translation),
		},
		"pushed": {otelmetrics.WithOTLP(servers.StartCollector(t, prometheus).GRPC)},
		"native": {otelmetrics.WithOTLP(prometheus.OTLPEndpoint()), native},
	} {
		providers[job] = metrictest.New(t, append(opts, otelmetrics.WithServiceName(job), otelmetrics.WithInterval(500*time.Millisecond))...)
		breakEverything(t, providers[job])
		monitor, err := health.New(providers[job], fast, own, objective, health.WithInterval(500*time.Millisecond))
		if err != nil {
			t.Fatal(err)
		}
		defer monitor.Close()
		monitors[job] = monitor
	}

	firing := func(job string) (names []string, err error) {
		alerts, err := prometheus.Query(fmt.Sprintf(`ALERTS{alertstate="firing", job=%q}`, job))
		for _, a := range alerts {
			names = append(names, string(a.Metric["alertname"]))
		}
		return slices.Sorted(slices.Values(names)), err
	}
	for job, monitor := range monitors {
		servers.Eventually(t, time.Minute, func() error {
			var inProcess []string
			for _, a := range monitor.Alerts() {
				inProcess = append(inProcess, a.Name)
			}
			slices.Sort(inProcess)
			got, err := firing(job)
			if err == nil && (len(got) != all || !slices.Equal(got, inProcess)) {
				err = fmt.Errorf("job %s: Prometheus has %v and the monitor %v, want the same %d", job, got, inProcess, all)
			}
			return err
		})
	}

	texts, err := servers.Get(t.Context(), prometheus.URL+"/api/v1/alerts")
	if err != nil || strings.Contains(string(texts), "error expanding") || strings.Count(string(texts), ` \"main`) < len(monitors)*15 {
		t.Errorf("the descriptions do not name their components: %v\n%s", err, texts)
	}

	// Once a job has gone, that is all that fires: not the last values that it pushed. What it burnt stays burnt.
	for _, p := range providers {
		if err := p.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	for job := range providers {
		servers.Eventually(t, time.Minute, func() error {
			got, err := firing(job)
			if err == nil && !slices.Equal(got, []string{"LatencyFastBurn", "LatencySlowBurn", "WeirStoppedReporting"}) {
				err = fmt.Errorf("job %s has gone, and has %v", job, got)
			}
			return err
		})
	}
}
