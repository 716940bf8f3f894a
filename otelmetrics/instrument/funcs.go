package instrument

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// GaugeFunc reports what f returns at each collection, as the one series of m.
// See [Scope.GaugesFunc] for what f may do.
func (s *Scope) GaugeFunc(m semconv.Metric, f func() float64) {
	if f == nil {
		s.fail(fmt.Errorf("metric %q: the function is nil", m.Name))
	} else if s.plain(m, "GaugesFunc") {
		s.GaugesFunc(func(o *Observer) { o.Set(m, f()) }, m)
	}
}

// GaugesFunc calls f at each collection to report any series of the metrics
// from one snapshot. Use it for values that you can read at any time, such as the
// sizes of caches. A series that f leaves out has no data point.
//
// f should be quick and do no I/O, and must be safe for concurrent use. If it
// panics, its series are left out of that collection. If it misses the deadline of
// Weir's provider, its latest result is used, for up to three minutes. Both are reported.
func (s *Scope) GaugesFunc(f func(*Observer), metrics ...semconv.Metric) {
	if f == nil || len(metrics) == 0 {
		s.fail(errors.New("GaugesFunc needs a function and at least one metric"))
		return
	}
	s.addFunc(semconv.KindGauge, true, metrics, func(indexes []*cells.Index) func() cells.Report {
		return (&gauges{function: newFunction(s, "GaugesFunc", f, metrics, indexes)}).run
	})
}

// CounterFunc reports a total that its owner keeps, such as a field under a
// lock that the owner holds anyway. f is called at each collection and at Close,
// like the function of [Scope.GaugesFunc]. The total must never fall: the counter
// stays at the highest that f has returned, and the first fall is reported.
// For a total that may restart, use [Scope.CountersFunc].
func (s *Scope) CounterFunc(m semconv.Metric, f func() int64) {
	if f == nil {
		s.fail(fmt.Errorf("metric %q: the function is nil", m.Name))
		return
	}
	if !s.plain(m, "CountersFunc") {
		return
	}
	s.addFunc(semconv.KindCounter, false, []semconv.Metric{m}, func(indexes []*cells.Index) func() cells.Report {
		counter, _ := indexes[0].With(nil).(*cells.Counter)
		var added atomic.Int64
		var fell atomic.Bool
		return func() cells.Report {
			// Calls overlap, so only a total from before this call proves a fall.
			before := added.Load()
			total := f()
			if total < before && !fell.Swap(true) {
				report.Handle(fmt.Errorf("instrument: scope %s: the total of counter %q fell from %d to %d; "+
					"it stays at its highest, so use CountersFunc if it can restart", s.owner.Scope, m.Name, before, total))
			}
			for old := added.Load(); total > old; old = added.Load() {
				if added.CompareAndSwap(old, total) {
					counter.Add(total - old)
				}
			}
			return nil
		}
	})
}

// CountersFunc calls f at each collection and at Close to report the totals of any
// series of the metrics. Use it for totals that something else keeps, such as those
// of sql.DBStats. f is as for [Scope.GaugesFunc], except that its series keep
// their last values if it fails.
//
// A total that falls is taken to have restarted from zero, and the series gets a
// new start time. A series that f leaves out has no data point; if it is back
// within five minutes, it goes on as before.
func (s *Scope) CountersFunc(f func(*Observer), metrics ...semconv.Metric) {
	if f == nil || len(metrics) == 0 {
		s.fail(errors.New("CountersFunc needs a function and at least one metric"))
		return
	}
	s.addFunc(semconv.KindCounter, true, metrics, func(indexes []*cells.Index) func() cells.Report {
		return (&totals{function: newFunction(s, "CountersFunc", f, metrics, indexes), series: map[string]*total{}}).run
	})
}

// addFunc makes an index for each metric, and runs the function that build returns before each collection.
func (s *Scope) addFunc(kind semconv.Kind, float bool, metrics []semconv.Metric, build func([]*cells.Index) func() cells.Report) {
	s.mu.Lock()
	closed := s.closed
	s.mu.Unlock()
	if closed {
		return
	}
	source := &cells.Source{Name: fmt.Sprintf("the callback of %q in scope %s", metrics[0].Name, s.owner.Scope)}
	indexes, err := s.owner.NewIndexes(kind, float, source, metrics...)
	if err != nil {
		s.fail(err)
		return
	}
	for _, x := range indexes {
		x.Declare()
	}
	source.Start(build(indexes))
	s.onClose(func() {
		if kind == semconv.KindCounter {
			if _, err := source.RunRecovering(); err != nil {
				report.Handle(err)
			}
		}
		source.Stop()
		for _, x := range indexes {
			x.Close()
		}
	})
}
