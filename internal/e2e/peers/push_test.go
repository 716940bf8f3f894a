package peers_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/otelmetrics/spool"
)

const pushedSeries = 10_000

// The receivers decode no points, so that the time is the sender's.

func BenchmarkPushGRPC(b *testing.B) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if err := stream.RecvMsg(new(emptypb.Empty)); err != nil {
			return err
		}
		return stream.SendMsg(new(emptypb.Empty))
	}))
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	endpoint := "http://" + listener.Addr().String()
	benchmarkPush(b, func(*testing.B) otelmetrics.Option { return otelmetrics.WithOTLP(endpoint) }, func() sdkmetric.Exporter {
		return must(otlpmetricgrpc.New(b.Context(), otlpmetricgrpc.WithEndpointURL(endpoint)))
	})
}

func startHTTPReceiver(b *testing.B) (endpoint string, stock func() sdkmetric.Exporter) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	b.Cleanup(server.Close)
	endpoint = server.URL + "/v1/metrics"
	return endpoint, func() sdkmetric.Exporter {
		return must(otlpmetrichttp.New(b.Context(), otlpmetrichttp.WithEndpointURL(endpoint)))
	}
}

func BenchmarkPushHTTP(b *testing.B) {
	endpoint, stock := startHTTPReceiver(b)
	benchmarkPush(b, func(*testing.B) otelmetrics.Option { return otelmetrics.WithOTLP(endpoint) }, stock)
}

// BenchmarkPushSpool times the way into the spool, and not the delivery from there: the receiver
// is down. The folder is in memory, so that an fsync takes no time.
func BenchmarkPushSpool(b *testing.B) {
	testkit.CaptureErrors(b)
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer down.Close()
	_, stock := startHTTPReceiver(b)
	benchmarkPush(b, func(b *testing.B) otelmetrics.Option {
		dir, err := os.MkdirTemp("/dev/shm", "weir-spool-")
		if err != nil {
			b.Skip("there is no folder in memory:", err)
		}
		b.Cleanup(func() { _ = os.RemoveAll(dir) })
		return otelmetrics.WithExporter(storeOnly{must(spool.New(b.Context(), dir, down.URL+"/v1/metrics", spool.WithMaxBytes(64<<20)))})
	}, stock)
}

// storeOnly does not wait for the backend at a flush.
type storeOnly struct{ *spool.Exporter }

func (storeOnly) ForceFlush(context.Context) error { return nil }

// benchmarkPush times one collection and export of cumulative counters.
func benchmarkPush(b *testing.B, destination func(*testing.B) otelmetrics.Option, stock func() sdkmetric.Exporter) {
	flush := func(b *testing.B, forceFlush func(context.Context) error) {
		push := func() {
			if err := forceFlush(b.Context()); err != nil {
				b.Fatal(err)
			}
		}
		push() // the first also connects, and builds what later ones reuse
		runtime.GC()
		b.ReportAllocs()
		for b.Loop() {
			push()
		}
	}
	b.Run("weir", func(b *testing.B) {
		p := metrictest.New(b, destination(b), otelmetrics.WithInterval(time.Hour))
		requests := instrument.NewScope("bench", instrument.WithMeterProvider(p)).CounterVec(requestsMetric)
		for i := range pushedSeries {
			requests.With("/items/"+strconv.Itoa(i), "200").Add(1)
		}
		flush(b, p.ForceFlush)
	})
	b.Run("stock", func(b *testing.B) {
		p := sdkmetric.NewMeterProvider(sdkmetric.WithCardinalityLimit(0),
			sdkmetric.WithReader(sdkmetric.NewPeriodicReader(stock(), sdkmetric.WithInterval(time.Hour))))
		defer func() { _ = p.Shutdown(context.Background()) }() // the flushes have shown that it works
		requests := must(p.Meter("bench").Int64Counter(requestsMetric.Name))
		for i := range pushedSeries {
			requests.Add(b.Context(), 1, stockAttributes("/items/"+strconv.Itoa(i), "200"))
		}
		flush(b, p.ForceFlush)
	})
}
