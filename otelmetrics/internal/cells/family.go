package cells

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/semconv"
)

// Family is one metric of one scope name.
type Family struct {
	Definition
	Scope string
	Plan  Plan

	registry *Registry
	streams  []*Stream
	layout   *cellLayout // of a histogram
	woken    atomic.Pointer[series]
	reported struct {
		dropped       [dropReasons]atomic.Bool
		overflow, cut atomic.Bool
		unlisted      atomic.Bool
	}

	mu         *sync.Mutex // the group's
	acquired   int
	indexes    []*Index // oldest first
	live       liveSeries
	waiting    map[*series]struct{} // taken from woken, and not settled yet
	lastDrain  time.Time
	lastTick   uint64       // the highest of the collections that have drained it
	overflowed bool         // since the last collection
	drained    Distribution // scratch space
}

func newFamily(r *Registry, g *group, def Definition, plan Plan) *Family {
	f := &Family{Definition: def, Scope: g.scope, Plan: plan, registry: r, mu: &g.mu, lastDrain: time.Now()}
	var union Layout
	for _, spec := range plan.Streams {
		for _, s := range g.streamsFor(f, spec) {
			if !slices.Contains(f.streams, s) {
				f.streams, s.families = append(f.streams, s), append(s.families, f)
				union = union.union(s.Layout)
			}
		}
	}
	if def.Kind == semconv.KindHistogram {
		f.layout = newCellLayout(union)
	}
	return f
}

// Registry returns the registry that f is in.
func (f *Family) Registry() *Registry { return f.registry }

func (f *Family) isUnused() bool {
	return f.acquired == 0 && len(f.indexes) == 0 && !f.Plan.External &&
		!slices.ContainsFunc(f.streams, func(s *Stream) bool { return len(s.outputs) > 0 })
}

func (f *Family) placeOf(x *Index) (int, bool) {
	return slices.BinarySearchFunc(f.indexes, x, func(a, b *Index) int { return cmp.Compare(a.serial, b.serial) })
}

func (f *Family) addIndex(x *Index) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i, _ := f.placeOf(x); !x.closed {
		f.indexes = slices.Insert(f.indexes, i, x)
	}
}

func (f *Family) removeIndex(x *Index) {
	if i, found := f.placeOf(x); found {
		f.indexes = slices.Delete(f.indexes, i, i+1)
	}
}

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

// liveSeries counts a family's distinct sets of attributes. While only one index
// has series, as is usual, they are all distinct, and a count saves the memory of a map.
type liveSeries struct {
	count int
	only  *Index
	cells map[attribute.Distinct]int
}

func (l *liveSeries) has(x *Index, key attribute.Distinct) bool {
	if l.cells == nil && l.count > 0 && l.only != x {
		l.cells = make(map[attribute.Distinct]int, l.count)
		for _, s := range l.only.attached {
			if !s.isOverflow() {
				l.cells[s.key]++
			}
		}
		l.count, l.only = len(l.cells), nil
	}
	return l.cells[key] > 0
}

func (l *liveSeries) add(s *series) {
	if !l.has(s.index, s.key) {
		l.count++
	}
	if l.cells != nil {
		l.cells[s.key]++
	} else {
		l.only = s.index
	}
}

func (l *liveSeries) remove(s *series) {
	if l.cells[s.key] > 1 {
		l.cells[s.key]--
		return
	}
	delete(l.cells, s.key)
	if l.count--; l.count == 0 {
		*l = liveSeries{}
	}
}

// DropReason says what was wrong with a measurement.
type DropReason int

// The reasons to drop a measurement.
const (
	NotFinite DropReason = iota
	Negative
	AttributeCount
	AttributeType
	dropReasons
)

var dropMessages = [dropReasons]string{
	NotFinite:      "NaN or infinity",
	Negative:       "a negative increment",
	AttributeCount: "a measurement with the wrong number of attribute values",
	AttributeType:  "a measurement with an attribute value that does not parse as its type",
}

// drop counts an invalid measurement, and reports the first of each reason.
func (f *Family) drop(reason DropReason) {
	f.registry.dropped[reason].Add(1)
	if isFirst(&f.reported.dropped[reason]) {
		err := fmt.Errorf("instrument: metric %q: dropped %s; more of the same are not logged", f.Name, dropMessages[reason])
		f.registry.audit.report(err, reason == AttributeCount || reason == AttributeType)
	}
}

func (f *Family) reportOverflow(limit int) {
	if len(f.streams) > 0 || f.Plan.Forward != nil {
		if isFirst(&f.reported.overflow) {
			report.Handle(OverflowError(f.Scope, f.Name, limit))
		}
	}
}

func (f *Family) reportCut() {
	if isFirst(&f.reported.cut) {
		report.Handle(CutError(f.Scope, f.Name, f.registry.host.MaxValueBytes))
	}
}

// isFirst sets the flag, and reports whether it was clear. It does not write to a flag that is set.
func isFirst(flag *atomic.Bool) bool { return !flag.Load() && !flag.Swap(true) }

// OverflowError says that a metric is over its series limit.
func OverflowError(scope, metric string, limit int) error {
	return fmt.Errorf("metric %q of scope %s is over its series limit of %d: "+
		"the rest are folded into one with otel.metric.overflow=true; "+
		"use fewer attribute values, or raise WithSeriesLimit", metric, scope, limit)
}

// CutError says that a metric has an attribute value that is too long.
func CutError(scope, metric string, limit int) error {
	return fmt.Errorf("metric %q of scope %s has an attribute value of more than %d bytes, which is cut to that length: "+
		"use shorter values, or raise WithMaxValueBytes", metric, scope, limit)
}
