package health

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

// Dashboard returns the cards of the status page as a Grafana dashboard in JSON, with those
// of [WithObjectives], [WithRules] and [WithChart] first. It asks for a Prometheus data source
// and a job. Rates and quantiles are of the whole job, and gauges and rules of each instance.
// An objective's budget and burn rate need the recording rules that [Rules] writes for the same options.
func Dashboard(opts ...Option) ([]byte, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	return c.dashboard()
}

const chosenJobs = `job=~"` + grafanaDollar + `job"`

// drafter writes the panels.
type drafter struct{ *config }

func (c *config) dashboard() ([]byte, error) {
	d, board := drafter{c}, newDashboard("label_values("+c.writer().AnyOf(signsOfLife...)+", job)")
	for _, o := range c.objectives {
		board.addRow("Objective "+o.Name, false, d.objective(o))
	}
	board.addRow("Rules and charts", false, d.own())
	if len(board.Panels) == 0 && c.selector == nil {
		// With this id a new version replaces the old. One service's own dashboard must not replace another's.
		board.UID = "weir"
	}
	board.addRow("Overview", false, d.overview())
	for _, spec := range callCards {
		board.addRow(spec.name, !strings.HasSuffix(spec.id, "_server"), append(d.charts(spec.charts, nil), d.routes(spec.routes)...))
	}
	for k := kindPool; k < kindMetric; k++ {
		panels := d.charts(componentCharts[k], k.nameKeys())
		if k == kindTiering {
			panels = append(panels, d.laggingTables())
		}
		board.addRow(kinds[k].title, true, panels)
	}
	for _, spec := range platformCards {
		board.addRow(spec.name, true, d.charts(spec.charts, nil))
	}
	text, err := json.MarshalIndent(board, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("health: writing the dashboard: %w", err)
	}
	return append(text, '\n'), nil
}

// writer reads the jobs that are chosen, over the window that suits the time on the screen.
func (d drafter) writer(labels ...string) query.Writer {
	w := d.config.writer(labels...)
	w.Selector, w.Records = append(slices.Clip(w.Selector), chosenJobs), append(w.Records, chosenJobs)
	w.Range, w.StaleAfter = grafanaDollar+"__rate_interval", 0
	return w
}

// readsGauges reports whether a sum over instances could be wrong, as one of ages or of a shared store's size would be.
func readsGauges(q query.Query) bool {
	return slices.ContainsFunc(q.Reads(), func(read query.Query) bool { return read.Op == query.OpValue })
}

// target draws a line for each job and value of the keys.
func (d drafter) target(name string, q query.Query, keys ...attribute.Key) grafanaTarget {
	labels := []string{"job"}
	if readsGauges(q) {
		if labels = append(labels, "instance"); len(keys) > 0 {
			q = q.PerComponent()
		}
	}
	promQL := d.writer(labels...).PromQL(q.By(keys...))
	for _, key := range keys {
		labels = append(labels, d.names.Label(key))
	}
	return grafanaTarget{Expr: promQL, LegendFormat: strings.TrimSpace("{{" + strings.Join(labels, "}} {{") + "}} " + name)}
}

func (d drafter) charts(specs []chartSpec, keys []attribute.Key) (panels []grafanaPanel) {
	for _, spec := range specs {
		var targets []grafanaTarget
		for _, l := range spec.lines {
			targets = append(targets, d.target(l.Name, l.query, keys...))
		}
		panels = append(panels, newPanel(spec.Title, spec.Note, spec.Unit, targets...))
	}
	return panels
}

func (d drafter) top(title string, u unit, n int, q query.Query, keys ...attribute.Key) grafanaPanel {
	t := d.target("", q, keys...)
	t.Expr = fmt.Sprintf("topk(%d, %s)", n, t.Expr)
	return newPanel(title, fmt.Sprintf("The highest %d at each moment.", n), u, t)
}

