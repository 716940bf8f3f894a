// Package query is the one language of alerts, objectives, advice and charts. A
// [Query] is data: a [Binder] evaluates it on the history in the process, and a
// [Writer] writes it as PromQL.
package query

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/health/internal/history"
	"github.com/weir/weir/semconv"
)

// Op is what a query computes. Each has the function or method of its name.
type Op int

// The operations. Those before OpRatio read a metric.
const (
	OpValue Op = iota + 1
	OpPast
	OpLeast
	OpRate
	OpIncrease
	OpQuantile
	OpRatio
	OpCompare
	OpAnd
	OpOr
	OpSilent
)

// These bound the PromQL: each ratio has its whole twice.
const (
	maxRatioReads = 8
	maxReads      = 32
)

// MaxWindow is the longest window of a user's query.
const MaxWindow = 72 * time.Hour

// Query has a result for each group of series. A condition is a query too: as in
// PromQL, it has no result where it does not hold. It is not changed once made.
type Query struct {
	Op Op
	// X is a quantile, the bound of Above, or a comparison's threshold.
	X float64

	// Metric is nil unless the query reads one. An objective has it in dozens of queries.
	Metric  *semconv.Metric
	Measure history.Measure
	// Window is 0 for the default of the binder or the writer.
	Window time.Duration
	where  Filter
	failed []Filter // if there are any, only the series that meet one of them count
	by     []attribute.Key
	record *Record

	// Args are a ratio's part and whole, or the operands of a condition.
	Args     []Query
	Operator string // of a comparison, as in PromQL

	perComponent, forChart, capped, padded bool
	// err is what was wrong with the arguments.
	err error
}

func read(op Op, measure history.Measure, m semconv.Metric, where []Matcher) Query {
	return Query{Op: op, Measure: measure, Metric: &m, where: slices.Clone(where)}
}

// Value is the sum of a gauge's or an up-down counter's series. Of other kinds, it shows only that they exist.
func Value(m semconv.Metric, where ...Matcher) Query { return read(OpValue, history.Plain, m, where) }

// Max is the largest of a gauge's series.
func Max(m semconv.Metric, where ...Matcher) Query { return read(OpValue, history.Highest, m, where) }

// Past is Value as it was one window ago.
func Past(m semconv.Metric, where ...Matcher) Query { return read(OpPast, history.Plain, m, where) }

// Least is the lowest Value in the window, of a gauge that has one series in a group.
func Least(m semconv.Metric, where ...Matcher) Query { return read(OpLeast, history.Plain, m, where) }

// Rate is how much a counter, or a histogram's count, rises in a second.
func Rate(m semconv.Metric, where ...Matcher) Query { return read(OpRate, history.Plain, m, where) }

// SumRate is the Rate of a histogram's sum.
func SumRate(m semconv.Metric, where ...Matcher) Query { return read(OpRate, history.Sum, m, where) }

// Mean is the mean of a histogram's measurements.
func Mean(m semconv.Metric, where ...Matcher) Query {
	return Ratio(SumRate(m, where...), Rate(m, where...))
}

// Increase is the number of events in the window. Prometheus extrapolates it to the window's ends.
func Increase(m semconv.Metric, where ...Matcher) Query { return Rate(m, where...).Counted() }

// Counted turns a rate into its Increase.
func (q Query) Counted() Query {
	q.Op = OpIncrease
	return q
}

// Failures is the Rate of the series that stand for a failure.
func Failures(m semconv.Metric, where ...Matcher) Query {
	q := Rate(m, where...)
	q.failed, q.err = failuresOf(m)
	return q
}

// Above is the Rate of a histogram's measurements over x.
func Above(x float64, m semconv.Metric, where ...Matcher) Query {
	q := read(OpRate, history.Above, m, withoutUpgrades(m, where))
	q.X = x
	return q
}

// Whole returns the rate of which Failures or Above is a part, and false for any other rate.
func (q Query) Whole() (Query, bool) {
	isPart := q.Op == OpRate && (q.failed != nil || q.Measure == history.Above)
	if kinds := q.kinds(); len(kinds) == 1 {
		m := *q.Metric
		m.Kind, q.Metric = kinds[0], &m
	}
	q.failed, q.Measure, q.X = nil, history.Plain, 0
	return q, isPart
}

// Quantile estimates a quantile of a histogram. Past the last bound it is infinite, and so over any threshold.
func Quantile(quantile float64, m semconv.Metric, where ...Matcher) Query {
	q := read(OpQuantile, history.Buckets, m, withoutUpgrades(m, where))
	q.X = quantile
	return q
}

// combine refuses a query as soon as it is too large, since one that has itself twice grows exponentially.
func combine(op Op, limit int, args ...Query) Query {
	q := Query{Op: op, Args: args}
	for _, arg := range args {
		if arg.Op >= OpRatio && arg.err != nil {
			return Query{Op: op, err: arg.err}
		}
	}
	if n := len(q.Reads()); n > limit {
		return Query{Op: op, err: fmt.Errorf("the query reads %d metrics, and at most %d are allowed", n, limit)}
	}
	return q
}

// Ratio is part ÷ whole. An absent part is 0, and the part may have more keys than the whole.
func Ratio(part, whole Query) Query { return combine(OpRatio, maxRatioReads, part, whole) }

// Share is a Ratio of at most 1: a batch may fail in a later window than it started in.
func Share(part, whole Query) Query {
	q := Ratio(part, whole)
	q.capped = true
	return q
}

func (q Query) compare(operator string, x float64) Query {
	condition := combine(OpCompare, maxReads, q)
	condition.Operator, condition.X = operator, x
	return condition
}

// Over is q where it is greater than x.
func (q Query) Over(x float64) Query { return q.compare(">", x) }

