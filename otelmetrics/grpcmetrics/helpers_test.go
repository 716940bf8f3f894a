package grpcmetrics_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weir/weir/otelmetrics/grpcmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

var served, sent = semconv.RPCServerCallDuration.Name, semconv.RPCClientCallDuration.Name

const healthCheck = grpc_health_v1.Health_Check_FullMethodName

// bubble runs a test on the fake clock, beside other tests.
func bubble(t *testing.T, test func(*testing.T, *metrictest.Provider)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, metrictest.New(t)) })
}

// serve starts a measured server with the health service, in memory.
func serve(t *testing.T, p *metrictest.Provider, opts ...grpc.ServerOption) *bufconn.Listener {
	t.Helper()
	server := grpc.NewServer(append(opts, grpc.StatsHandler(grpcmetrics.ServerHandler(grpcmetrics.WithMeterProvider(p))))...)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener := bufconn.Listen(1 << 16)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener
}

// dial returns a measured connection to the listener, under the name shop.test:443.
func dial(t *testing.T, p *metrictest.Provider, listener *bufconn.Listener, opts ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///shop.test:443", append(opts,
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStatsHandler(grpcmetrics.ClientHandler(grpcmetrics.WithMeterProvider(p))))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// anyMethod serves each unknown method with f, once the client has sent everything.
func anyMethod(f func(grpc.ServerStream) error) grpc.ServerOption {
	return grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		for {
			if err := stream.RecvMsg(new(emptypb.Empty)); errors.Is(err, io.EOF) {
				return f(stream)
			} else if err != nil {
				return err
			}
		}
	})
}

// answerWithCode takes a second to answer "/code/5" with the code 5, and a method of another name with OK.
var answerWithCode = anyMethod(func(stream grpc.ServerStream) error {
	time.Sleep(time.Second)
	method, _ := grpc.MethodFromServerStream(stream)
	if code, _ := strconv.ParseUint(strings.TrimPrefix(method, "/code/"), 10, 32); code != 0 {
		return status.Error(codes.Code(code), "as asked")
	}
	return stream.SendMsg(new(emptypb.Empty))
})

// invoke returns when both sides have recorded the call.
func invoke(ctx context.Context, conn *grpc.ClientConn, method string, opts ...grpc.CallOption) codes.Code {
	defer synctest.Wait()
	return status.Code(conn.Invoke(ctx, method, new(emptypb.Empty), new(emptypb.Empty), opts...))
}

// calls has the count of each series, by its method, status, error type, address and port.
type calls map[string]uint64

func assertCalls(t *testing.T, p *metrictest.Provider, metric string, want calls) {
	t.Helper()
	got := calls{}
	for _, series := range p.Series(metric, attribute.String("rpc.system.name", "grpc")) {
		var values []string
		for _, key := range []attribute.Key{"rpc.method", "rpc.status_code", "error.type", "server.address", "server.port"} {
			if value, ok := series.Attributes.Value(key); ok {
				values = append(values, fmt.Sprint(value.AsInterface()))
			}
		}
		got[strings.Join(values, " ")] += series.Count
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s, -want +got:\n%s", metric, diff)
	}
}
