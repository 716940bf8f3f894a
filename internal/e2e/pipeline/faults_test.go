package pipeline_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/otelmetrics/spool"
	"github.com/weir/weir/semconv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startStrictPrometheus has the default configuration, and so takes no sample out of order.
func startStrictPrometheus(t *testing.T) *servers.Prometheus {
	return servers.StartPrometheus(t, servers.WriteFile(t, "prometheus.yaml", "global: {}\n"))
}

// relay is a Collector without a queue, so that its answers are those of the Prometheus behind it.
type relay struct{ grpc, http, grpcTLS, httpTLS string }

func startRelay(t *testing.T, to *servers.Prometheus) relay {
	r, id := relay{servers.FreeAddr(t), servers.FreeAddr(t), servers.FreeAddr(t), servers.FreeAddr(t)}, otlptest.NewIdentity(t)
	servers.Start(t, servers.Find(t, "otelcol"), nil, "--config", servers.WriteFile(t, "collector.yaml", fmt.Sprintf(`
receivers:
  otlp: {protocols: {grpc: {endpoint: %q}, http: {endpoint: %q, max_request_body_size: 100000}}}
  otlp/tls:
    protocols:
      grpc: {endpoint: %q, tls: &tls {cert_file: %q, key_file: %q}}
      http: {endpoint: %q, tls: *tls}
exporters:
  otlp_http: {metrics_endpoint: %q, sending_queue: {enabled: false}, retry_on_failure: {enabled: false}}
service:
  telemetry: {metrics: {level: none}}
  pipelines:
    metrics: {receivers: [otlp, otlp/tls], exporters: [otlp_http]}
`, r.grpc, r.http, r.grpcTLS, id.CertFile, id.KeyFile, r.httpTLS, to.OTLPEndpoint())))
	for _, addr := range []string{r.grpc, r.http, r.grpcTLS, r.httpTLS} {
		servers.WaitListening(t, addr)
	}
	return r
}

// newProvider leaves the error of Shutdown alone, since these tests have pushes that fail.
func newProvider(t *testing.T, job string, opts ...otelmetrics.Option) *otelmetrics.Provider {
	p, err := otelmetrics.New(t.Context(), append(opts, otelmetrics.WithoutEnvironment(), otelmetrics.WithServiceName(job), otelmetrics.WithInterval(time.Hour))...)
	must(t, err)
	t.Cleanup(func() { _ = p.Shutdown(context.Background()) })
	return p
}

func newSpool(t *testing.T, dir, endpoint, protocol string) *spool.Exporter {
	e, err := spool.New(t.Context(), dir, endpoint, spool.WithOTLPProtocol(protocol), spool.WithMeterProvider(metrictest.New(t)))
	must(t, err)
	t.Cleanup(func() { must(t, e.Shutdown(context.Background())) })
	return e
}

func TestAWrongEndpointIsNamedAndCostsNoData(t *testing.T) {
	testkit.CaptureErrors(t)
	// These spools are delivered one after the other, so none is in order with the others.
	prometheus := servers.StartPrometheus(t, servers.ScrapeConfig(t))
	collector := startRelay(t, prometheus)
	const grpc, http = otlptest.GRPC, otlptest.HTTP
	for job, c := range map[string]struct{ endpoint, protocol, says string }{
		"plain_http_to_tls":   {"http://" + collector.httpTLS, http, "write the endpoint with https://"},
		"plain_grpc_to_tls":   {"http://" + collector.grpcTLS, grpc, "another scheme"},
		"tls_to_plain_http":   {"https://" + collector.http, http, "write the endpoint with http://"},
		"tls_to_plain_grpc":   {"https://" + collector.grpc, grpc, "write the endpoint with http://"},
		"tls_to_prometheus":   {strings.Replace(prometheus.OTLPEndpoint(), "http:", "https:", 1), http, "write the endpoint with http://"},
		"grpc_to_http_port":   {collector.http, grpc, "OTEL_EXPORTER_OTLP_PROTOCOL"},
		"http_to_grpc_port":   {collector.grpc, http, "OTEL_EXPORTER_OTLP_PROTOCOL"},
		"grpc_to_prometheus":  {prometheus.URL, grpc, "OTEL_EXPORTER_OTLP_PROTOCOL"},
		"closed_port":         {servers.FreeAddr(t), grpc, "connection refused"},
		"path_of_collector":   {"http://" + collector.http + "/otlp", http, "check the path"},
		"path_of_prometheus":  {prometheus.URL + "/v1/metrics", http, "check the path"},
		"prometheus_api_path": {prometheus.URL + "/api/v1/write", http, "check the path"},
	} {
		t.Run(job, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			stored := newSpool(t, dir, c.endpoint, c.protocol)
			p := newProvider(t, job, otelmetrics.WithExporter(stored), otelmetrics.WithOTLP(c.endpoint), otelmetrics.WithOTLPProtocol(c.protocol))
			orders := instrument.NewScope("shop", instrument.WithMeterProvider(p)).Counter(semconv.Metric{Name: "orders"})
			for range 2 {
				orders.Add(1)
				if err := p.ForceFlush(t.Context()); err == nil || !strings.Contains(err.Error(), c.says) {
					t.Errorf("the push gave %v", err)
				}
			}
			if got := stored.Stats().Delivery; got.Backlog != 2 || got.DeadLetters != 0 || got.Error == "" {
				t.Errorf("the spool has %+v", got)
			}
			must(t, stored.Shutdown(t.Context()))

			newSpool(t, dir, collector.grpc, grpc)
			prometheus.WaitValue(fmt.Sprintf("sum_over_time(orders_total{job=%q}[1h])", job), 1+2)
		})
	}
}

