// Package grpccalls_test sends real calls through grpcmetrics and contrib's otelgrpc.
package grpccalls_test

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics/grpcmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

var served, sent = semconv.RPCServerCallDuration.Name, semconv.RPCClientCallDuration.Name

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// service answers each kind of call with the status that the request asks for.
type service struct {
	testpb.UnimplementedTestServiceServer
}

func asked(s *testpb.EchoStatus) error { return status.Error(codes.Code(s.GetCode()), "as asked") } //nolint:gosec // the codes are small

func (service) UnaryCall(_ context.Context, r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	return new(testpb.SimpleResponse), asked(r.GetResponseStatus())
}

// EmptyCall stands for a method whose dependency hangs.
func (service) EmptyCall(ctx context.Context, _ *testpb.Empty) (*testpb.Empty, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func (service) StreamingOutputCall(r *testpb.StreamingOutputCallRequest, stream testpb.TestService_StreamingOutputCallServer) error {
	if err := stream.Send(new(testpb.StreamingOutputCallResponse)); err != nil {
		return err
	}
	return asked(r.GetResponseStatus())
}

func (service) StreamingInputCall(stream testpb.TestService_StreamingInputCallServer) error {
	if err := drain(stream.Recv); err != nil {
		return err
	}
	return errors.New("an error with no status")
}

func (s service) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	r, err := stream.Recv()
	if err != nil {
		return err
	}
	return s.StreamingOutputCall(r, stream)
}

