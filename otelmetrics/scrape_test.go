package otelmetrics_test

import (
	"compress/gzip"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/instrumentation/runtime"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/internal/testkit/scrapetest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

func sampled(ctx context.Context) context.Context {
	return trace.ContextWithSpanContext(ctx, trace.NewSpanContext(
		trace.SpanContextConfig{TraceID: trace.TraceID{0xab}, SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled}))
}

func TestTheHandlerServesEachFormat(t *testing.T) {
	p := metrictest.New(t, otelmetrics.WithServiceName("shop"))
	scopeOn(p).Histogram(semconv.Metric{Name: "wait", Unit: "s"}).RecordContext(sampled(t.Context()), 0.3)
	assertContains(t, scrape(t, p.Handler()).Body.String(), "wait_seconds_sum", `service_name="shop"`)
	assertContains(t, scrape(t, p.Handler(), "Accept", "application/openmetrics-text").Body.String(), `trace_id="ab00`, "# EOF")
	for _, accept := range scrapetest.Formats {
		assertContains(t, scrape(t, p.Handler(), "Accept", accept).Header().Get("Content-Type"), accept)
		scrapetest.Families(t, p.Handler(), accept) // which expfmt's strict parsers must take
	}
	packed := scrape(t, p.Handler(), "Accept-Encoding", "gzip").Body
	assertContains(t, string(must(io.ReadAll(must(gzip.NewReader(packed))))), "wait_seconds_sum")
}

func TestInvalidUTF8FailsNeitherScrapeNorPush(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		p := pushingTo(t, receiver, otelmetrics.WithServiceName("shop\xff"), otelmetrics.WithView(
			sdkmetric.NewView(sdkmetric.Instrument{Name: "text.filtered"}, sdkmetric.Stream{AttributeFilter: attribute.NewAllowKeysFilter()})))
		meter := p.Meter("library\xff", metric.WithInstrumentationAttributes(key.String("\xff")))
		for _, value := range []string{"a\xff", "a\xfe"} {
			bad := metric.WithAttributes(key.String(value), attribute.StringSlice("list\xff", []string{value}))
			must(meter.Int64Counter("text.stock", metric.WithDescription("\xff"))).Add(t.Context(), 1, bad)
			must(meter.Float64Histogram("text.histogram")).Record(t.Context(), 1, bad)
			must(meter.Int64Counter("text.filtered")).Add(sampled(t.Context()), 1, bad)
			scopeOn(p).CounterVec(keyed("text.handle")).With(value).Add(1)
		}
		check(t, p.ForceFlush(t.Context()))
		if got := receiver.Total("text."); got != 8 {
			t.Errorf("%d of 8 measurements arrived", got)
		}
		assertContains(t, scrape(t, p.Handler()).Body.String(),
			"text_stock_total{k=\"a\uFFFD\"", "text_handle_total{k=\"a\uFFFD\"", "text_histogram_count", "target_info")
	})
}

func TestFiveThousandSeriesAreAllExportedAndTheLimitIsReported(t *testing.T) {
	reported, p := testkit.CaptureErrors(t), metrictest.New(t)
	stock, handle := must(p.Meter("library").Int64Gauge("stock")), scopeOn(p).GaugeVec(keyed("handle"))
	for _, c := range []struct{ tables, series, overflows int }{{5000, 5000, 0}, {10_003, 10_001, 1}} {
		for i := range c.tables {
			stock.Record(t.Context(), 1, metric.WithAttributes(key.Int(i)))
			handle.With(strconv.Itoa(i)).Set(1)
		}
		p.AssertCounter("weir.series.overflows", float64(2*c.overflows))
		rm := must(p.Collect(t.Context()))
		for name, got := range map[string]int{
			"stock":  len(testkit.Find(rm, "stock").(metricdata.Gauge[int64]).DataPoints),
			"handle": len(testkit.Find(rm, "handle").(metricdata.Gauge[float64]).DataPoints),
		} {
			if reports := reported.Containing(strconv.Quote(name)); got != c.series || len(reports) != c.overflows {
				t.Errorf("%d tables give %d series of %s, and the reports %q", c.tables, got, name, reports)
			}
		}
	}
}

func TestBoundsSuitTheUnit(t *testing.T) {
	p := metrictest.New(t)
	meter := p.Meter("library")
	must(meter.Float64Histogram("stock.wait", metric.WithUnit("s"))).Record(t.Context(), 1)
	must(meter.Int64Histogram("stock.size", metric.WithUnit("By"))).Record(t.Context(), 1)
	must(meter.Float64Histogram("own", metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(42))).Record(t.Context(), 1)
	scopeOn(p).Histogram(semconv.Metric{Name: "handle.wait", Unit: "s"}).Record(1)
	text := scrape(t, p.Handler()).Body.String()
	for series, bound := range map[string]string{
		"stock_wait_seconds": "0.025", "handle_wait_seconds": "0.025", "stock_size_bytes": "65536", "own_seconds": "42",
	} {
		if !slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool {
			return strings.HasPrefix(line, series+"_bucket") && strings.Contains(line, `le="`+bound+`"`)
		}) {
			t.Errorf("%s has no bound %s", series, bound)
		}
	}
}

