package health

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/query"
)

// Objective is a share of events that must be good, such as 99.9% of requests. The
// rest is its error budget. Give it to [WithObjectives].
//
// It has two alerts. <Name>FastBurn is critical: 2% of the period's budget has gone in an
// hour, or 5% in 6 hours. <Name>SlowBurn is a warning: 10% has gone in a day, or in 3 days.
// Each needs five bad events, and ends soon after they stop. A total outage always fires,
// however low the target, and spending no faster than the period allows never does.
//
// In Prometheus an objective is for the whole job. A monitor knows only its own process, and
// takes the time before that started for good traffic at the rate seen, so a restart pages nobody.
// It keeps about 20 KB for each result.
type Objective struct {
	// Name starts the names of the alerts, such as "Checkout": letters, digits and underscores.
	Name string
	// Target is the share of good events, such as 0.999.
	Target float64
	// Bad and All are rates. If Bad is [Failures] or [Above], All may be left out: it is
	// then the same metric and series. [Query.By] on Bad gives an objective for each value.
	Bad, All Query
	// Period is the time that the budget is for, from a day to a year. The default is 30 days.
	Period time.Duration
	// Labels are added to both alerts, as in a [Rule].
	Labels map[string]string
	// Action says what to do when the budget burns. It is plain text.
	Action string
}

// WithObjectives adds objectives, for [New] and for [Rules]. It may be given more than once, for up to 500.
func WithObjectives(objectives ...Objective) Option {
	objectives = slices.Clone(objectives)
	for i := range objectives {
		objectives[i].Labels = maps.Clone(objectives[i].Labels)
	}
	return option{"WithObjectives", func(c *config) error {
		if n := len(c.objectives) + len(objectives); n > maxOwn {
			return fmt.Errorf("there are %d objectives, and at most %d are allowed", n, maxOwn)
		}
		var errs []error
		for _, given := range objectives {
			o, err := newObjective(given)
			if err == nil {
				err = c.claim(o.Name+"FastBurn", o.Name+"SlowBurn")
			}
			if c.objectives = append(c.objectives, o); err != nil {
				errs = append(errs, fmt.Errorf("objective %q: %w", given.Name, err))
			}
		}
		return errors.Join(errs...)
	}}
}

const (
	day = 24 * time.Hour
	// burnWindow is the shortest window of an objective, and that of its burn rate.
	burnWindow   = 5 * time.Minute
	minBadEvents = 5
)

// burn is a share of the budget that goes in a long window. The short one confirms that it still does.
type burn struct {
	share       float64
	long, short time.Duration
}

// objective has its defaults filled in. Its rates have the same keys.
type objective struct {
	Objective
	bad, all query.Query
}

func newObjective(given Objective) (objective, error) {
	o := objective{given, given.Bad.query, given.All.query}
	o.Period = cmp.Or(o.Period, 30*day)
	switch {
	case !identifier.MatchString(o.Name):
		return o, errors.New("the name must be letters, digits and underscores, with no digit first, such as Checkout")
	case o.Target > 1 && o.Target < 100:
		return o, fmt.Errorf("the target is %v, and must be a share under 1: for %[1]v%% write %s", o.Target, rounded(o.Target/100, 12))
	case !(o.Target > 0 && o.Target < 1):
		return o, fmt.Errorf("the target is %v, and must be over 0 and under 1, so that there is a budget: for 99.9%% write 0.999", o.Target)
	case o.Period < day || o.Period > 366*day:
		return o, fmt.Errorf("the period is %v, and must be from a day to a year: for 30 days write 30*24*time.Hour", o.Period)
	}
	if err := checkRate("Bad", o.bad); err != nil {
		return o, err
	}
	if o.all.Op == 0 {
		var isPart bool
		if o.all, isPart = o.bad.Whole(); !isPart {
			return o, errors.New("it needs All, such as Rate(m), unless Bad is Failures or Above")
		}
	}
	if err := checkRate("All", o.all); err != nil {
		return o, err
	}
	if o.all = o.all.By(o.bad.Keys()...); len(o.all.Keys()) > len(o.bad.Keys()) {
		return o, errors.New("its All is divided by a key that Bad is not: call By on Bad")
	}
	if o.bad.Includes(o.all) {
		return o, errors.New("its Bad counts all that All does, so every event would be bad: choose the bad ones with Failures, Above or where")
	}
	return o, checkAlert(o.bad, o.Labels, o.Action)
}

func checkRate(field string, q query.Query) error {
	switch {
	case q.Op != query.OpRate:
		return fmt.Errorf("its %s must be a Rate, Failures or Above: for a latency write Above(0.25, m), and leave All out", field)
	case q.Window != 0:
		return fmt.Errorf("its %s has a window, but an objective has its own: remove Within", field)
	}
	return q.Check()
}

// budget is the share of events that may be bad. It is rounded, since 1 - 0.999 is not exactly 0.001.
func (o objective) budget() float64 { return significant(1 - o.Target) }

func significant(v float64) float64 {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 9, 64), 64)
	return v
}

func (o objective) card() string { return "objective " + o.Name }

// counts returns the bad events in the window, and all of them.
func (o objective) counts(window time.Duration) (bad, all query.Query) {
	record := func(name string) query.Record {
		return query.Record{Name: name, Objective: o.Name, Shortest: burnWindow, Longest: max(o.Period, query.MaxWindow)}
	}
	return o.bad.Recorded(record("bad"), window), o.all.Recorded(record("all"), window)
}

// badShare is the share of the window's events that were bad. Divided by the budget, it is the burn rate.
func (o objective) badShare(window time.Duration) query.Query { return query.Ratio(o.counts(window)) }

func (o objective) burning(b burn) query.Query {
	// A short period would put the threshold under the budget itself, and a low target over 100%.
	threshold := significant(min(max(b.share*float64(o.Period)/float64(b.long), 1)*o.budget(), 1-o.Target/10))
	bad, all := o.counts(b.long)
	return o.badShare(b.short).Over(threshold).And(query.Ratio(bad, all.Padded()).Over(threshold), bad.AtLeast(minBadEvents))
}

func (o objective) rules() []rule {
	fast := rule{
		name: o.Name + "FastBurn", severity: Critical, unit: unitRatio, labels: o.Labels, origin: fromObjective, card: o.card(),
		when:    o.burning(burn{0.02, time.Hour, burnWindow}).Or(o.burning(burn{0.05, 6 * time.Hour, 30 * time.Minute})),
		summary: "Objective " + o.Name + " is burning its error budget fast.",
		description: fmt.Sprintf("Objective %s{name} has lately had {value} bad events, and its target of %s allows %s.",
			quoted(o.Name), unitRatio.exact(o.Target), unitRatio.exact(o.budget())),
		action: cmp.Or(o.Action, "Find which events are bad, and since when. Look at the latest deploy, and at what the service depends on."),
	}
	slow := fast
	slow.name, slow.severity, slow.summary = o.Name+"SlowBurn", Warning, "Objective "+o.Name+" is steadily using up its error budget."
	slow.when = o.burning(burn{0.1, day, 2 * time.Hour}).Or(o.burning(burn{0.1, 3 * day, 6 * time.Hour}))
	fast.subject = subject{"Objective", o.Name} // both read the same series, so one speaks for them
	return []rule{fast, slow}
}
