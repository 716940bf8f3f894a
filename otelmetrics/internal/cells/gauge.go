package cells

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/report"
)

// Gauge holds the last value set. It has no output: a collection reads the cell itself.
type Gauge struct {
	bits   atomic.Uint64
	series *series
	// clearing is held while sleep clears the value, and by the measurements that must not be cleared.
	clearing sync.Mutex
	added    atomic.Bool // whether Add was called; such a gauge never expires
	attrs    Attrs       // guarded by the family's lock
}

// Two NaNs. A gauge that is unknown has no point even under ZeroStart.
const unset, unknown = infinityBits + 1, infinityBits + 2

func newGauge(s *series) *Gauge {
	g := &Gauge{series: s}
	g.bits.Store(unset)
	s.watch.Store(watched)
	return g
}

// Set sets the gauge. If v is not finite, the gauge has no value until the next.
func (g *Gauge) Set(v float64) {
	if g == nil {
		return
	}
	bits := math.Float64bits(v)
	if !Finite(v) {
		g.series.drop(NotFinite)
		bits = unknown
	}
	g.bits.Store(bits)
	if s := g.series; s != nil && s.watch.Load() != unwatched {
		g.clearing.Lock()
		g.bits.Store(bits) // sleep may have cleared the first store
		s.wake()
		g.clearing.Unlock()
	}
}

// Add adds v to the gauge, which counts as 0 if it is not set.
func (g *Gauge) Add(v float64) {
	if g == nil {
		return
	}
	if !Finite(v) {
		g.series.drop(NotFinite)
		return
	}
	if !g.added.Load() {
		g.clearing.Lock()
		g.added.Store(true)
		g.clearing.Unlock()
	}
	for {
		old := g.bits.Load()
		sum := v
		if Finite(math.Float64frombits(old)) {
			sum = clampFloat(math.Float64frombits(old) + v)
		}
		if g.bits.CompareAndSwap(old, math.Float64bits(sum)) {
			g.series.noteMeasurement()
			return
		}
	}
}

func (g *Gauge) load() (v float64, isSet bool) {
	v = math.Float64frombits(g.bits.Load())
	return v, Finite(v)
}

func (g *Gauge) drain(*Family, []*output) bool {
	return g.series.watch.CompareAndSwap(unwatched, watched)
}

// sleep clears the value, unless a measurement has woken the series meanwhile.
// A gauge that Add has moved keeps its level for when there is room for it again.
func (g *Gauge) sleep() bool {
	g.clearing.Lock()
	defer g.clearing.Unlock()
	if g.series.watch.Load() == asleep && (!g.added.Load() || g.series.isOverflow()) {
		g.bits.Store(unset)
	}
	return false
}

// gaugePart is the points that one index gave.
type gaugePart struct {
	family *Family
	index  *Index
	points []Point
}

// copyGauges returns the values of the stream's gauges, oldest scope first.
func (c *Collection) copyGauges(s *Stream, buffer *Buffer) (parts []gaugePart, total int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.families {
		for _, x := range f.indexes {
			points := carve(&buffer.points, len(x.attached))[:0]
			for _, s := range x.attached {
				g := s.cell.(*Gauge)
				if v, isSet := g.load(); isSet {
					points = append(points, Point{Attrs: g.attrs, Float: v})
				} else if x.owner.ZeroStart && math.Float64bits(v) == unset {
					points = append(points, Point{Attrs: g.attrs})
				}
			}
			if report := c.reports[x.source]; report != nil {
				points = report[x.position]
			}
			parts, total = append(parts, gaugePart{f, x, points}), total+len(points)
		}
	}
	return parts, total
}

// readGauges merges the gauges of a stream. Where two have the same attributes, the later wins.
func (c *Collection) readGauges(s *Stream, buffer *Buffer) []Point {
	parts, total := c.copyGauges(s, buffer)
	type place struct{ point, part int }
	places := make(map[attribute.Distinct]place, total)
	points := carve(&buffer.points, total)[:0]
	var overflow []Point
	for i, part := range parts {
		f := part.family
		limit := f.limit(part.index)
		for _, p := range part.points {
			if s.Filter != nil {
				p.Attrs = attrsOf(s.filter(p.Attrs.Set()))
			}
			key := p.Attrs.key
			switch at, known := places[key]; {
			case known:
				if at.part != i && s.Filter == nil && parts[at.part].family == f {
					f.reportClash(part.index.owner, p.Attrs.Set())
				}
				points[at.point].Float = p.Float
			case key == overflowKey:
				overflow = append(overflow[:0], p)
			case len(points) >= limit:
				c.noteOverflow(f, limit)
				overflow = append(overflow[:0], Point{Attrs: overflowAttrs, Float: p.Float})
			default:
				places[key] = place{point: len(points), part: i}
				points = append(points, p)
			}
		}
	}
	return append(points, overflow...)
}

func (f *Family) reportClash(newer *Owner, set attribute.Set) {
	if isFirst(&newer.clashReported) {
		report.Handle(fmt.Errorf("instrument: two live components of %s report gauge %q with attributes {%s}: "+
			"the newer one's gauges are exported; give them different names",
			f.Scope, f.Name, set.Encoded(attribute.DefaultEncoder())))
	}
}
