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
	origin string

	values     []float64
	starts     []int64                          // Unix nanoseconds, or 0; nil for gauges
	histograms []histogram                      // nil for other types
	exemplars  [][]metricdata.Exemplar[float64] // nil if there are none
}

type histogram struct {
	count       uint64
	bounds      []float64
	buckets     []uint64 // one for each bound, not cumulative
	exponential *exponential
}

// read copies the values of the members' points.
func (f *family) read(problems *problems) *familyValues {
	uses := f.place()
	v := &familyValues{familyKey: f.familyKey, table: f.table, origin: f.members[0].name, values: make([]float64, len(uses))}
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
		v.help = cmp.Or(v.help, m.help)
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
			problems.add("label", m.name, "series of metric %q are left out: %w", m.name, m.err)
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

	labels    []byte    // of the last exemplar that was checked
	bounds    []float64 // the last that were copied
	counts    arena[uint64]
	ids       arena[byte]
	exemplars arena[metricdata.Exemplar[float64]]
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
	h := histogram{count: p.Count}
	bounds := p.Bounds
	if n := len(bounds); n > 0 && math.IsInf(bounds[n-1], 1) {
		bounds = bounds[:n-1]
	}
	var err error
	switch same := slices.Equal(bounds, c.bounds); {
	case len(p.Buckets) < len(bounds):
		err = errors.New("it has fewer buckets than bounds")
	case !same && !rising(bounds):
		err = errors.New("its bounds do not rise")
	default:
		if !same {
			c.bounds = slices.Clone(bounds)
		}
		h.bounds, h.buckets = c.bounds, c.counts.clone(p.Buckets[:len(bounds)])
	}
	if p.Exponential != nil {
		if err = checkExponential(p.Exponential, p.Count); err == nil {
			e := p.Exponential
			e.PositiveBucket.Counts, e.NegativeBucket.Counts = c.counts.clone(e.PositiveBucket.Counts), c.counts.clone(e.NegativeBucket.Counts)
			h.exponential = e
		}
	}
	if err != nil {
		c.problems.add("buckets", c.to.origin, "buckets of metric %q are left out: %w", c.to.origin, err)
	}
	return h
}

func rising(bounds []float64) bool {
	for i, bound := range bounds {
		if math.IsNaN(bound) || math.IsInf(bound, 1) || i > 0 && bound <= bounds[i-1] {
			return false
		}
	}
	return true
}

func checkExponential(e *exponential, count uint64) error {
	total := e.ZeroCount
	for _, counts := range [...][]uint64{e.PositiveBucket.Counts, e.NegativeBucket.Counts} {
		for _, n := range counts {
			if total += n; n > math.MaxInt64 {
				return errors.New("a bucket has more than Prometheus can count")
			}
		}
	}
	switch {
	case e.Scale < -4:
		return errors.New("its scale is below -4, the least that Prometheus takes")
	case total != count:
		return errors.New("its buckets do not add up to its count")
	}
	return nil
}

// storeExemplars keeps none if one cannot be translated, as exporters/prometheus does.
func (c *copier) storeExemplars(slot int32, exemplars []metricdata.Exemplar[float64]) {
	v := c.to
	if v.exemplars == nil {
		v.exemplars = make([][]metricdata.Exemplar[float64], len(v.values))
	}
	exemplars = c.exemplars.clone(exemplars)
	if v.histograms != nil { // NaN belongs to no bucket
		exemplars = slices.DeleteFunc(exemplars, func(e metricdata.Exemplar[float64]) bool { return math.IsNaN(e.Value) })
	}
	for i := range exemplars {
		e := &exemplars[i]
		var err error
		if c.labels, err = c.namer.appendExemplarLabels(c.labels[:0], e); err != nil {
			c.problems.add("exemplar", v.origin, "exemplars of metric %q are left out: %w", v.origin, err)
			return
		}
		e.TraceID, e.SpanID = c.ids.clone(e.TraceID), c.ids.clone(e.SpanID)
		if e.Time.IsZero() {
			e.Time = time.Now()
		}
	}
	v.exemplars[slot] = exemplars
}

func (v *familyValues) exemplarsOf(slot int) []metricdata.Exemplar[float64] {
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
