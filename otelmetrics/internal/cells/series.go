package cells

import (
	"context"
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/attrs"
	"github.com/weir/weir/semconv"
)

// Cell is a *Counter, *FloatCounter, *UpDownCounter, *Histogram or *Gauge.
// These methods are called with the family's lock held.
type Cell interface {
	// drain moves what was recorded to the outputs, and reports whether there was anything.
	drain(f *Family, to []*output) bool
	// sleep is called once the series is asleep, and reports whether the cell has a measurement already.
	sleep() bool
}

// series is one combination of attribute values in one index.
type series struct {
	hash uint64
	// Its values, of which the overflow series has none. As a slice they would take it past one cache line.
	firstValue *string
	valueCount uint32
	// watch tells the next measurement what to do besides being recorded.
	watch atomic.Uint32
	cell  Cell
	index *Index

	// Guarded by the family's lock.
	slot      int32     // its place in index.attached, or one of the states below
	shared    bool      // whether values that were over the limit record to it
	overflows bool      // whether one of its outputs is an overflow
	life      *lifetime // nil until it is needed
}

// The states of a series that is not attached to outputs.
const (
	detached int32 = -1 - iota // it is new, or on its way to another provider
	expired                    // its next measurement brings it back
	ended                      // it was deleted, or its scope closed
)

// The values of series.watch.
const (
	unwatched uint32 = iota
	watched          // the next measurement clears this, which shows that a gauge was set
	asleep           // the next measurement also wakes the series
)

var overflowAttrs, overflowKey = attrsOf(attrs.Overflow), attrs.Overflow.Equivalent()

func (s *series) values() []string { return unsafe.Slice(s.firstValue, s.valueCount) } //nolint:gosec // Undoes newSeries.

func (s *series) isOverflow() bool { return s.firstValue == nil }

func (x *Index) newSeries(f *Family, values []string) *series {
	s := &series{hash: hashValues(values), index: x, slot: detached, shared: values == nil}
	s.firstValue, s.valueCount = unsafe.SliceData(values), uint32(len(values)) //nolint:gosec // A metric has few attributes.
	switch {
	case f.Kind == semconv.KindGauge:
		s.cell = newGauge(s)
	case f.Kind == semconv.KindHistogram:
		s.cell = newHistogram(s, f.layout)
	case f.Kind == semconv.KindUpDownCounter:
		s.cell = &UpDownCounter{series: s}
	case f.Float:
		s.cell = &FloatCounter{series: s}
	default:
		s.cell = &Counter{series: s, directBelow: largeIncrement}
	}
	if x.owner.Expiry > 0 && x.source == nil && f.Kind != semconv.KindUpDownCounter && !x.isListed(values) {
		s.life = &lifetime{expires: true}
	}
	return s
}

// drop counts an invalid measurement. A zero cell has no series, and counts nothing.
func (s *series) drop(reason DropReason) {
	if s != nil {
		s.index.Drop(reason)
	}
}

// placement is where a series goes in a family. It is worked out before the
// lock is taken, because a view's filter is user code.
type placement struct {
	family   *Family
	attrs    attribute.Set
	filtered []attribute.Set // for each stream
	forward  func(context.Context, float64)
}

func (f *Family) placement(set attribute.Set) placement {
	p := placement{family: f, attrs: set}
	for _, s := range f.streams {
		p.filtered = append(p.filtered, s.filter(set))
	}
	if f.Plan.Forward != nil {
		p.forward = f.Plan.Forward(set)
	}
	return p
}

// outputsOf returns the outputs of an attached series, one for each stream. A gauge has none.
func (x *Index) outputsOf(s *series) []*output {
	n := len(x.outputs) / len(x.attached)
	return x.outputs[int(s.slot)*n:][:n]
}

// attach joins s to its outputs. Those that are new get the start time.
func (x *Index) attach(s *series, p placement, start time.Time) {
	f := p.family
	if s.slot == expired {
		x.forgetExpired(s)
		s.rouse()
	}
	s.overflows = s.isOverflow()
	s.slot, x.attached = int32(len(x.attached)), append(x.attached, s) //nolint:gosec // 2^31 series would not fit in memory.
	for i := 0; f.Kind != semconv.KindGauge && i < len(f.streams); i++ {
		set := p.filtered[i]
		if s.shared && !f.streams[i].admits(f, set, f.limit(x)) {
			set, s.overflows = attrs.Overflow, true
		}
		o := f.streams[i].join(set, start)
		if o.cells == 1 && f.streams[i].onDemand && !s.shared {
			o.attrs.from = s
		}
		if x.outputs = append(x.outputs, o); x.owner.ZeroStart && f.Kind == semconv.KindHistogram {
			o.more.zeroStart = true
		}
	}
	s.touch(f)
	switch cell := s.cell.(type) {
	case *Gauge:
		cell.attrs = attrsOf(p.attrs)
	case *Histogram:
		cell.follow(p)
	case *UpDownCounter:
		f.add(x.outputsOf(s), intNumber(cell.level))
	case *FloatCounter:
		cell.countAbsence(x.outputsOf(s), 1)
	}
	if !s.isOverflow() {
		x.table.insert(s) // last, because With takes no lock, and must find a cell that is ready
	}
}

// detach drains s a last time, and takes it from its outputs as a deleted series.
func (x *Index) detach(f *Family, s *series) {
	f.drainSeries(s, x.outputsOf(s))
	x.leaveOutputs(f, s, f.registry.ticks.Add(1), true)
}

// leaveOutputs takes s from its outputs, which have its last value as of tick. What the cell holds stays in it.
func (x *Index) leaveOutputs(f *Family, s *series, tick uint64, deleted bool) {
	outputs := x.outputsOf(s)
	if cell, ok := s.cell.(*UpDownCounter); ok {
		f.add(outputs, intNumber(-max(cell.level, -math.MaxInt64))) // take back what the cell has added
	}
	cell, _ := s.cell.(*FloatCounter)
	absent := cell != nil && cell.absent
	if absent {
		tick, deleted = 0, false // it has left the export already, and stays hidden
	}
	for i, o := range outputs {
		if o.cells--; absent && o.cells > 0 {
			o.absent--
		}
		o.attrs.build() // so that it does not point to s
		f.streams[i].keep(o, tick, deleted)
	}

	// The last series takes the slot.
	last := x.attached[len(x.attached)-1]
	lastOutputs := x.outputsOf(last)
	copy(outputs, lastOutputs)
	clear(lastOutputs)
	x.attached, x.outputs = replaceWithLast(x.attached, s.slot), x.outputs[:len(x.outputs)-len(outputs)]
	last.slot = s.slot
	s.slot = detached
}

// replaceWithLast removes an element in constant time.
func replaceWithLast[T any](elements []*T, slot int32) []*T {
	last := len(elements) - 1
	elements[slot] = elements[last]
	elements[last] = nil
	return elements[:last]
}

func (f *Family) drainSeries(s *series, to []*output) (measured bool) {
	measured = s.cell.drain(f, to)
	if measured && s.overflows {
		f.overflowed = true
	}
	return measured
}
