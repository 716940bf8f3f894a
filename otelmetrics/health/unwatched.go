package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

// maxNamed is how many components or rules one sentence names.
const maxNamed = 20

// unwatched says what the alerts cannot see, so that one that cannot fire does not look quiet.
type unwatched struct {
	advice []Advice
	notes  map[string][]string // by the id of a card
	// blinded has, for a metric that is over its series limit, the rules that depend on it.
	blinded map[string][]string
}

func findUnwatched(rules []*boundRule, census *census, components []component) unwatched {
	u := unwatched{advice: []Advice{}, notes: map[string][]string{}, blinded: map[string][]string{}}
	for _, r := range rules {
		if r.subject.name != "" {
			u.addRule(r)
		}
	}
	for _, c := range components {
		if c.isOverflow() {
			u.addComponents(c, rules, census, components)
		}
	}
	return u
}

func (u *unwatched) addRule(r *boundRule) {
	hasData := r.condition.HasData()
	if r.origin == fromObjective {
		hasData = r.condition.First().HasData() // it needs no bad event yet
	}
	if !hasData && r.origin == fromWeir {
		return
	}
	advise := func(finding Finding, message, action string) {
		u.advice = append(u.advice, Advice{finding, r.subject.name, map[string]string{}, float64(r.condition.Room()), message, action})
	}
	var texts []string
	for _, p := range r.condition.Problems() {
		if p.Remedy == "" && r.origin == fromWeir {
			continue
		}
		if texts = append(texts, p.Text); p.Remedy != "" {
			advise(NotWatched, r.subject.String()+" may miss what it should find. "+p.Text, p.Remedy)
		}
		if p.Overflowing != "" {
			u.blinded[p.Overflowing] = append(u.blinded[p.Overflowing], r.subject.String())
		}
	}
	if u.notes[r.card] = append(u.notes[r.card], texts...); !hasData {
		advise(TooLittleData, r.subject.String()+" has no data, so it cannot fire. "+sentences(texts...),
			"If the metric should have been recorded by now, check its name and the attributes in the query.")
	}
}

// addComponents names the components whose series went into an overflow series.
func (u *unwatched) addComponents(overflow component, rules []*boundRule, census *census, components []component) {
	var full []censusMetric
	var hasGauges bool
	for _, m := range census.metrics {
		metric := m.present.Metric
		isRead := slices.ContainsFunc(rules, func(r *boundRule) bool {
			return r.kind != 0 && slices.ContainsFunc(r.when.Reads(), func(q query.Query) bool { return q.Metric.Name == metric.Name })
		})
		// A histogram has no series until it is used, so its absence says nothing.
		if m.kind == overflow.kind && metric.Kind != semconv.KindHistogram && overflow.has(m.present) && isRead {
			full, hasGauges = append(full, m), hasGauges || metric.Kind == semconv.KindGauge
		}
	}
	var names []string
	for _, c := range components {
		if c.kind != overflow.kind || c.isOverflow() || census.closed[c] {
			continue
		}
		missing := slices.DeleteFunc(slices.Clone(full), func(m censusMetric) bool {
			return c.has(m.present) && !slices.ContainsFunc(m.parts, func(part *query.Bound) bool { return !c.has(part) })
		})
		if len(missing) > 0 {
			names = append(names, c.String())
			u.notes[c.card()] = []string{"Not fully watched: the series limit leaves it no room in " + metricNames(missing) + "."}
		}
	}
	// A counter keeps its overflow series after the components in it have gone.
	if len(names) == 0 && !hasGauges {
		return
	}
	u.advice = append(u.advice, Advice{
		Finding: NotWatched, Attributes: map[string]string{}, Value: float64(len(names)),
		Message: fmt.Sprintf("Some %s components are not watched, or only in part: %s. The series limit leaves them no room in %s, so their alerts may not fire.",
			overflow.kind, cmp.Or(listedUpTo(names), "those that came last"), metricNames(full)),
		Action: "Raise otelmetrics.WithSeriesLimit, or close the components that are no longer used.",
	})
}

// explain adds to the alerts on series which attribute is to blame, and what is not watched meanwhile.
func (u *unwatched) explain(alerts []shownAlert, panel seriesPanel) {
	for i := range alerts {
		a := &alerts[i]
		if a.Name != seriesAlert {
			continue
		}
		for _, m := range panel.Metrics {
			if m.Name == a.Component && m.Overflowing && m.Attribute != "" {
				a.Description += fmt.Sprintf(" Its attribute %s has the most values: %d.", quoted(m.Attribute), m.Values)
			}
		}
		if rules := u.blinded[a.Component]; rules != nil {
			a.Description += " What overflows is not watched by " + listedUpTo(rules) + "."
		}
	}
}

func listedUpTo(names []string) string {
	if len(names) > maxNamed {
		names = append(names[:maxNamed:maxNamed], fmt.Sprintf("%d more", len(names)-maxNamed))
	}
	return listed(names)
}

func metricNames(metrics []censusMetric) string {
	var names []string
	for _, m := range metrics {
		names = append(names, m.present.Metric.Name)
	}
	return listed(names)
}
