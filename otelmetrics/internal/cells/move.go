package cells

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/report"
)

// Move moves the movable scopes of one registry to another, with their totals
// and start times. What a push of the first has read is not read again as a delta.
func Move(from, to *Registry) { move{to: to, keepValues: true}.registry(from) }

// MoveAndZero is Move for a test: every value starts again. Of a Vec's series,
// only those remain that its definition lists or that somebody has a handle to.
func MoveAndZero(to *Registry, from ...*Registry) {
	for _, r := range from {
		if !r.HasMoved() {
			move{to: to}.registry(r)
		}
	}
	runtime.GC() // frees the expired series that nobody holds
	for _, f := range to.allFamilies() {
		var held []*series
		f.mu.Lock()
		for _, x := range f.indexes {
			held = append(held, x.heldExpired()...)
		}
		f.mu.Unlock()
		for _, s := range held {
			if !s.isOverflow() {
				s.index.With(s.values())
			}
		}
	}
}

// HasMoved reports whether the movable scopes of r are in another registry.
func (r *Registry) HasMoved() bool { return r.successor.Load() != nil }

// SkipSuccessors points r straight at the registry that has its scopes now, so that it keeps none between them alive.
func (r *Registry) SkipSuccessors() {
	if r.HasMoved() {
		r.successor.Store(r.latest())
	}
}

// latest returns the registry that has the movable scopes of r.
func (r *Registry) latest() *Registry {
	for next := r.successor.Load(); next != nil; next = r.successor.Load() {
		r = next
	}
	return r
}

type move struct {
	to         *Registry
	keepValues bool
}

func (m move) registry(from *Registry) {
	m.to.successor.Store(nil)
	// A scraper that the old provider knew is waited for.
	for i := range min(len(from.host.Pulls), len(m.to.host.Pulls)) {
		m.to.host.Pulls[i].began.CompareAndSwap(nil, from.host.Pulls[i].began.Load())
	}
	if m.keepValues && !from.Retired.Load() { // else its provider has counted them
		for reason := range dropReasons {
			m.to.dropped[reason].Add(from.dropped[reason].Load())
		}
	}
	// New metrics go to the successor only once the old ones are there, or they would start
	// their series anew. The second pass takes what was made during the first.
	for range 2 {
		for _, f := range from.allFamilies() {
			m.family(f)
		}
		from.successor.Store(m.to)
	}
	for _, f := range m.to.allFamilies() {
		f.mu.Lock()
		for _, x := range f.indexes {
			x.owner.currentRegistry() // so that it does not keep the old provider alive
		}
		f.mu.Unlock()
	}
}

func isMovable(x *Index) bool { return x.owner.Movable }

func (m move) family(f *Family) {
	f.mu.Lock()
	// A family without indexes has the series of closed scopes, which still linger.
	wanted := slices.ContainsFunc(f.indexes, isMovable) || m.keepValues && len(f.indexes) == 0 && f.hasSeries()
	f.mu.Unlock()
	if !wanted || f.registry == m.to {
		return
	}
	targets, err := m.to.acquire(f.Scope, f.Definition)
	if err != nil {
		report.Handle(fmt.Errorf("instrument: scope %s cannot follow the new provider: %w", f.Scope, err))
		return
	}
	defer release(targets)
	f.settle()
	indexes, moving, totals := m.takeFrom(f, targets[0])
	for _, t := range totals {
		t.old.attrs = attrsOf(t.to.filter(t.old.attrs.Set()))
		t.to.mu.Lock()
		t.apply(m.to.ticks.Add(1))
		t.to.mu.Unlock()
	}
	for _, x := range indexes {
		targets[0].addIndex(x)
	}
	for _, s := range moving {
		s.index.arrive(s)
	}
}

// arrive attaches a series that has moved. If it was ended on its way, its last measurements still count.
func (x *Index) arrive(s *series) {
	p := x.lockAndPlace(s.values())
	f := p.family
	defer f.mu.Unlock()
	if s.slot == detached {
		x.attach(s, p, time.Now())
	} else if s.slot == ended && f.takesLateMeasurements() {
		x.drainEnded(s, p)
	}
}

// handingOver is held while the locks of two families are, so that they may be taken in any order.
var handingOver sync.Mutex

// takeFrom detaches the movable indexes of f, and points them to the target. It returns them, their
// series, and the totals that the target has yet to get. What no collection has drained moves in the cells.
func (m move) takeFrom(f, target *Family) (indexes []*Index, moving []*series, totals []transfer) {
	for _, mu := range []*sync.Mutex{&handingOver, f.mu, target.mu} {
		mu.Lock()
		defer mu.Unlock()
	}
	indexes = slices.DeleteFunc(slices.Clone(f.indexes), func(x *Index) bool { return !isMovable(x) })
	for _, x := range indexes {
		for _, s := range slices.Clone(x.attached) {
			if m.keepValues {
				x.leaveOutputs(f, s, f.registry.ticks.Add(1), true)
			} else {
				x.detach(f, s)
				zero(s.cell)
			}
			if m.keepValues || x.isListed(s.values()) {
				moving = append(moving, s)
			} else {
				x.expire(f, s)
			}
		}
		x.family.Store(target)
	}
	// If a scope stays behind, the totals stay with it: they cannot be divided. An up-down counter has
	// just taken its value back, and adds it again when it arrives, so a reader of deltas gets both changes.
	if f.indexes = slices.DeleteFunc(f.indexes, isMovable); m.keepValues && len(f.indexes) == 0 {
		totals = f.handOver(target)
	}
	for s := range f.waiting {
		s.enqueue()
	}
	clear(f.waiting)
	f.requeueWoken()
	return indexes, moving, totals
}

// zero clears what a drained cell still remembers.
func zero(cell Cell) {
	switch cell := cell.(type) {
	case *Gauge:
		cell.bits.Store(unset)
	case *UpDownCounter:
		cell.level = 0
	}
}