func TestAnOddKeyCostsOnlyItsMetric(t *testing.T) {
	testkit.CaptureErrors(t)
	prometheus := startStrictPrometheus(t)
	collector := startRelay(t, prometheus)
	for route, c := range map[string]struct{ endpoint, protocol string }{
		"direct": {prometheus.OTLPEndpoint(), otlptest.HTTP}, "grpc": {collector.grpc, otlptest.GRPC}, "http": {collector.http, otlptest.HTTP},
	} {
		t.Run(route, func(t *testing.T) {
			stored := newSpool(t, t.TempDir(), c.endpoint, c.protocol)
			pushed := newProvider(t, "push_"+route, otelmetrics.WithOTLP(c.endpoint), otelmetrics.WithOTLPProtocol(c.protocol))
			spooled := newProvider(t, "spool_"+route, otelmetrics.WithExporter(stored))
			const exports = 3
			for _, p := range []*otelmetrics.Provider{pushed, spooled} {
				scope := instrument.NewScope("shop", instrument.WithMeterProvider(p))
				scope.CounterVec(semconv.Metric{Name: "greetings", Attributes: []semconv.Attribute{{Key: "名前"}}}).With("a").Add(1)
				wide := scope.CounterVec(semconv.Metric{Name: "orders", Attributes: []semconv.Attribute{{Key: "customer"}}})
				for range exports {
					for i := range 3000 { // over the size that the Collector's HTTP port takes
						wide.With(fmt.Sprint("customer-", i)).Add(1)
					}
					time.Sleep(5 * time.Millisecond) // Prometheus keeps one sample for each millisecond
					err := p.ForceFlush(t.Context())
					if p == spooled {
						must(t, err)
					} else if err == nil || !strings.Contains(err.Error(), `refuses metric "greetings": `) {
						t.Errorf("the push gave %v", err)
					}
				}
			}
			for _, job := range []string{"push_" + route, "spool_" + route} {
				prometheus.WaitValue(fmt.Sprintf("sum(sum_over_time(orders_total{job=%q}[1h]))", job), 3000*(1+2+3))
				prometheus.WaitValue(fmt.Sprintf("count_over_time(go_goroutine_count{job=%q}[1h])", job), exports)
			}
			servers.Eventually(t, time.Minute, func() error {
				if got := stored.Stats().Delivery; got.Backlog != 0 || got.DeadLetters != exports {
					return fmt.Errorf("the spool has %+v", got)
				}
				return nil
			})
		})
	}
	wantNoControls(t, prometheus)
}

func TestAnOddKeyInTheResourceIsNamedAsSuch(t *testing.T) {
	testkit.CaptureErrors(t)
	p := newProvider(t, "shop", otelmetrics.WithOTLP(startStrictPrometheus(t).OTLPEndpoint()),
		otelmetrics.WithResource(resource.NewSchemaless(attribute.String("名前", "a"))))
	if err := p.ForceFlush(t.Context()); err == nil || !strings.Contains(err.Error(), "refuses this resource") {
		t.Errorf("the push gave %v", err)
	}
}

