package history

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// Usage is the series that one metric has now.
type Usage struct {
	Name  string `json:"name"`
	Scope string `json:"scope"`
	// Series does not count the overflow series, as the limit does not.
	Series      int  `json:"series"`
	Limit       int  `json:"limit,omitempty"`
	Overflowing bool `json:"overflowing"`
	// Attribute is the one with the most values, and Values is how many.
	Attribute string `json:"attribute,omitempty"`
	Values    int    `json:"values,omitempty"`

	data metricdata.Aggregation
}

// Largest returns the number of all series, and the n metrics that have the most.
// The metrics for which urgent is true come first, however few they have.
func Largest(rm metricdata.ResourceMetrics, n int, urgent func(metric string) bool) (total int, largest []Usage) {
	var all []Usage
	for _, scope := range rm.ScopeMetrics {
		for _, m := range scope.Metrics {
			if _, series := shapeOf(m.Data); series > 0 {
				total, all = total+series, append(all, Usage{Name: m.Name, Scope: scope.Scope.Name, Series: series, data: m.Data})
			}
		}
	}
	rank := func(u Usage) int {
		if urgent(u.Name) {
			return 0
		}
		return 1
	}
	slices.SortFunc(all, func(a, b Usage) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.Series, a.Series), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Scope, b.Scope))
	})
	largest = make([]Usage, min(n, len(all)))
	for i := range largest {
		largest[i] = all[i].counted()
	}
	return total, largest
}

// counted fills in what takes a look at every series, and lets go of the data.
func (u Usage) counted() Usage {
	values := map[attribute.Key]map[string]struct{}{}
	eachPoint(u.data, false, func(p point) {
		if p.attributes.HasValue(OverflowKey) {
			u.Series, u.Overflowing = u.Series-1, true
			return
		}
		for i := p.attributes.Iter(); i.Next(); {
			kv := i.Attribute()
			if values[kv.Key] == nil {
				values[kv.Key] = map[string]struct{}{}
			}
			values[kv.Key][kv.Value.String()] = struct{}{}
		}
	})
	for key, seen := range values {
		if len(seen) > u.Values || len(seen) == u.Values && string(key) < u.Attribute {
			u.Attribute, u.Values = string(key), len(seen)
		}
	}
	u.data = nil
	return u
}
