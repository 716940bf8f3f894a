package queue

import (
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/otlp"
)

// Option configures an [Exporter].
type Option interface{ apply(*otlp.Options) error }

type option otlp.Option

func (f option) apply(o *otlp.Options) error { return f(o) }

// WithOTLPTemporality sets the temporality, in place of
// OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE. The default is cumulative,
// which is safe to deliver twice; a delta that is delivered twice may be counted twice.
func WithOTLPTemporality(selector sdkmetric.TemporalitySelector) Option {
	return option(otlp.Temporality(selector))
}

// WithOTLPMaxRequestBytes sets the size at which an export is split, for a backend
// that takes less than the queue does. The default is just under 4 MiB, and the
// queue's own limit applies as well.
func WithOTLPMaxRequestBytes(n int) Option { return option(otlp.RequestBytes(n)) }

// WithOTLPMaxRequestPoints sets the number of data points at which an export is split,
// in place of OTEL_METRIC_EXPORT_MAX_BATCH_SIZE. By default there is no such limit.
func WithOTLPMaxRequestPoints(n int) Option { return option(otlp.RequestPoints(n)) }
