package cells

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"
	"weak"

	"github.com/weir/weir/internal/attrs"
	"github.com/weir/weir/semconv"
)

// A series that has expired or ended may still be recorded to, because users keep
// handles. So it is put to sleep, and then nothing of ours points to it: without a
// handle it is garbage. A measurement wakes it, which pushes it on its family's
// list of woken series, and that keeps it alive until a collection has drained it.

// lifetime is what a series needs to expire and to sleep.
type lifetime struct {
	expires  bool
	measured time.Time // when a collection last found a measurement, or when it ended
	tick     uint64    // a collection that begins at this tick or later has that measurement
	sleeping bool      // from sleep until rouse, even if a measurement has woken it

	queued atomic.Bool // whether it is on the list of woken series
	next   *series
}

func (s *series) needLife() *lifetime {
	if s.life == nil {
		s.life = new(lifetime)
	}
	return s.life
}

// touch notes that the outputs of s have just changed.
func (s *series) touch(f *Family) {
	if s.life != nil {
		s.life.measured, s.life.tick = time.Now(), f.registry.ticks.Add(1)
	}
}

// noteMeasurement is called after each measurement. A zero cell has no series.
func (s *series) noteMeasurement() {
	if s != nil && s.watch.Load() != unwatched {
		s.wake()
	}
}

func (s *series) wake() {
	if s.watch.Swap(unwatched) == asleep {
		s.enqueue()
	}
}

func (s *series) enqueue() {
	if s.life.queued.Swap(true) {
		return
	}
	x := s.index
	f := x.family.Load()
	for s.life.next = f.woken.Load(); !f.woken.CompareAndSwap(s.life.next, s); {
		s.life.next = f.woken.Load()
	}
	if x.family.Load() != f {
		f.requeueWoken() // the index has just moved, and nobody may read f again
	}
}

func (f *Family) takeWoken(each func(*series)) {
	for s := f.woken.Swap(nil); s != nil; {
		next := s.life.next
		s.life.next = nil
		s.life.queued.Store(false)
		each(s)
		s = next
	}
}

func (f *Family) requeueWoken() { f.takeWoken((*series).enqueue) }

// sleep makes the next measurement wake s. A measurement that came just before wakes it now.
func (s *series) sleep() {
	if s.needLife().sleeping {
		return
	}
	s.life.sleeping = true
	if _, isGauge := s.cell.(*Gauge); s.watch.Swap(asleep) == unwatched && isGauge || s.cell.sleep() {
		s.wake()
	}
}

// rouse undoes sleep, so that the cell can be drained.
func (s *series) rouse() {
	if s.life == nil || !s.life.sleeping {
		return
	}
	s.life.sleeping = false
	switch cell := s.cell.(type) {
	case *Gauge:
		s.watch.CompareAndSwap(asleep, watched)
		return
	case *Counter:
		cell.rouse()
	}
	s.watch.Store(unwatched)
}

// takesLateMeasurements reports whether an ended series still adds to its outputs while they linger.
func (f *Family) takesLateMeasurements() bool {
	return len(f.streams) > 0 && (f.Kind == semconv.KindCounter || f.Kind == semconv.KindHistogram)
}

// settle deals with the woken series. They stay in f.waiting until that is done,
// so that a collection that overlaps this one does not miss their measurements.
func (f *Family) settle() {
	f.mu.Lock()
	f.takeWoken(func(s *series) {
		if s.index.family.Load() != f {
			s.enqueue() // it woke while its index was moving
			return
		}
		if f.waiting == nil {
			f.waiting = map[*series]struct{}{}
		}
		f.waiting[s] = struct{}{}
	})
	waiting := slices.Collect(maps.Keys(f.waiting))
	f.mu.Unlock()
	for _, s := range waiting {
		s.index.settle(f, s)
	}
}

func (x *Index) settle(f *Family, s *series) {
	p := x.lockAndPlace(s.values())
	defer p.family.mu.Unlock()
	if _, waiting := p.family.waiting[s]; !waiting || p.family != f {
		return
	}
	delete(f.waiting, s)
	switch {
	case s.slot == expired && (s.isOverflow() || x.hasRoom(p)):
		x.attach(s, p, *f.lastDrain.Load()) // the measurement came after that
	case s.slot == expired:
		x.divert(s, p)
	case s.slot == ended && f.takesLateMeasurements():
		x.drainEnded(s, p)
	}
}

