package guard

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/embedded"

	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/semconv"
)

// Callbacks holds the plain API's callbacks of one provider. The zero value is ready for use.
type Callbacks struct {
	kinds    sync.Map // metric.Observable to semconv.Kind
	repeated report.Throttle

	mu         sync.Mutex
	registered map[*callback]struct{}
}

// Start starts all callbacks. wait adds what they observed to a context, and
// the SDK gets those observations when it collects with that context.
func (s *Callbacks) Start(r *Round) (wait func(context.Context) context.Context) {
	s.mu.Lock()
	callbacks := slices.Collect(maps.Keys(s.registered))
	s.mu.Unlock()
	tasks := make([]*Task[[]observation], len(callbacks))
	for i, c := range callbacks {
		tasks[i] = &c.task
	}
	results := Start(r, tasks...)
	return func(ctx context.Context) context.Context {
		observed := make(map[*callback][]observation, len(callbacks))
		for i, observations := range results() {
			observed[callbacks[i]] = observations
		}
		return context.WithValue(ctx, observedKey{}, observed)
	}
}

// kindOf takes an instrument that it does not know for a gauge, which is never repeated.
func (s *Callbacks) kindOf(instrument metric.Observable) semconv.Kind {
	if kind, ok := s.kinds.Load(instrument); ok {
		return kind.(semconv.Kind)
	}
	return semconv.KindGauge
}

// Meter is a meter of the SDK, and where its callbacks go.
type Meter struct {
	SDK       metric.Meter
	Scope     string
	Callbacks *Callbacks
}

// RegisterCallback is the SDK's, with f guarded.
func (m Meter) RegisterCallback(f metric.Callback, instruments ...metric.Observable) (metric.Registration, error) {
	if f == nil {
		return m.SDK.RegisterCallback(f, instruments...)
	}
	name := runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name()
	return m.register(fmt.Sprintf("callback %s in scope %s", name, m.Scope), f, instruments...)
}

func (m Meter) register(name string, f metric.Callback, instruments ...metric.Observable) (metric.Registration, error) {
	c := &callback{set: m.Callbacks, run: f}
	c.task = Task[[]observation]{Name: name, Work: c.observe, Fallback: c.repeatSums}
	replay, err := m.SDK.RegisterCallback(c.replay, instruments...)
	// The SDK returns an empty registration when it will never call back, as when
	// views drop all the instruments. It has no other way to say so.
	if replay == nil || reflect.ValueOf(replay).IsZero() {
		return replay, err
	}
	m.Callbacks.mu.Lock()
	defer m.Callbacks.mu.Unlock()
	if m.Callbacks.registered == nil {
		m.Callbacks.registered = map[*callback]struct{}{}
	}
	m.Callbacks.registered[c] = struct{}{}
	return &registration{Registration: replay, callback: c}, err
}

type registration struct {
	metric.Registration
	callback *callback
}

// Unregister does not wait for a call under way, which may be the caller or be stuck.
func (r *registration) Unregister() error {
	err := r.Registration.Unregister()
	r.callback.unregistered.Store(true)
	set := r.callback.set
	set.mu.Lock()
	defer set.mu.Unlock()
	delete(set.registered, r.callback)
	return err
}

type userCallback interface {
	metric.Int64Callback | metric.Float64Callback
}

// Observable makes an observable instrument with create. The callbacks among the
// options are guarded, and every other option reaches the SDK as it is.
func Observable[I metric.Observable, Option any, F userCallback, Config interface{ Callbacks() []F }](
	m Meter, name string, kind semconv.Kind, options []Option,
	configure func(...Option) Config, create func(string, ...Option) (I, error),
) (I, error) {
	callbacks := configure(options...).Callbacks()
	instrument, err := create(name, slices.DeleteFunc(slices.Clone(options), func(o Option) bool {
		return len(configure(o).Callbacks()) > 0
	})...)
	if _, existed := m.Callbacks.kinds.LoadOrStore(instrument, kind); existed && len(callbacks) > 0 {
		// As in the SDK: they could never be unregistered, and would double a sum.
		m.Callbacks.repeated.Report(name, fmt.Errorf("otelmetrics: instrument %q of scope %s exists already, "+
			"so the callbacks in its options are ignored: use RegisterCallback", name, m.Scope))
		return instrument, err
	}
	for _, f := range callbacks {
		if f == nil {
			continue
		}
		what := fmt.Sprintf("the callback of %q in scope %s", name, m.Scope)
		if _, err := m.register(what, observing(instrument, f), instrument); err != nil {
			report.Handle(err)
		}
	}
	return instrument, err
}

// observing turns the callback of one instrument into the general form.
func observing[F userCallback](instrument metric.Observable, f F) metric.Callback {
	return func(ctx context.Context, o metric.Observer) error {
		if ints, ok := any(f).(metric.Int64Callback); ok {
			return ints(ctx, int64Observer{observer: o, instrument: instrument.(metric.Int64Observable)})
		}
		return any(f).(metric.Float64Callback)(ctx, float64Observer{observer: o, instrument: instrument.(metric.Float64Observable)})
	}
}

type int64Observer struct {
	embedded.Int64Observer
	observer   metric.Observer
	instrument metric.Int64Observable
}

func (o int64Observer) Observe(v int64, opts ...metric.ObserveOption) {
	o.observer.ObserveInt64(o.instrument, v, opts...)
}

type float64Observer struct {
	embedded.Float64Observer
	observer   metric.Observer
	instrument metric.Float64Observable
}

func (o float64Observer) Observe(v float64, opts ...metric.ObserveOption) {
	o.observer.ObserveFloat64(o.instrument, v, opts...)
}
