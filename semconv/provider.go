package semconv

import "go.opentelemetry.io/otel/attribute"

// Attributes of the provider's own metrics.
const (
	WeirExporterNameKey attribute.Key = "weir.exporter.name"
	WeirMetricNameKey   attribute.Key = "weir.metric.name"
)

// WeirInstanceKey tells apart limiters, uploaders and other components that are open at once
// with the same name and attributes. The first does not have it, and the others count from 2.
const WeirInstanceKey attribute.Key = "weir.instance"

// Metrics of the provider itself.
var (
	WeirCallbackFailures = Metric{
		Name: "weir.callback.failures", Kind: KindCounter, Unit: "{call}",
		Description: "Callbacks and producers that failed in a collection.",
		Attributes:  errorType("Whether it returned an error, panicked or ran past the deadline.", "error", "panic", "timeout"),
	}
	WeirMeasurementInvalid = Metric{
		Name: "weir.measurement.invalid", Kind: KindCounter, Unit: "{measurement}",
		Description: "Measurements that a handle dropped.",
		Attributes: errorType("What was wrong: NaN or infinity, a negative increment, the number of attribute values, or a value that does not parse as its type.",
			"not_finite", "negative", "attribute_count", "attribute_type"),
	}
	WeirSeriesOverflows = Metric{
		Name: "weir.series.overflows", Kind: KindCounter, Unit: "{collection}",
		Description: "Collections that found new measurements in the overflow series of a metric, which is over its series limit.",
		Attributes:  []Attribute{{Key: WeirMetricNameKey, Description: "The metric that is over its limit."}},
	}
)

var providerMetrics = []Metric{WeirCallbackFailures, WeirMeasurementInvalid, WeirSeriesOverflows}
