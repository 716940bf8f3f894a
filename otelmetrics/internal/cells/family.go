package cells

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/semconv"
)

// Family is one metric of one scope name.
type Family struct {
	Definition
	Scope string
	Plan  Plan

	registry      *Registry
	streams       []*Stream
	layout        *cellLayout // of a histogram
	maxValueBytes int
	woken         atomic.Pointer[series]
	lastDrain     atomic.Pointer[time.Time]
	reported      struct {
		dropped       [dropReasons]atomic.Bool
		overflow, cut atomic.Bool
		unlisted      atomic.Bool
		noTimeUnit    atomic.Bool
	}

	mu         *sync.Mutex // the group's
	acquired   int
	indexes    []*Index             // oldest first
	waiting    map[*series]struct{} // taken from woken, and not settled yet
	lastTick   uint64               // the highest of the collections that have drained it
	overflowed bool                 // since the last collection
	drained    Distribution         // scratch space
}

// ownScopes begins the names of Weir's own scopes. Alerts match their values, so a small limit does not cut those.
const ownScopes = "github.com/weir/weir/"

func newFamily(r *Registry, g *group, def Definition, plan Plan) *Family {
	f := &Family{Definition: def, Scope: g.scope, Plan: plan, registry: r, mu: &g.mu}
	f.lastDrain.Store(new(time.Now()))
	if f.maxValueBytes = r.host.MaxValueBytes; strings.HasPrefix(f.Scope, ownScopes) {
		f.maxValueBytes = max(f.maxValueBytes, maxNameLength)
	}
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
		report.Handle(CutError(f.Scope, f.Name, f.maxValueBytes))
	}
}

// reportNoTimeUnit reports a histogram that counts seconds into default bounds, which do not suit them.
func (f *Family) reportNoTimeUnit() {
	if !f.OwnBounds && !f.Exponential && (f.Plan.Forward != nil || slices.Equal(f.layout.Bounds, f.Bounds)) {
		report.Handle(fmt.Errorf("instrument: metric %q: RecordSince records seconds, which its default buckets do not suit: "+
			`give it the Unit "s", or Buckets`, f.Name))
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
	return fmt.Errorf("metric %q of scope %s has an attribute value of more than %d bytes, which is exported cut to that length: "+
		"use shorter values, or raise WithMaxValueBytes", metric, scope, limit)
}
