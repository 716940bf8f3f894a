package tiering_test

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir/tiering"
)

func TestATableFallsDueOneFreshnessAfterAddAndAfterEachFinish(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		must(t, f.Add(tiering.Table{Name: "a"}))
		lease := f.next("a", 3*time.Minute)
		equal(t, "the timeout", lease.Timeout, 2*time.Minute)
		pass(time.Minute)
		must(t, f.Finish(t.Context(), lease, tiering.Result{UpTo: time.Now().Add(-time.Hour)}))
		f.next("a", 3*time.Minute)
	})
}

func TestARoundWithoutUpToClaimsOnlyWhatWasWrittenBeforeIt(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		own, err := tiering.NewMetrics("own", tiering.WithMeterProvider(f.metrics))
		must(t, err)
		defer own.Close()
		must(t, own.Add(tiering.Table{Name: "own"}))
		must(t, f.Add(tiering.Table{Name: "a", Freshness: time.Minute}))
		lease, start := f.next("a", time.Minute), time.Now()
		round, err := own.Start("own")
		must(t, err)

		pass(10 * time.Minute)
		must(t, f.Finish(t.Context(), lease, tiering.Result{}))
		round.Finish(tiering.Result{})
		equal(t, "LastTiered", f.next("a", time.Minute).LastTiered, start.UTC())
		f.metrics.AssertGauge("tiering.table.lag", 660, ofTable("a"))
		f.metrics.AssertGauge("tiering.table.lag", 660, ofTable("own"))
	}, tiering.WithLeaseTimeout(time.Hour))
}

func TestATableThatWasNeverTieredWaitsAnHourAtMost(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		must(t, f.Add(tiering.Table{Name: "daily", Freshness: 24 * time.Hour}))
		must(t, f.Add(tiering.Table{Name: "changed"}))
		must(t, f.SetFreshness("changed", 48*time.Hour))
		must(t, f.Add(tiering.Table{Name: "restored", Freshness: 2 * time.Hour, LastTiered: time.Now()}))
		must(t, f.Finish(t.Context(), f.next("daily", time.Hour), tiering.Result{}))
		must(t, f.Finish(t.Context(), f.next("changed", 0), tiering.Result{}))
		f.next("restored", time.Hour)
		must(t, f.Remove("restored"))
		f.next("daily", 23*time.Hour)
	})
}

func TestWhatTheHookStoresRestoresLagAfterARestart(t *testing.T) {
	var stored []tiering.Table
	inBubble(t, func(t *testing.T, f *fixture) {
		must(t, f.Add(tiering.Table{Name: "a", Freshness: time.Hour}))
		old := f.next("a", time.Hour)
		for range 2 {
			must(t, f.Finish(t.Context(), old, tiering.Result{UpTo: time.Now().Add(-10 * time.Minute)}))
		}
		equal(t, "calls of the hook", len(stored), 1)
		must(t, f.Close())
		pass(20 * time.Minute)

		f.Manager = newManager(t, "lake", tiering.WithMeterProvider(f.metrics))
		must(t, f.Add(stored[0]))
		f.metrics.AssertGauge("tiering.table.lag", 30*60)
		f.metrics.AssertAbsent("tiering.table.last_duration")
		f.next("a", 30*time.Minute)
	}, tiering.WithOnSuccess(func(table tiering.Table, _ tiering.Result) { stored = append(stored, table) }))
}

func TestALeaseIsWorthlessToTheNextManager(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.due("a")
		old := f.next("a", 0)
		must(t, f.Close())
		f.Manager = newManager(t, "lake", tiering.WithMeterProvider(f.metrics))
		f.due("a")
		current := f.next("a", 0)
		if current.Token <= old.Token || current.Token < time.Now().UnixNano() {
			t.Errorf("token %d follows %d at %d", current.Token, old.Token, time.Now().UnixNano())
		}
		wantError(t, f.Finish(t.Context(), old, tiering.Result{}), tiering.ErrFenced)
		old.Token = current.Token // as if another process had read the same clock
		wantError(t, f.Finish(t.Context(), old, tiering.Result{}), tiering.ErrFenced)
	})
}

func TestTheHookRunsInOrderAndHoldsUpNoOtherTable(t *testing.T) {
	var seen []int64
	var slow chan struct{}
	inBubble(t, func(t *testing.T, f *fixture) {
		slow = make(chan struct{})
		f.due("a")
		for n := range int64(2) {
			lease := f.next("a", 0)
			go func() { _ = f.Finish(t.Context(), lease, tiering.Result{Records: &n, More: n == 0}) }()
			synctest.Wait()
		}
		f.due("b")
		must(t, f.Finish(t.Context(), f.next("b", 0), tiering.Result{}))
		equal(t, "panics logged", len(f.logged.Containing("the store is gone")), 1)
		equal(t, "successes", f.Stats().Successes, 3)
		close(slow)
		synctest.Wait()
		equal(t, "the order", fmt.Sprint(seen), "[0 1]")
	}, tiering.WithOnSuccess(func(table tiering.Table, r tiering.Result) {
		if table.Name == "b" {
			panic("the store is gone")
		}
		if *r.Records == 0 {
			<-slow
		}
		seen = append(seen, *r.Records)
	}))
}

