package health

import (
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/health/internal/history"
)

const (
	seriesCard  = "series" // the id by which alerts lead to the panel
	seriesAlert = "WeirSeriesOverLimit"
	// The panel lists the largest metrics, after those that are over their limit.
	largestMetrics, maxListedMetrics = 10, 50
)

// seriesLimiter is a source that knows its series limits, as an *otelmetrics.Provider does.
type seriesLimiter interface {
	SeriesLimit(scope, metric string) int
}

// seriesPanel shows where the series go.
type seriesPanel struct {
	Total    int             `json:"total"`
	Severity Severity        `json:"severity,omitempty"`
	Metrics  []history.Usage `json:"metrics"`
}

// newSeriesPanel takes limits that may be nil.
func newSeriesPanel(metrics metricdata.ResourceMetrics, alerts []shownAlert, limits seriesLimiter) (p seriesPanel) {
	alerting := map[string]bool{}
	for _, a := range alerts {
		if a.Card == seriesCard {
			alerting[a.Component] = true
		}
	}
	p.Total, p.Metrics = history.Largest(metrics, min(largestMetrics+len(alerting), maxListedMetrics), func(name string) bool { return alerting[name] })
	for i := range p.Metrics {
		if m := &p.Metrics[i]; limits != nil {
			// A limit that no process could reach is none.
			if limit := limits.SeriesLimit(m.Scope, m.Name); limit > 0 && limit < 1<<31-1 {
				m.Limit = limit
			}
		}
	}
	return p
}
