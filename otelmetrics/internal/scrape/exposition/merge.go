package exposition

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/otelmetrics/internal/points"
)

// pointRef is a point of the current collection.
type pointRef struct {
	member *member
	rank   int // of the member in its family
	index  int
}

// String shows the attributes with their types, since a type may be all that sets two series apart.
func (r pointRef) String() string {
	var attributes []string
	for _, kv := range r.member.points.Attributes(r.index).ToSlice() {
		attributes = append(attributes, fmt.Sprintf("%s=%q (%s)", kv.Key, kv.Value.String(), strings.ToLower(kv.Value.Type().String())))
	}
	return fmt.Sprintf("%s{%s} of scope %q", r.member.name, strings.Join(attributes, ", "), r.member.scopeName)
}

// sameSeries reports whether the two are one series to OpenTelemetry too, as those of a handle and a plain instrument can be.
func (r pointRef) sameSeries(other pointRef) bool {
	a, b := r.member.memberKey, other.member.memberKey
	a.repeat, b.repeat = 0, 0
	return a == b && r.member.sets[r.index] == other.member.sets[other.index]
}

// merge makes one point of several that Prometheus sees as one series. Sums and
// histograms add up. Of gauges the last counts, in an order that does not depend on the collection's.
func merge(refs []pointRef, problems *problems) *Point {
	slices.SortStableFunc(refs, func(a, b pointRef) int {
		if a.member != b.member || a.member.kind != Gauge {
			return cmp.Compare(a.rank, b.rank)
		}
		return strings.Compare(a.String(), b.String())
	})
	first, merged := refs[0], new(Point)
	first.member.points.Read(first.index, merged)
	for _, ref := range refs[1:] {
		p, outcome := new(Point), "their sum"
		ref.member.points.Read(ref.index, p)
		if first.member.kind == Gauge || ref.member.kind == Gauge {
			merged, outcome = p, "only the second"
		} else {
			merged.add(p)
		}
		switch {
		case !ref.sameSeries(first):
			problems.add("series", first.member.name, "%v and %v are one series to Prometheus, which gets %s", first, ref, outcome)
		case ref.member.help != first.member.help:
			problems.add("series", first.member.name, "%v stands twice, described as %q and as %q, and Prometheus gets %s; do two views match one instrument?",
				first, first.member.help, ref.member.help, outcome)
		}
	}
	return merged
}

// add keeps the bounds of p. A classic bucket of other goes where its upper bound would.
func (p *Point) add(other *Point) {
	p.Start = min(p.Start, other.Start)
	p.Value += other.Value
	p.Count += other.Count
	p.Exemplars = append(p.Exemplars, other.Exemplars...)

	p.Buckets = slices.Clone(p.Buckets)
	for i, n := range other.Buckets[:min(len(other.Buckets), len(other.Bounds))] {
		if bucket, _ := slices.BinarySearch(p.Bounds, other.Bounds[i]); bucket < len(p.Buckets) {
			p.Buckets[bucket] += n
		}
	}
	if p.Exponential == nil || other.Exponential == nil {
		p.Exponential = nil
	} else {
		points.MergeExponential(p.Exponential, *other.Exponential)
	}
}
