package query

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/history"
	"github.com/weir/weir/semconv"
)

// Writer is what the PromQL of a query depends on, besides the query.
type Writer struct {
	Names Names
	// Selector is added to every series that is read, and Records to those of recording rules.
	Selector, Records Selector
	// Labels are kept besides a query's keys: job and instance give a result for each process, and job alone for the job.
	Labels []string
	// Window is that of the queries that have none. Range, if set, is written in its place, such as $__rate_interval.
	Window time.Duration
	Range  string
	// StaleAfter, if set, is the age at which a gauge's last value is ignored.
	StaleAfter time.Duration
}

// PromQL writes a query. Unless that is a condition, an operator may follow it without parentheses.
func (w Writer) PromQL(q Query) string { return w.write(q, true) }

// write may leave out the results that are 0, unless zeros is set. That keeps most alerts short.
func (w Writer) write(q Query, zeros bool) string {
	switch q.Op {
	case OpQuantile:
		return w.quantile(q)
	case OpRatio:
		return w.ratio(q, zeros)
	case OpCompare:
		return w.compare(q)
	case OpAnd:
		text := w.PromQL(q.Args[0])
		for _, other := range q.Args[1:] {
			operand := w.PromQL(other)
			if other.Op == OpAnd || other.Operator == "<" {
				operand = group(operand)
			}
			text += "\nand " + w.on(q, other, "") + operand
		}
		return text
	case OpOr:
		return group(w.PromQL(q.Args[0]) + "\nor " + w.PromQL(q.Args[1]))
	case OpSilent:
		return w.silent(q)
	default:
		if q.record != nil {
			return "round(" + w.recordedEvents(q) + ")"
		}
		return w.read(q, zeros)
	}
}

func (w Writer) labels(q Query, more ...string) string {
	return strings.Join(slices.Concat(w.Labels, w.Names.labelsInQuery(q.Keys()), more), ", ")
}

// on returns the clause that matches q with an operand that has fewer keys.
func (w Writer) on(q, operand Query, modifier string) string {
	if len(q.Keys()) == len(operand.Keys()) {
		return ""
	}
	return "on (" + w.labels(operand) + ") " + modifier
}

// aggregate gives a result for each group, and for each value of the further labels.
func (w Writer) aggregate(operator string, q Query, promQL string, more ...string) string {
	if strings.Contains(promQL, "\n") {
		promQL = "\n" + indent(promQL) + "\n"
	}
	if !q.perComponent {
		return fmt.Sprintf("%s by (%s) (%s)", operator, w.labels(q, more...), promQL)
	}
	// Scraped series have the scope's labels and pushed ones may not, and an alert must be the same one either way.
	labels := append(w.Names.labelsInQuery(q.addedUp()), "otel_scope_name", "otel_scope_version", "otel_scope_schema_url")
	if q.Op == OpQuantile && len(more) == 0 {
		labels = append(labels, "le")
	}
	return fmt.Sprintf("%s without (%s) (%s)", operator, strings.Join(labels, ", "), promQL)
}

func (w Writer) name(m semconv.Metric, kind semconv.Kind) string {
	m.Kind = kind
	return w.Names.Metric(m)
}

// change applies the query's function to the series of a name.
func (w Writer) change(q Query, name string, more ...Matcher) string {
	var matchers []string
	for _, m := range slices.Concat(q.where, more) {
		matchers = append(matchers, m.promQL(w.Names))
	}
	series, window := vector(name, append(matchers, w.Selector...)), Duration(cmp.Or(q.Window, w.Window))
	if q.Window == 0 && q.Op != OpPast {
		window = cmp.Or(w.Range, window)
	}
	switch {
	case q.Op == OpValue && w.StaleAfter == 0:
		return series
	case q.Op == OpValue:
		// Prometheus keeps a pushed gauge for five minutes after its process has gone,
		// which is long enough for a last bad value to sit out an alert's wait.
		return fmt.Sprintf("%[1]s and present_over_time(%[1]s[%[2]s])", series, Duration(w.StaleAfter))
	case q.Op == OpPast:
		return series + " offset " + window
	}
	return fmt.Sprintf("%s(%s[%s])", cmp.Or(map[Op]string{OpLeast: "min_over_time", OpIncrease: "increase"}[q.Op], "rate"), series, window)
}

// read joins with "or" all the forms that a series may have, so that each counts once, and a job may mix them.
func (w Writer) read(q Query, zeros bool) string {
	forms := w.forms(q, nil)
	if q.failed != nil {
		all := forms
		forms = nil
		for _, filter := range q.failed {
			forms = append(forms, w.forms(q, filter)...)
		}
		for i := 0; zeros && i < len(all); i++ {
			forms = append(forms, "0 * "+all[i])
		}
	}
	operator := "sum"
	if q.Measure == history.Highest {
		operator = "max"
	}
	return w.aggregate(operator, q, strings.Join(forms, "\nor "))
}

