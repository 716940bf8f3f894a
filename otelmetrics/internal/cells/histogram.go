package cells

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// cellLayout is the buckets that a cell records into, from which those of all its streams
// follow. It always has at least one explicit bucket, because the count is the sum of those.
type cellLayout struct {
	index bucketIndex
	Layout
}

func newCellLayout(l Layout) *cellLayout {
	l.Explicit = true
	return &cellLayout{index: newBucketIndex(l.Bounds), Layout: l}
}

// shard takes measurements between two collections. Taking and freeing its lock
// are two atomic operations, as an add to a bucket and to the sum would be, and
// they keep count, sum and extremes in step, which a delta needs.
type shard struct {
	mu         sync.Mutex
	layout     *cellLayout
	collisions uint8
	streak     uint32 // of measurements in lastBucket
	Distribution
	lastSpan   span // of lastBucket; no value is in it while the shard is empty
	lastBucket int
}

const minStreak = 8

var noSpan = span{low: infinityBits}

// reset makes room for the positive exponential buckets now, so that recording does not allocate.
func (s *shard) reset(l *cellLayout) {
	s.layout, s.collisions, s.lastSpan = l, 0, noSpan
	if s.Distribution.reset(&l.Layout); l.MaxSize > 0 {
		s.Exponential.Positive.Counts = slices.Grow(s.Exponential.Positive.Counts, int(min(l.MaxSize, DefaultMaxSize)))
	}
}

func (s *shard) isEmpty() bool { return s.Min > s.Max }

// A collection holds a shard's lock too, so one collision proves nothing.
const collisionsToSpread = 8

// Histogram counts measurements into buckets.
type Histogram struct {
	direct  atomic.Bool // whether a measurement needs nothing but counting
	stripes atomic.Pointer[stripes[shard]]
	series  *series
	base    shard
	forward atomic.Pointer[forwarder]
}

// forwarder gives each measurement to the plan's Forward function.
type forwarder struct {
	family *Family
	record func(context.Context, float64)
}

func newHistogram(s *series, l *cellLayout) *Histogram {
	h := &Histogram{series: s}
	h.base.reset(l)
	return h
}

// follow makes h record as the plan of its family says.
func (h *Histogram) follow(p placement) {
	f := p.family
	if p.forward != nil {
		h.forward.Store(&forwarder{family: f, record: p.forward})
	} else {
		h.forward.Store(nil)
	}
	h.direct.Store(p.forward == nil && f.registry.host.Exemplars != AlwaysOn)
	h.drain(f, h.series.index.outputsOf(h.series)) // a drain gives the shards the layout
}

// Record counts v, or drops it if it is not finite.
func (h *Histogram) Record(v float64) {
	if h == nil {
		return
	}
	bits := math.Float64bits(v)
	if !h.direct.Load() || bits >= infinityBits { // or v is negative
		h.recordSlowly(context.Background(), v)
		return
	}
	s := &h.base
	if stripes := h.stripes.Load(); stripes != nil {
		s = stripes.pick()
	}
	// Each call ends its branch, so the usual case saves no registers: the lock would wait for those stores.
	switch {
	case !s.mu.TryLock():
		h.collideAndRecord(s, v)
	case bits-s.lastSpan.low > s.lastSpan.width:
		h.recordAndUnlock(s, v)
	default:
		// A service's values mostly stay in one bucket. The shard is not empty, so the series is awake.
		s.add(s.lastBucket, v)
		s.mu.Unlock()
	}
}

//go:noinline
func (h *Histogram) collideAndRecord(s *shard, v float64) {
	h.collide(s)
	h.recordAndUnlock(s, v)
}

// recordAndUnlock counts a finite v that is not negative.
func (h *Histogram) recordAndUnlock(s *shard, v float64) {
	l := s.layout
	bucket, found := l.index.lookup(math.Float64bits(v))
	if !found {
		bucket = search(l.Bounds, v)
	}
	s.add(bucket, v)
	if e := s.Exponential; e == nil {
		// Only a streak opens the short way. With scattered values, the processor would often guess it wrong.
		streak := s.streak + 1
		if bucket != s.lastBucket {
			streak = 0
		}
		s.lastBucket, s.streak, s.lastSpan = bucket, streak, noSpan
		if streak >= minStreak {
			s.lastSpan = l.index.spans[bucket]
		}
	} else if fine := fineIndex(v); v == 0 || !e.Positive.tryAdd(fine>>((DefaultMaxScale-e.Scale)&31), 1) {
		e.record(v, fine, 1, l.MaxSize)
	}
	s.mu.Unlock()
	h.series.noteMeasurement()
}

func (s *shard) add(bucket int, v float64) {
	s.Buckets[bucket]++
	s.Sum += v
	if v < s.Min {
		s.Min = v
	}
	if v > s.Max {
		s.Max = v
	}
}

// RecordContext is Record, and keeps an exemplar if ctx has a sampled span.
func (h *Histogram) RecordContext(ctx context.Context, v float64) {
	if h != nil && h.direct.Load() && !trace.SpanContextFromContext(ctx).IsSampled() {
		h.Record(v)
	} else if h != nil {
		h.recordSlowly(ctx, v)
	}
}

