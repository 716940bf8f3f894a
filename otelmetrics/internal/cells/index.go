package cells

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"weak"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/attrs"
	"github.com/weir/weir/semconv"
)

// Index holds one scope's series of one metric. A nil index has none.
type Index struct {
	table      table
	family     atomic.Pointer[Family] // changed by Move, under the old family's lock
	overflow   atomic.Pointer[series]
	owner      *Owner
	attributes []semconv.Attribute
	source     *Source
	position   int    // among the source's metrics
	serial     uint64 // orders indexes by age

	// Guarded by the family's lock.
	closed   bool
	attached []*series
	outputs  []*output                       // see outputsOf
	expired  map[uint64]weak.Pointer[series] // by hash, for as long as a handle is held
}

// lock locks the index, and returns the family whose lock that took.
func (x *Index) lock() *Family {
	for {
		f := x.family.Load()
		if f.mu.Lock(); x.family.Load() == f {
			return f
		}
		f.mu.Unlock()
	}
}

// lockAndPlace is lock, and also returns the placement of the series of values.
func (x *Index) lockAndPlace(values []string) placement {
	for {
		f, set := x.family.Load(), attrs.Overflow
		if values != nil {
			set = x.attributeSet(f, values)
		}
		p := f.placement(set)
		if f.mu.Lock(); x.family.Load() == f {
			return p
		}
		f.mu.Unlock()
	}
}

// Drop counts an invalid measurement, and reports the first of each reason.
func (x *Index) Drop(reason DropReason) { x.family.Load().drop(reason) }

// Find returns the cell of clean values if it exists. It keeps no pointer to them, so their bytes may be on the stack.
func (x *Index) Find(values []string) Cell {
	if x != nil {
		if s, _ := x.table.find(values); s != nil {
			return s.cell
		}
	}
	return nil
}

// With returns the cell of values, or nil if there is to be none.
func (x *Index) With(values []string) Cell {
	if cell := x.Find(values); cell != nil || x == nil {
		return cell
	}
	return x.miss(values)
}

func (x *Index) miss(given []string) Cell {
	values := append(make([]string, 0, 8), given...) // on the stack
	if !x.Clean(values) {
		return nil
	}
	f := x.family.Load()
	x.expireUncollected(f)
	// A flood of new values is turned away without a lock or an allocation. The table
	// is searched after it is counted, in case these very values have just filled it.
	full := x.table.len() >= f.limit(x)
	if s, _ := x.table.find(values); s != nil {
		return s.cell
	}
	if !full || f.hasFilter() {
		if cell := x.add(CloneValues(values)); cell != nil {
			return cell
		}
	}
	overflow := x.overflow.Load()
	if overflow == nil {
		f = x.lock()
		overflow = x.attachOverflow(f, time.Now())
		f.mu.Unlock()
	}
	if overflow == nil {
		return nil
	}
	f.reportOverflow(f.limit(x))
	return overflow.cell
}

// CloneValues keeps a series from holding on to the buffer that its values were cut from.
func CloneValues(values []string) []string {
	cloned := make([]string, len(values))
	for i, value := range values {
		cloned[i] = strings.Clone(value)
	}
	return cloned
}

// attachOverflow returns the attached overflow series, or nil if x is closed.
func (x *Index) attachOverflow(f *Family, start time.Time) *series {
	if x.closed {
		return nil
	}
	s := x.overflow.Load()
	if s == nil {
		s = x.newSeries(f, nil)
	}
	if s.slot < 0 {
		x.attach(s, f.placement(attrs.Overflow), start) // no filter applies to it
		x.overflow.Store(s)
	}
	return s
}

// Seed makes the series of every combination of listed values, if the metric's
// series exist before their first measurement. If one attribute lists no values there is none.
func (x *Index) Seed(attributes []semconv.Attribute) {
	if x == nil {
		return
	}
	kind := x.family.Load().Kind
	if kind == semconv.KindCounter || kind == semconv.KindUpDownCounter || x.owner.ZeroStart {
		x.seed(attributes, nil)
	}
}

func (x *Index) seed(remaining []semconv.Attribute, values []string) {
	if len(remaining) == 0 {
		x.With(values)
		return
	}
	for _, value := range remaining[0].Values {
		if x.overflow.Load() == nil {
			x.seed(remaining[1:], append(values, value))
		}
	}
}

// Delete ends the series of values.
func (x *Index) Delete(values []string) {
	if x == nil {
		return
	}
	if values = slices.Clone(values); !x.Clean(values) {
		return
	}
	x.end(func() []*series {
		s, _ := x.table.find(values)
		if s = cmp.Or(s, x.findExpired(values)); s != nil {
			return []*series{s}
		}
		return nil
	})
}

// DeleteMatching ends each series that has the value for the key.
func (x *Index) DeleteMatching(key attribute.Key, value string) {
	if x == nil {
		return
	}
	i := slices.IndexFunc(x.attributes, func(a semconv.Attribute) bool { return a.Key == key })
	if i < 0 {
		return
	}
	value, _, _ = x.family.Load().cleanValue(x.attributes[i].Type, value)
	x.end(func() []*series {
		return slices.DeleteFunc(x.allSeries(), func(s *series) bool { return len(s.values()) <= i || s.values()[i] != value })
	})
}

// Reset ends every series.
func (x *Index) Reset() {
	if x != nil {
		x.end(x.allSeries)
	}
}

// Close ends every series, and makes no more.
func (x *Index) Close() {
	x.end(func() []*series {
		x.closed = true
		x.family.Load().removeIndex(x)
		return x.allSeries()
	})
}

// allSeries returns the series that are attached, expired or being moved, each once.
func (x *Index) allSeries() []*series {
	all := append(x.heldExpired(), x.attached...)
	for s := range x.table.all() {
		if s.slot == detached {
			all = append(all, s)
		}
	}
	if s := x.overflow.Load(); s != nil && s.slot == detached {
		all = append(all, s)
	}
	return all
}

// end ends the series that choose returns. It calls choose with the lock held.
func (x *Index) end(choose func() []*series) {
	x.family.Load().settle() // so that an expired series does not end with a measurement still in its cell
	f := x.lock()
	defer f.mu.Unlock()
	chosen := choose()
	for _, s := range chosen {
		moving := s.slot == detached // then arrive drains it and puts it to sleep
		if s.slot >= 0 {
			x.detach(f, s)
		}
		x.table.remove(s)
		x.overflow.CompareAndSwap(s, nil)
		if s.slot == expired {
			x.forgetExpired(s)
		} else if f.takesLateMeasurements() && !moving {
			s.sleep()
		}
		if s.slot = ended; f.takesLateMeasurements() || moving {
			s.needLife().measured = time.Now()
		}
	}
	// There is room again, so the value of a gauge's overflow series would only go stale.
	if s := x.overflow.Load(); f.Kind == semconv.KindGauge && len(chosen) > 0 && s != nil && s.slot >= 0 {
		x.detach(f, s)
		x.expire(f, s)
	}
}
