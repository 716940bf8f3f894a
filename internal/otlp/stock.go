package otlp

import (
	"context"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/internal/env"
)

// DeliverFunc is given the request of an export, sends it with the exporter's Send,
// and says what became of it.
type DeliverFunc func(request []byte) (Partial, error)

// Exporter is the [Sender] of a push. It is not safe for concurrent use, and
// sends only while Export calls a [DeliverFunc].
type Exporter struct {
	*Sender
	stock *stockTransport // nil if Encode makes the requests
}

// NewExporter returns an exporter, which connects at its first export. Over gRPC it is otlpmetricgrpc.
func NewExporter(c Config) *Exporter {
	e := &Exporter{Sender: NewSender(c)}
	if !c.HTTP && stockUnderstands(os.Getenv) {
		e.stock = &stockTransport{config: c}
		e.transport = e.stock
	}
	return e
}

// Export returns the error of deliver, or else that of encoding rm.
func (e *Exporter) Export(rm *metricdata.ResourceMetrics, deliver DeliverFunc) error {
	if e.stock != nil {
		return e.stock.export(rm, deliver)
	}
	request, encodeErr := Encode(rm)
	if _, err := deliver(request); err != nil {
		return err
	}
	return encodeErr
}

// stockTransport is otlpmetricgrpc, on a connection of its own making. An interceptor gives each
// request to the DeliverFunc, whose attempts and parts go out through that interceptor's invoker.
// The exporter's own retry is off, since it would send accepted parts again.
type stockTransport struct {
	config   Config
	exporter sdkmetric.Exporter // nil until it is needed

	// Of the export under way.
	deliver DeliverFunc
	conn    *grpc.ClientConn
	invoker grpc.UnaryInvoker
	partial Partial
	err     error
	broken  bool
}

// reconnect is quick, since a push's retries are. It does not go on between pushes: a broken connection is closed.
var reconnect = grpc.ConnectParams{
	Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1, Jitter: 0.2, MaxDelay: 100 * time.Millisecond}, MinConnectTimeout: 20 * time.Second,
}

func (t *stockTransport) export(rm *metricdata.ResourceMetrics, deliver DeliverFunc) (err error) {
	// The exporter drops the data if its context has ended, and deltas must reach deliver even then.
	ctx := context.Background()
	if t.exporter == nil {
		target, options := t.config.dialing()
		stock, err := otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithEndpoint(target),
			otlpmetricgrpc.WithDialOption(append(options, grpc.WithConnectParams(reconnect), grpc.WithUnaryInterceptor(t.intercept))...),
			otlpmetricgrpc.WithMaxRequestSize(0), otlpmetricgrpc.WithTimeout(0), otlpmetricgrpc.WithRetry(otlpmetricgrpc.RetryConfig{}))
		if err != nil {
			return err
		}
		t.exporter = stock
	}
	t.deliver, t.err, t.partial = deliver, nil, Partial{}
	err = t.exporter.Export(ctx, rm)
	if t.broken {
		t.close()
	}
	if t.err != nil || t.partial != (Partial{}) { // to the exporter a partial success is an error
		return t.err
	}
	return err
}

// intercept leaves out the call's own options and metadata, which the exporter takes from the environment.
func (t *stockTransport) intercept(_ context.Context, _ string, request, reply any, conn *grpc.ClientConn, invoker grpc.UnaryInvoker, _ ...grpc.CallOption) error {
	encoded, err := proto.Marshal(request.(proto.Message))
	if err != nil {
		return err
	}
	t.conn, t.invoker = conn, invoker
	t.partial, t.err = t.deliver(encoded)
	// The exporter's own metrics count by this answer.
	reply.(*collectorpb.ExportMetricsServiceResponse).PartialSuccess = &collectorpb.ExportMetricsPartialSuccess{
		RejectedDataPoints: t.partial.RejectedPoints, ErrorMessage: t.partial.Message,
	}
	return t.err
}

func (t *stockTransport) send(ctx context.Context, request []byte, headers map[string]string) (Partial, *Error) {
	partial, failure := t.config.call(ctx, t.conn, t.invoker, request, headers)
	t.broken = failure != nil && isBroken(ctx, t.conn)
	return partial, failure
}

func (t *stockTransport) close() {
	if t.exporter != nil {
		_ = t.exporter.Shutdown(context.Background()) // fails only if it is closed already
		t.exporter = nil
	}
}

var stockHeaders = regexp.MustCompile(`^[\w.-]+\s*=[^,]*(,\s*[\w.-]+\s*=[^,]*)*$`)

// stockUnderstands reports whether otlpmetricgrpc can read the environment. It reads that whatever
// its options say, and logs an error for each form that only Weir accepts, such as 127.0.0.1:4317,
// 10s or quotes. Nothing can turn that off, so a push with such a setting does without it.
func stockUnderstands(source env.Source) bool {
	for _, prefix := range []string{generalPrefix, metricsPrefix} {
		for _, suffix := range []string{
			"ENDPOINT", "TIMEOUT", "HEADERS", "COMPRESSION", "CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY",
			"TEMPORALITY_PREFERENCE", "DEFAULT_HISTOGRAM_AGGREGATION",
		} {
			value := strings.TrimSpace(source(prefix + suffix))
			var err error
			switch {
			case value == "":
			case value != env.Clean(value), suffix == "HEADERS" && !stockHeaders.MatchString(value):
				return false
			case suffix == "ENDPOINT":
				_, err = url.Parse(value)
			case suffix == "TIMEOUT":
				_, err = strconv.ParseUint(value, 10, 32)
			}
			if err != nil {
				return false
			}
		}
	}
	return true
}