// wantNoControls looks for what the search for a refused metric might have left.
func wantNoControls(t *testing.T, prometheus *servers.Prometheus) {
	t.Helper()
	left, err := prometheus.Samples(`{__name__=~"weir_export_backlog.*|.*probe.*", weir_exporter_name=""}[1h]`)
	if must(t, err); len(left) > 0 {
		t.Errorf("the backend has %v", left)
	}
}

// Prometheus adds deltas up before it refuses their request, and then takes a repeat without storing it.
func TestDeltasArriveBesideAnOddKey(t *testing.T) {
	reported := testkit.CaptureErrors(t)
	prometheus := servers.StartPrometheus(t, servers.WriteFile(t, "prometheus.yaml", "global: {}\n"), "--enable-feature=otlp-deltatocumulative")
	for _, job := range []string{"push_counter", "push_gauge", "spool_counter", "spool_gauge"} {
		t.Run(job, func(t *testing.T) {
			options := []otelmetrics.Option{otelmetrics.WithOTLP(prometheus.OTLPEndpoint()), otelmetrics.WithOTLPTemporality(sdkmetric.DeltaTemporalitySelector)}
			if strings.HasPrefix(job, "spool") {
				stored, err := spool.New(t.Context(), t.TempDir(), prometheus.OTLPEndpoint(), spool.WithOTLPTemporality(sdkmetric.DeltaTemporalitySelector))
				must(t, err)
				options = []otelmetrics.Option{otelmetrics.WithExporter(stored)}
			}
			p, before := newProvider(t, job, options...), len(reported.Containing("名前"))
			scope := instrument.NewScope("shop", instrument.WithMeterProvider(p))
			odd := semconv.Metric{Name: "greetings", Attributes: []semconv.Attribute{{Key: "名前"}}}
			orders, waits := scope.Counter(semconv.Metric{Name: "orders"}), scope.Histogram(semconv.Metric{Name: "waits"})
			var greet func()
			if strings.HasSuffix(job, "gauge") {
				gauge := scope.GaugeVec(odd).With("a")
				greet = func() { gauge.Set(1) }
			} else {
				counter := scope.CounterVec(odd).With("a")
				greet = func() { counter.Add(1) }
			}
			for export := 1; export <= 5; export++ {
				greet()
				orders.Add(10)
				waits.Record(1)
				time.Sleep(5 * time.Millisecond) // Prometheus keeps one sample for each millisecond
				_ = p.ForceFlush(t.Context())    // it may name the odd metric
				if export > 1 {
					prometheus.WaitValue(fmt.Sprintf("orders_total{job=%q}", job), float64(10*export))
					prometheus.WaitValue(fmt.Sprintf("waits_count{job=%q}", job), float64(export))
				}
			}
			if len(reported.Containing("名前")) == before {
				t.Errorf("the backend's reason is not in %q", reported.Containing(""))
			}
		})
	}
	t.Log(strings.Join(reported.Containing(""), "\n"))
	wantNoControls(t, prometheus)
}

func TestDataThatIsTooOldForPrometheusHoldsUpNoSpool(t *testing.T) {
	reported, prometheus := testkit.CaptureErrors(t), startStrictPrometheus(t)
	must(t, newProvider(t, "other", otelmetrics.WithOTLP(prometheus.OTLPEndpoint())).ForceFlush(t.Context()))
	stored := newSpool(t, t.TempDir(), prometheus.OTLPEndpoint(), otlptest.HTTP)
	for value, age := range []time.Duration{5 * time.Hour, 4 * time.Hour, time.Minute} {
		rm := brokertest.Gauges("shop", "level", time.Now().Add(-age), 0, int64(value))
		rm.Resource = resource.NewSchemaless(attribute.String("service.name", "shop"), attribute.String("service.instance.id", "a"), attribute.String("zone", "b"))
		must(t, stored.Export(t.Context(), rm))
	}
	prometheus.WaitValue("level", 2)
	if got := stored.Stats().Delivery; got.DeadLetters != 2 || len(reported.Containing("any point of")) == 0 {
		t.Errorf("the spool has %+v, and reported %q", got, reported.Containing(""))
	}
	wantNoControls(t, prometheus)
}
