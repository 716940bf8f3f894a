// Package points brings collected data into the form that is exported. It never changes
// a slice of data points in place: a producer may hand the same one out again.
package points

import (
	"hash/maphash"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/attrs"
)

// Cleaner cleans the collections of one reader, always to the same limit. The zero value is ready for use.
type Cleaner struct {
	// Reading every attribute costs half as much as the SDK's whole collection, and a metric's
	// series seldom change. So it keeps a fingerprint of each metric whose series were all sound.
	sound atomic.Pointer[map[uint64]bool]
}

var fingerprintSeed = maphash.MakeSeed()

// Clean makes all text valid UTF-8, cuts attribute values to limit bytes, and merges
// the series that are then equal. It calls cut for each metric that had a longer value.
func (c *Cleaner) Clean(scopes []metricdata.ScopeMetrics, limit int, cut func(scope, metric string)) {
	before, sound := c.sound.Load(), map[uint64]bool{}
	defer c.sound.Store(&sound)
	for i := range scopes {
		scope := &scopes[i].Scope
		scope.Name, scope.Version = attrs.RepairText(scope.Name), attrs.RepairText(scope.Version)
		scope.SchemaURL = attrs.RepairText(scope.SchemaURL)
		scope.Attributes, _ = attrs.CleanSet(scope.Attributes, limit)
		for j := range scopes[i].Metrics {
			m := &scopes[i].Metrics[j]
			m.Name, m.Unit, m.Description = attrs.RepairText(m.Name), attrs.RepairText(m.Unit), attrs.RepairText(m.Description)
			if data := listOf(m.Data); data != nil {
				fingerprint, hasExemplars := data.fingerprint()
				known := before != nil && (*before)[fingerprint]
				var changes attrs.Changes
				if !known || hasExemplars {
					m.Data, changes = data.cleaned(limit, known)
				}
				if sound[fingerprint] = !changes.Any; changes.Cut {
					cut(scope.Name, m.Name)
				}
			}
		}
	}
}

// Overflow returns the value of the overflow series of data, or its count if it is a histogram.
func Overflow(data metricdata.Aggregation) (value float64, isDelta, found bool) {
	if l := listOf(data); l != nil {
		return l.valueOf(attrs.Overflow.Equivalent())
	}
	return 0, false, false
}

// anyList is the data points of a metric of any type.
type anyList interface {
	fingerprint() (_ uint64, hasExemplars bool)
	cleaned(limit int, onlyExemplars bool) (metricdata.Aggregation, attrs.Changes)
	joined(other anyList) (metricdata.Aggregation, bool)
	valueOf(attribute.Distinct) (value float64, isDelta, found bool)
}

// flavour is what must agree, besides their type, for two lists to be joined.
type flavour struct {
	gauge, monotonic bool
	temporality      metricdata.Temporality
}

type list[P any, N int64 | float64] struct {
	flavour
	points []P
	fields func(*P) (*attribute.Set, *[]metricdata.Exemplar[N])
	value  func(*P) float64 // or count
	// merge adds a point to one of the same series.
	merge   func(into *P, from P)
	rebuild func([]P) metricdata.Aggregation
}

func (l list[P, N]) valueOf(series attribute.Distinct) (value float64, isDelta, found bool) {
	for i := range l.points {
		if set, _ := l.fields(&l.points[i]); set.Equivalent() == series {
			return l.value(&l.points[i]), l.temporality == metricdata.DeltaTemporality, true
		}
	}
	return 0, false, false
}

// fingerprint stands for the series of the list, in any order.
func (l list[P, N]) fingerprint() (sum uint64, hasExemplars bool) {
	for i := range l.points {
		set, exemplars := l.fields(&l.points[i])
		sum, hasExemplars = sum+maphash.Comparable(fingerprintSeed, set.Equivalent()), hasExemplars || len(*exemplars) > 0
	}
	return sum, hasExemplars
}

// cleaned also returns what it changed in the attributes of the series.
func (l list[P, N]) cleaned(limit int, onlyExemplars bool) (_ metricdata.Aggregation, all attrs.Changes) {
	var mended []P
	for i := range l.points {
		set, exemplars := l.fields(&l.points[i])
		newSet, changes := *set, attrs.Changes{}
		if !onlyExemplars {
			newSet, changes = attrs.CleanSet(*set, limit)
		}
		newExemplars, exemplarsChanged := cleanExemplars(*exemplars, limit)
		if all.Any, all.Cut = all.Any || changes.Any, all.Cut || changes.Cut; changes.Any || exemplarsChanged {
			if mended == nil {
				mended = slices.Clone(l.points)
			}
			set, exemplars = l.fields(&mended[i])
			*set, *exemplars = newSet, newExemplars
		}
	}
	if mended == nil {
		return l.rebuild(l.points), all
	}
	return l.rebuild(l.distinct(mended)), all
}

func (l list[P, N]) joined(other anyList) (metricdata.Aggregation, bool) {
	same, ok := other.(list[P, N])
	if !ok || same.flavour != l.flavour {
		return nil, false
	}
	return l.rebuild(l.distinct(slices.Concat(l.points, same.points))), true
}

// distinct merges the points of equal series, in place.
func (l list[P, N]) distinct(points []P) []P {
	places := make(map[attribute.Distinct]int, len(points))
	kept := points[:0]
	for _, point := range points {
		set, _ := l.fields(&point)
		if i, seen := places[set.Equivalent()]; !seen {
			places[set.Equivalent()] = len(kept)
			kept = append(kept, point)
		} else {
			l.merge(&kept[i], point)
		}
	}
	return kept
}

func cleanExemplars[N int64 | float64](exemplars []metricdata.Exemplar[N], limit int) ([]metricdata.Exemplar[N], bool) {
	if !slices.ContainsFunc(exemplars, func(e metricdata.Exemplar[N]) bool { return len(e.FilteredAttributes) > 0 }) {
		return exemplars, false
	}
	exemplars = slices.Clone(exemplars)
	for i := range exemplars {
		exemplars[i].FilteredAttributes, _ = attrs.Clean(exemplars[i].FilteredAttributes, limit)
	}
	return exemplars, true
}
