package cells

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/semconv"
)

// Point is the value of one series, in the field that its kind uses.
type Point struct {
	Attrs     Attrs
	Start     int64 // Unix nanoseconds; 0 for a cumulative gauge
	Int       int64
	Float     float64
	Histogram *Distribution
}

// Metric is what one collection read of one stream. The order of its points
// changes only when series leave.
type Metric struct {
	*Stream
	Delta  bool
	Time   time.Time
	Points []Point
}

// Buffer holds the memory of the metrics that a collection read. The zero value is ready for use.
type Buffer struct {
	points        []Point
	distributions []Distribution
	exponentials  []Exponential
	counts        []uint64
	exemplars     []Exemplar
}

// Reset lets the next collection overwrite the metrics read so far.
func (b *Buffer) Reset() {
	*b = Buffer{b.points[:0], b.distributions[:0], b.exponentials[:0], b.counts[:0], b.exemplars[:0]}
}

// ResetPoints is Reset for a caller that keeps the buckets and exemplars of the histograms read so far.
func (b *Buffer) ResetPoints() { *b = Buffer{points: b.points[:0]} }

// carve returns n elements of the arena, which may hold old values.
func carve[T any](arena *[]T, n int) []T {
	if cap(*arena)-len(*arena) < n {
		*arena = make([]T, 0, max(2*cap(*arena), n))
	}
	from := len(*arena)
	*arena = (*arena)[:from+n]
	return (*arena)[from : from+n : from+n]
}

func carveCopy[T any](arena *[]T, of []T) []T {
	if len(of) == 0 {
		return nil
	}
	return append(carve(arena, len(of))[:0], of...)
}

func (b *Buffer) copyOf(d *Distribution) *Distribution {
	c := &carve(&b.distributions, 1)[0]
	*c = *d
	c.Buckets, c.Exemplars = carveCopy(&b.counts, d.Buckets), carveCopy(&b.exemplars, d.Exemplars)
	if e := d.Exponential; e != nil {
		c.Exponential = &carve(&b.exponentials, 1)[0]
		*c.Exponential = *e
		c.Exponential.Positive.Counts = carveCopy(&b.counts, e.Positive.Counts)
		c.Exponential.Negative.Counts = carveCopy(&b.counts, e.Negative.Counts)
	}
	return c
}

// Collection is one pass of a reader over a registry.
type Collection struct {
	registry   *Registry
	reader     *Reader
	reports    Reports
	tick       uint64
	since      time.Time // where deltas start
	time       time.Time
	overflowed map[*Family]bool
}

// Begin starts a collection. The sources have run, and gave the reports.
func (r *Registry) Begin(reader *Reader, reports Reports) *Collection {
	c := &Collection{registry: r, reader: reader, reports: reports, tick: r.ticks.Add(1), time: time.Now()}
	if previous := reader.began.Swap(new(c.time)); previous != nil {
		c.since = *previous
	}
	return c
}

// Delivered records that this collection has reached the reader's receiver.
func (c *Collection) Delivered() {
	for old := c.reader.delivered.Load(); old < c.tick; old = c.reader.delivered.Load() {
		c.reader.delivered.CompareAndSwap(old, c.tick)
	}
}

// Read appends the metrics of the wanted scopes that have points. Those of one scope are adjacent.
func (c *Collection) Read(metrics []Metric, buffer *Buffer, wanted func(scope string) bool) []Metric {
	groups := slices.DeleteFunc(slices.Clone(c.registry.allGroups()), func(g *group) bool { return !wanted(g.scope) })
	for _, g := range groups {
		families, streams := g.snapshot()
		for _, f := range families {
			if !f.Plan.External {
				f.drain(c.tick, c)
			}
		}
		metrics = c.readStreams(metrics, streams, buffer)
	}
	c.registry.sweep(groups)
	return metrics
}

// ReadFamily is Read for a family whose plan is external.
func (c *Collection) ReadFamily(f *Family) []Metric {
	f.drain(c.tick, c)
	return c.readStreams(nil, f.streams, new(Buffer))
}