func TestATakenPortIsAnErrorThatLeavesNothingRunning(t *testing.T) {
	receiver := otlptest.Start(t, otlptest.GRPC, nil)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	registry := prometheus.NewRegistry()
	_, err := otelmetrics.New(t.Context(), otelmetrics.WithOTLP(receiver.Addr), otelmetrics.WithPrometheusAddr(receiver.Addr),
		otelmetrics.WithPrometheusRegisterer(registry))
	if err == nil || !strings.Contains(err.Error(), "WithPrometheusAddr") || len(must(registry.Gather())) != 0 {
		t.Errorf("New gave %v", err)
	}
}

var update = flag.Bool("update", false, "rewrite testdata/prometheus-names.txt")

// Names are promised for good: the file may gain lines, and must never lose or change one.
func TestPrometheusNamesArePinned(t *testing.T) {
	p := metrictest.New(t)
	for _, m := range semconv.All() {
		m.Attributes, m.Description = slices.Concat(m.Identity, m.Attributes), ""
		for i := range m.Attributes {
			m.Attributes[i].Type, m.Attributes[i].Values = attribute.STRING, nil // so that "x" is a value of each
		}
		values := slices.Repeat([]string{"x"}, len(m.Attributes))
		switch scope := instrument.NewScope("golden", instrument.WithMeterProvider(p)); m.Kind {
		case semconv.KindCounter:
			scope.CounterVec(m).With(values...).Add(1)
		case semconv.KindUpDownCounter:
			scope.UpDownCounterVec(m).With(values...).Add(1)
		case semconv.KindGauge:
			scope.GaugeVec(m).With(values...).Set(1)
		case semconv.KindHistogram:
			scope.HistogramVec(m).With(values...).Record(1)
		}
	}
	var names []string
	for line := range strings.Lines(scrape(t, p.Handler()).Body.String()) {
		if series, _, _ := strings.Cut(line, " "); strings.Contains(series, `="golden"`) && strings.Count(series, `="x"`)+3 == strings.Count(series, "=") {
			names = append(names, strings.NewReplacer(`="x"`, "", `otel_scope_name="golden",otel_scope_schema_url="",otel_scope_version=""`, "…").Replace(series)+"\n")
		}
	}
	const golden = "testdata/prometheus-names.txt"
	if *update {
		check(t, os.WriteFile(golden, []byte(strings.Join(names, "")), 0o600))
	}
	want := slices.Collect(strings.Lines(strings.ReplaceAll(string(must(os.ReadFile(golden))), "\r", "")))
	if diff := cmp.Diff(want, names); diff != "" || len(names) < len(semconv.All()) {
		t.Errorf("%d names; -golden +scraped (add new ones with -update):\n%s", len(names), diff)
	}
}

func TestAServiceKeepsItsOneEndpoint(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(prometheus.NewCounter(prometheus.CounterOpts{Name: "legacy_total"}))
	theirs := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	for _, value := range []string{"first", "second"} { // a provider can follow one that was shut down
		p := metrictest.New(t, otelmetrics.WithPrometheusRegisterer(registry))
		scopeOn(p).CounterVec(keyed("orders")).With(value).Add(1)
		scopeOn(p).Gauge(plain("same.name")).Set(1)
		scopeOn(p).Gauge(plain("same_name")).Set(1) // one series too many for Prometheus
		for _, handler := range []http.Handler{theirs, p.Handler()} {
			assertContains(t, scrape(t, handler).Body.String(), "legacy_total 0", `orders_total{k="`+value, "target_info")
		}
		if _, err := otelmetrics.New(t.Context(), otelmetrics.WithPrometheusRegisterer(registry)); err == nil {
			t.Error("a second live provider joined the registry")
		}
		check(t, p.Shutdown(t.Context()))
	}
}

func TestAHistogramsAttributeNamedLEIsMovedAside(t *testing.T) {
	p := metrictest.New(t)
	must(p.Meter("library").Int64Histogram("wait")).Record(t.Context(), 1, metric.WithAttributes(attribute.String("le", "v")))
	assertContains(t, scrape(t, p.Handler()).Body.String(), `wait_bucket{exported_le="v"`)
}

func TestAHandleAndAPlainInstrumentOfOneNameAddUp(t *testing.T) {
	p := metrictest.New(t)
	scopeOn(p).Histogram(semconv.Metric{Name: "wait", Unit: "s"}).Record(1)
	must(p.Meter("test").Float64Histogram("wait", metric.WithUnit("s"))).Record(t.Context(), 2)
	assertContains(t, scrape(t, p.Handler()).Body.String(), `wait_seconds_sum{otel_scope_name="test",otel_scope_schema_url="",otel_scope_version=""} 3`)
}

func TestRuntimeMetricsAreOnAndNeverDoubled(t *testing.T) {
	p := fromEnv(t, nil)
	limit := func() int64 {
		return testkit.Sums([]metricdata.ResourceMetrics{must(p.Collect(t.Context()))}, "go.processor.limit")[0]
	}
	before := limit()
	check(t, runtime.Start(runtime.WithMeterProvider(p)))
	if after := limit(); before == 0 || after != before {
		t.Errorf("go.processor.limit is %d, and %d once the service starts the instrumentation too", before, after)
	}
}

