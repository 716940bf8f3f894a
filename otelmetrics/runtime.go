package otelmetrics

import (
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/contrib/instrumentation/runtime"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/internal/runtimestats"
)

// startRuntimeMetrics starts the metrics of the process and of the Go runtime. Some are
// those of contrib's instrumentation, which runs until the program starts that itself:
// two sets of its callbacks would double every sum.
func (p *Provider) startRuntimeMetrics() {
	var registrations []metric.Registration
	contrib := runtime.Start(runtime.WithMeterProvider(notingProvider{p, &registrations}))
	if err := errors.Join(contrib, runtimestats.Start(p, p.registry)); err != nil {
		report.Handle(fmt.Errorf("otelmetrics: runtime metrics: %w", err))
	}
	p.runtimeDuplicates = runtimestats.NewDuplicates()
	p.yieldRuntime = sync.OnceFunc(func() {
		for _, registration := range registrations {
			if err := registration.Unregister(); err != nil {
				report.Handle(err)
			}
		}
	})
}

// notingProvider and notingMeter keep the registrations that runtime.Start does not return.
type notingProvider struct {
	metric.MeterProvider
	registrations *[]metric.Registration
}

func (p notingProvider) Meter(name string, opts ...metric.MeterOption) metric.Meter {
	return notingMeter{p.MeterProvider.Meter(name, opts...), p.registrations}
}

type notingMeter struct {
	metric.Meter
	registrations *[]metric.Registration
}

// The next two methods drop contrib's experimental option that hides go.memory.detailed_type
// and go.cpu.detailed_state. Weir exports those attributes, and users' queries may name them.

func (m notingMeter) Int64ObservableUpDownCounter(name string, opts ...metric.Int64ObservableUpDownCounterOption) (metric.Int64ObservableUpDownCounter, error) {
	c := metric.NewInt64ObservableUpDownCounterConfig(opts...)
	return m.Meter.Int64ObservableUpDownCounter(name, metric.WithDescription(c.Description()), metric.WithUnit(c.Unit()))
}

func (m notingMeter) Float64ObservableCounter(name string, opts ...metric.Float64ObservableCounterOption) (metric.Float64ObservableCounter, error) {
	c := metric.NewFloat64ObservableCounterConfig(opts...)
	return m.Meter.Float64ObservableCounter(name, metric.WithDescription(c.Description()), metric.WithUnit(c.Unit()))
}

func (m notingMeter) RegisterCallback(f metric.Callback, instruments ...metric.Observable) (metric.Registration, error) {
	registration, err := m.Meter.RegisterCallback(f, instruments...)
	if registration != nil {
		*m.registrations = append(*m.registrations, registration)
	}
	return registration, err
}

// noteRegistration is called when a callback is registered in the scope.
func (p *Provider) noteRegistration(scope string) {
	if scope == runtime.ScopeName {
		p.yieldRuntime()
	}
}