// RecordDuration records d in the metric's unit of time, or in seconds if it has none.
func (h *Histogram) RecordDuration(d time.Duration) {
	if h == nil || h.series == nil {
		return
	}
	f := h.series.index.family.Load()
	if f.timeUnit == 0 && isFirst(&f.reported.noTimeUnit) {
		f.reportNoTimeUnit()
	}
	h.Record(float64(d) / float64(cmp.Or(f.timeUnit, time.Second)))
}

// RecordN counts v n times, with no exemplar.
func (h *Histogram) RecordN(v float64, n uint64) {
	if h == nil || h.series == nil || n == 0 {
		return
	}
	if !Finite(v) {
		h.series.drop(NotFinite)
		return
	}
	for range n {
		if !h.forwardTo(context.Background(), v) {
			break
		}
	}
	h.count(v, n, nil)
}

func (h *Histogram) recordSlowly(ctx context.Context, v float64) {
	if h.series == nil {
		return
	}
	if !Finite(v) {
		h.series.drop(NotFinite)
		return
	}
	f := h.series.index.family.Load()
	if h.forwardTo(ctx, v) && len(f.streams) == 0 {
		return
	}
	span, filter := trace.SpanContextFromContext(ctx), f.registry.host.Exemplars
	if filter == AlwaysOn || filter == TraceBased && span.IsSampled() {
		h.count(v, 1, &Exemplar{Value: v, Time: time.Now(), TraceID: span.TraceID(), SpanID: span.SpanID()})
	} else {
		h.count(v, 1, nil)
	}
}

// forwardTo reports whether it has forwarded v. A sleeping cell may still have the forwarder of an earlier provider.
func (h *Histogram) forwardTo(ctx context.Context, v float64) bool {
	to := h.forward.Load()
	if to == nil || to.family != h.series.index.family.Load() {
		return false
	}
	to.record(ctx, v)
	return true
}

// count is Record for any finite value, in whatever layout the shard has.
func (h *Histogram) count(v float64, n uint64, exemplar *Exemplar) {
	s := &h.base
	if stripes := h.stripes.Load(); stripes != nil {
		s = stripes.pick()
	}
	if !s.mu.TryLock() {
		h.collide(s)
	}
	l := s.layout
	s.Buckets[l.index.of(v)] += n
	s.Sum += v * float64(n)
	s.Min, s.Max = min(s.Min, v), max(s.Max, v)
	if l.MaxSize > 0 {
		s.Exponential.record(v, fineIndex(math.Abs(v)), n, l.MaxSize)
	}
	if exemplar != nil {
		s.keep(&l.Layout, *exemplar)
	}
	s.mu.Unlock()
	h.series.noteMeasurement()
}

// collide waits for the lock of s, and returns with it held.
func (h *Histogram) collide(s *shard) {
	s.mu.Lock()
	if s.collisions++; s.collisions >= collisionsToSpread {
		s.collisions = 0
		h.spread(s.layout)
	}
}

func (h *Histogram) spread(l *cellLayout) {
	spread(&h.stripes, func(stripe *shard) {
		// The spare capacity keeps the next stripe's buckets off these cache lines.
		stripe.Buckets = make([]uint64, 0, len(l.Bounds)+1+cacheLine/8)
		stripe.reset(l)
	})
}

func (h *Histogram) drain(f *Family, to []*output) bool {
	measured := h.drainShard(&h.base, f, to)
	for s := range h.stripes.Load().all() {
		measured = h.drainShard(s, f, to) || measured
	}
	return measured
}

// drainShard holds the shard's lock only to copy it, however many streams there are.
func (h *Histogram) drainShard(s *shard, f *Family, to []*output) bool {
	s.mu.Lock()
	from, taken := &s.layout.Layout, &f.drained
	taken.Count = 0
	if !s.isEmpty() {
		for _, n := range s.Buckets {
			s.Count += n
		}
		taken.merge(from, &s.Distribution, from)
	}
	if taken.Count > 0 || s.layout != f.layout {
		s.reset(f.layout)
	}
	s.mu.Unlock()
	for i, o := range to {
		if o != nil && taken.Count > 0 {
			h.noteFiltered(taken.Exemplars, f, f.streams[i], o)
			f.streams[i].addHistogram(o, taken, from)
		}
	}
	return taken.Count > 0
}

// noteFiltered gives the exemplars those attributes of the cell that its output lacks.
func (h *Histogram) noteFiltered(exemplars []Exemplar, f *Family, s *Stream, o *output) {
	var filtered []attribute.KeyValue
	if len(exemplars) > 0 && s.Filter != nil && o.attrs.key != overflowKey {
		all, _ := h.series.index.buildSet(f, h.series.values())
		kept := o.attrs.Set()
		_, filtered = all.Filter(func(kv attribute.KeyValue) bool { return kept.HasValue(kv.Key) })
	}
	for i := range exemplars {
		exemplars[i].Filtered = filtered
	}
}

func (h *Histogram) sleep() bool {
	measured := h.base.hasMeasurements()
	for s := range h.stripes.Load().all() {
		measured = measured || s.hasMeasurements()
	}
	return measured
}

func (s *shard) hasMeasurements() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.isEmpty()
}
