package spool_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"

	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/boltqueue"
	"github.com/weir/weir/otelmetrics/spool"
)

var must, wantError = brokertest.Must, brokertest.WantError

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// hang is a status for which the backend never answers.
const hang = -1

type backend struct {
	endpoint string
	status   atomic.Int64

	mu       sync.Mutex
	values   []int64
	header   http.Header
	requests int
}

func newBackend(t *testing.T, status int64) *backend {
	b := new(backend)
	b.status.Store(status)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, err := io.ReadAll(r.Body)
		if err != nil {
			return // the sender was killed
		}
		status := b.status.Load()
		if bytes.Contains(request, []byte(otlp.BlankScope)) && (status == http.StatusOK || status == http.StatusBadRequest) {
			return // a backend that refuses the data but takes a blank makes a dead letter
		}
		switch status {
		case hang:
			<-r.Context().Done()
		case http.StatusOK:
			b.mu.Lock()
			defer b.mu.Unlock()
			b.requests++
			b.values, b.header = append(b.values, brokertest.Values(t, request)...), r.Header
		default:
			w.WriteHeader(int(status))
		}
	}))
	t.Cleanup(server.Close)
	b.endpoint = server.URL + "/v1/metrics"
	return b
}

func (b *backend) want(t *testing.T, values ...int64) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	brokertest.Equal(t, "delivered", b.values, values)
}

func open(t *testing.T, dir, endpoint string, opts ...spool.Option) *spool.Exporter {
	t.Helper()
	e, err := spool.New(t.Context(), dir, endpoint, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, e.Shutdown(t.Context())) })
	return e
}

// sample is the same export for the same arguments.
func sample(value int64, padding int) *metricdata.ResourceMetrics {
	return brokertest.Gauges("shop", "level", time.Unix(1_800_000_000+value, 0), padding, value)
}

func export(t *testing.T, e *spool.Exporter, values ...int64) {
	t.Helper()
	for _, value := range values {
		must(t, e.Export(t.Context(), brokertest.Gauges("shop", "level", time.Now(), 0, value)))
	}
}

func TestTheNextRunDeliversWhatThisOneCouldNot(t *testing.T) {
	logged, dir, b := testkit.CaptureErrors(t), filepath.Join(t.TempDir(), "new", "folder"), newBackend(t, http.StatusUnauthorized)
	first := open(t, dir, b.endpoint)
	export(t, first, 1, 2, 3)
	must(t, first.ForceFlush(t.Context()))
	must(t, first.Shutdown(t.Context()))
	brokertest.Equal(t, "reports", len(logged.Containing("for the next run")), 1)
	if err := first.Export(t.Context(), brokertest.Gauges("shop", "level", time.Now(), 0, 9)); !errors.Is(err, sdkmetric.ErrExporterShutdown) {
		t.Errorf("Export after Shutdown: %v", err)
	}

	b.status.Store(http.StatusOK)
	second := open(t, dir, b.endpoint)
	export(t, second, 4)
	signalled, cancel := context.WithCancel(t.Context())
	cancel()
	must(t, second.Shutdown(signalled))
	must(t, open(t, dir, b.endpoint).Shutdown(t.Context()))
	b.want(t, 1, 2, 3, 4)
}

func TestShutdownFreesTheFolderWhenItsDeadlinePasses(t *testing.T) {
	dir, b := t.TempDir(), newBackend(t, hang)
	e := open(t, dir, b.endpoint)
	export(t, e, 1)
	_, err := spool.New(t.Context(), dir, b.endpoint)
	wantError(t, err, "spool: ", dir, "in use")

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := e.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the deadline", err)
	}
	b = newBackend(t, http.StatusOK)
	must(t, open(t, dir, b.endpoint).Shutdown(t.Context()))
	b.want(t, 1)
}

func TestTheVariablesApply(t *testing.T) {
	b := newBackend(t, http.StatusOK)
	t.Setenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", ` "`+b.endpoint+`" `)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "tenant=a")
	e := open(t, t.TempDir(), "", spool.WithOTLPHeaders(map[string]string{"Key": "b"}), nil)
	export(t, e, 1)
	must(t, e.Shutdown(t.Context()))
	b.want(t, 1)
	brokertest.Equal(t, "headers", b.header.Get("Tenant")+b.header.Get("Key"), "ab")
}

func TestABacklogGoesOutWithTheTokenAndTheLimitOfTheRunThatDeliversIt(t *testing.T) {
	testkit.CaptureErrors(t)
	dir, b := t.TempDir(), newBackend(t, http.StatusServiceUnavailable)
	first := open(t, dir, b.endpoint)
	must(t, first.Export(t.Context(), brokertest.Gauges("shop", "level", time.Now(), 0, 1, 2, 3, 4)))
	finish(t, first)

	b.status.Store(http.StatusOK)
	var tokens atomic.Int64
	finish(t, open(t, dir, b.endpoint, spool.WithOTLPMaxRequestPoints(2), spool.WithOTLPHeaders(map[string]string{"Token": "fixed"}),
		spool.WithOTLPHeadersFunc(func(context.Context) (map[string]string, error) {
			return map[string]string{"Token": strconv.FormatInt(tokens.Add(1), 10)}, nil
		})))
	b.want(t, 1, 2, 3, 4)
	brokertest.Equal(t, "requests", b.requests, 2)
	brokertest.Equal(t, "the last token", b.header.Get("Token"), "2")
}

