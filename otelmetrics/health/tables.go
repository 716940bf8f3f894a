package health

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

const (
	tablePrefix = "tiering.table."
	maxTables   = 10 // of a manager, which may have 10,000
)

// table is a tiered table now. Durations are in seconds, and nil is unknown.
type table struct {
	Name     string   `json:"name"`
	Lag      *float64 `json:"lag"`
	Target   *float64 `json:"target"`
	Backlog  *float64 `json:"backlog"`
	Failures *float64 `json:"failures"`
	// Pending is how long it has now waited for a worker.
	Pending *float64 `json:"pending"`

	group query.Group
	// staleness is the lag divided by the target, or 0 if there is none.
	staleness float64
}

type tableQueries struct{ lag, target, backlog, failures, pending *query.Bound }

func newTableQueries(b *query.Binder) tableQueries {
	bind := func(m semconv.Metric) *query.Bound {
		return b.Bind(query.Value(m).PerComponent().By(semconv.TieringTableNameKey))
	}
	return tableQueries{
		bind(semconv.TieringTableLag), bind(semconv.TieringTableFreshnessTarget), bind(semconv.TieringTableBacklog),
		bind(semconv.TieringTableFailures), bind(semconv.TieringTablePendingTime),
	}
}

// known returns a result for JSON, where nil is unknown.
func known(v float64, ok bool) *float64 {
	if !ok || math.IsNaN(v) || math.IsInf(v, 0) {
		return nil
	}
	return &v
}

// mostLagging returns the worst tables of each manager, worst first.
func (q tableQueries) mostLagging() map[query.Group][]table {
	managers := map[query.Group][]table{}
	for group, lag := range q.lag.Eval() {
		t := table{Name: group.Value(semconv.TieringTableNameKey), Lag: known(lag, true), group: group}
		if t.Name == "" || t.Lag == nil { // the overflow series has no name
			continue
		}
		if target, _ := q.target.At(group); target > 0 {
			t.staleness = lag / target
		}
		manager := group.Without(semconv.TieringTableNameKey)
		worst := managers[manager]
		i, _ := slices.BinarySearchFunc(worst, t, func(a, b table) int {
			return cmp.Or(cmp.Compare(b.staleness, a.staleness), cmp.Compare(*b.Lag, *a.Lag), cmp.Compare(a.Name, b.Name))
		})
		if i < maxTables {
			managers[manager] = slices.Insert(worst[:min(len(worst), maxTables-1)], i, t)
		}
	}
	for _, worst := range managers {
		for i := range worst {
			t := &worst[i]
			t.Target, t.Backlog = known(q.target.At(t.group)), known(q.backlog.At(t.group))
			t.Failures, t.Pending = known(q.failures.At(t.group)), known(q.pending.At(t.group))
		}
	}
	return managers
}
