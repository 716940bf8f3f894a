package otelmetrics

import (
	"fmt"
	"sync"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/otelmetrics/internal/points"
	"github.com/weir/weir/semconv"
)

// selfMetrics is what the provider says of its collections.
type selfMetrics struct {
	registry                             *cells.Registry
	callbackFailures, invalid, overflows *instrument.CounterVec

	observables sync.Map // the metricName of each observable instrument

	mu      sync.Mutex
	counted map[cells.DropReason]int64
	// lastOverflow has the value of each overflow series outside the cells, when it was last collected.
	lastOverflow map[metricName]float64
	cut          map[metricName]bool // whether a value that is too long has been reported
}

type metricName struct{ scope, name string }

var dropReasons = map[cells.DropReason]string{
	cells.NotFinite: "not_finite", cells.Negative: "negative",
	cells.AttributeCount: "attribute_count", cells.AttributeType: "attribute_type",
}

// selfScope has the default limit, so that a small one of the user's cannot fold the metrics that tell of it.
func selfScope(p *Provider, opts ...instrument.Option) *instrument.Scope {
	return p.ownScope(ScopeName, append(opts, instrument.WithSeriesLimit(cells.DefaultSeriesLimit))...)
}

// ownScope returns a scope that stays with p when the global provider's handles move on.
func (p *Provider) ownScope(name string, opts ...instrument.Option) *instrument.Scope {
	return instrument.NewScope(name, append(opts, instrument.WithMeterProvider(ownMeters{p}))...)
}

type ownMeters struct{ *Provider }

func (o ownMeters) Meter(name string, _ ...metric.MeterOption) metric.Meter {
	return meter{provider: o.Provider, name: name, bare: true, own: true}
}

func newSelfMetrics(p *Provider) *selfMetrics {
	scope := selfScope(p)
	m := &selfMetrics{
		registry:         p.registry,
		callbackFailures: scope.CounterVec(semconv.WeirCallbackFailures),
		invalid:          scope.CounterVec(semconv.WeirMeasurementInvalid),
		overflows:        scope.CounterVec(semconv.WeirSeriesOverflows),
		lastOverflow:     map[metricName]float64{},
		cut:              map[metricName]bool{},
		counted:          map[cells.DropReason]int64{},
	}
	m.overflows.With("") // exists at 0 before any metric can be named
	return m
}

func (m *selfMetrics) callbackFailed(errorType string) { m.callbackFailures.With(errorType).Add(1) }

func (m *selfMetrics) overflowed(metric string) { m.overflows.With(metric).Add(1) }

// countOverflows counts the metrics outside the cells that have overflowed since the
// last collection. The SDK keeps a cumulative overflow series for good, so that one counts
// only if its value has changed. A delta or an observation counts whenever it is there.
func (m *selfMetrics) countOverflows(scopes []metricdata.ScopeMetrics, limit int) {
	for _, scope := range scopes {
		for _, data := range scope.Metrics {
			value, isDelta, found := points.Overflow(data.Data)
			if !found {
				continue
			}
			name := metricName{scope.Scope.Name, data.Name}
			_, isObserved := m.observables.Load(name)
			m.mu.Lock()
			last, known := m.lastOverflow[name]
			if !isDelta || !known {
				m.lastOverflow[name] = value
			}
			m.mu.Unlock()
			if !known {
				report.Handle(cells.OverflowError(name.scope, name.name, limit))
			}
			if !known || value != last || isDelta || isObserved {
				m.overflowed(name.name)
			}
		}
	}
}

func (m *selfMetrics) reportCut(scope, metric string, limit int) {
	m.mu.Lock()
	reported := m.cut[metricName{scope, metric}]
	m.cut[metricName{scope, metric}] = true
	m.mu.Unlock()
	if !reported {
		report.Handle(fmt.Errorf("%w; the SDK keeps the whole value in memory for an instrument of the plain API", cells.CutError(scope, metric, limit)))
	}
}

func (m *selfMetrics) countDropped() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for reason, errorType := range dropReasons {
		total := m.registry.Dropped(reason)
		m.invalid.With(errorType).Add(total - m.counted[reason])
		m.counted[reason] = total
	}
}