func TestDisabledDoesNothingWhateverElseIsWrong(t *testing.T) {
	t.Setenv("OTEL_SDK_DISABLED", "true")
	e := open(t, "", "ftp://")
	export(t, e, 1)
	must(t, e.ForceFlush(t.Context()))
	brokertest.Equal(t, "stats", e.Stats(), spool.Stats{})
}

func TestABadSettingIsNamedAndLeavesTheFolderFree(t *testing.T) {
	dir, b := t.TempDir(), newBackend(t, http.StatusOK)
	for want, opt := range map[string]spool.Option{
		"WithMaxBytes": spool.WithMaxBytes(-1), "at least 4096": spool.WithOTLPMaxRequestBytes(1), "WithOTLPProtocol": spool.WithOTLPProtocol("udp"),
		"WithOTLPHeadersFunc": spool.WithOTLPHeadersFunc(nil), "WithOTLPMaxRequestPoints": spool.WithOTLPMaxRequestPoints(-1),
	} {
		_, err := spool.New(t.Context(), dir, b.endpoint, opt)
		wantError(t, err, "spool: ", want)
	}
	must(t, open(t, dir, b.endpoint).Shutdown(t.Context()))
}

func TestItsMetricsMoveToTheProviderThatItServes(t *testing.T) {
	testkit.CaptureErrors(t)
	before, b := metrictest.New(t), newBackend(t, http.StatusBadRequest)
	e := open(t, t.TempDir(), b.endpoint, spool.WithMeterProvider(before), spool.WithAttributes(attribute.String("spool", "a")))
	export(t, e, 1)
	for e.Stats().Delivery.Position == 0 {
		must(t, e.ForceFlush(t.Context()))
	}
	b.status.Store(http.StatusOK)

	served := metrictest.New(t, otelmetrics.WithExporter(e))
	e.SetMeterProvider(served)
	e.SetMeterProvider(served)
	before.AssertAbsent("weir.queue.usage")
	served.AssertCounter("weir.queue.published", 1, attribute.String("spool", "a"))
	served.AssertCounter("weir.processor.dead_letters", 1, attribute.String("spool", "a"))
	for e.Stats().Delivery.Messages == 0 {
		must(t, served.ForceFlush(t.Context()))
	}
	served.AssertGauge("weir.queue.limit", 256<<20)
	brokertest.Equal(t, "series of write durations", len(served.Series("weir.processor.write.duration")), 1)
}

func TestShutdownDeliversAfterTheJobsDeadline(t *testing.T) {
	b := newBackend(t, http.StatusServiceUnavailable)
	testkit.CaptureErrors(t)
	e := open(t, t.TempDir(), b.endpoint)
	export(t, e, 1)
	must(t, e.ForceFlush(t.Context()))
	b.status.Store(http.StatusOK)
	timedOut, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	must(t, e.Shutdown(timedOut))
	b.want(t, 1)
}

func TestBesideASpoolOrAQueueTheEndpointVariableStartsNoPush(t *testing.T) {
	receiver := otlptest.Start(t, otlptest.GRPC, nil)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.Addr)
	t.Setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta")
	run := func(name string, e sdkmetric.Exporter) int64 {
		p, err := otelmetrics.New(t.Context(), otelmetrics.WithExporter(e))
		must(t, err)
		orders, err := p.Meter("shop").Int64Counter(name)
		must(t, err)
		orders.Add(t.Context(), 3)
		must(t, p.Shutdown(t.Context()))
		return receiver.Total(name)
	}
	q, err := boltqueue.Open(filepath.Join(t.TempDir(), "queue"))
	must(t, err)
	defer q.Close()
	toQueue, err := queue.NewExporter(t.Context(), q)
	must(t, err)
	brokertest.Equal(t, "beside a spool", run("spooled", open(t, t.TempDir(), "")), 3)
	brokertest.Equal(t, "beside a queue", run("queued", toQueue), 0)
	brokertest.Equal(t, "beside another exporter", run("other", new(testkit.Exporter)), 3)
	t.Setenv("OTEL_METRICS_EXPORTER", "otlp")
	brokertest.Equal(t, "when it is asked for", run("both", open(t, t.TempDir(), "")), 6)
}

func TestTheProviderOfASpoolShowsItsDrops(t *testing.T) {
	testkit.CaptureErrors(t)
	b := newBackend(t, http.StatusServiceUnavailable)
	e := open(t, t.TempDir(), b.endpoint, spool.WithMaxBytes(64<<10))
	p := metrictest.New(t, otelmetrics.WithExporter(e), otelmetrics.WithInterval(time.Hour))
	for i := int64(0); e.Stats().Queue.Dropped == 0; i++ {
		must(t, e.Export(t.Context(), sample(i, 3000)))
	}
	p.AssertCounter("weir.queue.dropped", float64(e.Stats().Queue.Dropped))

	chosen := metrictest.New(t)
	metrictest.New(t, otelmetrics.WithExporter(open(t, t.TempDir(), b.endpoint, spool.WithMeterProvider(chosen))))
	chosen.AssertGauge("weir.queue.limit", 256<<20)
}
