package otelmetrics_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
)

const (
	otlpVar     = "OTEL_EXPORTER_OTLP_"
	endpointVar = otlpVar + "ENDPOINT"
	protocolVar = otlpVar + "PROTOCOL"
)

func TestEndpointsWorkAsPeopleTypeThem(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		port := strings.TrimPrefix(receiver.Addr, "127.0.0.1:")
		for _, form := range []string{"127.0.0.1:%s", "http://127.0.0.1:%s", "HTTP://LocalHost:%s/", " \"http://127.0.0.1:%s\" \r", "'localhost:%s'"} {
			typed, before := fmt.Sprintf(form, port), len(receiver.Requests())
			byOption := metrictest.New(t, otelmetrics.WithOTLP(typed), otelmetrics.WithOTLPProtocol(receiver.Protocol()))
			check(t, byOption.Shutdown(t.Context()))
			check(t, fromEnv(t, []string{endpointVar, typed, protocolVar, strings.ToUpper(receiver.Protocol())}).Shutdown(t.Context()))
			if got := len(receiver.Requests()) - before; got != 2 {
				t.Errorf("%q: %d of 2 pushes arrived", typed, got)
			}
		}
	})
}

func TestGRPCTargetsAndUnixSocketsAreEndpoints(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		socket := otlptest.StartUnix(t, receiver.Protocol())
		for _, endpoint := range []string{"grpc://" + receiver.Addr, "dns:///" + receiver.Addr, "unix://" + socket.Addr} {
			check(t, fromEnv(t, []string{endpointVar, endpoint, protocolVar, receiver.Protocol(), "OTEL_GO_X_OBSERVABILITY", "true"}).Shutdown(t.Context()))
		}
		if len(receiver.Requests()) != 2 || len(socket.Requests()) != 1 {
			t.Errorf("%d of 2 pushes arrived at the port, and %d of 1 at the socket", len(receiver.Requests()), len(socket.Requests()))
		}
	})
}

func TestTheMetricsEndpointIsUsedAsItIsAndJSONIsSentAsProtobuf(t *testing.T) {
	receiver := otlptest.Start(t, otlptest.HTTP, nil)
	check(t, fromEnv(t, []string{otlpVar + "METRICS_ENDPOINT", "http://" + receiver.Addr + "/ingest/", protocolVar, "http/json"}).Shutdown(t.Context()))
	if got := receiver.Requests()[0].Path; got != "/ingest/" {
		t.Errorf("the path is %s", got)
	}
}

func TestWithoutEnvironmentNoVariableOfTheStockExportersApplies(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		other, identity := otlptest.Start(t, receiver.Protocol(), nil), otlptest.NewIdentity(t)
		p := fromEnv(t, []string{
			endpointVar, "https://" + other.Addr, otlpVar + "HEADERS", "x-key=other", otlpVar + "COMPRESSION", "gzip", otlpVar + "TIMEOUT", "1",
			otlpVar + "CERTIFICATE", identity.CertFile, otlpVar + "METRICS_TEMPORALITY_PREFERENCE", "delta", "OTEL_METRIC_EXPORT_MAX_BATCH_SIZE", "1",
		}, otelmetrics.WithoutEnvironment(), otelmetrics.WithOTLP(receiver.Addr), otelmetrics.WithOTLPProtocol(receiver.Protocol()))
		check(t, p.ForceFlush(t.Context()))
		r := receiver.Requests()[0]
		if receiver.Attempts() != 1 || r.Gzip || r.Header.Get("X-Key") != "" || slices.ContainsFunc(r.Points(), func(p otlptest.Point) bool { return p.Delta }) {
			t.Errorf("%d requests, the first with gzip %v and headers %v", receiver.Attempts(), r.Gzip, r.Header)
		}
		assertContains(t, r.Header.Get("User-Agent"), "OTel", "/"+otel.Version())
	})
}

func TestTheBatchSizeCutsThePush(t *testing.T) {
	receiver := otlptest.Start(t, otlptest.GRPC, nil)
	p := fromEnv(t, []string{"OTEL_METRIC_EXPORT_MAX_BATCH_SIZE", "7"}, otelmetrics.WithOTLP(receiver.Addr))
	counters := scopeOn(p).CounterVec(keyed("batch"))
	for i := range 20 {
		counters.With(fmt.Sprint(i)).Add(1)
	}
	check(t, p.ForceFlush(t.Context()))
	largest := 0
	for _, r := range receiver.Requests() {
		largest = max(largest, len(r.Points()))
	}
	if largest != 7 || receiver.Total("batch") != 20 {
		t.Errorf("%d of 20 points arrived, up to %d at once", receiver.Total("batch"), largest)
	}
}