func (w Writer) forms(q Query, filter Filter) (forms []string) {
	// A histogram comes first, since without suffixes a counter's name would find a native one too.
	for _, kind := range slices.Backward(q.kinds()) {
		name := w.name(*q.Metric, kind)
		plain := w.change(q, name, filter...)
		switch {
		case kind != semconv.KindHistogram:
			forms = append(forms, plain)
		case q.Measure == history.Sum:
			forms = append(forms, w.change(q, name+"_sum"), "histogram_sum("+plain+")")
		case q.Measure == history.Above:
			// Without measurements the fraction is NaN, and the count is the 0 that is wanted.
			forms = append(forms,
				fmt.Sprintf("clamp_min(%s - sum without (le) (%s), 0)", w.change(q, name+"_count"), w.change(q, name+"_bucket", bucketAt(q.X))),
				fmt.Sprintf("histogram_count(%[1]s) * histogram_fraction(%[2]s, +Inf, %[1]s) >= 0", plain, Number(q.X)),
				"histogram_count("+plain+")")
		default:
			forms = append(forms, w.change(q, name+"_count", filter...), "histogram_count("+plain+")")
		}
	}
	return slices.Compact(forms)
}

// bucketAt matches a bound as it is pushed (1000000, 1) and as it is scraped (1e+06, 1.0).
func bucketAt(x float64) Matcher {
	spellings := []string{Number(x), strconv.FormatFloat(x, 'g', -1, 64)}
	if !strings.ContainsAny(spellings[1], ".e") {
		spellings[1] += ".0"
	}
	return OneOf("le", slices.Compact(spellings)...)
}

func (w Writer) quantile(q Query) string {
	name, last := w.name(*q.Metric, semconv.KindHistogram), OneOf("le", "+Inf")
	buckets := func(more ...Matcher) string { return w.aggregate("sum", q, w.change(q, name+"_bucket", more...), "le") }
	native := w.aggregate("sum", q, w.change(q, name))
	of := func(histogram string) string {
		return fmt.Sprintf("histogram_quantile(%s, %s)", Number(q.X), histogram)
	}
	if q.forChart {
		return group(of(native) + "\nor " + of(buckets()))
	}
	// Past the last bound histogram_quantile gives that bound, which a higher threshold would never see.
	return group(strings.Join([]string{
		fmt.Sprintf("(histogram_fraction(1e300, +Inf, %s) > 1 - %s) + Inf", native, Number(q.X)),
		of(native),
		group(fmt.Sprintf("%s\n< %s * %s", w.aggregate("max", q, buckets(Not(last))), Number(q.X), w.aggregate("sum", q, w.change(q, name+"_bucket", last)))) + " + Inf",
		of(buckets()),
	}, "\nor "))
}

func (w Writer) ratio(q Query, zeros bool) string {
	part, whole := w.operand(q.Args[0], zeros), w.operand(q.Args[1], true)
	if q.Args[0].record != nil {
		part, whole = w.recordedSum(q.Args[0]), w.recordedSum(q.Args[1])
	}
	on := w.on(q, q.Args[1], "group_left () ")
	if zeros && on == "" {
		part = group(part + "\nor 0 * " + whole)
	}
	if q.capped {
		return "clamp_max" + group(part+"\n/ "+on+whole+",\n1")
	}
	return group(part + "\n/ " + on + whole)
}

// operand drops the NaN that stands for a quantile or a ratio without a value, so that it is absent.
func (w Writer) operand(q Query, zeros bool) string {
	switch q.Op {
	case OpQuantile, OpRatio:
		return "(" + w.write(q, zeros) + " >= -Inf)"
	case OpCompare:
		return "(" + w.PromQL(q) + ")"
	default:
		return w.write(q, zeros)
	}
}

func (w Writer) compare(q Query) string {
	arg := q.Args[0]
	holdsForZero := q.Operator[0] == '<' || q.X < 0 || q.X == 0 && q.Operator == ">="
	text := w.write(arg, holdsForZero) + " " + q.Operator + " " + Number(q.X)
	if q.Operator == "<" && arg.Op == OpRate {
		// Prometheus spreads a count over the whole window, so the rate of a process that has just started or stopped is too low.
		series, _ := arg.Whole()
		for _, series.Op = range []Op{OpPast, OpValue} {
			text += "\nand " + w.read(series, false)
		}
	}
	return text
}

// AnyOf selects the series of all the metrics.
func (w Writer) AnyOf(metrics ...semconv.Metric) string {
	var names []string
	for _, m := range metrics {
		names = append(names, w.Names.Metric(m))
	}
	return "{" + strings.Join(append([]string{"__name__=~" + strconv.Quote(anyOf(names))}, w.Selector...), ", ") + "}"
}

func (w Writer) silent(q Query) string {
	// Of the functions over time, only last_over_time keeps the names that tell these series apart.
	seen := func(window time.Duration, reads []Query) string {
		var metrics []semconv.Metric
		for _, read := range reads {
			metrics = append(metrics, *read.Metric)
		}
		return fmt.Sprintf("group by (cluster, namespace, job) (last_over_time(%s[%s]))", w.AnyOf(metrics...), Duration(window))
	}
	return group(seen(q.Window, q.Args[:1])+"\nor on (job) "+seen(q.Window, q.Args[1:])) + "\nunless " + seen(q.Args[0].Window, q.Args)
}

func indent(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

func group(text string) string { return "(\n" + indent(text) + "\n)" }