func TestBackoffDoublesUpToTheFreshnessOrFiveMinutes(t *testing.T) {
	for freshness, seconds := range map[time.Duration][]float64{
		time.Second / 2:  {0.5, 0.5},
		10 * time.Second: {1, 2, 4, 8, 10, 10},
		math.MaxInt64:    {1, 2, 4, 8, 16, 32, 64, 128, 256, 300},
	} {
		inBubble(t, func(t *testing.T, f *fixture) {
			f.due("a")
			must(t, f.SetFreshness("a", freshness))
			lease := f.next("a", 0)
			for i := range 80 {
				must(t, f.Fail(t.Context(), lease, errDisk))
				lease = f.next("a", time.Duration(seconds[min(i, len(seconds)-1)]*1e9))
			}
			equal(t, "causes logged", len(f.logged.Containing(`table "a" failed: "the disk is full"`)), 80)
			must(t, f.Finish(t.Context(), lease, tiering.Result{More: true}))
			must(t, f.Fail(t.Context(), f.next("a", 0), nil))
			f.next("a", time.Duration(seconds[0]*1e9))
		})
	}
}

func TestTheRoundCapTakesATableFromAWorkerThatHeartbeats(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.due("a")
		lease := f.next("a", 0)
		for range 4 {
			pass(time.Minute)
			must(t, f.Heartbeat(t.Context(), lease, tiering.Progress{}))
		}
		pass(time.Minute)
		f.metrics.AssertHistogram("tiering.round.duration", 1, 300, errorType("lease_expired"))
		equal(t, "causes logged", len(f.logged.Containing("WithMaxRoundDuration(5m0s)")), 1)
		wantError(t, f.Heartbeat(t.Context(), lease, tiering.Progress{}), tiering.ErrFenced)
	}, tiering.WithMaxRoundDuration(5*time.Minute))
}

func TestExtremeValuesDoNotWrap(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		pass(time.Hour)
		must(t, f.Add(tiering.Table{Name: "never", Freshness: math.MaxInt64, LastTiered: time.Now()}))
		must(t, f.Add(tiering.Table{Name: "ancient", LastTiered: time.Time{}.Add(1)}))
		lease := f.next("ancient", 0)
		pass(24 * time.Hour)
		must(t, f.Heartbeat(t.Context(), lease, tiering.Progress{Backlog: new(int64(math.MaxInt64))}))
		equal(t, "the lag", f.table("ancient").Lag, math.MaxInt64)
		equal(t, "the state", f.table("never").State, tiering.Scheduled)
		must(t, f.SetBacklog("never", 7))
		equal(t, "the backlog", *f.Stats().Backlog, math.MaxInt64)
		must(t, f.Remove("ancient"))
		equal(t, "the backlog", *f.Stats().Backlog, 7)
	}, tiering.WithLeaseTimeout(math.MaxInt64), tiering.WithMaxRoundDuration(math.MaxInt64), tiering.WithTableSeries(math.MaxInt))
}

func TestManyTablesThatFallDueTogetherKeepTheirOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		const tables = 1000
		for i := range tables {
			must(t, f.Add(tiering.Table{Name: strconv.Itoa(i)}))
		}
		time.Sleep(3 * time.Minute) // and no waiting for the timer
		equal(t, "pending", f.Stats().Pending, tables)
		var last tiering.Lease
		for i := range tables {
			last = f.next(strconv.Itoa(i), 0)
		}
		time.Sleep(2 * time.Minute)
		wantError(t, f.Heartbeat(t.Context(), last, tiering.Progress{}), tiering.ErrFenced)
		synctest.Wait()
		f.metrics.AssertCounter("tiering.failures", tables)
	}, tiering.WithTableSeries(0))
}

func TestAWaiterThatGivesUpLeavesTheTableToAnother(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		must(t, f.Add(tiering.Table{Name: "a", Freshness: time.Minute}))
		for range 50 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // just as the table falls due
			var waiter sync.WaitGroup
			waiter.Go(func() {
				if lease, err := f.Next(ctx); err == nil {
					_ = f.Release(ctx, lease)
				}
			})
			synctest.Wait()
			lease := f.next("a", time.Minute)
			waiter.Wait()
			cancel()
			must(t, f.Finish(t.Context(), lease, tiering.Result{}))
		}
	})
}

