package component

import (
	"reflect"
	"runtime"
	"slices"
	"sync"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

// Scope is the scope of one component, whose series no other open component shares.
// If two did, one's gauges would hide the other's, and even in a sum, the traffic of
// a sound one would hide that the other is stuck.
type Scope struct {
	*instrument.Scope

	name    string
	options []instrument.Option

	// meter stands for the provider, since it is the same through any wrapper.
	meter      metric.Meter
	global     bool // the scope may follow the global provider to another one
	attributes attribute.Distinct
	instance   int
}

// open has the scopes that are not closed. It is weak, so that a component that
// is never closed does not keep its provider alive.
var open = struct {
	sync.Mutex
	scopes map[attribute.Distinct][]weak.Pointer[Scope]
}{scopes: map[attribute.Distinct][]weak.Pointer[Scope]{}}

// NewScope returns the component's scope. Its identity wins over the user's
// attributes. The component must refer to the scope for as long as it reports.
func (c Config) NewScope(scopeName string, identity []attribute.KeyValue) *Scope {
	const anyScope = "github.com/weir/weir/otelmetrics"
	global := otel.GetMeterProvider()
	if c.Provider == nil {
		c.Provider = global
	}
	attributes := slices.Concat(c.Attributes, identity)
	set := attribute.NewSet(slices.Clone(attributes)...)
	s := &Scope{name: scopeName, meter: c.Provider.Meter(anyScope), attributes: set.Equivalent()}
	s.global = sameMeter(s.meter, global.Meter(anyScope))

	if s.takeInstance(); s.instance > 1 {
		attributes = append(attributes, semconv.WeirInstanceKey.Int(s.instance))
	}
	s.options = []instrument.Option{instrument.WithMeterProvider(c.Provider), instrument.WithAttributes(attributes...)}
	s.Scope = s.Another()
	return s
}

// Another returns a further scope of the same component, with other options. Close it before s.
func (s *Scope) Another(opts ...instrument.Option) *instrument.Scope {
	return instrument.NewScope(s.name, slices.Concat(s.options, opts)...)
}

// Close ends the series, and lets a later component take them over. Closing again does nothing.
func (s *Scope) Close() error {
	defer forget(s.attributes, s)
	return s.Scope.Close()
}

// takeInstance takes the lowest free number, so that components which replace each other reuse their series.
func (s *Scope) takeInstance() {
	open.Lock()
	defer open.Unlock()
	taken := map[int]bool{}
	for _, pointer := range open.scopes[s.attributes] {
		if other := pointer.Value(); other != nil && (s.global && other.global || sameMeter(s.meter, other.meter)) {
			taken[other.instance] = true
		}
	}
	for s.instance = 1; taken[s.instance]; {
		s.instance++
	}
	open.scopes[s.attributes] = append(open.scopes[s.attributes], weak.Make(s))
	runtime.AddCleanup(s, func(attributes attribute.Distinct) { forget(attributes, nil) }, s.attributes)
}

// forget removes a scope from open. With nil, it removes those that the garbage collector took.
func forget(attributes attribute.Distinct, s *Scope) {
	open.Lock()
	defer open.Unlock()
	open.scopes[attributes] = slices.DeleteFunc(open.scopes[attributes], func(p weak.Pointer[Scope]) bool { return p.Value() == s })
	if len(open.scopes[attributes]) == 0 {
		delete(open.scopes, attributes)
	}
}

// sameMeter is a == b, and false where that would panic.
func sameMeter(a, b metric.Meter) bool { return reflect.ValueOf(a).Comparable() && a == b }
