package tiering

import (
	"cmp"
	"container/list"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	maxTables     = 100_000
	maxNameBytes  = 4096
	maxCauseBytes = 512
)

// facts is the part of a table's record that a collection copies.
type facts struct {
	name                    string
	state                   State
	freshness               time.Duration
	entered                 instant // when it entered its state
	lagFrom                 instant
	lastSuccess             time.Time
	lastDuration            time.Duration // negative before the first success
	bytes, records, backlog statistic
}

func (f *facts) pendingTime(now instant) time.Duration {
	if f.state != Pending {
		return 0
	}
	return now.since(f.entered)
}

// record is what a registry knows about one table.
type record struct {
	facts
	upTo      time.Time // lagFrom on the wall clock; zero while lag counts from Add
	started   moment    // of the latest round
	lag       mark[struct{}]
	rounds    uint64 // started so far
	failures  int64
	lastError string
	removed   bool

	// A table is either in the registry's waiting list, or has series of its own and an index in covered.
	waiting *list.Element
	series  *failureSeries
	place   int
}

// registry holds the state and statistics of the tables. It schedules nothing: a
// Manager, or the user's scheduler, tells it what happened. Its methods are called
// with mu held and do not visit every table, except for allStats.
type registry struct {
	mu     sync.Mutex
	epoch  time.Time
	closed bool
	tables map[string]*record

	states map[State]int
	// lags orders the tables of each freshness by lag. The passing of time does not
	// change that order, so only the first of each can be the stalest table.
	lags                         map[time.Duration]*timeline[struct{}]
	backlog                      wideSum
	knownBacklogs                int
	successes, failures, expired int64

	covered []*record        // the tables that have series of their own
	waiting list.List        // of *record that have none yet, oldest first
	retired []*failureSeries // of removed tables, still to be ended
}

func newRegistry() *registry {
	return &registry{
		epoch: time.Now(), tables: map[string]*record{}, states: map[State]int{},
		lags: map[time.Duration]*timeline[struct{}]{},
	}
}

func (reg *registry) now() moment {
	wall := time.Now()
	return moment{instant(wall.Sub(reg.epoch)), wall}
}

func (reg *registry) find(table string) (*record, error) {
	if reg.closed {
		return nil, ErrClosed
	}
	if r := reg.tables[table]; r != nil {
		return r, nil
	}
	return nil, fmt.Errorf("%w %.256q", ErrUnknownTable, table)
}

func (reg *registry) add(t Table, now moment) (*record, error) {
	if reg.closed {
		return nil, ErrClosed
	}
	if err := cmp.Or(checkTableName(t.Name), checkFreshness(t.Name, t.Freshness)); err != nil {
		return nil, err
	}
	if reg.tables[t.Name] != nil {
		return nil, fmt.Errorf("%w: %q", ErrTableExists, t.Name)
	}
	if len(reg.tables) >= maxTables {
		return nil, fmt.Errorf("%w: %q would be over the limit of %d", ErrTooManyTables, t.Name, maxTables)
	}
	r := &record{facts: facts{
		name: strings.Clone(t.Name), state: Scheduled, freshness: cmp.Or(t.Freshness, defaultFreshness),
		entered: now.instant, lagFrom: now.instant, lastDuration: -1,
		bytes: unknown, records: unknown, backlog: unknown,
	}}
	if !t.LastTiered.IsZero() {
		last := now.past(t.LastTiered)
		r.lagFrom, r.upTo, r.lastSuccess = last.instant, last.wall, last.wall
	}
	reg.tables[r.name] = r
	reg.states[Scheduled]++
	reg.trackLag(r)
	r.waiting = reg.waiting.PushBack(r)
	return r, nil
}

func checkTableName(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New("tiering: the table's name is empty")
	case len(name) > maxNameBytes:
		return fmt.Errorf("tiering: table %.64q: the name has %d bytes, over the limit of %d", name, len(name), maxNameBytes)
	case !utf8.ValidString(name):
		return fmt.Errorf("tiering: table %q: the name is not valid UTF-8", name)
	}
	return nil
}

func checkFreshness(table string, d time.Duration) error {
	if d < 0 {
		return fmt.Errorf("tiering: table %q: Freshness %v is negative", table, d)
	}
	return nil
}

func (reg *registry) remove(r *record) {
	r.removed = true
	delete(reg.tables, r.name)
	reg.states[r.state]--
	reg.untrackLag(r)
	reg.setBacklog(r, unknown)
	if r.series == nil {
		reg.waiting.Remove(r.waiting)
		return
	}
	reg.retired = append(reg.retired, r.series)
	last := len(reg.covered) - 1
	reg.covered[r.place] = reg.covered[last]
	reg.covered[r.place].place = r.place
	reg.covered[last], reg.covered = nil, reg.covered[:last]
}

// cover gives a waiting table its series.
func (reg *registry) cover(r *record, series *failureSeries) {
	if r.removed {
		reg.retired = append(reg.retired, series)
		return
	}
	reg.waiting.Remove(r.waiting)
	r.waiting, r.series, r.place = nil, series, len(reg.covered)
	reg.covered = append(reg.covered, r)
	series.add(r.failures)
}

