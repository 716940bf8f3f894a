package tieringhttp_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/tiering"
)

// subject is a coordinator, and the manager behind it, in which table "a" is pending.
type subject struct {
	tiering.Coordinator
	manager *tiering.Manager
	metrics *metrictest.Provider
}

var contract = map[string]func(*testing.T, subject){
	"NextIsFirstInFirstOut":            nextIsFirstInFirstOut,
	"NextWaitsAsLongAsItTakes":         nextWaitsAsLongAsItTakes,
	"ANextThatFailsHasTakenNoLease":    aNextThatFailsHasTakenNoLease,
	"StatisticsReachTheMetrics":        statisticsReachTheMetrics,
	"AShortRoundDoesNotCatchUp":        aShortRoundDoesNotCatchUp,
	"ARepeatedFinishChangesNothing":    aRepeatedFinishChangesNothing,
	"ALeaseSaysWhereToResume":          aLeaseSaysWhereToResume,
	"HeartbeatsKeepALease":             heartbeatsKeepALease,
	"ALostLeaseStaysLost":              aLostLeaseStaysLost,
	"AnyNameAndCauseArrive":            anyNameAndCauseArrive,
	"AnOutcomeSurvivesACancelledCall":  anOutcomeSurvivesACancelledCall,
	"CloseWakesWaitersAndEndsLeases":   closeWakesWaitersAndEndsLeases,
	"WorkTiersAndReleasesOnACleanStop": workTiersAndReleasesOnACleanStop,
}

func TestTheManagerAndTheClientKeepOneContract(t *testing.T) {
	testkit.CaptureErrors(t)
	for name, property := range contract {
		for _, via := range []string{"manager", "client"} {
			t.Run(name+"/"+via, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					m, metrics := newManager(t, "a")
					s := subject{m, m, metrics}
					if via == "client" {
						s.Coordinator = newClient(t, serve(t, serverOf(newHandler(t, m))))
					}
					property(t, s)
				})
			})
		}
	}
}

func (s subject) wantEveryCallRefused(t *testing.T, l tiering.Lease, want error) {
	t.Helper()
	before := s.manager.Stats()
	wantError(t, s.Heartbeat(t.Context(), l, tiering.Progress{Backlog: new(int64(1))}), want)
	wantError(t, s.Finish(t.Context(), l, tiering.Result{}), want)
	wantError(t, s.Fail(t.Context(), l, errors.New("late")), want)
	wantError(t, s.Release(t.Context(), l), want)
	equal(t, "the stats", s.manager.Stats(), before)
}

func nextIsFirstInFirstOut(t *testing.T, s subject) {
	first := next(t, s)
	equal(t, "the timeout", first.Timeout, 2*time.Minute)
	must(t, s.manager.Add(tiering.Table{Name: "b", LastTiered: time.Unix(1, 0)}))
	must(t, s.Release(t.Context(), first))
	equal(t, "the stats", s.manager.Stats().Pending, 2)
	equal(t, "the second table", next(t, s).Table, "b")
	if third := next(t, s); third.Table != "a" || third.Token <= first.Token {
		t.Errorf("%+v follows %+v", third, first)
	}
	s.metrics.AssertCounter("tiering.failures", 0)
}

func nextWaitsAsLongAsItTakes(t *testing.T, s subject) {
	must(t, s.Finish(t.Context(), next(t, s), tiering.Result{}))
	start := time.Now()
	next(t, s)
	equal(t, "the wait", time.Since(start), 3*time.Minute)
}

func aNextThatFailsHasTakenNoLease(t *testing.T, s subject) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.Next(cancelled)
	wantError(t, err, context.Canceled)
	equal(t, "pending", s.manager.Stats().Pending, 1)

	for range 30 {
		must(t, s.Finish(t.Context(), next(t, s), tiering.Result{}))
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute) // just as the table falls due
		if lease, err := s.Next(ctx); err == nil {
			must(t, s.Release(t.Context(), lease))
		} else {
			wantError(t, err, context.DeadlineExceeded)
		}
		cancel()
		equal(t, "pending", s.manager.Stats().Pending, 1)
	}
}

func statisticsReachTheMetrics(t *testing.T, s subject) {
	lease := next(t, s)
	must(t, s.Heartbeat(t.Context(), lease, tiering.Progress{Backlog: new(int64(math.MaxInt64 - 1))}))
	equal(t, "the backlog", *s.manager.Stats().Backlog, math.MaxInt64-1)
	must(t, s.Finish(t.Context(), lease, tiering.Result{Bytes: new(int64(10)), Records: new(int64(20)), Backlog: new(int64(0))}))
	must(t, s.Finish(t.Context(), next(t, s), tiering.Result{Bytes: new(int64(11)), Records: new(int64(-1))}))
	s.metrics.AssertGauge("tiering.table.size", 11)
	s.metrics.AssertGauge("tiering.table.records", 20)
	s.metrics.AssertGauge("tiering.table.backlog", 0)
}

func aShortRoundDoesNotCatchUp(t *testing.T, s subject) {
	time.Sleep(time.Hour)
	for _, step := range []struct {
		upTo time.Time
		lag  time.Duration
	}{
		{time.Time{}, time.Hour},
		{time.Now().Add(-time.Minute).In(time.FixedZone("odd", 4321)), time.Minute},
		{time.Time{}, time.Minute},
		{time.Now().AddDate(-9000, 0, 0), math.MaxInt64},
		{time.Now().AddDate(9000, 0, 0), 0},
	} {
		must(t, s.Finish(t.Context(), next(t, s), tiering.Result{UpTo: step.upTo, More: true}))
		s.metrics.AssertGauge("tiering.table.lag", step.lag.Seconds())
		equal(t, "pending", s.manager.Stats().Pending, 1)
	}
}

