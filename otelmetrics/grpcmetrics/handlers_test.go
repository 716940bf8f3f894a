package grpcmetrics_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics/grpcmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

func TestAFailureIsAlwaysTheClientsAndSometimesTheServers(t *testing.T) {
	bubble(t, func(t *testing.T, p *metrictest.Provider) {
		conn := dial(t, p, serve(t, p, answerWithCode))
		for _, method := range []string{healthCheck, "/code/5", "/code/13", "/code/17", "/code/2000000000"} {
			invoke(t.Context(), conn, method)
		}
		assertCalls(t, p, served, calls{
			"grpc.health.v1.Health/Check OK": 1, "code/5 NOT_FOUND": 1, "code/13 INTERNAL INTERNAL": 1,
			"code/17 UNKNOWN UNKNOWN": 1, "code/2000000000 UNKNOWN UNKNOWN": 1,
		})
		assertCalls(t, p, sent, calls{
			"grpc.health.v1.Health/Check OK shop.test 443": 1, "code/5 NOT_FOUND NOT_FOUND shop.test 443": 1,
			"code/13 INTERNAL INTERNAL shop.test 443": 1, "code/17 UNKNOWN UNKNOWN shop.test 443": 1,
			"code/2000000000 UNKNOWN UNKNOWN shop.test 443": 1,
		})
		p.AssertHistogram(served, 5, 4)
		p.AssertHistogram(sent, 5, 4, attribute.Int("server.port", 443))
		testkit.AssertEmitsExactly(t, p, grpcmetrics.ScopeName, "rpc.")
	})
}

func TestAStreamIsOneMeasurementOfItsWholeLife(t *testing.T) {
	bubble(t, func(t *testing.T, p *metrictest.Provider) {
		conn := dial(t, p, serve(t, p, answerWithCode))
		stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/shop/Chat")
		for i := 0; i < 3 && err == nil; i++ {
			time.Sleep(time.Minute)
			err = stream.SendMsg(new(emptypb.Empty))
		}
		p.AssertAbsent(served)
		if err == nil {
			err = stream.CloseSend()
		}
		for err == nil {
			err = stream.RecvMsg(new(emptypb.Empty))
		}
		if !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		synctest.Wait()
		p.AssertHistogram(served, 1, 181, semconv.RPCStatusCodeKey.String("OK"))
		p.AssertHistogram(sent, 1, 181, semconv.RPCStatusCodeKey.String("OK"))
	})
}

func TestAMethodThatTheServerLacksIsAFailureWithNoName(t *testing.T) {
	bubble(t, func(t *testing.T, p *metrictest.Provider) {
		conn := dial(t, p, serve(t, p))
		for _, method := range []string{"/shop.Orders/Get", "/grpc.health.v1.Health/Guess", healthCheck} {
			invoke(t.Context(), conn, method)
		}
		assertCalls(t, p, served, calls{"_OTHER UNIMPLEMENTED UNIMPLEMENTED": 2, "grpc.health.v1.Health/Check OK": 1})
	})
}

func TestAPeerMakesAThousandMethodsAtMostAndHidesNoDeclaredOne(t *testing.T) {
	errs := testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		conn := dial(t, p, serve(t, p, answerWithCode))
		wantServed, wantSent := calls{}, calls{}
		for i := range 1000 {
			method := fmt.Sprint("junk/", i)
			invoke(t.Context(), conn, "/"+method)
			wantServed[method+" OK"], wantSent[method+" OK shop.test 443"] = 1, 1
		}
		for _, method := range []string{"/junk/1000", "/grpc.health.v1.Health/Guess", "/google.protobuf.Empty/x", "/code/14", healthCheck, "/junk/0"} {
			invoke(t.Context(), conn, method)
		}
		wantServed["_OTHER OK"], wantSent["_OTHER OK _OTHER"] = 3, 3
		wantServed["_OTHER UNAVAILABLE UNAVAILABLE"], wantSent["_OTHER UNAVAILABLE UNAVAILABLE _OTHER"] = 1, 1
		wantServed["grpc.health.v1.Health/Check OK"], wantSent["grpc.health.v1.Health/Check OK _OTHER"] = 1, 1
		wantServed["junk/0 OK"], wantSent["junk/0 OK shop.test 443"] = 2, 2
		assertCalls(t, p, served, wantServed)
		assertCalls(t, p, sent, wantSent)
		if got := errs.Containing("_OTHER"); len(got) != 2 {
			t.Errorf("want one report for each side, got %q", got)
		}

		time.Sleep(2 * time.Hour)
		invoke(t.Context(), conn, "/shop/Later")
		p.AssertHistogramCount(sent, 1, semconv.RPCMethodKey.String("shop/Later"))
	})
}