func TestConcurrentUseNeverLeasesATableTwice(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.due("0", "1", "2")
		var held [3]atomic.Bool
		var users sync.WaitGroup
		for worker := range 6 {
			users.Go(func() {
				for range 100 {
					lease, _ := f.Next(t.Context())
					i, _ := strconv.Atoi(lease.Table)
					if held[i].Swap(true) {
						t.Errorf("table %d is leased twice", i)
					}
					name := "passing" + strconv.Itoa(worker%2)
					_ = f.Add(tiering.Table{Name: name})
					_ = f.Remove(name)
					held[i].Store(false)
					_ = f.Finish(t.Context(), lease, tiering.Result{More: true})
				}
			})
		}
		for range 10 {
			f.metrics.AssertCounter("tiering.failures", 0)
		}
		users.Wait()
		equal(t, "the stats", f.Stats(), tiering.Stats{Pending: 3, Successes: 600})
		pass(6 * time.Minute)
		equal(t, "counters left", len(f.metrics.Series("tiering.table.failures")), 3)
	})
}

func TestEveryCallAfterCloseSaysSo(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.due("a")
		f.next("a", 0)
		must(t, f.Close())
		_, statsErr := f.TableStats("a")
		for _, err := range []error{
			f.Add(tiering.Table{Name: "b"}), f.Remove("a"), f.Trigger("a"), f.SetFreshness("a", 1), f.SetBacklog("a", 1), statsErr,
		} {
			wantError(t, err, tiering.ErrClosed)
		}
		pass(time.Hour)
		equal(t, "the stats", f.Stats(), tiering.Stats{})
	})
}

func TestBadInputIsNamed(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.due("a")
		build := func(name string, opt tiering.Option) error {
			_, err := tiering.New(name, opt)
			return err
		}
		_, misplaced := tiering.NewMetrics("lake", tiering.WithLeaseTimeout(time.Second))
		for want, err := range map[string]error{
			"the name is empty":                  build(" ", nil),
			"WithLeaseTimeout(0s)":               build("x", tiering.WithLeaseTimeout(0)),
			"WithMaxRoundDuration(-1ns)":         build("x", tiering.WithMaxRoundDuration(-1)),
			"WithTableSeries(-1)":                build("x", tiering.WithTableSeries(-1)),
			"WithLeaseTimeout does not apply":    misplaced,
			"table's name is empty":              f.Add(tiering.Table{}),
			"not valid UTF-8":                    f.Add(tiering.Table{Name: "\xff"}),
			"over the limit of 4096":             f.Add(tiering.Table{Name: strings.Repeat("x", 4097)}),
			`"b": Freshness -1ns`:                f.Add(tiering.Table{Name: "b", Freshness: -1}),
			`already added: "a"`:                 f.Add(tiering.Table{Name: "a"}),
			`"a": Freshness -1ns`:                f.SetFreshness("a", -1),
			"backlog -1":                         f.SetBacklog("a", -1),
			`unknown table "b"`:                  f.Trigger("b"),
			"the coordinator is nil":             tiering.Work(t.Context(), nil, succeed),
			"the tier function is nil":           tiering.Work(t.Context(), f, nil, nil),
			"WithWorkers(0)":                     tiering.Work(t.Context(), f, succeed, tiering.WithWorkers(0)),
			"WithHeartbeatInterval(0s): the int": tiering.Work(t.Context(), f, succeed, tiering.WithHeartbeatInterval(0)),
		} {
			if err == nil || !strings.HasPrefix(err.Error(), "tiering: ") || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
		equal(t, "the stats", f.Stats(), tiering.Stats{Pending: 1})
	})
}

func TestTablesListsEveryTableAsTableStatsDoes(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		equal(t, "the tables of a new manager", len(f.Tables()), 0)
		f.due("done", "running", "removed")
		must(t, f.Add(tiering.Table{Name: "pending", Freshness: time.Second}))
		must(t, f.Finish(t.Context(), f.next("done", 0), tiering.Result{Records: new(int64(7))}))
		f.next("running", 0)
		must(t, f.Remove("removed"))
		pass(time.Minute)

		tables := f.Tables()
		want := map[string]tiering.TableStats{"done": f.table("done"), "running": f.table("running"), "pending": f.table("pending")}
		if diff := cmp.Diff(want, tables); diff != "" {
			t.Error(diff)
		}
		equal(t, "the state of the table that fell due", tables["pending"].State, tiering.Pending)
		*tables["done"].Records = 8
		equal(t, "the records after a change to the snapshot", *f.table("done").Records, 7)
		must(t, f.Close())
		equal(t, "the tables after Close", len(f.Tables()), 0)
	}, tiering.WithTableSeries(1))
}
