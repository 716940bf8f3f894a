package runtimestats

import (
	"slices"
	"sync/atomic"

	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// Duplicates says which of this package's metrics the program also exports, through
// contrib or by itself. A query would add up both, so ours is left out. That is for
// good, or ours would return whenever theirs has no point, as in a quiet delta push.
//
// A metric has one flag, under its own name and under the one that Prometheus gives it.
// A nil Duplicates removes nothing.
type Duplicates map[string]*atomic.Bool

func newDuplicates() Duplicates {
	all := slices.Concat(observed, cgroupGauges, cgroupCounters)
	for _, h := range runtimeHistograms {
		all = append(all, h.metric)
	}
	d, namer := Duplicates{}, otlptranslator.NewMetricNamer("", otlptranslator.UnderscoreEscapingWithSuffixes)
	for _, m := range all {
		d[m.Name] = new(atomic.Bool)
		translated := otlptranslator.Metric{Name: m.Name, Unit: m.Unit}
		if m.Kind == semconv.KindCounter {
			translated.Type = otlptranslator.MetricTypeMonotonicCounter
		}
		if name, err := namer.Build(translated); err == nil {
			d[name] = d[m.Name]
		}
	}
	return d
}

// Note records that the program exports a metric of this name.
func (d Duplicates) Note(name string) {
	if seen := d[name]; seen != nil {
		seen.Store(true)
	}
}

func (d Duplicates) has(name string) bool { return d[name] != nil && d[name].Load() }

const contribScope = "go.opentelemetry.io/contrib/instrumentation/runtime"

// Remove notes the program's metrics in a collection, and returns it without the duplicates.
func (d Duplicates) Remove(scopes []metricdata.ScopeMetrics, handles []cells.Metric) ([]metricdata.ScopeMetrics, []cells.Metric) {
	if d == nil {
		return scopes, handles
	}
	for i, scope := range scopes {
		if scope.Scope.Name == contribScope {
			// Here ours stays, because contrib's lacks go.memory.detailed_type.
			scopes[i].Metrics = slices.DeleteFunc(scope.Metrics, func(m metricdata.Metrics) bool { return m.Name == semconv.GoMemoryUsed.Name })
		}
		if scope.Scope.Name != ScopeName {
			for _, m := range scopes[i].Metrics {
				d.Note(m.Name)
			}
		}
	}
	for _, m := range handles {
		if m.Scope != ScopeName {
			d.Note(m.Name)
		}
	}

	for i, scope := range scopes {
		if scope.Scope.Name == ScopeName {
			scopes[i].Metrics = slices.DeleteFunc(scope.Metrics, func(m metricdata.Metrics) bool { return d.has(m.Name) })
		}
	}
	return scopes, slices.DeleteFunc(handles, func(m cells.Metric) bool { return m.Scope == ScopeName && d.has(m.Name) })
}
