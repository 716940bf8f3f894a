package query

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/health/internal/history"
)

// Group tells one result of a query from another.
type Group = history.Group

// Results has a value for each group.
type Results = map[Group]float64

// Binder evaluates queries on one source's collections. Queries that add up the same series share their history.
type Binder struct {
	store   history.Store
	window  time.Duration
	streams map[string]*history.Stream
}

// NewBinder takes the window of the queries that have none.
func NewBinder(window time.Duration) *Binder {
	return &Binder{window: window, streams: map[string]*history.Stream{}}
}

// Add takes in a collection. All queries are bound before the first.
func (b *Binder) Add(now time.Time, rm metricdata.ResourceMetrics) { b.store.Add(now, rm) }

// Bound is a query with its history. It gives what the query's PromQL would give at the latest collection.
type Bound struct {
	*Query
	window time.Duration
	stream *history.Stream
	args   []*Bound
	// lacks has the keys that the query's first sibling has, and it has not.
	lacks []attribute.Key
	reads []*Bound // one for each stream
}

// Bind takes any query but Silent. A user's must have passed [Query.Check].
func (b *Binder) Bind(q Query) *Bound { return b.bind(&q) }

func (b *Binder) bind(q *Query) *Bound {
	bound := &Bound{Query: q, window: cmp.Or(q.Window, b.window)}
	if q.Op < OpRatio {
		bound.stream, bound.reads = b.streamOf(q, bound.window), []*Bound{bound}
	}
	for i := range q.Args {
		arg := b.bind(&q.Args[i])
		arg.lacks, bound.args = without(q.Keys(), arg.Keys()), append(bound.args, arg)
		for _, read := range arg.reads {
			if !slices.ContainsFunc(bound.reads, func(other *Bound) bool { return other.stream == read.stream }) {
				bound.reads = append(bound.reads, read)
			}
		}
	}
	return bound
}

func (b *Binder) streamOf(q *Query, window time.Duration) *history.Stream {
	s := history.Selection{
		Metric: q.Metric.Name, Kinds: q.kinds(), Measure: q.Measure, Keys: q.by, Shortest: window, Longest: window, Unseen: q.undefinedKeys(),
	}
	switch {
	case q.Op == OpValue:
		s.Shortest, s.Longest = 0, 0
	case q.record != nil:
		s.Shortest, s.Longest = q.record.Shortest, q.record.Longest
	}
	if q.perComponent {
		s.Keys, s.AllBut = q.addedUp(), true
	}
	if q.Measure == history.Above {
		s.Bound = q.X
	}
	key := fmt.Sprintf("%#v %v", s, q.failed != nil)
	for _, m := range q.where {
		key += fmt.Sprintf(" %q%s%q", m.key, m.operator, m.text)
	}
	if b.streams[key] == nil {
		s.Matches, s.Counts = q.where.matches, func(attributes *attribute.Set) bool {
			return q.failed == nil || slices.ContainsFunc(q.failed, func(f Filter) bool { return f.matches(attributes) })
		}
		b.streams[key] = b.store.Watch(s)
	}
	return b.streams[key]
}

// Eval returns all results.
func (b *Bound) Eval() (results Results) {
	b.eachGroup(func(g Group) {
		if v, ok := b.At(g); ok {
			if results == nil {
				results = Results{}
			}
			results[g] = v
		}
	})
	return results
}

// Ranked returns the groups of the results, the highest first or the lowest.
func Ranked(results Results, highest bool) []Group {
	return slices.SortedFunc(maps.Keys(results), func(a, b Group) int {
		order := cmp.Compare(results[a], results[b])
		if highest {
			order = -order
		}
		return cmp.Or(order, cmp.Compare(a, b))
	})
}

// eachGroup calls f for every group that may have a result, perhaps twice.
func (b *Bound) eachGroup(f func(Group)) {
	switch {
	case b.stream != nil:
		for g := range b.stream.Groups() {
			f(g)
		}
	case b.Op == OpRatio && len(b.args[1].lacks) == 0:
		b.args[1].eachGroup(f)
	default:
		if b.args[0].eachGroup(f); b.Op == OpOr {
			b.args[1].eachGroup(f)
		}
	}
}