// Under is q where it is less than x. A rate that has only just begun is not taken to be low.
func (q Query) Under(x float64) Query { return q.compare("<", x) }

// AtLeast is q where it is x or greater.
func (q Query) AtLeast(x float64) Query { return q.compare(">=", x) }

// AtMost is q where it is x or less.
func (q Query) AtMost(x float64) Query { return q.compare("<=", x) }

// And is q where the others have a result too. They may have fewer keys.
func (q Query) And(others ...Query) Query {
	return combine(OpAnd, maxReads, append([]Query{q}, others...)...)
}

// Or is q, or other where q has no result. Both have the same keys.
func (q Query) Or(other Query) Query { return combine(OpOr, maxReads, q, other) }

// Silent holds for a job that had one of the metrics within memory, and none within quiet. Only Prometheus can tell.
// A job that has the first is known by that alone, since an attribute of the others may pass for its namespace.
func Silent(quiet, memory time.Duration, metrics ...semconv.Metric) Query {
	q := Query{Op: OpSilent, Window: memory}
	for _, m := range metrics {
		q.Args = append(q.Args, Value(m).Within(quiet))
	}
	return q
}

// eachRead returns q with a change to every query in it that reads a metric.
func (q Query) eachRead(change func(*Query)) Query {
	if q.Op < OpRatio {
		change(&q)
		return q
	}
	q.Args = slices.Clone(q.Args)
	for i, arg := range q.Args {
		q.Args[i] = arg.eachRead(change)
	}
	return q
}

// By returns the query with a result for each combination of its keys and these.
func (q Query) By(keys ...attribute.Key) Query {
	return q.eachRead(func(q *Query) { q.by = slices.Compact(slices.Sorted(slices.Values(slices.Concat(q.by, keys)))) })
}

// PerComponent returns the query with a result for each of Weir's components. The attributes
// that divide a metric within a component are added up, unless By has them, and all others
// stay. Operators thus match equal labels, whatever a user, a scrape or a Collector adds.
func (q Query) PerComponent() Query { return q.eachRead(func(q *Query) { q.perComponent = true }) }

// Within sets the window.
func (q Query) Within(window time.Duration) Query {
	return q.eachRead(func(q *Query) { q.Window = window })
}

// ForChart returns the query with the last bound for a quantile past it, since infinity cannot be drawn.
func (q Query) ForChart() Query { return q.eachRead(func(q *Query) { q.forChart = true }) }

// Refused returns a query for which Check gives err, if that is not nil.
func (q Query) Refused(err error) Query {
	q.err = errors.Join(q.err, err)
	return q
}

// Record names a count that is asked for over many long windows. The process keeps one
// history for all of them, and Prometheus adds up a recording rule of the whole job.
type Record struct {
	// Name is what is counted, such as "bad", and Objective for whom.
	Name, Objective   string
	Shortest, Longest time.Duration
}

// Recorded returns the Increase of a rate in the window, from the record.
func (q Query) Recorded(r Record, window time.Duration) Query {
	q.Op, q.Window, q.record = OpIncrease, window, &r
	return q
}

// Padded has the time before the process started count in an Increase, at the rate that was seen since.
func (q Query) Padded() Query {
	q.padded = true
	return q
}

// Keys returns the attributes that By has given, sorted.
func (q Query) Keys() []attribute.Key {
	if len(q.Args) > 0 {
		return q.Args[0].Keys()
	}
	return q.by
}

// Reads returns the queries within q that read a metric.
func (q Query) Reads() (reads []Query) {
	if q.Op < OpRatio {
		return []Query{q}
	}
	for _, arg := range q.Args {
		reads = append(reads, arg.Reads()...)
	}
	return reads
}

// First returns the comparison that gives a condition its value.
func (q Query) First() Query {
	if q.Op == OpAnd || q.Op == OpOr {
		return q.Args[0].First()
	}
	return q
}

// String says in words what a user's query computes, starting with "the".
func (q Query) String() string {
	switch q.Op {
	case OpRatio:
		part, whole := q.Args[0], q.Args[1]
		if part.Op == whole.Op && (part.Op == OpValue || part.Op == OpRate) && part.Window == whole.Window {
			return fmt.Sprintf("the ratio of %s to %s%s", part.series(), whole.series(), part.over())
		}
		return fmt.Sprintf("the ratio of %s to %s", part, whole)
	case OpQuantile:
		return fmt.Sprintf("the p%.6g of %s%s", 100*q.X, q.series(), q.over())
	case OpValue:
		return "the value of " + q.series()
	default:
		return "the rate of " + q.series() + q.over()
	}
}

func (q Query) series() string {
	series := q.Metric.Name + q.where.String()
	switch {
	case q.failed != nil:
		return "failures in " + series
	case q.Measure == history.Above:
		return series + " above " + Number(q.X)
	}
	return series
}

func (q Query) over() string {
	if q.Window == 0 || q.Op == OpValue {
		return ""
	}
	return " in " + Duration(q.Window)
}

// takes returns the kinds of metric that a user's query can read.
func (q Query) takes() []semconv.Kind {
	switch {
	case q.Op < OpRate:
		return []semconv.Kind{semconv.KindGauge, semconv.KindUpDownCounter}
	case q.Measure != history.Plain:
		return []semconv.Kind{semconv.KindHistogram}
	}
	return []semconv.Kind{semconv.KindCounter, semconv.KindHistogram}
}

// kinds returns the metric's kind, or all that it may have if the definition leaves that out.
func (q Query) kinds() []semconv.Kind {
	if q.Metric.Kind != 0 {
		return []semconv.Kind{q.Metric.Kind}
	}
	return q.takes()
}
