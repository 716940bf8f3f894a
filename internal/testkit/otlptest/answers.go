package otlptest

import (
	"cmp"
	"context"
	"slices"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

// RefuseIf refuses the requests that match, whole, and accepts the others.
func RefuseIf(code codes.Code, matches func(Request) bool) Answer {
	return func(_ context.Context, r Request) (*collectorpb.ExportMetricsPartialSuccess, error) {
		if matches(r) {
			return nil, status.Error(code, "not this one")
		}
		return nil, nil
	}
}

// RefuseAll refuses every request.
func RefuseAll(code codes.Code) Answer { return RefuseIf(code, func(Request) bool { return true }) }

// RefuseMetrics refuses every request that has one of the metrics.
func RefuseMetrics(code codes.Code, names ...string) Answer {
	return RefuseIf(code, func(r Request) bool {
		return slices.ContainsFunc(r.Points(), func(p Point) bool { return slices.Contains(names, p.Metric) })
	})
}

// LimitBytes answers a larger request as gRPC does, or with 413.
func LimitBytes(limit int) Answer {
	return func(_ context.Context, r Request) (*collectorpb.ExportMetricsPartialSuccess, error) {
		if size := proto.Size(r.ExportMetricsServiceRequest); size > limit {
			return nil, status.Errorf(codes.ResourceExhausted, "grpc: received message %s (%d vs. %d)", tooLarge, size, limit)
		}
		return nil, nil
	}
}

const tooLarge = "larger than max"

// OverQuota answers ResourceExhausted, or 429, to every request.
func OverQuota(context.Context, Request) (*collectorpb.ExportMetricsPartialSuccess, error) {
	return nil, status.Error(codes.ResourceExhausted, "quota exceeded")
}

// LimitBurst throttles a request with more points, as Mimir does, and asks for the pause.
func LimitBurst(limit int, pause time.Duration) Answer {
	return func(_ context.Context, r Request) (*collectorpb.ExportMetricsPartialSuccess, error) {
		if len(r.Points()) <= limit {
			return nil, nil
		}
		s, err := status.New(codes.ResourceExhausted, "over the burst").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(pause)})
		return nil, cmp.Or(err, s.Err())
	}
}

// LimitSeries refuses a request that has a new series, and stores its known ones all the same, as Cortex does.
func (r *Receiver) LimitSeries(isKnown func(series string) bool) Answer {
	return func(_ context.Context, request Request) (*collectorpb.ExportMetricsPartialSuccess, error) {
		known := request.only(isKnown)
		if len(known.Points()) == len(request.Points()) {
			return nil, nil
		}
		r.store(known)
		return nil, status.Error(codes.InvalidArgument, "per-user series limit exceeded")
	}
}

// LimitPoints refuses a request with more points.
func LimitPoints(limit int, code codes.Code) Answer {
	return RefuseIf(code, func(r Request) bool { return len(r.Points()) > limit })
}
