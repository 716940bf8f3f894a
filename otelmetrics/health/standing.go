package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/query"
)

// standing is how one result of an objective stands in this process. A figure that is unknown is nil.
type standing struct {
	Name       string            `json:"name"`
	Attributes map[string]string `json:"attributes"`
	Card       string            `json:"card"`
	Severity   Severity          `json:"severity,omitempty"`
	Target     float64           `json:"target"`
	// Period and Seen, which is the part of it that the process has seen, are in seconds.
	Period float64 `json:"period"`
	Seen   float64 `json:"seen"`
	// Events, Bad and the share Good are of the time seen.
	Events float64  `json:"events"`
	Bad    float64  `json:"bad"`
	Good   *float64 `json:"good"`
	// BudgetLeft is the share of the whole period's budget, at the rate of events seen. It is negative once that is overspent.
	BudgetLeft *float64 `json:"budget_left"`
	// At a burn rate of 1 the budget lasts exactly the period. BurnRate is that of the last 5 minutes.
	BurnRate     *float64 `json:"burn_rate"`
	BurnRateHour *float64 `json:"burn_rate_1h"`

	group query.Group
}

type boundObjective struct {
	objective
	// period is the share of bad events in the time seen, and spent the same in the whole period.
	period, spent, lately, hour *query.Bound
}

func bindObjectives(objectives []objective, b *query.Binder) (bound []boundObjective) {
	for _, o := range objectives {
		bad, all := o.counts(o.Period)
		bound = append(bound, boundObjective{
			o, b.Bind(o.badShare(o.Period)), b.Bind(query.Ratio(bad, all.Padded())), b.Bind(o.badShare(burnWindow)), b.Bind(o.badShare(time.Hour)),
		})
	}
	return bound
}

// standings returns the results, worst first. An objective without any has one whose figures are unknown.
func (o *boundObjective) standings(alerts []shownAlert) (all []standing) {
	bad, events, card, budget := o.period.Arg(0), o.period.Arg(1), o.card(), o.budget()
	counts := events.Eval()
	if counts == nil {
		counts = query.Results{"": 0}
	}
	severities := map[query.Group]Severity{}
	for _, a := range slices.Backward(alerts) {
		if a.Card == card {
			severities[a.group] = a.Severity
		}
	}
	for group, count := range counts {
		figure := func(q *query.Bound, offset, factor float64) *float64 {
			share, ok := q.At(group)
			return known(offset+factor*share, ok)
		}
		s := standing{
			Name: o.Name, Attributes: group.Map(), Card: card, Severity: severities[group], Target: o.Target, group: group,
			Period: o.Period.Seconds(), Seen: min(events.Seen(), o.Period).Seconds(), Events: count,
			Good: figure(o.period, 1, -1), BudgetLeft: figure(o.spent, 1, -1/budget),
			BurnRate: figure(o.lately, 0, 1/budget), BurnRateHour: figure(o.hour, 0, 1/budget),
		}
		s.Bad, _ = bad.At(group)
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b standing) int {
		return cmp.Or(cmp.Compare(urgency[b.Severity], urgency[a.Severity]), cmp.Compare(b.Bad/b.Events, a.Bad/a.Events), cmp.Compare(a.group, b.group))
	})
	return all
}