func TestTheServersAddressIsTheAuthority(t *testing.T) {
	bubble(t, func(t *testing.T, p *metrictest.Provider) {
		listener := serve(t, p, answerWithCode)
		for _, authority := range []string{"orders", "[::1]:50051", "[::2]", "named:https"} {
			invoke(t.Context(), dial(t, p, listener, grpc.WithAuthority(authority)), "/a/b")
		}
		_ = listener.Close()
		invoke(t.Context(), dial(t, p, listener), "/a/b")
		assertCalls(t, p, sent, calls{
			"a/b OK orders": 1, "a/b OK ::1 50051": 1, "a/b OK ::2": 1, "a/b OK named": 1, "a/b UNAVAILABLE UNAVAILABLE": 1,
		})
	})
}

func TestEachAttemptOfAClientCounts(t *testing.T) {
	bubble(t, func(t *testing.T, p *metrictest.Provider) {
		conn := dial(t, p, serve(t, p, answerWithCode), grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {
			"maxAttempts": 3, "initialBackoff": "1s", "maxBackoff": "1s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`))
		invoke(t.Context(), conn, "/code/14")
		assertCalls(t, p, sent, calls{"code/14 UNAVAILABLE UNAVAILABLE shop.test 443": 3})
	})
}

func TestHandlersThatShareAContextKeepTheirOwnCalls(t *testing.T) {
	bubble(t, func(t *testing.T, p *metrictest.Provider) {
		backend, second := dial(t, p, serve(t, p, answerWithCode)), metrictest.New(t)
		proxy := serve(t, p, grpc.StatsHandler(grpcmetrics.ServerHandler(grpcmetrics.WithMeterProvider(second))),
			anyMethod(func(stream grpc.ServerStream) error {
				return backend.Invoke(stream.Context(), "/code/5", new(emptypb.Empty), new(emptypb.Empty))
			}))
		if got := invoke(t.Context(), dial(t, second, proxy), "/proxy/Get"); got != codes.NotFound {
			t.Fatalf("the proxy answered %v", got)
		}
		assertCalls(t, p, served, calls{"proxy/Get NOT_FOUND": 1, "code/5 NOT_FOUND": 1})
		assertCalls(t, p, sent, calls{"code/5 NOT_FOUND NOT_FOUND shop.test 443": 1})
		assertCalls(t, second, served, calls{"proxy/Get NOT_FOUND": 1})
	})
}

func TestAClientThatLeavesIsNoFailureOfTheServer(t *testing.T) {
	bubble(t, func(t *testing.T, p *metrictest.Provider) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		time.AfterFunc(time.Millisecond, cancel)
		invoke(ctx, dial(t, p, serve(t, p, answerWithCode)), "/a/b")
		time.Sleep(time.Minute)
		assertCalls(t, p, served, calls{"a/b CANCELLED": 1})
		assertCalls(t, p, sent, calls{"a/b CANCELLED CANCELLED shop.test 443": 1})
	})
}

func TestACallThatRunsOutOfTimeIsAFailureOfTheServer(t *testing.T) {
	t.Parallel()
	const timedOut = "a/b DEADLINE_EXCEEDED DEADLINE_EXCEEDED"
	for _, test := range []struct {
		takes   time.Duration // of one second
		returns codes.Code
		want    string
	}{
		{940 * time.Millisecond, codes.Canceled, "a/b CANCELLED"},
		{960 * time.Millisecond, codes.Canceled, timedOut},
		{999 * time.Millisecond, codes.OK, "a/b OK"},
		{2 * time.Second, codes.OK, timedOut},
		{2 * time.Second, codes.NotFound, timedOut},
		{2 * time.Second, codes.Internal, "a/b INTERNAL INTERNAL"},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := metrictest.New(t)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			invoke(ctx, dial(t, p, serve(t, p, anyMethod(func(grpc.ServerStream) error {
				time.Sleep(test.takes)
				return status.Error(test.returns, "")
			}))), "/a/b")
			time.Sleep(time.Minute)
			assertCalls(t, p, served, calls{test.want: 1})
		})
	}
}

func TestOptionsSetAttributesAndBounds(t *testing.T) {
	bubble(t, func(t *testing.T, p *metrictest.Provider) {
		public, other := attribute.String("server.name", "public"), metrictest.New(t)
		handler := grpcmetrics.ServerHandler(grpcmetrics.WithMeterProvider(p), grpcmetrics.WithAttributes(public), grpcmetrics.WithBuckets(0.3, 2), nil)
		invoke(t.Context(), dial(t, other, serve(t, other, grpc.StatsHandler(handler))), healthCheck)
		p.AssertHistogramCount(served, 1, public)
		collected, err := p.Collect(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if got := testkit.Find(collected, served).(metricdata.Histogram[float64]).DataPoints[0].Bounds; !slices.Equal(got, []float64{0.3, 2}) {
			t.Errorf("the bounds are %v", got)
		}
	})
}
