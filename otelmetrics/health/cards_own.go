package health

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/weir/weir/otelmetrics/health/internal/query"
)

// ownSpec is the card of a user's objective, rule or chart. It has one chart, with a line for each result.
type ownSpec struct {
	id, kind, name, title string
	unit                  unit
	query                 query.Query
	// limit is the comparison whose threshold is drawn. A chart has none.
	limit query.Query
}

func ownSpecs(c *config) (specs []ownSpec) {
	for _, o := range c.objectives {
		share := o.badShare(burnWindow)
		specs = append(specs, ownSpec{o.card(), "objective", o.Name, "Bad events", unitRatio, share, share.Over(o.budget())})
	}
	for _, r := range c.rules {
		limit := r.When.query.First()
		q := limit.Args[0]
		specs = append(specs, ownSpec{r.defined().card, "rule", r.Name, capitalized(q.String()), unitOf(q), q, limit})
	}
	for _, chart := range c.charts {
		q := chart.query
		specs = append(specs, ownSpec{id: "chart " + chart.title, kind: "chart", name: chart.title, title: capitalized(q.String()), unit: unitOf(q), query: q})
	}
	return specs
}

type ownCard struct {
	ownSpec
	results, condition *query.Bound
}

func bindOwn(specs []ownSpec, b *query.Binder) (cards []ownCard) {
	for _, spec := range specs {
		card := ownCard{ownSpec: spec, results: b.Bind(spec.query.ForChart())}
		if spec.limit.Op != 0 {
			card.condition = b.Bind(spec.limit)
		}
		cards = append(cards, card)
	}
	return cards
}

// measure shows the very value that is compared with the threshold, and the worst results first.
func (o *ownCard) measure() card {
	c := card{ID: o.id, Kind: o.kind, Name: o.name, Attributes: map[string]string{}, NoData: !o.results.HasData()}
	drawn := chart{Title: o.title, Unit: o.unit, varying: true}
	highest, estimate := o.limit.Operator != "<", o.query.Op == query.OpQuantile
	if o.condition != nil {
		drawn.Lines = []line{{Name: "threshold", Role: roleLimit, Values: values{o.limit.X}}}
	} else {
		for _, p := range o.results.Problems() { // those of an alert come with its advice
			c.Notes = append(c.Notes, p.Text)
		}
	}
	results := o.results.Eval()
	groups := query.Ranked(results, highest)
	for _, group := range groups[:min(len(groups), maxKeptLines)] {
		drawn.Lines = append(drawn.Lines, line{
			Name: o.lineName(group), key: "=" + string(group), Estimate: estimate, Values: latest(results[group], !math.IsInf(results[group], 0)),
		})
	}
	if len(results) > maxShownLines {
		drawn.Note = fmt.Sprintf("The %d %s of %d results.", maxShownLines, map[bool]string{true: "highest", false: "lowest"}[highest], len(results))
	}
	if estimate && o.condition != nil && len(groups) > 0 {
		if _, value, precision := describeQuantile(o.condition, groups[0], o.unit); precision != "" {
			c.Notes = append(c.Notes, sentences(fmt.Sprintf("The p%.6g is %s.", 100*o.query.X, value), precision))
		}
	}
	c.Charts = []chart{drawn}
	return c
}

func (o *ownCard) lineName(group query.Group) string {
	values := group.Values(o.query.Keys())
	for i := range values {
		values[i] = cmp.Or(values[i], "(none)")
	}
	return cmp.Or(shortened(strings.Join(values, " ")), "value")
}

// shortened cuts a name that is too long for a legend or a table.
func shortened(name string) string {
	if short := fmt.Sprintf("%.200s", name); short != name {
		return short + "…"
	}
	return name
}
