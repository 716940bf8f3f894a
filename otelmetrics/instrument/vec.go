package instrument

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// handle is any of the types that record.
type handle interface {
	Counter | FloatCounter | UpDownCounter | Gauge | Histogram
}

// Vec is a handle for each combination of attribute values, which are given as
// text and by position. Use it when the definition is data, as those of package
// semconv are. Otherwise prefer a [Family], whose values the compiler checks.
type Vec[H handle] struct {
	index  *cells.Index
	metric semconv.Metric
}

// CounterVec is a [Vec] of counters.
type CounterVec = Vec[Counter]

// FloatCounterVec is a [Vec] of counters that take fractions.
type FloatCounterVec = Vec[FloatCounter]

// UpDownCounterVec is a [Vec] of up-down counters.
type UpDownCounterVec = Vec[UpDownCounter]

// GaugeVec is a [Vec] of gauges.
type GaugeVec = Vec[Gauge]

// HistogramVec is a [Vec] of histograms.
type HistogramVec = Vec[Histogram]

// CounterVec returns the series of m. If every attribute of m lists its
// values, each combination exists at 0 from now on.
func (s *Scope) CounterVec(m semconv.Metric) *CounterVec { return newVec[Counter](s, m) }

// FloatCounterVec returns the series of m. They start as those of [Scope.CounterVec] do.
func (s *Scope) FloatCounterVec(m semconv.Metric) *FloatCounterVec { return newVec[FloatCounter](s, m) }

// UpDownCounterVec returns the series of m. They start as those of [Scope.CounterVec] do.
func (s *Scope) UpDownCounterVec(m semconv.Metric) *UpDownCounterVec {
	return newVec[UpDownCounter](s, m)
}

// GaugeVec returns the series of m.
func (s *Scope) GaugeVec(m semconv.Metric) *GaugeVec { return newVec[Gauge](s, m) }

// HistogramVec returns the series of m.
func (s *Scope) HistogramVec(m semconv.Metric) *HistogramVec { return newVec[Histogram](s, m) }

func newVec[H handle](s *Scope, m semconv.Metric) *Vec[H] {
	kind, float := kindOf[H]()
	m.Kind = cmp.Or(m.Kind, kind)
	return &Vec[H]{index: s.index(m, kind, float), metric: cloneMetric(m)}
}

// With returns the series that has these values, one for each attribute of the
// definition, and makes it if need be. An empty value leaves its attribute out,
// invalid UTF-8 becomes U+FFFD, and a value is cut at the provider's length limit.
// A value that its attribute does not list is kept, and is reported once for the metric.
// A wrong number of values, or one that does not parse as its attribute's type,
// is reported, and gives a handle that does nothing.
func (v *Vec[H]) With(values ...string) *H {
	if v == nil {
		return new(H)
	}
	cell := v.index.Find(values)
	if cell == nil {
		cell = v.add(values)
	}
	return handleOf[H](cell)
}

func (v *Vec[H]) add(values []string) cells.Cell {
	v.index.CheckListed(v.metric.Attributes, values)
	return v.index.With(values)
}

// Delete ends the series that has these values.
func (v *Vec[H]) Delete(values ...string) {
	if v != nil {
		v.index.Delete(values)
	}
}

// DeleteMatching ends each series that has the value for the key, whatever its other values.
// The key must be one of the definition's, or nothing matches.
func (v *Vec[H]) DeleteMatching(key attribute.Key, value string) {
	if v != nil {
		v.index.DeleteMatching(key, value)
	}
}

// Reset ends every series, as Delete does. A counter is not set to zero:
// made again within five minutes, it goes on from its total.
func (v *Vec[H]) Reset() {
	if v != nil {
		v.index.Reset()
	}
}

// Metric returns a copy of the definition with its Kind filled in, for a rule of package health.
func (v *Vec[H]) Metric() semconv.Metric {
	if v == nil {
		return semconv.Metric{}
	}
	return cloneMetric(v.metric)
}

func kindOf[H handle]() (kind semconv.Kind, float bool) {
	switch any((*H)(nil)).(type) {
	case *Counter:
		return semconv.KindCounter, false
	case *FloatCounter:
		return semconv.KindCounter, true
	case *UpDownCounter:
		return semconv.KindUpDownCounter, false
	case *Gauge:
		return semconv.KindGauge, true
	}
	return semconv.KindHistogram, true
}

// handleOf returns the handle that is the cell. For no cell it returns one that does nothing.
func handleOf[H handle](cell cells.Cell) *H {
	var found any
	if c, ok := cell.(*cells.Counter); ok {
		found = (*Counter)(c)
	} else if c, ok := cell.(*cells.Histogram); ok {
		found = (*Histogram)(c)
	} else if c, ok := cell.(*cells.Gauge); ok {
		found = (*Gauge)(c)
	} else if c, ok := cell.(*cells.UpDownCounter); ok {
		found = (*UpDownCounter)(c)
	} else if c, ok := cell.(*cells.FloatCounter); ok {
		found = (*FloatCounter)(c)
	}
	if h, ok := found.(*H); ok {
		return h
	}
	return new(H)
}

func cloneMetric(m semconv.Metric) semconv.Metric {
	m.Attributes, m.Identity, m.Buckets = slices.Clone(m.Attributes), slices.Clone(m.Identity), slices.Clone(m.Buckets)
	for _, attributes := range [][]semconv.Attribute{m.Attributes, m.Identity} {
		for i, a := range attributes {
			attributes[i].Values = slices.Clone(a.Values)
		}
	}
	return m
}
