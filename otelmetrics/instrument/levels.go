package instrument

import (
	"errors"
	"sync"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// UpDownCountersFunc is [Scope.GaugesFunc] for whole numbers that add up over series and
// replicas, such as the connections of a pool. Its series keep their last values if f
// fails, and one that f leaves out is deleted.
func (s *Scope) UpDownCountersFunc(f func(*Observer), metrics ...semconv.Metric) {
	if f == nil || len(metrics) == 0 {
		s.fail(errors.New("UpDownCountersFunc needs a function and at least one metric"))
		return
	}
	s.addFunc(semconv.KindUpDownCounter, false, metrics, func(indexes []*cells.Index) func() cells.Report {
		return (&levels{function: newFunction(s, "UpDownCountersFunc", f, metrics, indexes)}).run
	})
}

// levels is the state of one call to UpDownCountersFunc. It turns the values that the function reports into changes.
type levels struct {
	*function

	mu   sync.Mutex
	last map[string]*level
}

type level struct {
	index   *cells.Index
	values  []string
	counter *cells.UpDownCounter
	value   int64
}

func (l *levels) run() cells.Report {
	reported := map[string]*level{}
	l.call(func(metric int, v float64, values []string) {
		reported[string(appendKey(nil, metric, values))] = &level{index: l.indexes[metric], values: cells.CloneValues(values), value: int64(v)}
	})
	// The series are made only now, or a function that fails would leave them at 0.
	for _, now := range reported {
		now.counter, _ = now.index.With(now.values).(*cells.UpDownCounter)
	}
	for key, last := range l.apply(reported) {
		if reported[key] == nil {
			last.index.Delete(last.values)
		}
	}
	return nil
}

// apply moves each series from its last value to the reported one, and returns the last ones.
func (l *levels) apply(reported map[string]*level) (last map[string]*level) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// One addition for each series, since another collection may be reading it.
	changes := make(map[*cells.UpDownCounter]int64, len(reported))
	for _, before := range l.last {
		changes[before.counter] -= before.value
	}
	for _, now := range reported {
		changes[now.counter] += now.value
	}
	for counter, change := range changes {
		counter.Add(change)
	}
	last, l.last = l.last, reported
	return last
}
