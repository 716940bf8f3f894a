package otelmetrics

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/otelmetrics/internal/push"
)

// pushConfig is the settings of the pushes.
type pushConfig struct {
	pushOTLP, console bool
	otlp              otlp.Options
	notPushing        string // why an endpoint variable starts no push, if so
	exporters         []sdkmetric.Exporter
	schedule          push.Settings
}

func forOTLP(opt otlp.Option) Option {
	return optionFunc(func(c *config) error { return opt(&c.otlp) })
}

// WithOTLP pushes to the endpoint, which is read as OTEL_EXPORTER_OTLP_ENDPOINT is:
// host:port, http://host:port or https://host:port. A bare host:port uses TLS
// unless it is loopback. Port 4318 or a path means OTLP/HTTP, anything else
// gRPC, and a path gets /v1/metrics added unless it ends so.
//
// The schemes grpc:// and dns:/// count as none, unix:///path is a socket, and
// user:password@ is basic authentication. An https endpoint uses TLS whatever
// OTEL_EXPORTER_OTLP_INSECURE says. In OTEL_EXPORTER_OTLP_METRICS_ENDPOINT a path is
// used as it is. Passwords, queries and header values stay out of logs and errors,
// even if the receiver echoes them.
func WithOTLP(endpoint string) Option {
	return set(func(c *config) { c.otlp.Endpoint = env.Option("WithOTLP", endpoint) })
}

// WithOTLPProtocol chooses "grpc" or "http/protobuf", like OTEL_EXPORTER_OTLP_PROTOCOL.
// "http/json" is sent as protobuf, and that is reported.
func WithOTLPProtocol(protocol string) Option { return forOTLP(otlp.Protocol(protocol)) }

// WithOTLPHeaders adds headers to those of OTEL_EXPORTER_OTLP_HEADERS.
func WithOTLPHeaders(headers map[string]string) Option { return forOTLP(otlp.Headers(headers)) }

// WithOTLPHeadersFunc calls f for the headers of each request, as for a token that
// expires; f should cache what is slow to get. They win over fixed headers of the
// same name, and are kept out of logs. An error, a panic or a call that outlasts
// OTEL_EXPORTER_OTLP_TIMEOUT is an outage, counted as unauthenticated.
func WithOTLPHeadersFunc(f func(context.Context) (map[string]string, error)) Option {
	return forOTLP(otlp.HeadersFrom(f))
}

// WithOTLPTLS sets the TLS of the push, in place of the certificate variables.
func WithOTLPTLS(tlsConfig *tls.Config) Option { return forOTLP(otlp.TLS(tlsConfig)) }

// WithOTLPMaxRequestBytes sets the size, before compression, at which a push is
// split. The default is just under the 4 MiB that gRPC receivers take. A receiver
// that refuses a request for its size gets smaller ones without this option.
// A single point over the size is dropped, and counted as rejected.
func WithOTLPMaxRequestBytes(n int) Option { return forOTLP(otlp.RequestBytes(n)) }

// WithOTLPMaxRequestPoints sets the number of data points at which a push is split,
// in place of OTEL_METRIC_EXPORT_MAX_BATCH_SIZE. By default there is no such limit.
func WithOTLPMaxRequestPoints(n int) Option { return forOTLP(otlp.RequestPoints(n)) }

// WithOTLPTemporality sets the temporality of the push, in place of
// OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE. The default is cumulative.
func WithOTLPTemporality(selector sdkmetric.TemporalitySelector) Option {
	return forOTLP(otlp.Temporality(selector))
}

// WithExporter also pushes to e, on its own schedule and with its own
// temporality. Once New has succeeded, the provider's Shutdown shuts e down.
func WithExporter(e sdkmetric.Exporter) Option {
	if e == nil {
		return refuse(errors.New("WithExporter: the exporter is nil"))
	}
	return set(func(c *config) { c.exporters = append(c.exporters, e) })
}

// WithInterval sets the time between pushes, in place of
// OTEL_METRIC_EXPORT_INTERVAL. The default is 60 s. The first OTLP push, also
// to a spool or a queue, comes after 5 s at the latest, so that a wrong address or key shows at once.
func WithInterval(d time.Duration) Option {
	if d <= 0 {
		return refuse(fmt.Errorf("WithInterval(%v): the interval must be positive", d))
	}
	return set(func(c *config) { c.schedule.Interval = d })
}

// choosePushes takes the names in OTEL_METRICS_EXPORTER.
func (c *config) choosePushes(names []string) {
	c.otlp.Env = c.env
	c.console = slices.Contains(names, "console") || slices.Contains(names, "logging") // its former name
	isStore := func(e sdkmetric.Exporter) bool { _, stores := otlp.StoreOf(e); return stores }
	switch variable := otlp.Variable(c.env, "ENDPOINT"); {
	case c.otlp.Endpoint.IsSet() || slices.Contains(names, "otlp"):
		c.pushOTLP = true
	case !variable.IsSet():
		if len(names) == 0 {
			c.reportUnusedOTLP()
		}
	case slices.ContainsFunc(c.exporters, isStore): // a second copy would double the deltas
		c.notPushing = variable.Name + " starts no push beside a spool or a queue"
	case len(names) > 0: // the endpoint may be meant for traces
		c.notPushing = variable.Name + " is set, but OTEL_METRICS_EXPORTER=" + strings.Join(names, ",") + " turns the OTLP push off"
	default:
		c.pushOTLP = true
	}
}

func (c *config) readSchedule() error {
	c.reportConfigFile()
	var intervalErr, timeoutErr error
	if c.schedule.Interval == 0 {
		setting := c.env.First("OTEL_METRIC_EXPORT_INTERVAL")
		if c.schedule.Interval, intervalErr = setting.Duration(time.Minute); intervalErr == nil && c.schedule.Interval == 0 {
			intervalErr = fmt.Errorf("%s: the interval must be positive, such as 10000 (milliseconds) or 10s", setting.Name)
		}
	}
	c.schedule.Timeout, timeoutErr = c.env.First("OTEL_METRIC_EXPORT_TIMEOUT").Duration(30 * time.Second)
	return errors.Join(intervalErr, timeoutErr)
}