func TestLoggingIsTheConsole(t *testing.T) {
	out, stdout := must(os.Create(filepath.Join(t.TempDir(), "out"))), os.Stdout
	os.Stdout = out
	p := fromEnv(t, []string{"OTEL_METRICS_EXPORTER", "logging"})
	os.Stdout = stdout
	check(t, errors.Join(p.Shutdown(t.Context()), out.Close()))
	assertContains(t, string(must(os.ReadFile(out.Name()))), "weir.export.requests")
}

func TestTheExporterListIsHonoured(t *testing.T) {
	for list, want := range map[string]struct{ pushes, listens bool }{
		"": {true, false}, "otlp, Prometheus": {true, true}, `"PROMETHEUS"`: {false, true}, "None\r": {},
	} {
		receiver := otlptest.Start(t, otlptest.GRPC, nil)
		p := fromEnv(t, []string{
			"OTEL_METRICS_EXPORTER", list, endpointVar, receiver.Addr,
			"OTEL_EXPORTER_PROMETHEUS_HOST", "127.0.0.1", "OTEL_EXPORTER_PROMETHEUS_PORT", "0",
		})
		assertContains(t, scrape(t, p.Handler()).Body.String(), "go_memory_used_bytes")
		if check(t, p.Shutdown(t.Context())); len(receiver.Requests()) > 0 != want.pushes || p.PrometheusAddr() != "" != want.listens {
			t.Errorf("%q: %d pushes, listening on %q", list, len(receiver.Requests()), p.PrometheusAddr())
		}
	}
}

func TestADisabledSDKExportsNothing(t *testing.T) {
	receiver := otlptest.Start(t, otlptest.GRPC, nil)
	p := fromEnv(t, []string{"OTEL_SDK_DISABLED", " True", "OTEL_METRIC_EXPORT_INTERVAL", "nonsense"},
		otelmetrics.WithOTLP(receiver.Addr), otelmetrics.WithPrometheusAddr("127.0.0.1:0"))
	scopeOn(p).Counter(plain("counter")).Add(1)
	check(t, p.ForceFlush(t.Context()))
	if rm := must(p.Collect(t.Context())); len(rm.ScopeMetrics)+len(receiver.Requests())+scrape(t, p.Handler()).Body.Len() > 0 || p.PrometheusAddr() != "" {
		t.Errorf("collected %+v, with %d pushes", rm.ScopeMetrics, len(receiver.Requests()))
	}
}

func TestTheResourceIsMergedAndHasAnInstanceID(t *testing.T) {
	theirs := resource.NewWithAttributes("https://opentelemetry.io/schemas/1.4.0", attribute.String("team", "option"))
	variables := []string{"OTEL_SERVICE_NAME", `"shop"`, "OTEL_RESOURCE_ATTRIBUTES", `"service.name=lost, team=lost, zone=a%2Cb, service.instance.id="`}
	p, replica := fromEnv(t, variables, otelmetrics.WithResource(theirs)), fromEnv(t, variables, otelmetrics.WithServiceName("named"))
	value := func(p *otelmetrics.Provider, k attribute.Key) string {
		v, _ := must(p.Collect(t.Context())).Resource.Set().Value(k)
		return v.AsString()
	}
	got := fmt.Sprintln(value(p, "service.name"), value(p, "team"), value(p, "zone"), value(p, "telemetry.sdk.language"), value(replica, "service.name"))
	if got != "shop option a,b go named\n" || p.Resource().SchemaURL() != theirs.SchemaURL() || p.Resource().Len() != 10 {
		t.Errorf("%sin %v", got, p.Resource())
	}
	if id := value(p, "service.instance.id"); id == "" || id == value(replica, "service.instance.id") {
		t.Errorf("both replicas have the instance ID %q", id)
	}
}

