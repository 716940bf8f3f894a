package health

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/query"
)

// shownAlert is an alert on the page.
type shownAlert struct {
	Alert
	// Card is the id of the card that the alert leads to.
	Card string `json:"card"`

	group query.Group
}

// alerter follows which alerts fire, from one evaluation to the next.
type alerter struct {
	rules      []*boundRule
	runbookURL string
	advisor    *advisor
}

type boundRule struct {
	rule
	condition *query.Bound
	active    map[query.Group]activeAlert
}

// activeAlert is a condition that holds. It fires once it has held for its rule's wait.
type activeAlert struct {
	holdsSince, firesSince, lapsedSince time.Time
	value                               float64
}

// next follows Prometheus's for and keep_firing_for, and reports whether the alert is still active.
func (a activeAlert) next(r *rule, now time.Time, value float64, holds bool) (activeAlert, bool) {
	if !holds {
		a.lapsedSince = cmp.Or(a.lapsedSince, now)
		return a, !a.firesSince.IsZero() && now.Sub(a.lapsedSince) < r.linger
	}
	a.value, a.holdsSince, a.lapsedSince = value, cmp.Or(a.holdsSince, now), time.Time{}
	if now.Sub(a.holdsSince) >= r.wait {
		a.firesSince = cmp.Or(a.firesSince, now)
	}
	return a, true
}

func newAlerter(c *config, binder *query.Binder, advisor *advisor) *alerter {
	a := &alerter{runbookURL: c.runbookURL, advisor: advisor}
	for _, r := range rulesOf(c) {
		if r.when.Op != query.OpSilent {
			a.rules = append(a.rules, &boundRule{r, binder.Bind(r.when), map[query.Group]activeAlert{}})
		}
	}
	return a
}

// fire returns the alerts that fire, and whether one started or stopped. Critical
// ones come first, and within one rule those that are furthest past its threshold.
func (a *alerter) fire(now time.Time) (alerts []shownAlert, changed bool) {
	alerts = []shownAlert{}
	for _, r := range a.rules {
		holding := r.condition.Eval()
		if len(holding)+len(r.active) == 0 {
			continue
		}
		for group := range holding {
			if _, isActive := r.active[group]; !isActive {
				r.active[group] = activeAlert{}
			}
		}
		firing := query.Results{}
		for group, before := range r.active {
			value, holds := holding[group]
			state, isActive := before.next(&r.rule, now, value, holds)
			if r.active[group] = state; !isActive {
				delete(r.active, group)
			}
			fires := isActive && !state.firesSince.IsZero()
			if changed = changed || fires == before.firesSince.IsZero(); fires {
				firing[group] = state.value
			}
		}
		for _, group := range query.Ranked(firing, r.when.First().Operator[0] == '>') {
			alerts = append(alerts, a.alert(r, group, now))
		}
	}
	slices.SortStableFunc(alerts, func(a, b shownAlert) int { return cmp.Compare(urgency[b.Severity], urgency[a.Severity]) })
	return alerts, changed
}

func (a *alerter) alert(r *boundRule, group query.Group, now time.Time) shownAlert {
	state, c := r.active[group], component{r.kind, group}
	out := shownAlert{Card: r.card, group: group, Alert: Alert{
		Name: r.name, Severity: r.severity, Attributes: group.Map(), Labels: maps.Clone(r.labels), Summary: r.summary, Action: r.action,
		Value: min(max(state.value, -math.MaxFloat64), math.MaxFloat64), Since: state.firesSince, // JSON has no infinity
		RunbookURL: r.runbook(a.runbookURL),
	}}
	var name, precision, detail string
	if keys := r.when.Keys(); r.kind != 0 {
		out.Component, out.Card, name = c.name(), c.card(), c.String()
	} else if len(keys) > 0 {
		out.Component, name = strings.Join(group.Values(keys), "/"), r.forValues(group.Values(keys), asItIs)
	} else {
		out.Component = r.when.Reads()[0].Metric.Name
	}
	value := r.unit.format(state.value)
	if condition := r.condition.First(); condition.Arg(0).Op == query.OpQuantile {
		out.Value, value, precision = describeQuantile(condition, group, r.unit)
	}
	lasted := max(now.Sub(state.firesSince)+r.least, now.Sub(state.holdsSince))
	if r.lasted != nil {
		lasted = max(lasted, r.lasted(a.advisor, c))
	}
	if lasted > 10*time.Second {
		lasted = lasted.Round(time.Second)
	}
	if r.detail != nil {
		detail = r.detail(a.advisor, c)
	}
	out.Description = sentences(r.describe(name, value, unitSeconds.format(lasted.Seconds()), asItIs), precision, detail)
	return out
}

const boundsTooSmall = "The histogram's bounds are too small to tell how much: add larger ones to its Buckets."

// describeQuantile takes a comparison. Precision is a sentence, if the buckets cannot tell on which side of the threshold the quantile is.
func describeQuantile(condition *query.Bound, group query.Group, u unit) (value float64, text, precision string) {
	e, _ := condition.Arg(0).Estimate(group)
	switch {
	case math.IsInf(e.High, 1):
		precision = boundsTooSmall
	case !e.Exponential && e.Low < condition.X && condition.X < e.High:
		precision = fmt.Sprintf("The buckets cannot tell on which side of %s it is: for an exact count, add that bound and use health.Above.", u.exact(condition.X))
	}
	return e.Value, u.estimate(e), precision
}