func aRepeatedFinishChangesNothing(t *testing.T, s subject) {
	first := next(t, s)
	must(t, s.Finish(t.Context(), first, tiering.Result{More: true}))
	must(t, s.Finish(t.Context(), next(t, s), tiering.Result{More: true}))
	next(t, s)
	must(t, s.Finish(t.Context(), first, tiering.Result{Backlog: new(int64(1))}))
	equal(t, "the stats", s.manager.Stats(), tiering.Stats{Running: 1, Successes: 2})
}

func heartbeatsKeepALease(t *testing.T, s subject) {
	lease := next(t, s)
	for range 5 {
		time.Sleep(lease.Timeout - 1)
		must(t, s.Heartbeat(t.Context(), lease, tiering.Progress{}))
	}
	time.Sleep(lease.Timeout)
	s.wantEveryCallRefused(t, lease, tiering.ErrFenced)
	equal(t, "expired leases", s.manager.Stats().ExpiredLeases, 1)
}

func aLostLeaseStaysLost(t *testing.T, s subject) {
	s.wantEveryCallRefused(t, tiering.Lease{}, tiering.ErrUnknownTable)
	s.wantEveryCallRefused(t, tiering.Lease{Table: "a"}, tiering.ErrFenced)
	expired := next(t, s)
	removed := next(t, s)
	s.wantEveryCallRefused(t, expired, tiering.ErrFenced)
	must(t, s.manager.Remove("a"))
	s.wantEveryCallRefused(t, removed, tiering.ErrUnknownTable)
	must(t, s.manager.Add(tiering.Table{Name: "a"}))
	current := next(t, s)
	s.wantEveryCallRefused(t, expired, tiering.ErrFenced)
	s.wantEveryCallRefused(t, removed, tiering.ErrFenced)
	must(t, s.Finish(t.Context(), current, tiering.Result{}))
}

func anyNameAndCauseArrive(t *testing.T, s subject) {
	must(t, s.manager.Remove("a"))
	name := "../é?\"\n" + strings.Repeat("<", 4000)
	must(t, s.manager.Add(tiering.Table{Name: name}))
	for want, cause := range map[string]error{
		"no cause was given":     nil,
		strings.Repeat("<", 512): errors.New(strings.Repeat("<", 1<<20)),
	} {
		must(t, s.Fail(t.Context(), next(t, s), cause))
		stats, err := s.manager.TableStats(name)
		must(t, err)
		equal(t, "the cause", stats.LastError, want)
	}
	s.metrics.AssertCounter("tiering.table.failures", 2)
}

func anOutcomeSurvivesACancelledCall(t *testing.T, s subject) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	lease := next(t, s)
	wantError(t, s.Heartbeat(ctx, lease, tiering.Progress{}), context.Canceled)
	must(t, s.Release(ctx, lease))
	must(t, s.Fail(ctx, next(t, s), nil))
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	must(t, s.Finish(expired, next(t, s), tiering.Result{}))
	equal(t, "the stats", s.manager.Stats(), tiering.Stats{Scheduled: 1, Successes: 1, Failures: 1})
}

func closeWakesWaitersAndEndsLeases(t *testing.T, s subject) {
	lease := next(t, s)
	errs := make(chan error)
	for range 3 {
		go func() {
			_, err := s.Next(t.Context())
			errs <- err
		}()
	}
	synctest.Wait()
	must(t, s.manager.Close())
	for range 3 {
		wantError(t, <-errs, tiering.ErrClosed)
	}
	s.wantEveryCallRefused(t, lease, tiering.ErrClosed)
}

func workTiersAndReleasesOnACleanStop(t *testing.T, s subject) {
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	defer cancel()
	must(t, tiering.Work(ctx, s, func(ctx context.Context, _ tiering.Lease) (tiering.Result, error) {
		select {
		case <-time.After(10 * time.Minute):
		case <-ctx.Done():
		}
		return tiering.Result{}, ctx.Err()
	}))
	stats := s.manager.Stats()
	stats.Staleness = 0
	equal(t, "the stats", stats, tiering.Stats{Pending: 1, Successes: 1})
}

// The times are compared with ==, as they are when a program compares two leases.
func aLeaseSaysWhereToResume(t *testing.T, s subject) {
	again := func(want time.Time) tiering.Lease {
		t.Helper()
		must(t, s.manager.Trigger("a"))
		lease := next(t, s)
		equal(t, "LastTiered", lease.LastTiered, want.Round(0).UTC())
		time.Sleep(time.Second)
		return lease
	}
	lease, upTo := again(time.Time{}), time.Now().Add(-time.Hour+1).In(time.FixedZone("", 3600))
	must(t, s.Finish(t.Context(), lease, tiering.Result{UpTo: upTo}))
	must(t, s.Fail(t.Context(), again(upTo), errors.New("no commit")))
	must(t, s.Finish(t.Context(), again(upTo), tiering.Result{More: true}))
	must(t, s.Finish(t.Context(), again(upTo), tiering.Result{}))
	must(t, s.Release(t.Context(), again(time.Now().Add(-time.Second)))) // the start of that round

	must(t, s.manager.Remove("a"))
	must(t, s.manager.Add(tiering.Table{Name: "a", LastTiered: upTo})) // as after a restart
	again(upTo)
}
