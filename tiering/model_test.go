package tiering_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir/tiering"
)

const (
	modelLease    = 6 * time.Second
	modelMaxRound = 9 * time.Second
)

// modelTable is a table by the documented rules, with no heap and no timer: the
// model looks at every table once a second.
type modelTable struct {
	tiering.TableStats
	since, upTo, restFrom, heard time.Time
	backoff                      time.Duration
	turn                         int
	again                        bool
	lease                        tiering.Lease
	finished                     []tiering.Lease
}

type model struct {
	*fixture
	rand   *rand.Rand
	tables map[string]*modelTable
	leases []tiering.Lease // all that were ever granted
	totals tiering.Stats
	step   int
}

func TestTheManagerFollowsItsModel(t *testing.T) {
	var seen tiering.Stats
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			inBubble(t, func(_ *testing.T, f *fixture) {
				m := &model{fixture: f, rand: rand.New(rand.NewPCG(seed, 0)), tables: map[string]*modelTable{}}
				for i := range 400 {
					m.act()
					m.compare()
					if i%50 == 49 {
						m.compareMetrics()
					}
				}
				seen.Successes += m.totals.Successes
				seen.Failures += m.totals.Failures - m.totals.ExpiredLeases
				seen.ExpiredLeases += m.totals.ExpiredLeases
			}, tiering.WithLeaseTimeout(modelLease), tiering.WithMaxRoundDuration(modelMaxRound))
		})
	}
	if min(seen.Successes, seen.Failures, seen.ExpiredLeases) == 0 {
		t.Errorf("the runs never reached some outcome: %+v", seen)
	}
}

func (m *model) act() {
	m.step++
	name := fmt.Sprint("table", m.rand.IntN(4))
	t := m.tables[name]
	var absent error
	if t == nil {
		absent = tiering.ErrUnknownTable
	}
	switch m.rand.IntN(20) {
	case 0, 1:
		m.add(name)
	case 2:
		m.expect(m.Remove(name), absent)
		delete(m.tables, name)
	case 3:
		if m.expect(m.Trigger(name), absent) {
			t.again = t.State != tiering.Pending
		}
	case 4:
		if d := m.seconds(1, 12); m.expect(m.SetFreshness(name, d), absent) {
			t.Freshness = d
		}
	case 5:
		if n := m.rand.Int64N(100); m.expect(m.SetBacklog(name, n), absent) {
			t.Backlog = &n
		}
	case 6, 7, 8:
		for range m.rand.IntN(5) {
			pass(time.Second)
			m.step++
			m.settle()
		}
	case 9, 10, 11, 12:
		m.take()
	default:
		m.useLease()
	}
	m.settle()
}

func (m *model) add(name string) {
	table := tiering.Table{Name: name, Freshness: m.seconds(1, 12), LastTiered: m.someTime()}
	if m.tables[name] != nil {
		m.expect(m.Add(table), tiering.ErrTableExists)
		return
	}
	m.expect(m.Add(table), nil)
	t := &modelTable{upTo: time.Now()}
	t.State, t.Freshness = tiering.Scheduled, table.Freshness
	if !table.LastTiered.IsZero() {
		t.upTo = notAfterNow(table.LastTiered)
		t.LastSuccess = t.upTo
	}
	t.restFrom = t.upTo
	m.tables[name] = t
}

func (m *model) take() {
	first := 0
	for _, t := range m.tables {
		if t.State == tiering.Pending && (first == 0 || t.turn < first) {
			first = t.turn
		}
	}
	if first == 0 {
		return
	}
	lease, err := m.Next(m.t.Context())
	m.expect(err, nil)
	t := m.tables[lease.Table]
	if t == nil || t.State != tiering.Pending || t.turn != first {
		m.t.Fatalf("step %d: %q was leased out of turn", m.step, lease.Table)
	}
	if n := len(m.leases); n > 0 && lease.Token <= m.leases[n-1].Token {
		m.t.Fatalf("step %d: the token did not rise", m.step)
	}
	t.State, t.since, t.heard, t.lease = tiering.Running, time.Now(), time.Now(), lease
	m.leases = append(m.leases, lease)
}

func (m *model) useLease() {
	if len(m.leases) == 0 {
		return
	}
	lease := m.leases[max(0, len(m.leases)-1-int(2*m.rand.ExpFloat64()))] // mostly a recent one
	t, ctx := m.tables[lease.Table], m.t.Context()
	var want error
	if t == nil {
		want = tiering.ErrUnknownTable
	} else if t.State != tiering.Running || t.lease != lease {
		want = tiering.ErrFenced
	}
	switch m.rand.IntN(8) {
	case 0, 1, 2:
		if p := (tiering.Progress{Backlog: m.amount()}); m.expect(m.Heartbeat(ctx, lease, p), want) {
			t.heard = time.Now()
			keepKnown(&t.Backlog, p.Backlog)
		}
	case 3, 4:
		if m.expect(m.Fail(ctx, lease, errDisk), want) {
			m.fail(t)
		}
	case 5:
		if m.expect(m.Release(ctx, lease), want) {
			t.State, t.again = tiering.Scheduled, true
		}
	default:
		m.finish(t, lease, want)
	}
}

