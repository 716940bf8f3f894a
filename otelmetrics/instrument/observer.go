package instrument

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// function is what was given to GaugesFunc or CountersFunc.
type function struct {
	scope      *Scope
	method     string
	f          func(*Observer)
	metrics    []semconv.Metric
	indexes    []*cells.Index
	undeclared atomic.Bool // whether setting another metric has been reported
}

func newFunction(s *Scope, method string, f func(*Observer), metrics []semconv.Metric, indexes []*cells.Index) *function {
	fn := &function{scope: s, method: method, f: f, indexes: indexes}
	for _, m := range metrics {
		fn.metrics = append(fn.metrics, cloneMetric(m))
	}
	return fn
}

// position returns the place of the metric among those of the function, or -1.
func (fn *function) position(name string) int {
	for i := range fn.metrics {
		if fn.metrics[i].Name == name {
			return i
		}
	}
	return -1
}

// call calls the function, and gives take each valid value with its metric's
// position and its clean attribute values. Those are valid until take returns.
func (fn *function) call(take func(metric int, v float64, values []string)) {
	o := &Observer{state: &observerState{function: fn, take: take}}
	defer func() { o.state = nil }()
	fn.f(o)
}

// Observer takes the values of one call of the function given to [Scope.GaugesFunc]
// or [Scope.CountersFunc]. It is for that call and that goroutine only.
type Observer struct{ state *observerState }

type observerState struct {
	*function
	take   func(metric int, v float64, values []string)
	values []string
}

// Set reports v for the series of m that has these attribute values, which are
// read as [Vec.With] reads them. NaN and infinity are dropped, and so is a
// negative total.
func (o *Observer) Set(m semconv.Metric, v float64, values ...string) {
	if o == nil || o.state == nil {
		return
	}
	s := o.state
	s.values = append(s.values[:0], values...)
	switch i := s.position(m.Name); {
	case i < 0:
		if !s.undeclared.Swap(true) {
			s.scope.fail(fmt.Errorf("metric %q: set, but not among those given to %s", m.Name, s.method))
		}
	case !s.indexes[i].Clean(s.values):
	case !cells.Finite(v):
		s.indexes[i].Drop(cells.NotFinite)
	default:
		s.indexes[i].CheckListed(s.metrics[i].Attributes, s.values)
		s.take(i, v, s.values)
	}
}

// appendKey appends a key that differs for each prefix and list of values.
func appendKey(key []byte, prefix int, values []string) []byte {
	key = binary.AppendVarint(key, int64(prefix))
	for _, value := range values {
		key = append(binary.AppendUvarint(key, uint64(len(value))), value...)
	}
	return key
}
