package otelmetrics

import (
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/embedded"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/otelmetrics/internal/guard"
	"github.com/weir/weir/semconv"
)

// Meter returns a meter of the plain OpenTelemetry API. Its callbacks are guarded,
// and its histograms in s or By get bounds that suit the unit unless they name their own.
func (p *Provider) Meter(name string, opts ...metric.MeterOption) metric.Meter {
	m := meter{provider: p, name: name, bare: true}
	if p.config.disabled {
		m.configured = noop.Meter{}
	} else if len(opts) > 0 {
		c := metric.NewMeterConfig(opts...)
		attributes := c.InstrumentationAttributes()
		m.bare = c.InstrumentationVersion() == "" && c.SchemaURL() == "" && attributes.Len() == 0
		m.configured = p.sdk.Meter(name, opts...)
	}
	return m
}

// meter is the SDK's meter with its callbacks guarded. Its instruments are the
// SDK's own, so recording on them costs nothing more.
type meter struct {
	embedded.Meter
	provider   *Provider
	name       string
	bare       bool         // the scope is the name and no more
	own        bool         // it is for the provider's own metrics
	configured metric.Meter // the SDK's meter, if options were given
}

// sdk makes the SDK's meter only when it is used. The SDK keeps a meter for
// good, and a scope of handles asks for one only to find its provider.
func (m meter) sdk() metric.Meter {
	if m.configured != nil {
		return m.configured
	}
	return m.provider.sdk.Meter(m.name)
}

func (m meter) guarded() guard.Meter {
	return guard.Meter{SDK: m.sdk(), Scope: m.name, Callbacks: &m.provider.callbacks}
}

// observing returns the guarded meter, and notes that the instrument of that name is an observable one.
func (m meter) observing(name string) guard.Meter {
	if m.provider.self != nil {
		m.provider.self.observables.Store(metricName{m.name, name}, struct{}{})
	}
	return m.guarded()
}

// Registry implements binding.HostedMeter.
func (m meter) Registry(scope string) (r *cells.Registry, own bool) {
	if !m.bare || m.name != scope {
		return nil, false
	}
	return m.provider.registry, m.own
}

func (m meter) RegisterCallback(f metric.Callback, instruments ...metric.Observable) (metric.Registration, error) {
	return m.guarded().RegisterCallback(f, instruments...)
}

func (m meter) Int64Counter(name string, opts ...metric.Int64CounterOption) (metric.Int64Counter, error) {
	return m.sdk().Int64Counter(name, opts...)
}

func (m meter) Int64UpDownCounter(name string, opts ...metric.Int64UpDownCounterOption) (metric.Int64UpDownCounter, error) {
	return m.sdk().Int64UpDownCounter(name, opts...)
}

func (m meter) Int64Gauge(name string, opts ...metric.Int64GaugeOption) (metric.Int64Gauge, error) {
	return m.sdk().Int64Gauge(name, opts...)
}

func (m meter) Float64Counter(name string, opts ...metric.Float64CounterOption) (metric.Float64Counter, error) {
	return m.sdk().Float64Counter(name, opts...)
}

func (m meter) Float64UpDownCounter(name string, opts ...metric.Float64UpDownCounterOption) (metric.Float64UpDownCounter, error) {
	return m.sdk().Float64UpDownCounter(name, opts...)
}

func (m meter) Float64Gauge(name string, opts ...metric.Float64GaugeOption) (metric.Float64Gauge, error) {
	return m.sdk().Float64Gauge(name, opts...)
}

func (m meter) Int64ObservableCounter(name string, opts ...metric.Int64ObservableCounterOption) (metric.Int64ObservableCounter, error) {
	return guard.Observable(m.observing(name), name, semconv.KindCounter, opts, metric.NewInt64ObservableCounterConfig, m.sdk().Int64ObservableCounter)
}

func (m meter) Int64ObservableUpDownCounter(name string, opts ...metric.Int64ObservableUpDownCounterOption) (metric.Int64ObservableUpDownCounter, error) {
	return guard.Observable(m.observing(name), name, semconv.KindUpDownCounter, opts, metric.NewInt64ObservableUpDownCounterConfig, m.sdk().Int64ObservableUpDownCounter)
}

func (m meter) Int64ObservableGauge(name string, opts ...metric.Int64ObservableGaugeOption) (metric.Int64ObservableGauge, error) {
	return guard.Observable(m.observing(name), name, semconv.KindGauge, opts, metric.NewInt64ObservableGaugeConfig, m.sdk().Int64ObservableGauge)
}

func (m meter) Float64ObservableCounter(name string, opts ...metric.Float64ObservableCounterOption) (metric.Float64ObservableCounter, error) {
	return guard.Observable(m.observing(name), name, semconv.KindCounter, opts, metric.NewFloat64ObservableCounterConfig, m.sdk().Float64ObservableCounter)
}

func (m meter) Float64ObservableUpDownCounter(name string, opts ...metric.Float64ObservableUpDownCounterOption) (metric.Float64ObservableUpDownCounter, error) {
	return guard.Observable(m.observing(name), name, semconv.KindUpDownCounter, opts, metric.NewFloat64ObservableUpDownCounterConfig, m.sdk().Float64ObservableUpDownCounter)
}

func (m meter) Float64ObservableGauge(name string, opts ...metric.Float64ObservableGaugeOption) (metric.Float64ObservableGauge, error) {
	return guard.Observable(m.observing(name), name, semconv.KindGauge, opts, metric.NewFloat64ObservableGaugeConfig, m.sdk().Float64ObservableGauge)
}

func (m meter) Int64Histogram(name string, opts ...metric.Int64HistogramOption) (metric.Int64Histogram, error) {
	return newHistogram(m.provider, name, opts, metric.NewInt64HistogramConfig(opts...), m.sdk().Int64Histogram)
}

func (m meter) Float64Histogram(name string, opts ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	return newHistogram(m.provider, name, opts, metric.NewFloat64HistogramConfig(opts...), m.sdk().Float64Histogram)
}