func (m *model) finish(t *modelTable, lease tiering.Lease, want error) {
	r := tiering.Result{Bytes: m.amount(), Records: m.amount(), Backlog: m.amount(), UpTo: m.someTime(), More: m.rand.IntN(3) == 0}
	err := m.Finish(m.t.Context(), lease, r)
	for i := 0; t != nil && i < min(len(t.finished), 8); i++ {
		if t.finished[len(t.finished)-1-i] == lease {
			m.expect(err, nil)
			return
		}
	}
	if !m.expect(err, want) {
		return
	}
	m.totals.Successes++
	t.finished = append(t.finished, lease)
	t.State, t.LastSuccess, t.LastDuration = tiering.Scheduled, time.Now(), time.Since(t.since)
	t.restFrom, t.backoff, t.again = time.Now(), 0, t.again || r.More
	keepKnown(&t.Bytes, r.Bytes)
	keepKnown(&t.Records, r.Records)
	keepKnown(&t.Backlog, r.Backlog)
	if !r.UpTo.IsZero() {
		t.upTo = notAfterNow(r.UpTo)
	} else if !r.More {
		t.upTo = t.since
	}
}

func (m *model) fail(t *modelTable) {
	m.totals.Failures++
	t.Failures++
	t.State, t.restFrom, t.backoff = tiering.Scheduled, time.Now(), min(max(time.Second, 2*t.backoff), 5*time.Minute)
}

func (m *model) settle() {
	for _, t := range m.tables {
		if t.State == tiering.Running && (time.Since(t.heard) >= modelLease || time.Since(t.since) >= modelMaxRound) {
			m.totals.ExpiredLeases++
			m.fail(t)
		}
		rested := time.Since(t.restFrom)
		if t.State == tiering.Scheduled && (t.again || rested >= t.Freshness || t.backoff > 0 && rested >= t.backoff) {
			t.State, t.since, t.turn, t.again = tiering.Pending, time.Now(), m.step, false
		}
	}
}

func (m *model) compare() {
	want := m.totals
	counts := map[tiering.State]*int{tiering.Scheduled: &want.Scheduled, tiering.Pending: &want.Pending, tiering.Running: &want.Running}
	var backlog int64
	for _, t := range m.tables {
		*counts[t.State]++
		t.Lag, t.PendingTime = time.Since(t.upTo), 0
		if t.State == tiering.Pending {
			t.PendingTime = time.Since(t.since)
		}
		want.Staleness = max(want.Staleness, float64(t.Lag)/float64(t.Freshness))
		if t.Backlog != nil {
			backlog, want.Backlog = backlog+*t.Backlog, &backlog
		}
	}
	same(m, "the stats", want, m.Stats())
	for name, t := range m.tables {
		got := m.table(name)
		got.LastError = ""
		same(m, "table "+name, t.TableStats, got)
	}
}

func same[T tiering.Stats | tiering.TableStats](m *model, what string, want, got T) {
	if !reflect.DeepEqual(want, got) {
		m.t.Fatalf("step %d: %s (-model +manager):\n%s", m.step, what, cmp.Diff(want, got))
	}
}

func (m *model) compareMetrics() {
	m.metrics.AssertCounter("tiering.failures", float64(m.totals.ExpiredLeases), errorType("lease_expired"))
	m.metrics.AssertCounter("tiering.failures", float64(m.totals.Failures))
	equal(m.t, "series of lag", len(m.metrics.Series("tiering.table.lag")), len(m.tables))
	for name, t := range m.tables {
		m.metrics.AssertGauge("tiering.table.lag", t.Lag.Seconds(), ofTable(name))
	}
}

// expect reports whether the call was to succeed.
func (m *model) expect(got, want error) bool {
	m.t.Helper()
	if !errors.Is(got, want) {
		m.t.Fatalf("step %d: got error %v, want %v", m.step, got, want)
	}
	return want == nil
}

func (m *model) seconds(from, to int) time.Duration {
	return time.Duration(from+m.rand.IntN(to-from+1)) * time.Second
}

func (m *model) someTime() time.Time {
	if m.rand.IntN(2) == 0 {
		return time.Time{}
	}
	return time.Now().Add(m.seconds(-20, 5))
}

func (m *model) amount() *int64 {
	if m.rand.IntN(3) == 0 {
		return nil
	}
	return new(m.rand.Int64N(12) - 2)
}

func keepKnown(field **int64, p *int64) {
	if p != nil && *p >= 0 {
		*field = new(*p)
		*p = 999 // the manager must have copied it too
	}
}

func notAfterNow(t time.Time) time.Time {
	if t.After(time.Now()) {
		return time.Now()
	}
	return t
}