// At returns the result for one group.
func (b *Bound) At(g Group) (float64, bool) {
	switch b.Op {
	case OpValue:
		return b.stream.Level(g)
	case OpPast:
		return b.stream.Past(g, b.window)
	case OpLeast:
		least := math.Inf(1)
		for _, s := range b.Samples(g) {
			least = min(least, s.Value)
		}
		return least, !math.IsInf(least, 1)
	case OpRate:
		return b.stream.Rate(g, b.window)
	case OpIncrease:
		count, ok := b.count(g)
		return math.Round(count), ok // the window may begin between two collections
	case OpQuantile:
		e, ok := b.stream.Quantile(g, b.X, b.window)
		if math.IsInf(e.High, 1) && !b.forChart {
			return e.High, ok
		}
		return e.Value, ok
	case OpRatio:
		return b.divide(g)
	case OpCompare:
		v, ok := b.args[0].At(g)
		return v, ok && b.holds(g, v)
	case OpAnd:
		v, ok := b.args[0].At(g)
		for _, other := range b.args[1:] {
			if ok {
				_, ok = other.At(g.Without(other.lacks...))
			}
		}
		return v, ok
	default:
		if v, ok := b.args[0].At(g); ok {
			return v, true
		}
		return b.args[1].At(g)
	}
}

func (b *Bound) count(g Group) (float64, bool) {
	count, ok := b.stream.Count(g, b.window)
	if seen := b.Seen(); b.padded && seen < b.window {
		return count * float64(b.window) / float64(seen), ok && seen > 0
	}
	return count, ok
}

func (b *Bound) divide(g Group) (float64, bool) {
	part, whole, at := b.args[0], b.args[1], (*Bound).At
	// The time cancels out, so counts do, and those are known from the first collection on.
	if part.Op == whole.Op && (part.Op == OpRate || part.Op == OpIncrease) && part.window == whole.window {
		at = (*Bound).count
	}
	w, ok := at(whole, g.Without(whole.lacks...))
	if !ok {
		return 0, false
	}
	p, ok := at(part, g)
	if !ok {
		// A part that found no room, or that has only one collection, is unknown and not 0.
		if p = 0; len(whole.lacks) > 0 || math.IsInf(w, 0) || part.Room() != 0 || part.Op == OpRate && part.stream.Has(g) {
			return 0, false
		}
	}
	if b.capped {
		return min(p/w, 1), !math.IsNaN(p / w)
	}
	return p / w, !math.IsNaN(p / w)
}

func (b *Bound) holds(g Group, v float64) bool {
	switch b.Operator {
	case ">":
		return v > b.X
	case ">=":
		return v >= b.X
	case "<=":
		return v <= b.X
	}
	// Before a whole window has passed, a rate is low only if the next event would not change that.
	if rate := b.args[0]; rate.Op == OpRate {
		if age := rate.stream.Age(g); age < rate.window {
			count, _ := rate.count(g)
			return v < b.X && (count+1)/age.Seconds() < b.X
		}
		if _, present := rate.stream.Level(g); !present {
			return false // its series have gone, and the window is running empty
		}
	}
	return v < b.X
}

// Arg returns one of the query's Args.
func (b *Bound) Arg(i int) *Bound { return b.args[i] }

// First is [Query.First].
func (b *Bound) First() *Bound {
	if b.Op == OpAnd || b.Op == OpOr {
		return b.args[0].First()
	}
	return b
}

// Estimate returns a Quantile with its bounds.
func (b *Bound) Estimate(g Group) (history.Estimate, bool) {
	return b.stream.Quantile(g, b.X, b.window)
}

// Samples returns the values in the window of a Past or a Least, oldest first.
func (b *Bound) Samples(g Group) []history.Sample { return b.stream.Samples(g, b.window) }

// Seen returns how much time the counts of a Rate or an Increase cover.
func (b *Bound) Seen() time.Duration { return b.stream.Seen() }
