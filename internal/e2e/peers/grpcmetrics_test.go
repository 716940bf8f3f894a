package peers_test

import (
	"context"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"google.golang.org/grpc/stats"

	"github.com/weir/weir/otelmetrics/grpcmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
)

// BenchmarkGRPCServer is the TagRPC, Begin and End of a call. No tracer is set.
func BenchmarkGRPCServer(b *testing.B) {
	methods := [...]*stats.RPCTagInfo{
		{FullMethodName: "/shop.v1.Orders/Get"}, {FullMethodName: "/shop.v1.Orders/List"},
		{FullMethodName: "/shop.v1.Orders/Place"}, {FullMethodName: "/shop.v1.Stock/Reserve"},
	}
	now := time.Now()
	begin, end := &stats.Begin{BeginTime: now}, &stats.End{BeginTime: now, EndTime: now.Add(3 * time.Millisecond)}
	run := func(b *testing.B, handler stats.Handler) {
		parallel(b, func(pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				ctx := handler.TagRPC(context.Background(), methods[i%len(methods)])
				handler.HandleRPC(ctx, begin)
				handler.HandleRPC(ctx, end)
			}
		})
	}
	b.Run("weir", func(b *testing.B) {
		run(b, grpcmetrics.ServerHandler(grpcmetrics.WithMeterProvider(metrictest.New(b))))
	})
	b.Run("otelgrpc", func(b *testing.B) {
		stock := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
		run(b, otelgrpc.NewServerHandler(otelgrpc.WithMeterProvider(stock)))
	})
}
