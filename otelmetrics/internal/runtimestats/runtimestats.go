// Package runtimestats exports the metrics of the process, of its cgroup and of the Go runtime.
package runtimestats

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// ScopeName is the instrumentation scope of the metrics.
const ScopeName = "github.com/weir/weir/otelmetrics/runtime"

// observed are the metrics that are read anew at each collection.
var observed = []semconv.Metric{
	semconv.ProcessCPUTime, semconv.ProcessMemoryUsage, semconv.ProcessMemoryVirtual, semconv.ProcessThreadCount,
	semconv.ProcessUnixFileDescriptorCount, semconv.ProcessUnixFileDescriptorLimit, semconv.ProcessUptime,
	semconv.GoConfigGogc, semconv.GoCPUTime, semconv.GoGoroutineCount, semconv.GoMemoryAllocated, semconv.GoMemoryAllocations,
	semconv.GoMemoryGCCycles, semconv.GoMemoryGCGoal, semconv.GoMemoryLimit, semconv.GoMemoryUsed, semconv.GoProcessorLimit,
}

// Start exports the metrics on a provider, whose handles are in registry.
func Start(provider metric.MeterProvider, registry *cells.Registry) Duplicates {
	if onLinux {
		startCgroup(instrument.NewScope(ScopeName, instrument.WithMeterProvider(provider)), "/")
	}
	meter, instruments := provider.Meter(ScopeName), observables{}
	errs := []error{startHistograms(registry)}
	for _, m := range observed {
		observable, err := newObservable(meter, m)
		instruments[m.Name], errs = observable, append(errs, err)
	}
	_, err := meter.RegisterCallback(instruments.observe, slices.Collect(maps.Values(instruments))...)
	if err := errors.Join(append(errs, err)...); err != nil {
		report.Handle(fmt.Errorf("otelmetrics: runtime metrics: %w", err))
	}
	return newDuplicates()
}

// newObservable makes a float instrument for seconds, and an integer one for anything else.
func newObservable(meter metric.Meter, m semconv.Metric) (metric.Observable, error) {
	unit, description := metric.WithUnit(m.Unit), metric.WithDescription(m.Description)
	switch seconds := m.Unit == "s"; {
	case m.Kind == semconv.KindCounter && seconds:
		return meter.Float64ObservableCounter(m.Name, unit, description)
	case m.Kind == semconv.KindCounter:
		return meter.Int64ObservableCounter(m.Name, unit, description)
	case m.Kind == semconv.KindUpDownCounter:
		return meter.Int64ObservableUpDownCounter(m.Name, unit, description)
	case seconds:
		return meter.Float64ObservableGauge(m.Name, unit, description)
	}
	return meter.Int64ObservableGauge(m.Name, unit, description)
}

// reportFunc takes one series of m. It has a value for each of m's attributes.
type reportFunc func(m semconv.Metric, v float64, values ...string)

// observables holds the instruments by name.
type observables map[string]metric.Observable

func (instruments observables) observe(_ context.Context, o metric.Observer) error {
	report := func(m semconv.Metric, v float64, values ...string) {
		var opts []metric.ObserveOption
		for i, value := range values {
			opts = append(opts, metric.WithAttributes(m.Attributes[i].Key.String(value)))
		}
		switch observable := instruments[m.Name].(type) {
		case metric.Float64Observable:
			o.ObserveFloat64(observable, v, opts...)
		case metric.Int64Observable:
			o.ObserveInt64(observable, int64(v), opts...)
		}
	}
	readProcess(report)
	readRuntime(report)
	return nil
}