func TestTheOTLPVariablesReachTheWire(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		p := fromEnv(t, []string{
			endpointVar, "http://user:pass@" + receiver.Addr, protocolVar, receiver.Protocol(),
			otlpVar + "HEADERS", `"X-Tenant=a%20b, x-key=lost"`, otlpVar + "COMPRESSION", "GZip", otlpVar + "TIMEOUT", "30s",
			otlpVar + "METRICS_TEMPORALITY_PREFERENCE", "'Delta'",
			otlpVar + "METRICS_DEFAULT_HISTOGRAM_AGGREGATION", "BASE2_EXPONENTIAL_BUCKET_HISTOGRAM",
			"OTEL_METRIC_EXPORT_INTERVAL", "10ms",
		}, otelmetrics.WithOTLPHeaders(map[string]string{"X-Key": "option"}))
		scopeOn(p).Histogram(plain("wait")).Record(1)
		eventually(t, "a periodic push has the histogram", func() bool { return len(receiver.Metrics("wait")) > 0 })
		r := receiver.Requests()[0]
		if got := fmt.Sprint(r.Header["X-Tenant"], r.Header["X-Key"], r.Header["Authorization"], r.Gzip); got != "[a b] [option] [Basic dXNlcjpwYXNz] true" {
			t.Errorf("headers and compression: %s", got)
		}
		if m := receiver.Metrics("wait")[0]; m.GetExponentialHistogram().GetAggregationTemporality() != metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA {
			t.Errorf("pushed %v", m)
		}
	})
}

func TestTimeoutsAndExemplarFiltersAreHonoured(t *testing.T) {
	for filter, want := range map[string]int{"always_off": 0, "Trace_Based": 1, "ALWAYS_ON": 2} {
		synctest.Test(t, func(t *testing.T) {
			hangs := &testkit.Exporter{Before: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }}
			p := fromEnv(t, []string{"OTEL_METRICS_EXEMPLAR_FILTER", filter, "OTEL_METRIC_EXPORT_TIMEOUT", "700"}, otelmetrics.WithExporter(hangs))
			histogram := scopeOn(p).Histogram(plain("wait"))
			histogram.Record(1)
			histogram.RecordContext(sampled(t.Context()), 100)
			if got := testkit.Find(must(p.Collect(t.Context())), "wait").(metricdata.Histogram[float64]).DataPoints[0].Exemplars; len(got) != want {
				t.Errorf("%s kept %d exemplars", filter, len(got))
			}
			if start := time.Now(); p.ForceFlush(t.Context()) == nil || time.Since(start) != 700*time.Millisecond {
				t.Errorf("the export ended after %v", time.Since(start))
			}
		})
	}
}

