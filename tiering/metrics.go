package tiering

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

// ScopeName is the instrumentation scope of this package's metrics.
const ScopeName = "github.com/weir/weir/tiering"

// instruments exports a registry. Its methods are called without the registry's lock.
type instruments struct {
	registry    *registry
	tableSeries int
	scope       *component.Scope
	failures    map[outcome]*instrument.Counter
	durations   map[outcome]*instrument.Histogram
	spare       atomic.Pointer[snapshot] // the last collection's, whose memory the next one uses

	// mu orders the making and ending of series, which may wait for a collection
	// and so stays outside the registry's lock. A collection never takes it.
	mu            sync.Mutex
	scopes        []*instrument.Scope // those beside scope, with other limits
	tableFailures *instrument.CounterVec
	limit         int64 // of the scope of tableFailures
	live          int64 // this manager's part of liveTableSeries
}

// liveTableSeries counts the tables that have series, in the whole process.
var liveTableSeries atomic.Int64

// newInstruments starts to export reg. Each collection calls catchUp first.
func newInstruments(name string, c config, reg *registry, catchUp func()) (*instruments, error) {
	scope := c.NewScope(ScopeName, []attribute.KeyValue{semconv.TieringNameKey.String(name)})
	in := &instruments{registry: reg, tableSeries: c.tableSeries, scope: scope}
	failures, durations := scope.CounterVec(semconv.TieringFailures), scope.HistogramVec(semconv.TieringRoundDuration)
	in.failures, in.durations = map[outcome]*instrument.Counter{}, map[outcome]*instrument.Histogram{}
	for _, how := range []outcome{succeeded, reported, leaseExpired} {
		in.durations[how] = durations.With(string(how))
		if how != succeeded {
			in.failures[how] = failures.With(string(how))
		}
	}
	in.growTableFailures(2 * defaultTableSeries)

	// Gauges do not linger, so WithTableSeries is all the bound that they need.
	gauges := in.withLimit(math.MaxInt)
	gauges.GaugesFunc(func(o *instrument.Observer) { catchUp(); in.observe(o) },
		semconv.TieringTables, semconv.TieringStaleness, semconv.TieringBacklog,
		semconv.TieringTableLag, semconv.TieringTableLastSuccessTimestamp, semconv.TieringTableLastDuration,
		semconv.TieringTableFreshnessTarget, semconv.TieringTablePendingTime,
		semconv.TieringTableSize, semconv.TieringTableRecords, semconv.TieringTableBacklog)

	err := scope.Err()
	for _, scope := range in.scopes {
		err = errors.Join(err, scope.Err())
	}
	if err != nil {
		return nil, fmt.Errorf("tiering: %w", errors.Join(err, in.close()))
	}
	return in, nil
}

func (in *instruments) withLimit(series int) *instrument.Scope {
	scope := in.scope.Another(instrument.WithSeriesLimit(series))
	in.scopes = append(in.scopes, scope)
	return scope
}

func (in *instruments) count(end ending) {
	if end.outcome != succeeded {
		in.failures[end.outcome].Add(1)
	}
	in.durations[end.outcome].Record(end.duration.Seconds())
}

// failureSeries is a table's own counter.
type failureSeries struct {
	table   string
	vec     *instrument.CounterVec
	counter *instrument.Counter
}

func (s *failureSeries) add(n int64) { s.counter.Add(n) }

// reconcile ends the series of removed tables, and then gives the room to the
// tables that have waited longest. That order lets a name be removed and added again.
func (in *instruments) reconcile() {
	in.mu.Lock()
	defer in.mu.Unlock()
	reg := in.registry
	for {
		var next *record
		reg.mu.Lock()
		retired := reg.retired
		reg.retired = nil
		if len(reg.covered) < in.tableSeries && reg.waiting.Len() > 0 {
			next = reg.waiting.Front().Value.(*record)
		}
		reg.mu.Unlock()

		for _, series := range retired {
			series.vec.Delete(series.table)
			in.changeLive(-1)
		}
		if next == nil {
			return
		}
		series := in.newFailureSeries(next.name)
		reg.mu.Lock()
		if !reg.closed {
			reg.cover(next, series)
		}
		reg.mu.Unlock()
	}
}

func (in *instruments) newFailureSeries(table string) *failureSeries {
	if live := in.changeLive(+1); live > in.limit/4*3 {
		in.growTableFailures(2 * live)
	}
	return &failureSeries{table: table, vec: in.tableFailures, counter: in.tableFailures.With(table)}
}

// growTableFailures moves on to a scope with a higher limit for further series.
//
// A scope's limit is fixed. It counts the series of every manager, and also bounds
// the removed series that linger. A low constant would send some table's counter to
// overflow, and a high one would let removed tables hold far more memory than live
// ones. So the limit follows the number of live series.
func (in *instruments) growTableFailures(limit int64) {
	in.limit = limit
	in.tableFailures = in.withLimit(int(min(limit, math.MaxInt32))).CounterVec(semconv.TieringTableFailures)
}

func (in *instruments) changeLive(n int64) (inProcess int64) {
	in.live += n
	return liveTableSeries.Add(n)
}

func (in *instruments) observe(o *instrument.Observer) {
	snap := in.spare.Swap(nil)
	if snap == nil {
		snap = new(snapshot)
	}
	defer in.spare.Store(snap)
	if open := snap.take(in.registry); !open {
		return
	}
	stats := snap.stats
	o.Set(semconv.TieringTables, float64(stats.Scheduled), string(Scheduled))
	o.Set(semconv.TieringTables, float64(stats.Pending), string(Pending))
	o.Set(semconv.TieringTables, float64(stats.Running), string(Running))
	o.Set(semconv.TieringStaleness, stats.Staleness)
	if stats.Backlog != nil {
		o.Set(semconv.TieringBacklog, float64(*stats.Backlog))
	}
	for i := range snap.tables {
		observeTable(o, &snap.tables[i], snap.now)
	}
}

func observeTable(o *instrument.Observer, t *facts, now instant) {
	o.Set(semconv.TieringTableLag, now.since(t.lagFrom).Seconds(), t.name)
	o.Set(semconv.TieringTableFreshnessTarget, t.freshness.Seconds(), t.name)
	o.Set(semconv.TieringTablePendingTime, t.pendingTime(now).Seconds(), t.name)
	if last := t.lastSuccess; !last.IsZero() {
		o.Set(semconv.TieringTableLastSuccessTimestamp, float64(last.Unix())+float64(last.Nanosecond())/1e9, t.name)
	}
	if t.lastDuration >= 0 {
		o.Set(semconv.TieringTableLastDuration, t.lastDuration.Seconds(), t.name)
	}
	if t.bytes.known() {
		o.Set(semconv.TieringTableSize, float64(t.bytes), t.name)
	}
	if t.records.known() {
		o.Set(semconv.TieringTableRecords, float64(t.records), t.name)
	}
	if t.backlog.known() {
		o.Set(semconv.TieringTableBacklog, float64(t.backlog), t.name)
	}
}

func (in *instruments) close() error {
	in.mu.Lock()
	scopes := in.scopes
	live := in.live
	in.scopes, in.live = nil, 0
	in.mu.Unlock()
	var err error
	for _, scope := range scopes {
		err = errors.Join(err, scope.Close())
	}
	liveTableSeries.Add(-live)
	in.spare.Store(nil)
	return errors.Join(err, in.scope.Close())
}
