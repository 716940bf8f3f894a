package queue

import (
	"errors"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/otlp"
)

// Option configures an [Exporter].
type Option interface{ apply(*config) }

type config struct {
	temporality sdkmetric.TemporalitySelector
	limit       otlp.Size
	err         error // of an option
}

type optionFunc func(*config)

func (f optionFunc) apply(c *config) { f(c) }

// WithOTLPTemporality sets the temporality, in place of
// OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE. The default is cumulative,
// which is safe to deliver twice; a delta that is delivered twice may be counted twice.
func WithOTLPTemporality(selector sdkmetric.TemporalitySelector) Option {
	return optionFunc(func(c *config) { c.temporality = selector })
}

// WithOTLPMaxRequestBytes sets the size at which an export is split, for a backend
// that takes less than the queue does. The default is just under 4 MiB, and the
// queue's own limit applies as well.
func WithOTLPMaxRequestBytes(n int) Option {
	return optionFunc(func(c *config) { c.limit.Bytes, c.err = n, errors.Join(c.err, otlp.CheckMaxRequestBytes(n)) })
}

// WithOTLPMaxRequestPoints sets the number of data points at which an export is split,
// in place of OTEL_METRIC_EXPORT_MAX_BATCH_SIZE. By default there is no such limit.
func WithOTLPMaxRequestPoints(n int) Option {
	return optionFunc(func(c *config) { c.limit.Points, c.err = n, errors.Join(c.err, otlp.CheckMaxRequestPoints(n)) })
}
