package tiering_test

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
	"github.com/weir/weir/tiering"
)

func fullResult() tiering.Result {
	return tiering.Result{Bytes: new(int64(4096)), Records: new(int64(70)), Backlog: new(int64(5))}
}

func TestMetricsTellATablesStory(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		p := f.metrics
		p.AssertGauge("tiering.tables", 0, inState("running"))
		p.AssertCounter("tiering.failures", 0, errorType("reported"))
		p.AssertCounter("tiering.failures", 0, errorType("lease_expired"))
		must(t, f.Add(tiering.Table{Name: "a", Freshness: time.Minute}))
		p.AssertCounter("tiering.table.failures", 0, ofTable("a"))
		for _, unknown := range []string{"backlog", "table.backlog", "table.size", "table.records", "table.last_duration", "table.last_success.timestamp"} {
			p.AssertAbsent("tiering." + unknown)
		}

		pass(90 * time.Second)
		p.AssertGauge("tiering.tables", 1, inState("pending"))
		p.AssertGauge("tiering.table.pending_time", 30)
		p.AssertGauge("tiering.table.freshness.target", 60)
		p.AssertGauge("tiering.staleness", 1.5)

		lease := f.next("a", 0)
		pass(4 * time.Second)
		p.AssertGauge("tiering.table.pending_time", 0)
		must(t, f.Finish(t.Context(), lease, fullResult()))
		finished := time.Now()
		lease = f.next("a", time.Minute)
		pass(2 * time.Second)
		must(t, f.Fail(t.Context(), lease, errDisk))
		p.AssertHistogram("tiering.round.duration", 2, 6)
		p.AssertHistogram("tiering.round.duration", 1, 2, errorType("reported"))
		p.AssertCounter("tiering.table.failures", 1)
		for name, want := range map[string]float64{
			"table.lag": 66, "table.last_duration": 4, "table.last_success.timestamp": float64(finished.Unix()),
			"table.size": 4096, "table.records": 70, "table.backlog": 5, "backlog": 5,
		} {
			p.AssertGauge("tiering."+name, want, semconv.TieringNameKey.String("lake"))
		}
		testkit.AssertEmitsExactly(t, p, tiering.ScopeName, "tiering.")

		must(t, f.Remove("a"))
		p.AssertAbsent("tiering.table.lag")
		p.AssertAbsent("tiering.backlog")
		p.AssertGauge("tiering.staleness", 0)
		p.AssertCounter("tiering.table.failures", 1)
		pass(6 * time.Minute)
		p.AssertAbsent("tiering.table.failures")
		must(t, f.Close())
		p.AssertAbsent("tiering.tables")
		p.AssertCounter("tiering.failures", 1)
	})
}

func TestTablesWithoutSeriesStillCountAndMoveUp(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		must(t, f.Add(tiering.Table{Name: "first"}))
		must(t, f.Add(tiering.Table{Name: "gone"}))
		must(t, f.Add(tiering.Table{Name: "late", Freshness: time.Minute, LastTiered: time.Now().Add(-time.Hour)}))
		must(t, f.SetBacklog("late", 9))
		must(t, f.Fail(t.Context(), f.next("late", 0), errDisk))
		f.metrics.AssertAbsent("tiering.table.lag", ofTable("late"))
		f.metrics.AssertCounter("tiering.table.failures", 0)
		f.metrics.AssertGauge("tiering.staleness", 60)
		f.metrics.AssertGauge("tiering.backlog", 9)
		f.metrics.AssertGauge("tiering.tables", 3, inState("scheduled"))

		must(t, f.Remove("gone"))
		must(t, f.Remove("first"))
		f.metrics.AssertGauge("tiering.table.lag", 3600, ofTable("late"))
		f.metrics.AssertCounter("tiering.table.failures", 1, ofTable("late"))
	}, tiering.WithTableSeries(1))
}

func TestTableSeriesCanBeSwitchedOff(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		f.due("a")
		pass(6 * time.Minute)
		f.metrics.AssertAbsent("tiering.table.lag")
		f.metrics.AssertAbsent("tiering.table.failures")
		f.metrics.AssertGauge("tiering.staleness", 2, attribute.String("region", "north"))
	}, tiering.WithTableSeries(0), tiering.WithAttributes(attribute.String("region", "north")))
}

