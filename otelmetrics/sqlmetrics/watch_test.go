package sqlmetrics_test

import (
	"database/sql"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/otelmetrics/sqlmetrics"
	"github.com/weir/weir/semconv"
)

var (
	count, limit = semconv.DBClientConnectionCount.Name, semconv.DBClientConnectionLimit.Name
	used         = semconv.DBClientConnectionStateKey.String("used")
	pool         = semconv.DBClientConnectionPoolNameKey.String
)

func busy() sql.DBStats {
	return sql.DBStats{
		MaxOpenConnections: 10, InUse: 3, Idle: 2, WaitCount: 7, WaitDuration: 1500 * time.Millisecond,
		MaxIdleClosed: 4, MaxIdleTimeClosed: 5, MaxLifetimeClosed: 6,
	}
}

func watch(t *testing.T, p metric.MeterProvider, name string, stats func() sql.DBStats, opts ...sqlmetrics.Option) io.Closer {
	t.Helper()
	watcher, err := sqlmetrics.Watch(name, stats, append(opts, sqlmetrics.WithMeterProvider(p))...)
	if err != nil {
		t.Fatal(err)
	}
	return watcher
}

func TestEachStatisticHasItsSeries(t *testing.T) {
	t.Parallel()
	p, stats := metrictest.New(t), busy()
	watch(t, p, "main", func() sql.DBStats { return stats })
	testkit.AssertEmitsExactly(t, p, sqlmetrics.ScopeName, "db.client.connection.")
	p.AssertCounter(count, 3, pool("main"), used)
	p.AssertCounter(count, 2, semconv.DBClientConnectionStateKey.String("idle"))
	p.AssertCounter(limit, 10)
	p.AssertCounter(semconv.DBClientConnectionWaits.Name, 7)
	p.AssertCounter(semconv.DBClientConnectionWaited.Name, 1.5)
	for reason, want := range map[string]float64{"max_idle": 4, "max_idle_time": 5, "max_lifetime": 6} {
		p.AssertCounter(semconv.DBClientConnectionClosed.Name, want, semconv.DBClientConnectionCloseReasonKey.String(reason))
	}
	stats.InUse = 0
	p.AssertCounter(count, 0, used)
}

func TestPoolsAreToldApartByNameAndEndAtClose(t *testing.T) {
	t.Parallel()
	p, system := metrictest.New(t), attribute.String("db.system.name", "sqlite")
	watch(t, p, "unlimited", func() sql.DBStats { return sql.DBStats{InUse: 50} }, sqlmetrics.WithAttributes(system), nil)
	watch(t, p, "main", busy)
	second := watch(t, p, "main", busy)
	p.AssertCounter(count, 50, pool("unlimited"), system, used)
	p.AssertAbsent(limit, pool("unlimited"))
	p.AssertCounter(limit, 20, pool("main"))
	if got := p.Series(limit); len(got) != 1 || got[0].Attributes.Len() != 1 {
		t.Errorf("two pools of one name have the series %v", got)
	}
	for range 2 {
		if err := second.Close(); err != nil {
			t.Fatal(err)
		}
		p.AssertCounter(limit, 10, pool("main"))
		p.AssertCounter(count, 3, pool("main"), used)
	}
}

func TestWatchNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	if _, err := sqlmetrics.Watch(" ", busy); err == nil || !strings.Contains(err.Error(), "name is empty") {
		t.Errorf("with no name: %v", err)
	}
	if _, err := sqlmetrics.Watch("main", nil); err == nil || !strings.Contains(err.Error(), "function is nil") {
		t.Errorf("with no function: %v", err)
	}
}

func TestAFunctionThatPanicsOrHangsIsReportedAndCostsOtherPoolsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, p, release := testkit.CaptureErrors(t), metrictest.New(t), make(chan struct{})
		defer close(release)
		watch(t, p, "nil", (*sql.DB)(nil).Stats)
		watch(t, p, "main", busy)
		p.AssertAbsent(count, pool("nil"))
		if len(errs.Containing("panic")) == 0 {
			t.Errorf("the panic is not among %q", errs.Containing(""))
		}
		watch(t, p, "stuck", func() sql.DBStats { <-release; return busy() })
		p.AssertCounter(count, 3, used)
	})
}

func TestTheCountsGoOnWhenAViewDropsTheTotals(t *testing.T) {
	t.Parallel()
	p := metrictest.New(t, otelmetrics.WithView(
		sdkmetric.NewView(sdkmetric.Instrument{Kind: sdkmetric.InstrumentKindObservableCounter}, sdkmetric.Stream{Aggregation: sdkmetric.AggregationDrop{}}),
		sdkmetric.NewView(sdkmetric.Instrument{Kind: sdkmetric.InstrumentKindCounter}, sdkmetric.Stream{Aggregation: sdkmetric.AggregationDrop{}}),
	))
	watch(t, p, "main", busy)
	p.AssertAbsent(semconv.DBClientConnectionWaits.Name)
	p.AssertCounter(count, 3, used)
}

func TestTheStockSDKGetsCurrentValuesAndSurvivesAPanic(t *testing.T) {
	testkit.CaptureErrors(t)
	reader := sdkmetric.NewManualReader()
	p, stats := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), busy()
	watch(t, p, "nil", (*sql.DB)(nil).Stats)
	watch(t, p, "main", func() sql.DBStats { return stats })
	for _, stats.MaxOpenConnections = range []int{10, 4} {
		var rm metricdata.ResourceMetrics
		if err := reader.Collect(t.Context(), &rm); err != nil {
			t.Fatal(err)
		}
		if got := testkit.Find(rm, limit).(metricdata.Sum[int64]); got.IsMonotonic || got.DataPoints[0].Value != int64(stats.MaxOpenConnections) {
			t.Errorf("the limit is %+v, want %d", got, stats.MaxOpenConnections)
		}
	}
}
