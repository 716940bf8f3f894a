package otelmetrics_test

import (
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
)

func TestTwoViewsThatGiveOneNameCountOnce(t *testing.T) {
	for _, second := range []sdkmetric.Stream{{}, {Description: "Another."}, {Unit: "{thing}"}, {Description: "Less.", AttributeFilter: attribute.NewAllowKeysFilter()}} {
		metrics := metrictest.New(t, otelmetrics.WithView(named("*", sdkmetric.Stream{}), named("handle", second), named("plain", second)))
		scopeOn(metrics).CounterVec(keyed("handle")).With("a").Add(5)
		must(metrics.Meter("test").Int64Counter("plain")).Add(t.Context(), 5, metric.WithAttributes(key.String("a")))
		metrics.AssertCounter("handle", 5)
		metrics.AssertCounter("plain", 5)
		labels := `_total{k="a",otel_scope_name="test",otel_scope_schema_url="",otel_scope_version=""} 5` + "\n"
		assertContains(t, scrape(t, metrics.Handler()).Body.String(), "handle"+labels, "plain"+labels)
	}
}

func TestATinyValueLimitLeavesWeirsOwnValuesWhole(t *testing.T) {
	metrics := metrictest.New(t, otelmetrics.WithMaxValueBytes(8), otelmetrics.WithSeriesLimit(1))
	vec := scopeOn(metrics).CounterVec(keyed("a.long.name"))
	vec.With("a")
	vec.With("b").Inc()
	instrument.NewScope("github.com/weir/weir/uploader", instrument.WithMeterProvider(metrics)).CounterVec(keyed("own")).With("too_large").Inc()
	metrics.AssertCounter("own", 1, key.String("too_large"))
	metrics.AssertCounter("weir.series.overflows", 1, attribute.String("weir.metric.name", "a.long.name"))
	metrics.AssertCounter("weir.measurement.invalid", 0, errorType("attribute_count"))
}
