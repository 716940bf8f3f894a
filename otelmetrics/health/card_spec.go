package health

import (
	"slices"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

// chartSpec is a chart as data. Its queries have no window and no keys: whoever draws it adds those.
type chartSpec struct {
	chart
	lines []lineSpec
}

type lineSpec struct {
	line
	query query.Query
}

func plot(title string, u unit, lines ...lineSpec) chartSpec {
	return chartSpec{chart{Title: title, Unit: u}, lines}
}

func (c chartSpec) noting(note string) chartSpec {
	c.Note = note
	return c
}

func (c chartSpec) ifMeasured() chartSpec {
	c.optional = true
	return c
}

func lineOf(name string, q query.Query) lineSpec {
	return lineSpec{line{Name: name, Estimate: q.Op == query.OpQuantile}, q.ForChart()}
}

func (l lineSpec) as(r role) lineSpec {
	l.Role = r
	return l
}

func gauge(name string, m semconv.Metric, where ...query.Matcher) lineSpec {
	return lineOf(name, query.Value(m, where...))
}

func rate(name string, m semconv.Metric, where ...query.Matcher) lineSpec {
	return lineOf(name, query.Rate(m, where...))
}

// parts has a line for each listed value of a gauge's attribute.
func parts(m semconv.Metric) (lines []lineSpec) {
	for _, value := range m.Attributes[0].Values {
		lines = append(lines, gauge(value, m, part(m, value)))
	}
	return lines
}

func quantiles(m semconv.Metric) []lineSpec {
	return []lineSpec{lineOf("p50", query.Quantile(0.5, m)), lineOf("p99", query.Quantile(0.99, m))}
}

// boundChart is a chart with its history.
type boundChart struct {
	chartSpec
	queries []*query.Bound // one for each line
}

// bindCharts gives rates and quantiles the window smoothing, and each query the keys that divide adds.
func bindCharts(specs []chartSpec, b *query.Binder, smoothing time.Duration, divide func(query.Query) query.Query) (charts []boundChart) {
	for _, spec := range specs {
		bound := boundChart{chartSpec: spec}
		for _, l := range spec.lines {
			bound.queries = append(bound.queries, b.Bind(divide(l.query.Within(smoothing))))
		}
		charts = append(charts, bound)
	}
	return charts
}

func (c *boundChart) hasData() bool { return slices.ContainsFunc(c.queries, (*query.Bound).HasData) }

// measure returns the chart of one group, with the latest value of each line.
func (c *boundChart) measure(group query.Group) chart {
	drawn := c.chart
	for i, l := range c.lines {
		l.Values = latest(c.queries[i].At(group))
		drawn.Lines = append(drawn.Lines, l.line)
	}
	return drawn
}
