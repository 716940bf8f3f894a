package cells

import (
	"fmt"
	"sync/atomic"
	"time"
)

// Source is a function of the user's that runs before its metrics are read.
type Source struct {
	// Name is the subject of error messages.
	Name string

	run atomic.Pointer[func() Report]
}

// Report holds a source's gauge points, in the order of its metrics.
type Report [][]Point

// Reports holds what the sources gave one collection.
type Reports map[*Source]Report

// Start gives the source its function, which updates cells or returns the points of
// gauges. It may panic or hang, and may be called by several collections at once.
func (s *Source) Start(run func() Report) { s.run.Store(&run) }

// Stop keeps collections that have listed the source already from running it.
func (s *Source) Stop() { s.run.Store(nil) }

// RunIfLive runs the function between Start and Stop.
func (s *Source) RunIfLive() Report {
	if run := s.run.Load(); run != nil {
		return (*run)()
	}
	return nil
}

// RunRecovering is RunIfLive, with a panic as an error.
func (s *Source) RunRecovering() (report Report, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("instrument: %s panicked: %v", s.Name, cause)
		}
	}()
	return s.RunIfLive(), nil
}

// Sources returns what must run before the registry is read.
func (r *Registry) Sources() []*Source { return SourcesOf(r.allFamilies()) }

// SourcesOf returns the sources of those families that any reader gets, each once.
func SourcesOf(families []*Family) (sources []*Source) {
	seen := map[*Source]bool{nil: true}
	for _, f := range families {
		f.mu.Lock()
		for _, x := range f.indexes {
			if !seen[x.source] && len(f.streams) > 0 {
				seen[x.source], sources = true, append(sources, x.source)
			}
		}
		f.mu.Unlock()
	}
	return sources
}

// Observe records that a total which a source reports has gone from last to now.
// A fall is a restart. An output that shows only this total restarts too, with a
// new start time. One that adds up several totals must not fall, and goes on rising.
func (c *FloatCounter) Observe(last, now float64) {
	increase := now - last
	if now < last {
		increase = now
	}
	s := c.series
	f := s.index.lock()
	defer f.mu.Unlock()
	if s.slot < 0 || s.shared || f.Plan.External {
		c.Add(increase)
		return
	}
	for i, o := range s.index.outputsOf(s) {
		if increase != 0 {
			o.changedAt(f.registry.ticks.Add(1))
		}
		mirrors := o.cells == 1 && o.total == floatNumber(last)
		if f.streams[i].add(o, floatNumber(increase)); mirrors {
			o.total = floatNumber(now) // the sum may be off by a rounding
		}
		if mirrors && now < last {
			o.start = time.Now().UnixNano()
		}
	}
}

// SetAbsent hides or shows the series of a source. Its total and start time
// stay, so that a series that is left out for a while is not counted twice.
func (c *FloatCounter) SetAbsent(absent bool) {
	s := c.series
	f := s.index.lock()
	defer f.mu.Unlock()
	if s.shared {
		return
	}
	var outputs []*output
	if s.slot >= 0 {
		outputs = s.index.outputsOf(s)
	}
	c.countAbsence(outputs, -1)
	c.absent = absent
	c.countAbsence(outputs, 1)
}

func (c *FloatCounter) countAbsence(outputs []*output, change int32) {
	for i := 0; c.absent && i < len(outputs); i++ {
		outputs[i].absent += change
	}
}