func (reg *registry) trackLag(r *record) {
	if reg.lags[r.freshness] == nil {
		reg.lags[r.freshness] = new(timeline[struct{}])
	}
	reg.lags[r.freshness].set(&r.lag, r.lagFrom)
}

func (reg *registry) untrackLag(r *record) {
	peers := reg.lags[r.freshness]
	if peers.remove(&r.lag); peers.earliest() == nil {
		delete(reg.lags, r.freshness)
	}
}

func (reg *registry) setFreshness(table string, d time.Duration) error {
	r, err := reg.find(table)
	if err = cmp.Or(err, checkFreshness(table, d)); err != nil {
		return err
	}
	reg.untrackLag(r)
	r.freshness = cmp.Or(d, defaultFreshness)
	reg.trackLag(r)
	return nil
}

func (reg *registry) setBacklog(r *record, backlog statistic) {
	if r.backlog.known() {
		reg.backlog.add(-int64(r.backlog))
		reg.knownBacklogs--
	}
	if r.backlog = backlog; backlog.known() {
		reg.backlog.add(int64(backlog))
		reg.knownBacklogs++
	}
}

func (reg *registry) enter(r *record, state State, at instant) {
	reg.states[r.state]--
	reg.states[state]++
	r.state, r.entered = state, at
}

// start begins a round.
func (reg *registry) start(r *record, now moment) {
	r.rounds++
	r.started = now
	reg.enter(r, Running, now.instant)
}

// outcome is how a round ended. Its values are those of the error.type attribute.
type outcome string

const (
	succeeded    outcome = ""
	reported     outcome = "reported"
	leaseExpired outcome = "lease_expired"
)

// ending is a round that is over, to be counted once no lock is held.
type ending struct {
	outcome  outcome
	duration time.Duration
}

// succeed ends a round and leaves the table scheduled.
func (reg *registry) succeed(r *record, result Result, now moment) ending {
	reg.successes++
	r.lastSuccess, r.lastDuration, r.lastError = now.wall, now.since(r.entered), ""
	r.bytes, r.records = r.bytes.updated(result.Bytes), r.records.updated(result.Records)
	reg.setBacklog(r, r.backlog.updated(result.Backlog))
	if !result.UpTo.IsZero() {
		reg.setUpTo(r, now.past(result.UpTo))
	} else if !result.More {
		reg.setUpTo(r, r.started) // the round may not have seen what was written while it ran
	}
	reg.enter(r, Scheduled, now.instant)
	return ending{succeeded, r.lastDuration}
}

func (reg *registry) setUpTo(r *record, upTo moment) {
	r.lagFrom, r.upTo = upTo.instant, upTo.wall
	reg.trackLag(r)
}

// fail ends a round and leaves the table scheduled.
func (reg *registry) fail(r *record, how outcome, cause string, at instant) ending {
	reg.failures++
	if how == leaseExpired {
		reg.expired++
	}
	r.failures++
	r.lastError = cause
	if r.series != nil {
		r.series.add(1)
	}
	end := ending{how, at.since(r.entered)}
	reg.enter(r, Scheduled, at)
	return end
}

// describe runs the user's Error method, so it is called with no lock held.
func describe(cause error) string {
	if cause == nil {
		return "no cause was given"
	}
	text := fmt.Sprint(cause)
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxCauseBytes)], ""))
}

func (reg *registry) stats(now instant) Stats {
	s := Stats{
		Scheduled: reg.states[Scheduled], Pending: reg.states[Pending], Running: reg.states[Running],
		Successes: reg.successes, Failures: reg.failures, ExpiredLeases: reg.expired,
	}
	for freshness, peers := range reg.lags {
		s.Staleness = max(s.Staleness, float64(now.since(peers.earliest().at))/float64(freshness))
	}
	if reg.knownBacklogs > 0 {
		s.Backlog = reg.backlog.value().pointer()
	}
	return s
}

func (r *record) stats(now instant) TableStats {
	return TableStats{
		State: r.state, Freshness: r.freshness, Lag: now.since(r.lagFrom), PendingTime: r.pendingTime(now),
		LastSuccess: r.lastSuccess, LastDuration: max(r.lastDuration, 0), Failures: r.failures, LastError: r.lastError,
		Bytes: r.bytes.pointer(), Records: r.records.pointer(), Backlog: r.backlog.pointer(),
	}
}

// allStats takes the lock itself, and holds it only to copy the records.
func (reg *registry) allStats() map[string]TableStats {
	reg.mu.Lock()
	now, records := reg.now().instant, make([]record, 0, len(reg.tables))
	for _, r := range reg.tables {
		records = append(records, *r)
	}
	reg.mu.Unlock()

	all := make(map[string]TableStats, len(records))
	for i := range records {
		all[records[i].name] = records[i].stats(now)
	}
	return all
}

// close forgets the tables, and keeps the counts of rounds.
func (reg *registry) close() {
	reg.closed = true
	reg.tables, reg.states, reg.lags, reg.covered, reg.retired, reg.knownBacklogs = nil, nil, nil, nil, nil, 0
	reg.waiting.Init()
}