func drain[M any](receive func() (M, error)) error {
	for {
		if _, err := receive(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// connect returns a client of a new server, and a function that waits until the server has recorded every call.
func connect(t *testing.T, onServer, onClient []stats.Handler) (client testpb.TestServiceClient, finish func()) {
	t.Helper()
	serverOptions := []grpc.ServerOption{grpc.WaitForHandlers(true)}
	for _, handler := range onServer {
		serverOptions = append(serverOptions, grpc.StatsHandler(handler))
	}
	server := grpc.NewServer(serverOptions...)
	testpb.RegisterTestServiceServer(server, service{})
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	dialOptions := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	for _, handler := range onClient {
		dialOptions = append(dialOptions, grpc.WithStatsHandler(handler))
	}
	conn, err := grpc.NewClient(listener.Addr().String(), dialOptions...)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return testpb.NewTestServiceClient(conn), server.GracefulStop
}

func pointsOf(rm metricdata.ResourceMetrics, metric string) []metricdata.HistogramDataPoint[float64] {
	histogram, _ := testkit.Find(rm, metric).(metricdata.Histogram[float64])
	return histogram.DataPoints
}

type measured struct {
	Count uint64
	Sum   time.Duration
}

// byAttributes keeps the type of each value in its keys.
func byAttributes(t *testing.T, rm metricdata.ResourceMetrics, metric string) map[string]measured {
	t.Helper()
	all := map[string]measured{}
	for _, point := range pointsOf(rm, metric) {
		key, err := point.Attributes.MarshalJSON()
		check(t, err)
		all[string(key)] = measured{point.Count, time.Duration(point.Sum * 1e9)}
	}
	return all
}

func TestEveryKindOfCallAndStatusGivesTheSeriesOfOtelgrpc(t *testing.T) {
	t.Parallel()
	ctx, p, reader := t.Context(), metrictest.New(t), sdkmetric.NewManualReader()
	ours, theirs := grpcmetrics.WithMeterProvider(p), otelgrpc.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	client, finish := connect(t,
		[]stats.Handler{grpcmetrics.ServerHandler(ours), otelgrpc.NewServerHandler(theirs)},
		[]stats.Handler{grpcmetrics.ClientHandler(ours), otelgrpc.NewClientHandler(theirs)})

	const statuses = 17
	for code := range int32(statuses) {
		ask := &testpb.EchoStatus{Code: code}
		_, _ = client.UnaryCall(ctx, &testpb.SimpleRequest{ResponseStatus: ask})
		download, err := client.StreamingOutputCall(ctx, &testpb.StreamingOutputCallRequest{ResponseStatus: ask})
		check(t, err)
		_ = drain(download.Recv)
		chat, err := client.FullDuplexCall(ctx)
		check(t, err)
		check(t, chat.Send(&testpb.StreamingOutputCallRequest{ResponseStatus: ask}))
		_ = drain(chat.Recv)
		upload, err := client.StreamingInputCall(ctx)
		check(t, err)
		_, _ = upload.CloseAndRecv()
	}
	finish()

	var stock metricdata.ResourceMetrics
	check(t, reader.Collect(ctx, &stock))
	weir, err := p.Collect(ctx)
	check(t, err)
	sameTime := cmp.Comparer(func(a, b time.Duration) bool { return (a - b).Abs() < time.Microsecond })
	for _, metric := range []string{served, sent} {
		want := byAttributes(t, stock, metric)
		if len(want) != 3*statuses+1 {
			t.Errorf("otelgrpc has %d series of %s", len(want), metric)
		}
		if diff := cmp.Diff(want, byAttributes(t, weir, metric), sameTime); diff != "" {
			t.Errorf("%s, -otelgrpc +grpcmetrics:\n%s", metric, diff)
		}
	}
}

func TestASampledSpanIsTheExemplarWhicheverHandlerComesFirst(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		sampler   sdktrace.Sampler
		reversed  bool
		exemplars int
	}{{sdktrace.AlwaysSample(), false, 1}, {sdktrace.AlwaysSample(), true, 1}, {sdktrace.NeverSample(), false, 0}} {
		p, spans := metrictest.New(t), tracetest.NewSpanRecorder()
		tracing := []otelgrpc.Option{
			otelgrpc.WithMeterProvider(noop.NewMeterProvider()),
			otelgrpc.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSampler(test.sampler), sdktrace.WithSpanProcessor(spans))),
		}
		onServer := []stats.Handler{otelgrpc.NewServerHandler(tracing...), grpcmetrics.ServerHandler(grpcmetrics.WithMeterProvider(p))}
		onClient := []stats.Handler{otelgrpc.NewClientHandler(tracing...), grpcmetrics.ClientHandler(grpcmetrics.WithMeterProvider(p))}
		if test.reversed {
			slices.Reverse(onServer)
			slices.Reverse(onClient)
		}
		client, finish := connect(t, onServer, onClient)
		_, err := client.UnaryCall(t.Context(), new(testpb.SimpleRequest))
		check(t, err)
		finish()

		collected, err := p.Collect(t.Context())
		check(t, err)
		for metric, kind := range map[string]string{served: "server", sent: "client"} {
			var got, want [][]byte
			for _, exemplar := range pointsOf(collected, metric)[0].Exemplars {
				got = append(got, exemplar.SpanID)
			}
			for _, span := range spans.Ended() {
				if id := span.SpanContext().SpanID(); span.SpanKind().String() == kind {
					want = append(want, id[:])
				}
			}
			if len(got) != test.exemplars || !cmp.Equal(got, want) {
				t.Errorf("%+v: %s has the exemplars %x, want %x", test, metric, got, want)
			}
		}
	}
}

func TestAServerThatHangsHasFailures(t *testing.T) {
	t.Parallel()
	p := metrictest.New(t)
	client, finish := connect(t, []stats.Handler{grpcmetrics.ServerHandler(grpcmetrics.WithMeterProvider(p))}, nil)
	_, err := client.UnaryCall(t.Context(), new(testpb.SimpleRequest)) // to connect
	check(t, err)
	var callers sync.WaitGroup
	for i := range 20 {
		callers.Go(func() {
			time.Sleep(time.Duration(i) * 20 * time.Millisecond)
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer cancel()
			_, _ = client.EmptyCall(ctx, new(testpb.Empty))
		})
	}
	callers.Wait()
	finish()
	// A busy machine can delay a request by so much that its reset looks like a client that left.
	if failed := p.Series(served, semconv.ErrorTypeKey.String("DEADLINE_EXCEEDED")); len(failed) == 0 || failed[0].Count < 10 {
		t.Errorf("most calls did not fail: %v", p.Series(served))
	}
}
