package cells

import (
	"cmp"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/semconv"
)

// The series limit counts what is exported: the live outputs of each stream, over all scopes
// of the name. It also bounds the cells of each index, since a view may merge any number into one output.

// minOutputs keeps a small series limit from leaving ended series no room.
const minOutputs = 100

func twice(limit int) int { return 2 * min(limit, math.MaxInt/2) }

// limit returns the series limit that applies to x.
func (f *Family) limit(x *Index) int {
	return cmp.Or(x.owner.SeriesLimit, f.registry.host.SeriesLimit)
}

func (f *Family) highestLimit() (limit int) {
	for _, x := range f.indexes {
		limit = max(limit, f.limit(x))
	}
	return limit
}

// admits reports whether a cell may join the output of the attributes.
func (s *Stream) admits(f *Family, set attribute.Set, limit int) bool {
	if o := s.byKey[set.Equivalent()]; o != nil && o.cells > 0 {
		return true
	}
	live := len(s.outputs) - s.ended.Len()
	if o := s.byKey[overflowKey]; o != nil && o.cells > 0 {
		live--
	}
	return live < limit && s.makeRoom(f, set, limit)
}

// makeRoom reports whether s has, or may make, the output of the attributes. Live and ended outputs
// together may be twice the limit. At that bound the oldest ended one goes, if the readers are done with it.
func (s *Stream) makeRoom(f *Family, set attribute.Set, limit int) bool {
	if s.byKey[set.Equivalent()] != nil {
		return true
	}
	for len(s.outputs) >= max(twice(limit), minOutputs) {
		oldest := s.ended.Front()
		if oldest == nil || !oldest.Value.(*output).more.hold.isOver(f.progress(), true) {
			return false
		}
		s.remove(oldest.Value.(*output))
	}
	return true
}

// hasRoom reports whether the series fits in the limit. Other scopes' gauges
// count only when they are read, since one that was never set is not exported.
func (x *Index) hasRoom(p placement) bool {
	f := p.family
	fits := x.table.len() < f.limit(x)
	for i := 0; fits && i < len(p.filtered); i++ {
		fits = f.streams[i].admits(f, p.filtered[i], f.limit(x))
	}
	return fits
}

// add returns the cell of values, which it makes if there is room. Otherwise it returns
// a cell that all values share which the views make equal, or nil if only the overflow is left.
func (x *Index) add(values []string) Cell {
	cell, merged := x.addSeries(values, false)
	if merged != nil {
		cell, _ = x.addSeries(merged, true)
	}
	return cell
}

func (x *Index) addSeries(values []string, shared bool) (_ Cell, merged []string) {
	p := x.lockAndPlace(values)
	f := p.family
	defer f.mu.Unlock()
	s, _ := x.table.find(values)
	switch {
	case x.closed:
		return nil, nil
	case s != nil:
	case shared && x.table.len() < twice(f.limit(x)) || x.hasRoom(p):
		if s = x.findExpired(values); s == nil {
			s = x.newSeries(f, values)
		}
		s.shared = shared
		x.attach(s, p, time.Now())
	default:
		return nil, x.mergedValues(p, values)
	}
	s.shared = s.shared || shared
	return s.cell, nil
}

// mergedValues leaves out the values that no stream with room for the series exports.
// It returns nil if no stream has room for it, or none has a filter.
func (x *Index) mergedValues(p placement, values []string) (merged []string) {
	f := p.family
	for i, s := range f.streams {
		if s.Filter == nil || !s.admits(f, p.filtered[i], f.limit(x)) {
			continue
		}
		if merged == nil {
			merged = make([]string, len(values))
		}
		for j, a := range x.attributes {
			if p.filtered[i].HasValue(a.Key) {
				merged[j] = values[j]
			}
		}
	}
	return merged
}

// hasFilter reports whether a view may merge series of f.
func (f *Family) hasFilter() bool {
	return slices.ContainsFunc(f.streams, func(s *Stream) bool { return s.Filter != nil })
}

// expireUncollected looks for idle series if no collection has lately, as while
// the only exporter hangs. They would otherwise fill the limit.
func (x *Index) expireUncollected(f *Family) {
	if x.owner.Expiry == 0 || f.Kind == semconv.KindUpDownCounter || time.Since(*f.lastDrain.Load()) < max(x.owner.Expiry, 2*time.Minute) {
		return
	}
	f.drain(f.registry.ticks.Add(1), nil)
}
