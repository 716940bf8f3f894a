package alerts_test

import (
	"context"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// assertShares checks which share of a metric's measurements so far are failures, and that none is slow.
func assertShares(t *testing.T, p *metrictest.Provider, m semconv.Metric, failed float64) {
	t.Helper()
	monitor, err := health.New(p, health.WithoutAlerts(), health.WithRules(
		health.Rule{Name: "Failed", When: health.Ratio(health.Failures(m), health.Rate(m)).Over(-1)},
		health.Rule{Name: "Slow", When: health.Ratio(health.Above(10, m), health.Rate(m)).Over(-1)}))
	if err != nil {
		t.Fatal(err)
	}
	defer monitor.Close()
	got := map[string]float64{}
	for _, a := range monitor.Alerts() {
		got[a.Name] = a.Value
	}
	if want := map[string]float64{"Failed": failed, "Slow": 0}; !maps.Equal(got, want) || len(monitor.Advice()) > 0 {
		t.Errorf("%s: %v with %+v, want %v", m.Name, got, monitor.Advice(), want)
	}
}

func TestFailuresAndAboveReadWhatTheHTTPLibrariesRecord(t *testing.T) {
	t.Parallel()
	weir, otel := metrictest.New(t), metrictest.New(t)
	left := make(chan context.CancelFunc, 1)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
			w.WriteHeader(code)
			return
		}
		(<-left)()
		<-r.Context().Done()
	})
	server := httptest.NewServer(otelhttp.NewHandler(httpmetrics.Handler(handler, httpmetrics.WithMeterProvider(weir)), "api", otelhttp.WithMeterProvider(otel)))
	client := &http.Client{Timeout: time.Minute, Transport: otelhttp.NewTransport(
		httpmetrics.Transport(server.Client().Transport, httpmetrics.WithMeterProvider(weir)), otelhttp.WithMeterProvider(otel))}
	for _, path := range []string{"/200", "/404", "/503", "/leave"} {
		ctx, cancel := context.WithCancel(t.Context())
		if path == "/leave" {
			left <- cancel
		}
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+path, nil)
		if response, err := client.Do(request); err == nil {
			_ = response.Body.Close()
		}
		cancel()
	}
	server.Close() // which waits for the handlers
	assertShares(t, weir, semconv.HTTPServerRequestDuration, 0.25)
	assertShares(t, weir, semconv.HTTPClientRequestDuration, 0.25)
	assertShares(t, otel, semconv.HTTPServerRequestDuration, 0.25)
	// otelhttp's client has the same error.type for a canceled request as for many that fail.
	assertShares(t, otel, semconv.HTTPClientRequestDuration, 0.5)
}

func TestFailuresAndAboveReadWhatOtelgrpcRecords(t *testing.T) {
	t.Parallel()
	p := metrictest.New(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	answers := make(chan codes.Code, 1)
	server := grpc.NewServer(grpc.StatsHandler(otelgrpc.NewServerHandler(otelgrpc.WithMeterProvider(p))),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			if code := <-answers; code != codes.OK {
				return status.Error(code, "no")
			}
			return stream.SendMsg(&emptypb.Empty{})
		}))
	go server.Serve(listener) //nolint:errcheck // the calls below fail if it does
	conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStatsHandler(otelgrpc.NewClientHandler(otelgrpc.WithMeterProvider(p))))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for _, code := range []codes.Code{codes.OK, codes.Canceled, codes.NotFound, codes.Internal} {
		answers <- code
		if err := conn.Invoke(t.Context(), "/shop.Shop/Pay", &emptypb.Empty{}, &emptypb.Empty{}); status.Code(err) != code {
			t.Errorf("%v, want %v", err, code)
		}
	}
	server.GracefulStop()
	// NOT_FOUND is a failure for the client alone.
	assertShares(t, p, semconv.RPCServerCallDuration, 0.25)
	assertShares(t, p, semconv.RPCClientCallDuration, 0.5)
}
