package otlp

import (
	"context"
	"net"
	"strings"
	"sync"

	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/metrics/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const exportMethod = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"

type grpcTransport struct {
	config Config

	mu      sync.Mutex
	current *connection
}

// connection is closed when the last call on it ends, once it is no longer current.
type connection struct {
	*grpc.ClientConn
	calls int
}

func (t *grpcTransport) send(ctx context.Context, request []byte, headers map[string]string) (Partial, *Error) {
	conn, err := t.take()
	if err != nil {
		return Partial{}, &Error{Class: Other, answer: err.Error()}
	}
	partial, failure := t.config.call(ctx, conn.ClientConn, invoke, request, headers)
	t.giveBack(conn, failure != nil && isBroken(ctx, conn.ClientConn))
	return partial, failure
}

func invoke(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, options ...grpc.CallOption) error {
	return conn.Invoke(ctx, method, request, reply, options...)
}

// isBroken says whether to replace the connection of a failed call. gRPC backs off from a failed peer for
// up to two minutes, and keeps one that has gone silent. A new connection finds the receiver as soon as it is back.
func isBroken(ctx context.Context, conn *grpc.ClientConn) bool {
	return ctx.Err() != nil || conn.GetState() != connectivity.Ready
}

func (c Config) call(ctx context.Context, conn *grpc.ClientConn, invoker grpc.UnaryInvoker, request []byte, headers map[string]string) (Partial, *Error) {
	options := []grpc.CallOption{grpc.ForceCodec(rawCodec{})}
	if c.Gzip {
		options = append(options, grpc.UseCompressor(gzip.Name))
	}
	var response []byte
	err := invoker(metadata.NewOutgoingContext(ctx, metadata.New(headers)), exportMethod, &request, &response, conn, options...)
	if err != nil {
		return Partial{}, classify(status.Convert(err))
	}
	decoded := new(collectorpb.ExportMetricsServiceResponse)
	_ = proto.Unmarshal(response, decoded) // the receiver took the data, whatever else it said
	return partialOf(decoded), nil
}

// dialing returns what a connection is made of.
func (c Config) dialing() (target string, options []grpc.DialOption) {
	security := insecure.NewCredentials()
	if c.TLS != nil {
		security = credentials.NewTLS(c.currentTLS())
	}
	// The scheme keeps a host named "unix" or "dns" from being read as one.
	target = "dns:///" + c.authority()
	if c.Socket != "" {
		target = "passthrough:///localhost"
		options = append(options, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return c.dialSocket(ctx) }))
	}
	return target, append(options, grpc.WithTransportCredentials(security), grpc.WithDisableServiceConfig())
}

func (t *grpcTransport) take() (*connection, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current == nil {
		target, options := t.config.dialing()
		conn, err := grpc.NewClient(target, append(options, grpc.WithUserAgent(userAgent()))...)
		if err != nil {
			return nil, err
		}
		t.current = &connection{ClientConn: conn}
	}
	t.current.calls++
	return t.current, nil
}

func (t *grpcTransport) giveBack(conn *connection, broken bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if broken && t.current == conn {
		t.current = nil
	}
	if conn.calls--; conn.calls == 0 && t.current != conn {
		_ = conn.Close() // fails only if it is closed already
	}
}

func (t *grpcTransport) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current != nil {
		_ = t.current.Close() // as above
		t.current = nil
	}
}

func classify(s *status.Status) *Error {
	failure := &Error{Class: Rejected, answer: s.Code().String() + ": " + s.Message()}
	throttled := false
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			throttled, failure.RetryAfter = true, min(max(0, info.GetRetryDelay().AsDuration()), MaxRetryAfter)
		}
	}
	switch s.Code() {
	case codes.DeadlineExceeded:
		failure.Class = Timeout
	case codes.Canceled, codes.Aborted, codes.OutOfRange, codes.Unavailable, codes.DataLoss:
		failure.Class = Unavailable
	case codes.ResourceExhausted:
		// The code is also that of a quota. These are the words of gRPC for Go and C++, and for Java.
		failure.tooLarge = strings.Contains(s.Message(), "larger than max") || strings.Contains(s.Message(), "exceeds maximum size")
		if failure.throttled = throttled && !failure.tooLarge; failure.throttled {
			failure.Class = Unavailable
		}
	case codes.Unauthenticated, codes.PermissionDenied:
		failure.Class, failure.forbidden = Unauthenticated, s.Code() == codes.PermissionDenied
	case codes.Unimplemented, codes.NotFound:
		failure.Class = Other
	default:
	}
	// The gRPC client also makes up Internal and Unknown errors, when no answer of the receiver has reached it.
	switch message := s.Message(); {
	case strings.Contains(message, "received from server: 429"):
		failure.throttled = true
	case failure.Class != Rejected:
	case strings.Contains(message, "received from server: 413"): // a proxy's limit
		failure.tooLarge = true
	case strings.Contains(message, "RST_STREAM"), strings.Contains(message, "without sending trailers"), strings.Contains(message, "unexpected EOF"):
		failure.Class = Unavailable
	case strings.Contains(message, "unexpected content-type"), strings.Contains(message, "missing HTTP content-type"):
		failure.Class = Other
	}
	return failure
}

// rawCodec passes on protobuf that is already encoded.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(message any) ([]byte, error) { return *message.(*[]byte), nil }

func (rawCodec) Unmarshal(data []byte, message any) error {
	*message.(*[]byte) = append([]byte(nil), data...)
	return nil
}
