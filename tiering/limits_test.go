//go:build !race

// These tests are large and use one goroutine, so the race detector would only slow them.

package tiering_test

import (
	"strconv"
	"testing"
	"time"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/tiering"
)

func TestAddRefusesPastTheLimit(t *testing.T) {
	m := newManager(t, "lake", tiering.WithMeterProvider(noop.NewMeterProvider()), tiering.WithTableSeries(0))
	for i := range 100_000 {
		if err := m.Add(tiering.Table{Name: strconv.Itoa(i)}); err != nil {
			t.Fatal(err)
		}
	}
	wantError(t, m.Add(tiering.Table{Name: "more"}), tiering.ErrTooManyTables)
	must(t, m.Remove("7"))
	must(t, m.Add(tiering.Table{Name: "more"}))
}

func TestManagersOnOneProviderDoNotPushEachOthersTablesIntoOverflow(t *testing.T) {
	logged := testkit.CaptureErrors(t)
	p := metrictest.New(t, otelmetrics.WithCallbackTimeout(time.Minute))
	small := newManager(t, "small", tiering.WithMeterProvider(p), tiering.WithTableSeries(1))
	for _, name := range []string{"north", "south"} {
		m := newManager(t, name, tiering.WithMeterProvider(p))
		for i := range 10_001 {
			must(t, m.Add(tiering.Table{Name: strconv.Itoa(i), Freshness: time.Hour}))
		}
	}
	must(t, small.Add(tiering.Table{Name: "a"}))
	rm, err := p.Collect(t.Context())
	must(t, err)
	points := countPoints(rm)
	equal(t, "series of lag", points["tiering.table.lag"], 20_001)
	equal(t, "series of failures", points["tiering.table.failures"], 20_001)
	equal(t, "errors logged", len(logged.Containing("")), 0) // a series in overflow would be logged
}

func TestAddingAndRemovingTablesForEverLeavesBoundedSeries(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		for i := range 41_000 {
			must(t, f.Add(tiering.Table{Name: strconv.Itoa(i)}))
			must(t, f.Remove(strconv.Itoa(i)))
		}
		equal(t, "lingering series, with the overflow", len(f.metrics.Series("tiering.table.failures")), 40_001)
	})
}
