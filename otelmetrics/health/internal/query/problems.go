package query

import (
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/semconv"
)

// Problem is a way in which the metrics are not as a query expects.
type Problem struct {
	Text string
	// Remedy is set if the results are wrong or incomplete, so that an alert may not fire.
	Remedy string
	// Overflowing is the metric's name, if the problem is its series limit.
	Overflowing string
}

// Room returns how many results the history has room for, if the query has more. Otherwise it returns 0.
func (b *Bound) Room() (room int) {
	for _, read := range b.reads {
		room = max(room, read.stream.State().Room)
	}
	return room
}

// HasData reports whether there are series from which a result can come.
func (b *Bound) HasData() bool {
	switch b.Op {
	case OpRatio:
		return b.args[1].HasData()
	case OpCompare, OpAnd:
		return !slices.ContainsFunc(b.args, func(arg *Bound) bool { return !arg.HasData() })
	case OpOr:
		return slices.ContainsFunc(b.args, (*Bound).HasData)
	default:
		return b.stream.State().Matched
	}
}

// Problems returns each problem once.
func (b *Bound) Problems() (problems []Problem) {
	add := func(p Problem) {
		if !slices.Contains(problems, p) {
			problems = append(problems, p)
		}
	}
	for _, read := range b.reads {
		read.problems(add)
	}
	if room := b.Room(); room != 0 {
		add(Problem{
			Text:   fmt.Sprintf("It has more than %d results, and those that came last are not watched.", room),
			Remedy: "Divide it by attributes with fewer values, or leave it to Prometheus.",
		})
	}
	return problems
}

func (b *Bound) problems(add func(Problem)) {
	m, state := *b.Metric, b.stream.State()
	switch {
	case state.Kind != 0 && !state.Readable:
		add(Problem{Text: fmt.Sprintf("The kind of metric %q is %v, and the query expects %s.", m.Name, state.Kind, either(b.kinds()))})
		return
	case state.Kind == 0 || !state.Matched && len(b.where.asked()) == 0:
		add(Problem{Text: fmt.Sprintf("Metric %q has no data.", m.Name)})
		return
	case !state.Matched:
		add(Problem{Text: fmt.Sprintf("Metric %q has no data that matches%s.", m.Name, b.where)})
	case state.Unit != m.Unit && namesDiffer(m, state.Kind, state.Unit):
		add(Problem{Text: fmt.Sprintf("The unit of metric %q is %q, and the query has %q: Prometheus would not find it.", m.Name, state.Unit, m.Unit)})
	}
	for _, key := range b.stream.Unseen {
		add(Problem{Text: fmt.Sprintf("No series of metric %q has the attribute %q.", m.Name, key), Remedy: "Check how the query spells the attribute."})
	}
	if state.LacksBound {
		add(Problem{
			Text:   fmt.Sprintf("Metric %q is recorded without the bound %s, so the count is an estimate here and missing in Prometheus.", m.Name, Number(b.X)),
			Remedy: "Record it with the Buckets of the definition that Above was given.",
		})
	}
	// The overflow series has lost its attributes, which only a plain total can do without.
	if state.Overflowed && !b.perComponent && len(b.by)+len(b.failed)+len(b.where.asked()) > 0 {
		add(Problem{
			Text:        fmt.Sprintf("Metric %q is over its series limit, and what overflows has no attributes, so it is not watched.", m.Name),
			Remedy:      "Remove the metric's attribute with the most values, or raise otelmetrics.WithSeriesLimit.",
			Overflowing: m.Name,
		})
	}
}

func namesDiffer(m semconv.Metric, kind semconv.Kind, unit string) bool {
	m.Kind = kind
	found := m
	found.Unit = unit
	return Names{}.Metric(found) != Names{}.Metric(m)
}

// undefinedKeys returns the keys that may be typing errors. Only the data can tell, since a
// scope may add attributes. While nothing fails, no series has error.type.
func (q Query) undefinedKeys() []attribute.Key {
	keys := slices.Clone(q.by)
	for _, m := range q.where.asked() {
		keys = append(keys, m.key)
	}
	return slices.DeleteFunc(keys, func(key attribute.Key) bool {
		_, defined := attributeOf(*q.Metric, key)
		return defined || key == semconv.ErrorTypeKey
	})
}
