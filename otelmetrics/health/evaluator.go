package health

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/health/internal/history"
	"github.com/weir/weir/otelmetrics/health/internal/query"
)

// evaluator turns one collection after another into a status. One goroutine uses it at a time.
type evaluator struct {
	*config
	binder     *query.Binder
	census     *census
	advisor    *advisor
	alerter    *alerter
	objectives []boundObjective

	board           *board
	own             []ownCard
	calls, platform []boundCard
	components      map[kind][]boundChart
}

func newEvaluator(c *config) *evaluator {
	// The window of the rates and quantiles on Weir's own charts.
	smoothing := 4 * min(max(c.interval, minChartStep), chartSpan)
	b := query.NewBinder(c.thresholds.Window)
	advisor := newAdvisor(c.thresholds, b)
	e := &evaluator{
		config: c, binder: b, census: newCensus(b), advisor: advisor, alerter: newAlerter(c, b, advisor), objectives: bindObjectives(c.objectives, b),
		board: &board{}, own: bindOwn(ownSpecs(c), b), calls: bindCards(callCards, b, smoothing), platform: bindCards(platformCards, b, smoothing),
		components: map[kind][]boundChart{},
	}
	for kind, charts := range componentCharts {
		e.components[kind] = bindCharts(charts, b, smoothing, query.Query.PerComponent)
	}
	return e
}

// empty is the status before any collection.
func (e *evaluator) empty() *status {
	return (&status{
		State: stateNoData, Interval: e.interval.Seconds(), Window: e.thresholds.Window.Seconds(), Objectives: []standing{},
		Alerts: []shownAlert{}, Advice: []Advice{nothingToJudge(0)}, Components: []card{}, Series: seriesPanel{Metrics: []history.Usage{}},
	}).sealed()
}

// evaluate also reports whether an alert started or stopped firing.
func (e *evaluator) evaluate(now time.Time, metrics metricdata.ResourceMetrics, limits seriesLimiter) (s *status, changed bool) {
	e.binder.Add(now, metrics)
	components := e.census.take()
	advice := e.advisor.advise(now, components)

	s = &status{Time: now, Interval: e.interval.Seconds(), Window: e.thresholds.Window.Seconds(), Service: history.Text(metrics.Resource.Set(), "service.name")}
	s.Alerts, changed = e.alerter.fire(now)
	s.Series = newSeriesPanel(metrics, s.Alerts, limits)
	unwatched := findUnwatched(e.alerter.rules, e.census, components)
	unwatched.explain(s.Alerts, s.Series)
	s.Advice = unwatched.advice
	s.Advice = append(s.Advice, advice...)
	s.Objectives = make([]standing, 0, len(e.objectives))
	for i := range e.objectives {
		s.Objectives = append(s.Objectives, e.objectives[i].standings(s.Alerts)...)
	}

	s.State = stateQuiet
	if watched := e.draw(s, components, unwatched.notes); !watched {
		s.State, s.Advice = stateNoData, append(s.Advice, nothingToJudge(s.Series.Total))
	}
	if len(s.Alerts) > 0 {
		s.State = state(s.Alerts[0].Severity)
	}
	return s.sealed(), changed
}

// draw gives the status its cards, and reports whether any of them shows the service's work.
func (e *evaluator) draw(s *status, components []component, notes map[string][]string) (watched bool) {
	worst := map[string]Severity{}
	for _, a := range slices.Backward(s.Alerts) {
		worst[a.Card] = a.Severity
	}
	s.Series.Severity = worst[seriesCard]

	s.Components = []card{}
	for i := range e.own {
		s.Components = append(s.Components, e.own[i].measure())
	}
	s.Components = appendMeasured(s.Components, e.calls)
	cards, omitted := e.componentCards(components, worst, notes)
	s.Components, s.Omitted = append(s.Components, cards...), omitted
	// Every process has the cards that follow, so they do not show that its work is watched.
	watched = slices.ContainsFunc(s.Components, func(c card) bool { return !c.NoData })
	s.Components = appendMeasured(s.Components, e.platform)

	for i := range s.Components {
		c := &s.Components[i]
		c.Severity, c.Notes = worst[c.ID], append(c.Notes, notes[c.ID]...)
	}
	slices.SortStableFunc(s.Components, func(a, b card) int { return cmp.Compare(urgency[b.Severity], urgency[a.Severity]) })
	e.board.extend(s.Time, s.Components)
	return watched
}
