package exposition

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// familyValues is a family in a snapshot. Its slices are indexed by slot. It is
// small, because each slow client holds one.
type familyValues struct {
	familyKey
	help  string
	table *table
	// origin is the name of its first metric, for messages.
	origin      string
	handlesOnly bool

	values     []float64
	starts     []int64      // Unix nanoseconds, or 0; nil for gauges
	histograms []histogram  // nil for other types
	exemplars  [][]exemplar // nil if there are none
}

type histogram struct {
	count       uint64
	bounds      []float64
	buckets     []uint64 // one for each bound, not cumulative
	exponential *exponential
}

// isClassic is false for a histogram that has exponential buckets alone.
func (h *histogram) isClassic() bool { return h.exponential == nil || len(h.bounds) > 0 }

// read copies the values of the members' points.
func (f *family) read(problems *problems) *familyValues {
	uses := f.place()
	v := &familyValues{familyKey: f.familyKey, table: f.table, origin: f.members[0].name, handlesOnly: true, values: make([]float64, len(uses))}
	if f.typ != dto.MetricType_GAUGE {
		v.starts = make([]int64, len(uses))
	}
	if f.typ == dto.MetricType_HISTOGRAM {
		v.histograms = make([]histogram, len(uses))
	}
	c := copier{to: v, namer: f.members[0].namer, problems: problems}
	var duplicates map[int32][]pointRef
	p := new(Point)
	for rank, m := range f.members {
		v.help, v.handlesOnly = cmp.Or(v.help, m.help), v.handlesOnly && m.handle
		for i, slot := range m.slots {
			switch {
			case slot == refused:
			case uses[slot] == 1:
				p.Exemplars = p.Exemplars[:0]
				if m.points.Read(i, p); v.histograms == nil && len(p.Exemplars) == 0 {
					v.setNumber(slot, p) // the usual case, without a call
				} else {
					c.store(slot, p)
				}
			case duplicates == nil:
				duplicates = map[int32][]pointRef{slot: {{m, rank, i}}}
			default:
				duplicates[slot] = append(duplicates[slot], pointRef{m, rank, i})
			}
		}
		if m.err != nil && slices.Contains(m.slots, refused) {
			problems.addSeries(m.name, m.err)
		}
	}
	for slot, refs := range duplicates {
		c.store(slot, merge(refs, problems))
	}
	return v
}

func (v *familyValues) setNumber(slot int32, p *Point) {
	if v.values[slot] = p.Value; v.starts != nil {
		v.starts[slot] = p.Start
	}
}

// copier copies points, whose memory the next collection may use again.
type copier struct {
	to       *familyValues
	namer    *namer
	problems *problems

	labels    []byte    // of the last exemplar
	bounds    []float64 // the last that were copied
	counts    arena[uint64]
	text      arena[byte]
	exemplars arena[exemplar]
}

func (c *copier) store(slot int32, p *Point) {
	v := c.to
	v.setNumber(slot, p)
	if v.histograms != nil {
		v.histograms[slot] = c.histogram(p)
	}
	if len(p.Exemplars) > 0 && v.typ != dto.MetricType_GAUGE {
		c.storeExemplars(slot, p.Exemplars)
	}
}

// histogram leaves out buckets that Prometheus would refuse, and keeps the count and the sum.
func (c *copier) histogram(p *Point) histogram {
	h, bounds := histogram{count: p.Count}, finiteBounds(p.Bounds)
	switch same := slices.Equal(bounds, c.bounds); {
	case len(p.Buckets) < len(bounds):
		c.reportBuckets("left out", errors.New("it has fewer buckets than bounds"))
	case !same && !rising(bounds):
		c.reportBuckets("left out", errBounds)
	default:
		if !same {
			c.bounds = slices.Clone(bounds)
		}
		h.bounds, h.buckets = c.bounds, c.counts.clone(p.Buckets[:len(bounds)])
	}
	left := p.Count
	for i, n := range h.buckets {
		if n > left {
			c.reportBuckets("corrected", errTotal)
			n, h.buckets[i] = left, left
		}
		left -= n
	}
	if e := p.Exponential; e != nil {
		finer := max(e.Scale, maxScale) - maxScale
		e.Scale, e.PositiveBucket, e.NegativeBucket = e.Scale-finer, c.downscale(e.PositiveBucket, finer), c.downscale(e.NegativeBucket, finer)
		if err := checkExponential(e, p.Count); err != nil {
			c.reportBuckets("left out", err)
		} else {
			h.exponential = e
		}
	}
	return h
}

func (c *copier) reportBuckets(outcome string, cause error) {
	c.problems.add("buckets", c.to.origin, "buckets of metric %q are %s: %w", c.to.origin, outcome, cause)
}

// downscale returns a copy of the buckets that is coarser by some steps, each of which joins pairs.
func (c *copier) downscale(from metricdata.ExponentialBucket, steps int32) metricdata.ExponentialBucket {
	to := metricdata.ExponentialBucket{Offset: from.Offset >> steps, Counts: c.counts.clone(from.Counts)}
	if steps == 0 || len(from.Counts) == 0 {
		return to
	}
	clear(to.Counts)
	last := 0
	for i, n := range from.Counts {
		last = (int(from.Offset)+i)>>steps - int(to.Offset)
		to.Counts[last] += n
	}
	to.Counts = to.Counts[:last+1]
	return to
}

// storeExemplars keeps none if one cannot be translated, as exporters/prometheus does.
func (c *copier) storeExemplars(slot int32, from []metricdata.Exemplar[float64]) {
	v := c.to
	var room [16]exemplar
	kept := room[:0]
	for i := range from {
		e := &from[i]
		if v.histograms != nil && math.IsNaN(e.Value) {
			continue // it belongs to no bucket
		}
		var err error
		if c.labels, err = c.namer.appendExemplarLabels(c.labels[:0], v.origin, e); err != nil {
			c.problems.addExemplar(v.origin, err)
			return
		}
		if kept = append(kept, exemplar{c.text.clone(c.labels), e.Value, e.Time}); e.Time.IsZero() {
			kept[len(kept)-1].time = time.Now()
		}
	}
	if v.exemplars == nil {
		v.exemplars = make([][]exemplar, len(v.values))
	}
	v.exemplars[slot] = c.exemplars.clone(kept)
}

func (v *familyValues) exemplarsOf(slot int) []exemplar {
	if v.exemplars == nil {
		return nil
	}
	return v.exemplars[slot]
}

// arena makes many small copies with few allocations.
type arena[T any] struct{ block []T }

func (a *arena[T]) clone(s []T) []T {
	const maxBlock = 4096
	if len(s) > cap(a.block)-len(a.block) {
		a.block = make([]T, 0, max(len(s), min(2*cap(a.block), maxBlock)))
	}
	start := len(a.block)
	a.block = append(a.block, s...)
	return slices.Clip(a.block[start:])
}