// drain empties the cells into their outputs, for work that began at tick. It tells c of an overflow, unless c is nil.
func (f *Family) drain(began uint64, c *Collection) {
	f.settle()
	f.mu.Lock()
	// A collection that began later may have read f already, without what is found now.
	tick, p := max(began, f.lastTick+1), f.progress()
	f.lastTick = max(began, f.lastTick)
	for _, x := range f.indexes {
		x.drain(f, p, tick)
	}
	f.removeEnded(false)
	f.lastDrain.Store(new(p.now))
	overflowed, limit := f.overflowed && c != nil, 0
	if overflowed {
		f.overflowed, limit = false, cmp.Or(f.highestLimit(), f.registry.host.SeriesLimit)
	}
	f.mu.Unlock()
	if overflowed {
		c.noteOverflow(f, limit)
	}
}

func (c *Collection) noteOverflow(f *Family, limit int) {
	if c.overflowed[f] || len(f.streams) == 0 {
		return
	}
	if c.overflowed == nil {
		c.overflowed = map[*Family]bool{}
	}
	c.overflowed[f] = true
	if f.reportOverflow(limit); c.registry.host.Overflowed != nil {
		c.registry.host.Overflowed(f.streams[0].Name)
	}
}

func (c *Collection) readStreams(metrics []Metric, streams []*Stream, buffer *Buffer) []Metric {
	for _, s := range streams {
		m := Metric{Stream: s, Delta: c.reader.delta[s.Kind], Time: c.time}
		if s.Kind != semconv.KindGauge {
			m.Points = c.readOutputs(s, buffer)
		} else if slices.Contains(s.Readers, c.reader) {
			m.Points = c.readGauges(s, buffer)
		}
		if !m.Delta {
			m.Time = time.Now() // after the start of a series made meanwhile
		}
		for i := 0; m.Delta && i < len(m.Points); i++ {
			m.Points[i].Start = c.since.UnixNano()
		}
		if len(m.Points) > 0 {
			metrics = append(metrics, m)
		}
	}
	return metrics
}

// readOutputs copies the values of s, if it is for this reader. Deltas are cleared.
func (c *Collection) readOutputs(s *Stream, buffer *Buffer) []Point {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.collections++; !slices.Contains(s.Readers, c.reader) {
		return nil
	}
	if !c.reader.SeldomReadsSets && s.onDemand {
		s.onDemand = false
		for _, o := range s.outputs {
			o.attrs.build()
		}
	}
	position := slices.Index(s.deltaReaders, c.reader) // or wholeTotal
	points := carve(&buffer.points, len(s.outputs))[:0]
	if s.Kind == semconv.KindHistogram {
		return s.appendHistograms(points, position, buffer)
	}
	for _, o := range s.outputs {
		// A push still gets the last value of a series that its function has stopped reporting.
		if o.absent > 0 && o.absent >= o.cells && (!c.reader.isPush || c.reader.delivered.Load() >= o.changedAt(0).tick) {
			continue
		}
		value := o.total
		if position != wholeTotal {
			value, o.more.unread[position] = o.more.unread[position], 0
		}
		// Setting the fields in place is much faster than appending a Point.
		points = points[:len(points)+1]
		p := &points[len(points)-1]
		p.Attrs, p.Start, p.Int, p.Float, p.Histogram = o.attrs, o.start, 0, 0, nil
		if s.Float {
			p.Float = value.float()
		} else {
			p.Int = value.int()
		}
	}
	return points
}

func (s *Stream) appendHistograms(points []Point, position int, buffer *Buffer) []Point {
	for _, o := range s.outputs {
		d := o.histogramAt(position)
		if d.Count == 0 && (position != wholeTotal || !o.more.zeroStart) {
			continue
		}
		if d.Count == 0 {
			d.reset(&s.Layout)
		}
		points = append(points, Point{Attrs: o.attrs, Start: o.start, Histogram: buffer.copyOf(d)})
		if position != wholeTotal {
			d.Count = 0
		}
	}
	return points
}
