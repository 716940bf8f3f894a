package history

import (
	"maps"
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/semconv"
)

// So many series of a metric are remembered for so long after they have gone. One that a
// failed callback left out then comes back without its whole total being taken for new.
const (
	maxAbsentSeries = 1000
	maxAbsence      = time.Hour
)

// feed reads one metric for all the streams that select from it, and turns its totals into increases.
type feed struct {
	streams     []*Stream
	withBuckets bool

	// kind and unit are those of the metric when it last had data.
	kind   semconv.Kind
	unit   string
	series map[scopeKey]map[attribute.Distinct]seriesTotal
	// began is the start of the oldest series in the first collection.
	began moment
}

type scopeKey struct {
	name, version string
	attributes    attribute.Distinct
}

// seriesTotal is a series in the last collection that had it.
type seriesTotal struct {
	seen  moment
	start int64 // in Unix nanoseconds
	total
}

func (f *feed) read(c *clock, scope instrumentation.Scope, m metricdata.Metrics) {
	kind, series := shapeOf(m.Data)
	if series == 0 {
		return
	}
	f.kind, f.unit = kind, m.Unit
	key := scopeKey{scope.Name, scope.Version, scope.Attributes.Equivalent()}
	if f.series[key] == nil && !isLevel(kind) {
		f.series[key] = map[attribute.Distinct]seriesTotal{}
	}
	totals := f.series[key]
	eachPoint(m.Data, f.withBuckets, func(p point) {
		if !isLevel(kind) {
			if math.IsNaN(p.value) || math.IsInf(p.value, 0) {
				return
			}
			if c.collections == 1 {
				f.began = min(f.began, c.at(p.start))
			}
			p.total = increaseOf(c, totals, p)
		}
		overflow := p.attributes.HasValue(OverflowKey) && (p.value > 0 || isLevel(kind))
		for _, s := range f.streams {
			if s.reads(kind) {
				s.add(&p, overflow)
			}
		}
	})
}

// increaseOf returns what a series has counted since it was last seen, and notes its total.
func increaseOf(c *clock, totals map[attribute.Distinct]seriesTotal, p point) total {
	if p.delta {
		return p.total
	}
	key := p.attributes.Equivalent()
	before, known := totals[key]
	totals[key] = seriesTotal{c.now, p.start.UnixNano(), p.total}
	// A series that was deleted and made again between two collections may be past its old total.
	if restarted := p.start.UnixNano() != before.start && c.at(p.start) >= before.seen; !known || restarted {
		return p.total
	}
	return p.since(before.total)
}

// settle ends a collection.
func (f *feed) settle(now moment) {
	var absent int
	for key, totals := range f.series {
		maps.DeleteFunc(totals, func(_ attribute.Distinct, s seriesTotal) bool {
			if s.seen == now {
				return false
			}
			absent++
			return absent > maxAbsentSeries || time.Duration(now-s.seen) > maxAbsence
		})
		if len(totals) == 0 {
			delete(f.series, key)
		}
	}
	for _, s := range f.streams {
		s.settle()
	}
}

func isLevel(kind semconv.Kind) bool {
	return kind == semconv.KindGauge || kind == semconv.KindUpDownCounter
}