// stalled is a client that has stopped reading.
type stalled struct {
	*httptest.ResponseRecorder
	release chan struct{}
}

func (s stalled) Write(p []byte) (int, error) { <-s.release; return s.ResponseRecorder.Write(p) }

func TestSlowClientsDelayNoOtherAndAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pushed, release := new(testkit.Exporter), make(chan struct{})
		p := metrictest.New(t, otelmetrics.WithExporter(pushed))
		var wg sync.WaitGroup
		stall := func() {
			wg.Go(func() {
				p.Handler().ServeHTTP(stalled{httptest.NewRecorder(), release}, httptest.NewRequest(http.MethodGet, "/", nil))
			})
			synctest.Wait()
		}
		for range 63 {
			stall()
		}
		start := time.Now()
		scrape(t, p.Handler())
		stall()
		if check(t, p.ForceFlush(t.Context())); time.Since(start) != 0 {
			t.Errorf("a scrape and a push took %v", time.Since(start))
		}
		refused := httptest.NewRecorder()
		if p.Handler().ServeHTTP(refused, httptest.NewRequest(http.MethodGet, "/", nil)); refused.Code != http.StatusServiceUnavailable {
			t.Errorf("scrape 65 got status %d", refused.Code)
		}
		close(release)
		wg.Wait()
	})
}

func TestTheListenerServesUntilShutdown(t *testing.T) {
	if addr := metrictest.New(t).PrometheusAddr(); addr != "" {
		t.Errorf("listening on %s unasked", addr)
	}
	p := metrictest.New(t, otelmetrics.WithPrometheusAddr("127.0.0.1:0"))
	conn := must(net.Dial("tcp", p.PrometheusAddr()))
	defer conn.Close()
	must(fmt.Fprint(conn, "GET /metrics HTTP/1.0\r\n\r\n"))
	assertContains(t, string(must(io.ReadAll(conn))), "200 OK", "target_info")
	check(t, p.Shutdown(t.Context()))
	check(t, must(net.Listen("tcp", p.PrometheusAddr())).Close())
}

func TestAnExponentialHistogramHasClassicBucketsInTextAndBothKindsInProtobuf(t *testing.T) {
	p := metrictest.New(t)
	wait := scopeOn(p).Histogram(semconv.Metric{Name: "wait", Buckets: []float64{0.5, 2.5}, Exponential: true})
	wait.RecordContext(sampled(t.Context()), 1.5)
	wait.Record(4)
	assertScraped(t, p.Handler(), "wait_bucket", values{`{le="0.5"}`: 0, `{le="2.5"}`: 1, `{le="+Inf"}`: 2})
	assertContains(t, scrape(t, p.Handler(), "Accept", scrapetest.OpenMetrics).Body.String(), `le="2.5"} 1 # {trace_id="ab00`)
	h := scrapedFamily(t, p.Handler(), "wait").GetMetric()[0].GetHistogram()
	if len(h.GetPositiveSpan()) == 0 || len(h.GetExemplars()) != 1 || h.GetBucket()[1].GetExemplar() == nil || h.GetSampleSum() != 5.5 {
		t.Errorf("got %v", h)
	}
}

func TestProtobufGivesEachSeriesItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		orders, waits := scopeOn(p).CounterVec(keyed("orders")), scopeOn(p).HistogramVec(keyed("wait"))
		var starts []time.Time
		for _, value := range []string{"a", "b"} {
			time.Sleep(time.Hour)
			starts = append(starts, time.Now())
			orders.With(value).Add(5)
			waits.With(value).Record(1)
		}
		time.Sleep(time.Minute)
		for i, want := range starts {
			counter := scrapedFamily(t, p.Handler(), "orders_total").GetMetric()[i].GetCounter().GetCreatedTimestamp().AsTime()
			histogram := scrapedFamily(t, p.Handler(), "wait").GetMetric()[i].GetHistogram().GetCreatedTimestamp().AsTime()
			if !counter.Equal(want) || !histogram.Equal(want) {
				t.Errorf("series made at %v start at %v and %v", want, counter, histogram)
			}
		}
	})
}

func TestAStalledScrapeHoldsUpNoNewSeriesAndKeepsItsOwnValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		orders := scopeOn(p).CounterVec(keyed("orders"))
		for i := range 2000 { // more than one write takes
			orders.With(strconv.Itoa(i)).Add(1)
		}
		want := scrape(t, p.Handler()).Body.String()
		slow := stalled{httptest.NewRecorder(), make(chan struct{})}
		go p.Handler().ServeHTTP(slow, httptest.NewRequest(http.MethodGet, "/", nil))
		synctest.Wait()
		for i := range 3000 {
			orders.With(strconv.Itoa(i)).Add(1)
		}
		assertContains(t, scrape(t, p.Handler()).Body.String(), `k="2999"`)
		close(slow.release)
		if synctest.Wait(); slow.Body.String() != want {
			t.Error("the stalled scrape has later values")
		}
	})
}
