package processor

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/internal/otlp"
)

// Option configures a [Manager].
type Option interface{ apply(*config) }

type config struct {
	component.Config
	firstBackoff, maxBackoff time.Duration
	writeTimeout             time.Duration
}

type optionFunc func(*config)

func (f optionFunc) apply(c *config) { f(c) }

func newConfig(opts []Option) (config, error) {
	c := config{firstBackoff: 500 * time.Millisecond, maxBackoff: 15 * time.Second, writeTimeout: time.Minute}
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&c)
		}
	}
	if c.firstBackoff <= 0 || c.maxBackoff < c.firstBackoff {
		return c, fmt.Errorf("WithBackoff(%v, %v): the first pause must be positive, and the longest no shorter", c.firstBackoff, c.maxBackoff)
	}
	if c.writeTimeout <= 0 {
		return c, fmt.Errorf("WithWriteTimeout(%v): the timeout must be positive", c.writeTimeout)
	}
	return c, nil
}

// WithBackoff sets the pause after a first failure, which doubles up to the
// longest and has jitter. The defaults are 500 ms and 15 s.
func WithBackoff(first, longest time.Duration) Option {
	return optionFunc(func(c *config) { c.firstBackoff, c.maxBackoff = first, longest })
}

// WithWriteTimeout bounds one write or deletion. The default is one minute.
func WithWriteTimeout(d time.Duration) Option {
	return optionFunc(func(c *config) { c.writeTimeout = d })
}

// WithMeterProvider sets where the processors' metrics go. The default is the
// global provider. To see them during an outage, have that one scraped.
func WithMeterProvider(mp metric.MeterProvider) Option {
	return optionFunc(func(c *config) { c.Provider = mp })
}

// WithAttributes adds attributes to the processors' metrics.
func WithAttributes(attributes ...attribute.KeyValue) Option {
	return optionFunc(func(c *config) { c.Attributes = append(c.Attributes, attributes...) })
}

// WriterOption configures an [OTLPWriter] or a [PrometheusWriter].
type WriterOption interface{ applyWriter(*otlp.Options) error }

type writerOption otlp.Option

func (f writerOption) applyWriter(o *otlp.Options) error { return f(o) }

func writerOptions(endpoint string, opts []WriterOption) (otlp.Options, error) {
	o := otlp.Options{Endpoint: env.Option("endpoint", endpoint)}
	for _, opt := range opts {
		if opt == nil {
			continue
		}
		if err := opt.applyWriter(&o); err != nil {
			return o, fmt.Errorf("processor: %w", err)
		}
	}
	return o, nil
}

// WithOTLPHeaders adds headers to every request. An OTLPWriter also sends those of OTEL_EXPORTER_OTLP_HEADERS.
func WithOTLPHeaders(headers map[string]string) WriterOption {
	return writerOption(otlp.Headers(headers))
}

// WithOTLPHeadersFunc calls f for the headers of each request, as for a token that
// expires. f is called for several partitions at once, and should cache what is slow to
// get. Its headers win over fixed ones of the same name, and are kept out of logs. An
// error from f counts as an outage.
func WithOTLPHeadersFunc(f func(context.Context) (map[string]string, error)) WriterOption {
	return writerOption(otlp.HeadersFrom(f))
}

// WithOTLPMaxRequestBytes sets the size, before compression, at which a message is sent
// in several requests. The default is just under the 4 MiB that gRPC receivers take. A
// receiver that refuses a request for its size gets smaller ones without this option.
func WithOTLPMaxRequestBytes(n int) WriterOption { return writerOption(otlp.RequestBytes(n)) }

// WithOTLPMaxRequestPoints sets the number of data points at which a message is sent in several
// requests, for an OTLPWriter in place of OTEL_METRIC_EXPORT_MAX_BATCH_SIZE. By default there is no such limit.
func WithOTLPMaxRequestPoints(n int) WriterOption { return writerOption(otlp.RequestPoints(n)) }

// WithOTLPTLS sets the TLS of the connection, for an OTLPWriter in place of the certificate variables.
func WithOTLPTLS(tlsConfig *tls.Config) WriterOption { return writerOption(otlp.TLS(tlsConfig)) }

// WithOTLPProtocol chooses "grpc" or "http/protobuf" for an OTLPWriter, in place of
// OTEL_EXPORTER_OTLP_PROTOCOL. By default the endpoint decides.
func WithOTLPProtocol(protocol string) WriterOption { return writerOption(otlp.Protocol(protocol)) }
