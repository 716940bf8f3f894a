package spool

import (
	"context"
	"crypto/tls"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/otelmetrics/internal/diskqueue"
	"github.com/weir/weir/otelmetrics/processor"
	"github.com/weir/weir/otelmetrics/queue"
)

// Option configures an [Exporter]. An option wins over its variable.
type Option interface{ apply(*config) }

type config struct {
	component.Config
	maxBytes int64
	writer   []processor.WriterOption
	exporter []queue.Option
	openFile diskqueue.OpenFunc // only tests set it
}

type optionFunc func(*config)

func (f optionFunc) apply(c *config) { f(c) }

func forWriter(opt processor.WriterOption) Option {
	return optionFunc(func(c *config) { c.writer = append(c.writer, opt) })
}

func forExporter(opt queue.Option) Option {
	return optionFunc(func(c *config) { c.exporter = append(c.exporter, opt) })
}

// WithMaxBytes bounds the undelivered data, at 64 KiB or more. The default is
// 256 MiB. Dead letters may take what the backlog leaves of it, and another eighth.
func WithMaxBytes(n int64) Option {
	return optionFunc(func(c *config) { c.maxBytes = n })
}

// WithOTLPHeaders adds headers to those of OTEL_EXPORTER_OTLP_HEADERS. They are not stored.
func WithOTLPHeaders(headers map[string]string) Option {
	return forWriter(processor.WithOTLPHeaders(headers))
}

// WithOTLPHeadersFunc calls f for the headers of each request, as for a token that expires. It is
// called at delivery, so a backlog goes out with the token of that time. Its headers win over
// fixed ones of the same name, and are not stored. An error from f counts as an outage.
func WithOTLPHeadersFunc(f func(context.Context) (map[string]string, error)) Option {
	return forWriter(processor.WithOTLPHeadersFunc(f))
}

// WithOTLPTLS sets the TLS of the connection, in place of the certificate variables.
func WithOTLPTLS(tlsConfig *tls.Config) Option { return forWriter(processor.WithOTLPTLS(tlsConfig)) }

// WithOTLPProtocol chooses "grpc" or "http/protobuf", like OTEL_EXPORTER_OTLP_PROTOCOL.
func WithOTLPProtocol(protocol string) Option { return forWriter(processor.WithOTLPProtocol(protocol)) }

// WithOTLPMaxRequestBytes sets the size at which an export is split. The default
// is just under the 4 MiB that gRPC receivers take.
func WithOTLPMaxRequestBytes(n int) Option {
	return optionFunc(func(c *config) {
		c.exporter = append(c.exporter, queue.WithOTLPMaxRequestBytes(n))
		c.writer = append(c.writer, processor.WithOTLPMaxRequestBytes(n)) // for what an earlier run left
	})
}

// WithOTLPMaxRequestPoints sets the number of data points at which an export is sent in several requests,
// like OTEL_METRIC_EXPORT_MAX_BATCH_SIZE. It also applies to what an earlier run left. By default there is no such limit.
func WithOTLPMaxRequestPoints(n int) Option { return forWriter(processor.WithOTLPMaxRequestPoints(n)) }

// WithOTLPTemporality sets the temporality, in place of
// OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE. The default is cumulative.
func WithOTLPTemporality(selector sdkmetric.TemporalitySelector) Option {
	return forExporter(queue.WithOTLPTemporality(selector))
}

// WithMeterProvider sends the spool's own metrics to a provider that exists
// already. The default is the provider that the spool is given to.
func WithMeterProvider(mp metric.MeterProvider) Option {
	return optionFunc(func(c *config) { c.Provider = mp })
}

// WithAttributes adds attributes to the spool's own metrics. Without them, only weir.instance tells two spools of one process apart.
func WithAttributes(attributes ...attribute.KeyValue) Option {
	return optionFunc(func(c *config) { c.Attributes = append(c.Attributes, attributes...) })
}