func TestBadSettingsAreErrorsThatNameThem(t *testing.T) {
	receiver := otlptest.Start(t, otlptest.GRPC, nil)
	for name, value := range map[string]string{
		"OTEL_SDK_DISABLED": "yes", "OTEL_METRICS_EXPORTER": "otlp,statsd", "OTEL_METRIC_EXPORT_INTERVAL": "0",
		"OTEL_METRIC_EXPORT_TIMEOUT": "1 minute", "OTEL_RESOURCE_ATTRIBUTES": "team", "OTEL_METRICS_EXEMPLAR_FILTER": "some",
		otlpVar + "METRICS_TEMPORALITY_PREFERENCE": "both", otlpVar + "METRICS_DEFAULT_HISTOGRAM_AGGREGATION": "native", protocolVar: "thrift",
		"OTEL_METRIC_EXPORT_MAX_BATCH_SIZE": "many",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			if _, err := otelmetrics.New(t.Context(), otelmetrics.WithOTLP(receiver.Addr)); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("got %v", err)
			}
		})
	}
	for name, option := range map[string]otelmetrics.Option{
		"WithOTLP": otelmetrics.WithOTLP("tcp://127.0.0.1:1"), "WithInterval": otelmetrics.WithInterval(0),
		"WithExporter": otelmetrics.WithExporter(nil), "WithProducer": otelmetrics.WithProducer(nil), "WithView": otelmetrics.WithView(nil),
		"WithSeriesLimit": otelmetrics.WithSeriesLimit(0), "WithCallbackTimeout": otelmetrics.WithCallbackTimeout(-1),
		"WithPrometheusAddr": otelmetrics.WithPrometheusAddr("9464"), "WithOTLPMaxRequestBytes": otelmetrics.WithOTLPMaxRequestBytes(1),
		"WithOTLPMaxRequestPoints": otelmetrics.WithOTLPMaxRequestPoints(0), "WithOTLPHeadersFunc": otelmetrics.WithOTLPHeadersFunc(nil),
		"WithPrometheusRegisterer": otelmetrics.WithPrometheusRegisterer(nil),
	} {
		if _, err := otelmetrics.New(t.Context(), option); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestSettingsWithNoEffectAreReported(t *testing.T) {
	reported := testkit.CaptureErrors(t)
	fromEnv(t, []string{otlpVar + "HEADERS", "k=v", "OTEL_EXPORTER_PROMETHEUS_PORT", "9000", "OTEL_CONFIG_FILE", "otel.yaml"})
	assertContains(t, strings.Join(reported.Containing(""), "\n"), otlpVar+"HEADERS", "OTEL_EXPORTER_PROMETHEUS_PORT", "OTEL_CONFIG_FILE")
}

func TestSecretsStayOutOfErrorsLogsAndMetrics(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		reported := testkit.CaptureErrors(t)
		receiver.SetAnswer(func(_ context.Context, r otlptest.Request) (*partial, error) {
			return nil, status.Errorf(codes.Unauthenticated, "refused %s, hunter2 and %s", r.Header.Get("Authorization"), r.Header.Get("X-Key")[7:])
		})
		p := fromEnv(t, []string{
			endpointVar, "http://user:hunter2@" + receiver.Addr, protocolVar, receiver.Protocol(), otlpVar + "HEADERS", "x-key=Bearer swordfish",
		}, otelmetrics.WithInterval(5*time.Millisecond))
		eventually(t, "a failure is logged", func() bool { return len(reported.Containing("refused")) > 0 })
		said := fmt.Sprint(p.ForceFlush(t.Context()), p.Shutdown(t.Context()), reported.Containing(""), scrape(t, p.Handler()).Body)
		for _, secret := range []string{"hunter2", "swordfish", "dXNlcjpodW50ZXIy"} {
			if strings.Contains(said, secret) {
				t.Errorf("%s is in: %s", secret, said)
			}
		}
	})
}

func TestTLSAndMutualTLS(t *testing.T) {
	server, client, stranger := otlptest.NewIdentity(t), otlptest.NewIdentity(t), otlptest.NewIdentity(t)
	oneWay := &tls.Config{Certificates: []tls.Certificate{server.Certificate}}
	mutual := &tls.Config{Certificates: oneWay.Certificates, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: client.Pool}
	trust := []string{otlpVar + "CERTIFICATE", server.CertFile}
	for name, c := range map[string]struct {
		receiver  *tls.Config
		variables []string
		option    *tls.Config
		arrives   bool
	}{
		"trusted":          {receiver: oneWay, variables: trust, arrives: true},
		"untrusted":        {receiver: oneWay, variables: []string{otlpVar + "CERTIFICATE", stranger.CertFile}},
		"never downgraded": {variables: []string{otlpVar + "INSECURE", "true"}},
		"no client cert":   {receiver: mutual, variables: trust},
		"mutual": {receiver: mutual, arrives: true, variables: []string{
			trust[0], `"` + server.CertFile + `"`, otlpVar + "CLIENT_CERTIFICATE", client.CertFile, otlpVar + "METRICS_CLIENT_KEY", client.KeyFile,
		}},
		"mutual by option": {receiver: mutual, arrives: true, option: &tls.Config{RootCAs: server.Pool, Certificates: []tls.Certificate{client.Certificate}}},
	} {
		for _, protocol := range []string{otlptest.GRPC, otlptest.HTTP} {
			t.Run(name+"/"+protocol[:4], func(t *testing.T) {
				receiver := otlptest.Start(t, protocol, c.receiver)
				p := fromEnv(t, append([]string{endpointVar, "https://" + receiver.Addr, protocolVar, protocol}, c.variables...),
					otelmetrics.WithOTLPTLS(c.option), otelmetrics.WithInterval(50*time.Millisecond))
				patience := map[bool]time.Duration{true: time.Minute, false: 300 * time.Millisecond}[c.arrives]
				if err := p.Shutdown(deadline(t, patience)); err == nil != c.arrives || len(receiver.Requests()) > 0 != c.arrives {
					t.Errorf("%d requests arrived: %v", len(receiver.Requests()), err)
				}
			})
		}
	}
}
