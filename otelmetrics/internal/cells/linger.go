package cells

import (
	"container/list"
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"
)

// An output whose last cell has left is ended. It stays in the export, as it is, until
// the readers have it. They are at different places and share its total, so nothing is
// ever moved from one output to another: where there is no room, new measurements overflow.

// Linger is how long a deleted counter or histogram is still exported.
const Linger = 5 * time.Minute

// hold says how long an output stays once it has ended.
type hold struct {
	tick    uint64 // a collection that begins at this tick or later has its last value
	deleted bool   // a cell was deleted, so it stays until its time even if every reader has had it
	until   time.Time
	element *list.Element // in the stream's list, while it is ended
}

// progress is how far the readers of a registry have come, in ticks.
type progress struct {
	pushed uint64 // every push has delivered a collection that began at this tick or later
	read   uint64 // and so has every reader that has pulled lately; 0 if there is no reader at all
	now    time.Time
}

func (f *Family) progress() progress {
	p, host := progress{pushed: math.MaxUint64, now: time.Now()}, &f.registry.host
	for _, r := range host.Pushes {
		p.pushed = min(p.pushed, r.delivered.Load())
	}
	p.read = p.pushed
	for _, r := range host.Pulls {
		if began := r.began.Load(); began != nil && p.now.Sub(*began) < Linger {
			p.read = min(p.read, r.delivered.Load())
		}
	}
	if p.read == math.MaxUint64 || f.Plan.External { // the readers behind a bridge cannot be seen
		p.read = 0
	}
	return p
}

// isOver reports whether an ended output may leave. One that is to make room need not wait for its time.
func (h *hold) isOver(p progress, makeRoom bool) bool {
	return p.read >= h.tick && (makeRoom || !h.deleted) || p.pushed >= h.tick && !p.now.Before(h.until)
}

// changedAt notes that the readers do not have the value of o before a collection that begins at tick.
func (o *output) changedAt(tick uint64) *hold {
	if o.more == nil {
		o.more = new(outputMore)
	}
	if o.more.hold == nil {
		o.more.hold = new(hold)
	}
	o.more.hold.tick = max(o.more.hold.tick, tick)
	return o.more.hold
}

// join adds a cell to the output of the attributes.
func (s *Stream) join(set attribute.Set, start time.Time) *output {
	o := s.output(set, start)
	if o.cells++; o.cells == 1 && o.more != nil && o.more.hold != nil {
		s.ended.Remove(o.more.hold.element)
		o.more.hold, o.absent = &hold{tick: o.more.hold.tick}, 0
	}
	return o
}

// keep holds o for the readers of its value as of tick, and ends it if it has no cells.
func (s *Stream) keep(o *output, tick uint64, deleted bool) {
	h := o.changedAt(tick)
	if h.deleted = h.deleted || deleted; o.cells == 0 && h.element == nil {
		h.until, h.element = time.Now().Add(Linger), s.ended.PushBack(o)
	}
}

func (s *Stream) remove(o *output) {
	s.ended.Remove(o.more.hold.element)
	delete(s.byKey, o.attrs.key)
	s.outputs[len(s.outputs)-1].slot = o.slot
	s.outputs = replaceWithLast(s.outputs, o.slot)
}

// removeEnded removes the outputs of f that may leave.
func (f *Family) removeEnded(makeRoom bool) {
	for _, s := range f.streams {
		if s.ended.Len() == 0 {
			continue
		}
		for p, next := f.progress(), s.ended.Front(); next != nil; {
			o := next.Value.(*output)
			if next = next.Next(); o.more.hold.isOver(p, makeRoom) {
				s.remove(o)
			}
		}
	}
}
