package otelmetrics

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/internal/push"
)

// pushConfig is the settings of the pushes.
type pushConfig struct {
	pushOTLP, console bool
	otlp              otlp.Options
	temporality       sdkmetric.TemporalitySelector
	exporters         []sdkmetric.Exporter
	schedule          push.Settings
}

func defaultPushConfig() pushConfig {
	return pushConfig{otlp: otlp.Options{Headers: map[string]string{}}}
}

// WithOTLP pushes to the endpoint, which is read as OTEL_EXPORTER_OTLP_ENDPOINT is:
// host:port, http://host:port or https://host:port. A bare host:port uses TLS
// unless it is loopback. Port 4318 or a path means OTLP/HTTP, anything else
// gRPC, and a path gets /v1/metrics added unless it ends so.
func WithOTLP(endpoint string) Option {
	return set(func(c *config) { c.otlp.Endpoint = typed("WithOTLP", endpoint) })
}

// WithOTLPProtocol chooses "grpc" or "http/protobuf", like OTEL_EXPORTER_OTLP_PROTOCOL.
func WithOTLPProtocol(protocol string) Option {
	return set(func(c *config) { c.otlp.Protocol = typed("WithOTLPProtocol", protocol) })
}

// WithOTLPHeaders adds headers to those of OTEL_EXPORTER_OTLP_HEADERS.
func WithOTLPHeaders(headers map[string]string) Option {
	headers = maps.Clone(headers)
	return set(func(c *config) { maps.Copy(c.otlp.Headers, headers) })
}

// WithOTLPHeadersFunc calls f for the headers of each request, as for a token that
// expires; f should cache what is slow to get. They win over fixed headers of the
// same name, and are kept out of logs. An error from f counts as an outage.
func WithOTLPHeadersFunc(f func(context.Context) (map[string]string, error)) Option {
	if f == nil {
		return refuse(errors.New("WithOTLPHeadersFunc: the function is nil"))
	}
	return set(func(c *config) { c.otlp.HeadersFunc = f })
}

// WithOTLPTLS sets the TLS of the push, in place of the certificate variables.
func WithOTLPTLS(tlsConfig *tls.Config) Option {
	return set(func(c *config) { c.otlp.TLS = tlsConfig })
}

// WithOTLPMaxRequestBytes sets the size, before compression, at which a push is
// split. The default is just under the 4 MiB that gRPC receivers take. A receiver
// that refuses a request for its size gets smaller ones without this option.
func WithOTLPMaxRequestBytes(n int) Option {
	if err := otlp.CheckMaxRequestBytes(n); err != nil {
		return refuse(err)
	}
	return set(func(c *config) { c.otlp.Limit.Bytes = n })
}

// WithOTLPMaxRequestPoints sets the number of data points at which a push is split,
// in place of OTEL_METRIC_EXPORT_MAX_BATCH_SIZE. By default there is no such limit.
func WithOTLPMaxRequestPoints(n int) Option {
	if err := otlp.CheckMaxRequestPoints(n); err != nil {
		return refuse(err)
	}
	return set(func(c *config) { c.otlp.Limit.Points = n })
}

// WithOTLPTemporality sets the temporality of the push, in place of
// OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE. The default is cumulative.
func WithOTLPTemporality(selector sdkmetric.TemporalitySelector) Option {
	return set(func(c *config) { c.temporality = selector })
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
// OTEL_METRIC_EXPORT_INTERVAL. The default is 60 s.
func WithInterval(d time.Duration) Option {
	if d <= 0 {
		return refuse(fmt.Errorf("WithInterval(%v): the interval must be positive", d))
	}
	return set(func(c *config) { c.schedule.Interval = d })
}

// choosePushes takes the names in OTEL_METRICS_EXPORTER.
func (c *config) choosePushes(names []string) {
	c.otlp.Env = c.env
	// A list that leaves otlp out keeps an endpoint meant for traces from starting a push.
	c.pushOTLP = c.otlp.Endpoint.IsSet() || slices.Contains(names, "otlp") ||
		len(names) == 0 && otlp.Variable(c.env, "ENDPOINT").IsSet()
	c.console = slices.Contains(names, "console") || slices.Contains(names, "logging") // its former name
	if !c.pushOTLP && len(names) == 0 {
		c.reportUnusedOTLP()
	}
}

// reportUnusedOTLP speaks up when a push is configured but has nowhere to go.
func (c *config) reportUnusedOTLP() {
	unused := cmp.Or(c.otlp.Protocol, otlp.Variable(c.env, "PROTOCOL"), otlp.Variable(c.env, "HEADERS"),
		otlp.Variable(c.env, "CERTIFICATE"), otlp.Variable(c.env, "TEMPORALITY_PREFERENCE")).Name
	if unused == "" && (len(c.otlp.Headers) > 0 || c.otlp.HeadersFunc != nil || c.otlp.TLS != nil || c.temporality != nil) {
		unused = "an OTLP option"
	}
	if unused != "" && len(c.exporters) == 0 {
		report.Handle(fmt.Errorf("otelmetrics: %s is set, but metrics are not pushed: "+
			"set OTEL_EXPORTER_OTLP_ENDPOINT, or say what you want in OTEL_METRICS_EXPORTER", unused))
	}
}

func (c *config) readSchedule() error {
	reportConfigFile(c.env)
	var intervalErr, timeoutErr, batchErr error
	if c.schedule.Interval == 0 {
		setting := c.env.First("OTEL_METRIC_EXPORT_INTERVAL")
		if c.schedule.Interval, intervalErr = setting.Duration(time.Minute); intervalErr == nil && c.schedule.Interval == 0 {
			intervalErr = fmt.Errorf("%s: the interval must be positive, such as 10000 (milliseconds) or 10s", setting.Name)
		}
	}
	c.schedule.Timeout, timeoutErr = c.env.First("OTEL_METRIC_EXPORT_TIMEOUT").Duration(30 * time.Second)
	c.schedule.BatchSize, batchErr = otlp.MaxBatchSize(c.env)
	return errors.Join(intervalErr, timeoutErr, batchErr)
}
