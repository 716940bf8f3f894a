package statestore_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/semconv"
	"github.com/weir/weir/statestore"
)

type counting struct {
	statestore.Source
	count func(context.Context) (int64, error)
}

func (c counting) CountOwned(ctx context.Context) (int64, error) { return c.count(ctx) }

func always() bool { return true }

func TestTheClusterIsCountedSlowlyAndOnlyByTheLeader(t *testing.T) {
	run(t, func(r rig) {
		var leads atomic.Bool
		count := returning(int64(500))
		m := r.monitor("s", source(holding(1)), statestore.WithClusterCount(leads.Load, count.call))
		pass(time.Hour)
		equal(r, "counts by a follower", count.calls.Load(), 0)
		r.AssertAbsent(cluster)

		leads.Store(true)
		pass(interval)
		r.AssertGauge(cluster, 500)
		equal(r, "Refresh", m.Refresh(r.Context()), nil)
		pass(4 * time.Minute)
		r.AssertGauge(cluster, 500)
		equal(r, "counts within the slow interval", count.calls.Load(), 1)
		pass(2 * time.Minute)
		equal(r, "counts after it", count.calls.Load(), 2)

		leads.Store(false)
		pass(interval)
		r.AssertAbsent(cluster)
		pass(time.Hour)
		equal(r, "counts after the term", count.calls.Load(), 2)
	})
}

func TestLeadershipIsCheckedBeforeEachCount(t *testing.T) {
	run(t, func(r rig) {
		var leads atomic.Bool
		leads.Store(true)
		count := returning(int64(5))
		r.monitor("s", source(holding(1)), statestore.WithClusterCount(leads.Load, count.call),
			statestore.WithInterval(time.Hour), statestore.WithSlowInterval(time.Minute))
		leads.Store(false)
		pass(2 * time.Minute)
		equal(r, "counts", count.calls.Load(), 1)
		r.AssertAbsent(cluster)
	})
}

func TestACountFromAnEarlierTermIsNeitherExportedNorOverlapped(t *testing.T) {
	run(t, func(r rig) {
		var leads atomic.Bool
		leads.Store(true)
		count := returning(int64(0))
		release := count.hangs(99)
		m := r.monitor("s", source(holding(1)), statestore.WithClusterCount(leads.Load, count.call), statestore.WithSlowTimeout(time.Hour))
		for _, now := range []bool{false, true} {
			leads.Store(now)
			equal(r, "Refresh", m.Refresh(r.Context()), nil)
		}
		pass(time.Minute)
		equal(r, "counts", count.calls.Load(), 1)

		releaseSecond := count.hangs(7)
		release()
		pass(time.Minute)
		r.AssertAbsent(cluster)
		releaseSecond()
		pass(0)
		r.AssertGauge(cluster, 7)
	})
}

func TestANodeThatCannotTellDoesNotLead(t *testing.T) {
	for _, fault := range []string{"panic", "no answer"} {
		run(t, func(r rig) {
			election := returning(true)
			r.monitor("s", source(holding(1)), statestore.WithClusterCount(func() bool {
				leads, _ := election.call(r.Context())
				return leads
			}, returning(int64(5)).call))
			r.AssertGauge(cluster, 5)
			if fault == "panic" {
				election.does(func(context.Context) (bool, error) { panic("no quorum") })
			} else {
				defer election.hangs(true)()
			}
			pass(interval + 15*time.Second)
			r.AssertAbsent(cluster)
			pass(time.Hour)
			r.AssertGauge(up, 1)
			r.assertReported("isLeader: "+fault, 1)
		})
	}
}

func TestAFailingCountKeepsItsValueForThreeSlowIntervals(t *testing.T) {
	run(t, func(r rig) {
		count := returning(int64(5))
		r.monitor("s", counting{source(returning(statestore.Sample{})), count.call}, statestore.WithClusterCount(always, count.call))
		count.returns(-1, nil)
		pass(15 * time.Minute)
		r.AssertGauge(cluster, 5)
		r.AssertGauge(entries, 5, owned)
		pass(time.Second)
		r.AssertAbsent(cluster)
		r.AssertAbsent(entries)
		r.AssertGauge(up, 1)
		r.assertReported("negative", 2)

		count.returns(6, nil)
		pass(slowInterval)
		r.AssertGauge(cluster, 6)
		r.AssertGauge(entries, 6, owned)
	})
}

func TestACountAGaugeOrALeadershipCheckMayTakeAsLongAsItsInterval(t *testing.T) {
	run(t, func(r rig) {
		count := func(context.Context) (int64, error) { time.Sleep(4 * time.Minute); return 7, nil }
		gauge := func(context.Context) (float64, error) { time.Sleep(6 * time.Second); return 8, nil }
		leads := func() bool { time.Sleep(6 * time.Second); return true }
		m := r.monitor("s", counting{source(returning(statestore.Sample{})), count},
			statestore.WithClusterCount(leads, count), statestore.WithGauge(semconv.Metric{Name: "own"}, gauge))
		pass(4*time.Minute + 20*time.Second)
		r.AssertGauge(cluster, 7)
		r.AssertGauge(entries, 7, owned)
		r.AssertGauge("own", 8)
		r.assertReported("", 0)
		equal(r, "Close", m.Close(), nil)
		pass(time.Minute) // for the calls under way to end
	})
}

func TestSlowCountsAreWithdrawnWithADeadStore(t *testing.T) {
	run(t, func(r rig) {
		store, count := returning(statestore.Sample{}), returning(int64(5))
		r.monitor("s", counting{source(store), count.call}, statestore.WithClusterCount(always, count.call))
		store.returns(statestore.Sample{}, errors.New("down"))
		pass(45 * time.Second)
		r.AssertGauge(entries, 5)
		r.AssertGauge(cluster, 5)
		pass(time.Second)
		r.AssertAbsent(entries)
		r.AssertAbsent(cluster)
	})
}

func TestAHungCountDelaysNoSample(t *testing.T) {
	run(t, func(r rig) {
		store, count := holding(1), returning(int64(0))
		defer count.hangs(5)()
		r.monitor("s", counting{source(store), count.call}, statestore.WithClusterCount(always, count.call), statestore.WithSlowTimeout(time.Hour))
		pass(10 * interval)
		equal(r, "samples kept their schedule", store.calls.Load() > 10, true)
		r.AssertGauge(entries, 1)
		r.AssertCounter(failures, 0)
	})
}
