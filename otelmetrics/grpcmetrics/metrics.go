package grpcmetrics

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/weir/weir/otelmetrics/internal/integration"
	"github.com/weir/weir/semconv"
)

// ScopeName is the instrumentation scope of this package's metrics.
const ScopeName = "github.com/weir/weir/otelmetrics/grpcmetrics"

// clientExpiry is how long a client's series stay without a call.
const clientExpiry = time.Hour

type metrics integration.Metrics

func newServerMetrics(s integration.Settings) metrics {
	return metrics(integration.Open(ScopeName, semconv.RPCServerCallDuration, 0, s))
}

func newClientMetrics(s integration.Settings) metrics {
	return metrics(integration.Open(ScopeName, semconv.RPCClientCallDuration, clientExpiry, s))
}

// recordServed takes an empty fullMethod for one that the server lacks.
func (m *metrics) recordServed(ctx context.Context, fullMethod string, code codes.Code, begin, end time.Time) {
	method, errorType := integration.Other, ""
	if fullMethod != "" {
		method = methodName(fullMethod, m.Names.Admit(fullMethod, end))
	}
	if statuses[code].serverFault {
		errorType = statuses[code].name
	}
	m.Duration.With("grpc", method, statuses[code].name, errorType).RecordContext(ctx, end.Sub(begin).Seconds())
}

func (m *metrics) recordSent(ctx context.Context, fullMethod, authority string, code codes.Code, begin, end time.Time) {
	// The bound is on pairs, since 1,000 of each would be a million series.
	admitted := m.Names.Admit(authority+fullMethod, end)
	host, port, errorType := integration.Other, "", ""
	if admitted || authority == "" {
		host, port = hostAndPort(authority)
	}
	if code != codes.OK {
		errorType = statuses[code].name
	}
	m.Duration.With("grpc", methodName(fullMethod, admitted), statuses[code].name, errorType, host, port).RecordContext(ctx, end.Sub(begin).Seconds())
}
