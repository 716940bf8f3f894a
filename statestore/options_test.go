package statestore_test

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/semconv"
	"github.com/weir/weir/statestore"
)

var (
	checkpoints = semconv.Metric{Name: "checkpoints.in_progress", Unit: "{checkpoint}"}
	timers      = semconv.Metric{Name: "timers", Unit: "{timer}", Attributes: []semconv.Attribute{{Key: "clock"}}}
)

func TestNewNamesTheBadSetting(t *testing.T) {
	run(t, func(r rig) {
		r.Series("weir.measurement.invalid") // the bad definitions are meant
		store, read := holding(1), returning(1.0).call
		refused := func(want, name string, src statestore.Source, opts ...statestore.Option) {
			r.Helper()
			_, err := statestore.New(name, src, append(opts, nil, statestore.WithMeterProvider(r.Provider))...)
			if err == nil || !strings.HasPrefix(err.Error(), "statestore: ") || !strings.Contains(err.Error(), want) {
				r.Errorf("got %v, want an error with %q", err, want)
			}
		}
		refused("name is empty", " ", source(store))
		refused("source is nil", "s", nil)
		refused("Func is nil", "s", statestore.Func("map", nil))
		refused("backend is empty", "s", statestore.Func("", store.call))
		identity := semconv.Metric{Name: "g", Attributes: []semconv.Attribute{{Key: semconv.StatestoreNameKey}}}
		for want, opts := range map[string][]statestore.Option{
			"WithInterval(0s)":     {statestore.WithInterval(0)},
			"WithTimeout(-1s)":     {statestore.WithTimeout(-time.Second)},
			"WithSlowInterval(0s)": {statestore.WithSlowInterval(0)},
			"WithSlowTimeout(0s)":  {statestore.WithSlowTimeout(0)},
			"WithClusterCount":     {statestore.WithClusterCount(always, nil)},
			"neither isLeader":     {statestore.WithClusterCount(nil, returning(int64(1)).call)},
			"function is nil":      {statestore.WithGauge(checkpoints, nil)},
			"0 values for 1":       {statestore.WithGauge(timers, read)},
			"metric of that name":  {statestore.WithGauge(semconv.StatestoreUp, read)},
			"sets attribute":       {statestore.WithGauge(identity, read, "x")},
			"starts with a letter": {statestore.WithGauge(semconv.Metric{Name: "1 two"}, read)},
			"defined as a counter": {statestore.WithGauge(semconv.Metric{Name: "c", Kind: semconv.KindCounter}, read)},
			"same series":          {statestore.WithGauge(timers, read, "a"), statestore.WithGauge(timers, read, "a")},
			"other attributes":     {statestore.WithGauge(timers, read, "a"), statestore.WithGauge(semconv.Metric{Name: "timers"}, read)},
		} {
			refused(want, "s", source(store), opts...)
		}
		pass(time.Minute)
		equal(r, "samples", store.calls.Load(), 0)
		r.AssertAbsent(failures)
	})
}

func TestOwnGaugesFollowTheStoresScheduleAndFailAlone(t *testing.T) {
	run(t, func(r rig) {
		event, wall := returning(3.0), returning(4.5)
		r.monitor("s", source(holding(1)), statestore.WithGauge(timers, event.call, "event"), statestore.WithGauge(timers, wall.call, "wall"))
		eventClock, wallClock := attribute.String("clock", "event"), attribute.String("clock", "wall")
		r.AssertGauge("timers", 3, eventClock, semconv.StatestoreNameKey.String("s"), semconv.StatestoreBackendKey.String("fake"))
		r.AssertGauge("timers", 4.5, wallClock)
		equal(r, "reads, after two collections", event.calls.Load(), 1)

		event.does(func(context.Context) (float64, error) { panic("oops") })
		wall.returns(5, nil)
		pass(45 * time.Second)
		r.AssertGauge("timers", 3, eventClock)
		pass(time.Second)
		r.AssertAbsent("timers", eventClock)
		r.AssertGauge("timers", 5, wallClock)
		r.AssertGauge(up, 1)
		r.assertReported("gauge timers event: panic: oops", 1)

		wall.returns(math.NaN(), nil)
		pass(interval)
		r.AssertGauge("timers", 5, wallClock)
		r.assertReported("NaN", 1)
	})
}