func countPoints(rm metricdata.ResourceMetrics) map[string]int {
	points := map[string]int{}
	for _, sm := range rm.ScopeMetrics {
		for _, m := range sm.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Gauge[float64]:
				points[m.Name] += len(data.DataPoints)
			case metricdata.Sum[int64]:
				points[m.Name] += len(data.DataPoints)
			case metricdata.Histogram[float64]:
				points[m.Name] += len(data.DataPoints)
			}
		}
	}
	return points
}

func TestTablesHaveNoGoroutines(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		before := runtime.NumGoroutine()
		for i := range 100 {
			f.due(strconv.Itoa(i))
			f.next(strconv.Itoa(i), 0)
		}
		if after := runtime.NumGoroutine(); after >= before+50 {
			t.Errorf("%d goroutines became %d", before, after)
		}
	})
}

func TestEveryMetricReachesAPlainSDK(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	m := newManager(t, "lake", tiering.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
	must(t, m.Add(tiering.Table{Name: "a", LastTiered: time.Unix(1, 0)}))
	lease, err := m.Next(t.Context())
	must(t, err)
	must(t, m.Finish(t.Context(), lease, fullResult()))
	var rm metricdata.ResourceMetrics
	must(t, reader.Collect(t.Context(), &rm))
	want := map[string]int{"tiering.tables": 3, "tiering.failures": 2}
	for _, def := range semconv.All() {
		if strings.HasPrefix(def.Name, "tiering.") && want[def.Name] == 0 {
			want[def.Name] = 1
		}
	}
	if diff := cmp.Diff(want, countPoints(rm)); diff != "" {
		t.Errorf("points (-want +got):\n%s", diff)
	}
}

func TestYourOwnSchedulerGetsTheSameMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		m, err := tiering.NewMetrics("mine", tiering.WithMeterProvider(p))
		must(t, err)
		defer m.Close()
		run := func(d time.Duration) tiering.Round {
			round, err := m.Start("a")
			must(t, err)
			pass(d)
			return round
		}
		must(t, m.Add(tiering.Table{Name: "a"}))
		must(t, m.SetFreshness("a", time.Second))
		pass(time.Minute)
		p.AssertGauge("tiering.tables", 1, inState("scheduled"))
		for range 2 {
			must(t, m.Queue("a"))
			pass(time.Second)
		}
		p.AssertGauge("tiering.table.pending_time", 2)

		run(time.Second).Fail(errDisk)
		run(2 * time.Second).Expire()
		run(4 * time.Second).Release()
		p.AssertGauge("tiering.tables", 1, inState("pending"))
		run(8 * time.Second).Finish(tiering.Result{More: true})
		p.AssertGauge("tiering.tables", 1, inState("pending"))
		p.AssertGauge("tiering.staleness", 77)
		run(16 * time.Second).Finish(fullResult())
		p.AssertGauge("tiering.table.lag", 16)
		p.AssertHistogram("tiering.round.duration", 4, 27)
		p.AssertCounter("tiering.failures", 1, errorType("lease_expired"))
		p.AssertCounter("tiering.table.failures", 2)
		testkit.AssertEmitsExactly(t, p, tiering.ScopeName, "tiering.")
	})
}

func TestARoundCountsOnceAndOnlyWhileItIsOpen(t *testing.T) {
	m, err := tiering.NewMetrics("mine", tiering.WithMeterProvider(noop.NewMeterProvider()))
	must(t, err)
	none, err := m.Start("a")
	wantError(t, err, tiering.ErrUnknownTable)
	none.Finish(tiering.Result{})

	must(t, m.Add(tiering.Table{Name: "a"}))
	replaced, _ := m.Start("a")
	round, _ := m.Start("a")
	replaced.Fail(errDisk)
	round.Finish(tiering.Result{})
	round.Fail(errDisk)
	removed, _ := m.Start("a")
	must(t, m.Remove("a"))
	must(t, m.Add(tiering.Table{Name: "a"}))
	closed, _ := m.Start("a")
	removed.Expire()
	stats, err := m.TableStats("a")
	must(t, err)
	equal(t, "the state", stats.State, tiering.Running)
	must(t, m.Close())
	closed.Release()
	equal(t, "the stats", m.Stats(), tiering.Stats{Successes: 1})
}
