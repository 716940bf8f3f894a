package broker

import (
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

// ObserveQueue reports a queue's metrics, and those that its own functions define, until stop is called.
func ObserveQueue(c component.Config, scopeName, topic string, stats func() Stats, own ...func(*instrument.Scope)) (stop func()) {
	return Observe(c, scopeName, []attribute.KeyValue{semconv.WeirQueueTopicKey.String(topic)}, func(scope *instrument.Scope) {
		scope.CounterFunc(semconv.WeirQueuePublished, func() int64 { return stats().Published })
		scope.CounterFunc(semconv.WeirQueueDropped, func() int64 { return stats().Dropped })
		scope.GaugesFunc(func(o *instrument.Observer) {
			s := stats()
			o.Set(semconv.WeirQueueUsage, float64(s.Bytes))
			o.Set(semconv.WeirQueueLimit, float64(s.MaxBytes))
		}, semconv.WeirQueueUsage, semconv.WeirQueueLimit)
		for _, define := range own {
			define(scope)
		}
	})
}

// Observe calls define with a new scope, which stop closes. If the provider is
// a [Movable], it does so again each time that moves.
func Observe(c component.Config, scopeName string, identity []attribute.KeyValue, define func(*instrument.Scope)) (stop func()) {
	m, ok := c.Provider.(*Movable)
	if !ok {
		m = NewMovable(c.Provider)
	}
	b := &binding{open: func(to metric.MeterProvider) *component.Scope {
		scope := component.Config{Provider: to, Attributes: c.Attributes}.NewScope(scopeName, identity)
		define(scope.Scope)
		return scope
	}}
	m.mu.Lock()
	defer m.mu.Unlock()
	b.scope, m.bindings[b] = b.open(m.target), true
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.bindings, b)
		b.close()
	}
}

// Movable stands for a provider that may not exist yet: an exporter is made
// before the provider that it serves. It is only for [Observe].
type Movable struct {
	noop.MeterProvider

	mu       sync.Mutex // never taken by a collection
	target   metric.MeterProvider
	bindings map[*binding]bool
}

type binding struct {
	open  func(metric.MeterProvider) *component.Scope
	scope *component.Scope
}

func (b *binding) close() {
	if err := b.scope.Close(); err != nil {
		report.Handle(err)
	}
}

// NewMovable returns one that starts on the provider; nil is the global one.
func NewMovable(first metric.MeterProvider) *Movable {
	return &Movable{target: first, bindings: map[*binding]bool{}}
}

// Move takes all scopes to the provider.
func (m *Movable) Move(to metric.MeterProvider) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// On the same provider a new scope would add its totals to the old one's.
	if orGlobal(to) == orGlobal(m.target) {
		return
	}
	m.target = to
	for b := range m.bindings {
		b.close()
		b.scope = b.open(to)
	}
}

func orGlobal(mp metric.MeterProvider) metric.MeterProvider {
	if mp == nil {
		return otel.GetMeterProvider()
	}
	return mp
}