// drainEnded counts what came through the handle of an ended series. Later than
// five minutes after the end, it counts only in the outputs that are still there.
func (x *Index) drainEnded(s *series, p placement) {
	f := p.family
	since, tick := *f.lastDrain.Load(), f.registry.ticks.Add(1)
	outputs := make([]*output, len(f.streams))
	for i, stream := range f.streams {
		set := p.filtered[i]
		if stream.byKey[set.Equivalent()] == nil && since.Sub(s.life.measured) >= Linger {
			continue
		}
		if !stream.makeRoom(f, set, f.limit(x)) {
			set, f.overflowed = attrs.Overflow, true
		}
		outputs[i] = stream.output(set, since)
		stream.keep(outputs[i], tick, true)
	}
	s.rouse()
	s.cell.drain(f, outputs)
	s.sleep()
}

// divert gives the measurements of s, for which there is no room, to the overflow series.
// A stream that does have room, because a view merges s with others, gets them where they belong.
func (x *Index) divert(s *series, p placement) {
	f := p.family
	since := *f.lastDrain.Load()
	outputs := make([]*output, len(f.streams))
	var overflow *series
	for i, stream := range f.streams {
		if f.Kind != semconv.KindGauge && stream.Filter != nil && stream.admits(f, p.filtered[i], f.limit(x)) {
			outputs[i] = stream.output(p.filtered[i], since)
			stream.keep(outputs[i], f.registry.ticks.Add(1), true)
			continue
		}
		overflow, f.overflowed = x.attachOverflow(f, since), true
		if overflow.touch(f); f.Kind != semconv.KindGauge {
			outputs[i] = x.outputsOf(overflow)[i]
		}
	}
	s.rouse()
	s.cell.drain(f, outputs)
	if gauge, ok := s.cell.(*Gauge); ok && overflow != nil {
		if v, isSet := gauge.load(); isSet {
			overflow.cell.(*Gauge).Set(v)
		}
	}
	s.sleep()
}

// drain empties the cells of x into their outputs, and expires the series that have been idle.
func (x *Index) drain(f *Family, p progress, tick uint64) {
	maps.DeleteFunc(x.expired, func(_ uint64, s weak.Pointer[series]) bool { return s.Value() == nil })
	var idle []*series
	outputs, n := x.outputs, len(x.outputs)/max(len(x.attached), 1)
	for i, s := range x.attached {
		// With no call in the way, the processor waits for the memory of many series at once.
		if counter, ok := s.cell.(*Counter); ok && s.life == nil && counter.isEmpty() {
			continue
		}
		measured := f.drainSeries(s, outputs[i*n:][:n])
		switch life := s.life; {
		case life == nil || !life.expires:
		case measured:
			life.measured, life.tick = p.now, tick
		case p.now.Sub(life.measured) >= x.owner.Expiry:
			// A gauge has no output to linger, so it waits for the pushes here, while there is room to spare.
			if gauge, ok := s.cell.(*Gauge); !ok || !gauge.added.Load() && (p.pushed >= life.tick || 2*x.table.len() > f.limit(x)) {
				idle = append(idle, s)
			}
		}
	}
	for _, s := range idle {
		x.expire(f, s)
	}
}

// expire puts s to sleep. It does not drain s: its outputs may leave before any
// reader has seen them again, so a measurement that has just come must stay in the cell, and wake it.
func (x *Index) expire(f *Family, s *series) {
	if s.needLife(); s.slot >= 0 {
		x.leaveOutputs(f, s, s.life.tick, false)
	}
	x.table.remove(s)
	if x.expired == nil {
		x.expired = map[uint64]weak.Pointer[series]{}
	}
	s.slot, x.expired[s.hash] = expired, weak.Make(s)
	s.sleep()
}

// findExpired returns the expired series of values if a handle to it is still
// held. With must give that same cell, or a gauge would have two last values.
func (x *Index) findExpired(values []string) *series {
	if s := x.expired[hashValues(values)].Value(); s != nil && slices.Equal(s.values(), values) {
		return s
	}
	return nil
}

func (x *Index) forgetExpired(s *series) {
	if x.expired[s.hash].Value() == s {
		delete(x.expired, s.hash)
	}
}

func (x *Index) heldExpired() (held []*series) {
	for _, pointer := range x.expired {
		if s := pointer.Value(); s != nil {
			held = append(held, s)
		}
	}
	return held
}