func (d drafter) routes(r *routesSpec) []grafanaPanel {
	return []grafanaPanel{
		d.top("Busiest", unitPerSecond, maxRoutes, query.Rate(r.duration), r.keys...),
		d.top("Most failing", unitPerSecond, maxRoutes, query.Failures(r.duration), r.keys...),
	}
}

func (d drafter) laggingTables() grafanaPanel {
	return d.top("Most lagging tables", unitSeconds, maxTables, query.Max(semconv.TieringTableLag), semconv.TieringNameKey, semconv.TieringTableNameKey)
}

func (d drafter) overview() []grafanaPanel {
	firing := `count by (alertname, job) (ALERTS{alertstate="firing", ` + chosenJobs + `}) or on () label_replace(vector(0), "alertname", "none", "", "")`
	reporting := "count by (job) (group by (job, instance) (" + d.writer().AnyOf(signsOfLife...) + "))"
	return []grafanaPanel{
		newPanel("Firing alerts", "", unitCount, grafanaTarget{Expr: firing, LegendFormat: "{{alertname}} {{job}}"}),
		newPanel("Instances reporting", "One that pushes counts for five minutes after its last push.", unitCount, grafanaTarget{Expr: reporting, LegendFormat: "{{job}}"}),
		newPanel("Faults in measuring", "", unitPerSecond, d.target("failed callbacks", query.Rate(semconv.WeirCallbackFailures)),
			d.target("invalid measurements", query.Rate(semconv.WeirMeasurementInvalid)), d.target("over the series limit", query.Rate(semconv.WeirSeriesOverflows))),
	}
}

// byItsLabels leaves the legend to Grafana, since a user's key could be read as a template.
func byItsLabels(promQL string) grafanaTarget {
	return grafanaTarget{Expr: promQL, LegendFormat: "__auto"}
}

func level(name string, x float64) grafanaTarget {
	return grafanaTarget{Expr: "vector(" + query.Number(x) + ")", LegendFormat: name}
}

func (d drafter) own() (panels []grafanaPanel) {
	for _, spec := range ownSpecs(d.config)[len(d.objectives):] {
		isRule, w := spec.limit.Op != 0, d.writer("job")
		if isRule || readsGauges(spec.query) {
			w.Labels = append(w.Labels, "instance")
		}
		var limit []grafanaTarget
		if isRule {
			w.Range, limit = "", []grafanaTarget{level("threshold", spec.limit.X)} // the very value that the alert compares
		}
		panels = append(panels, newPanel(spec.name, spec.title+".", spec.unit, append([]grafanaTarget{byItsLabels(w.PromQL(spec.query.ForChart()))}, limit...)...))
	}
	return panels
}

func (d drafter) objective(o objective) []grafanaPanel {
	const recorded = " It needs the recording rules of this objective."
	w, budget := d.writer(jobLabels(o.bad)...), query.Number(o.budget())
	bad := func(window time.Duration) string { return w.PromQL(o.badShare(window)) }
	decimals := max(1, int(math.Ceil(-math.Log10(o.budget())))-1) // one more than the target has
	return []grafanaPanel{
		newPanel("Good, against a target of "+unitRatio.exact(o.Target), "The share of good events "+inTheLast(o.Period)+"."+recorded,
			unitRatio, byItsLabels("1 - "+bad(o.Period))).asFigure(decimals),
		newPanel("Budget left", "Of the bad events that the target allows "+inTheLast(o.Period)+"."+recorded,
			unitRatio, byItsLabels("1 - "+bad(o.Period)+" / "+budget)).asFigure(1),
		newPanel("Burn rate, over an hour", "At 1 the budget lasts exactly its period."+recorded,
			unitFactor, byItsLabels(bad(time.Hour)+" / "+budget), level("sustainable", 1)),
		newPanel("Bad events", capitalized(o.bad.String())+", as a share of all.",
			unitRatio, byItsLabels(w.PromQL(query.Ratio(o.bad, o.all))), level("allowed", o.budget())),
	}
}
