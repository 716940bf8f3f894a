package tiering

import (
	"fmt"
	"time"
)

// Metrics records the metrics of a [Manager] for a scheduler of your own.
// Tell it what happens to each table; it schedules nothing and
// has no goroutine. It is safe for concurrent use.
type Metrics struct {
	registry    *registry
	instruments *instruments
}

// NewMetrics returns metrics whose tiering.name is name. Options that only
// concern a Manager are an error.
func NewMetrics(name string, opts ...Option) (*Metrics, error) {
	c, err := newConfig(name, opts)
	if err != nil {
		return nil, err
	}
	if c.managerOnly != "" {
		return nil, fmt.Errorf("tiering: %s does not apply to NewMetrics", c.managerOnly)
	}
	return newMetrics(name, c, newRegistry(), func() {})
}

func newMetrics(name string, c config, reg *registry, catchUp func()) (*Metrics, error) {
	in, err := newInstruments(name, c, reg, catchUp)
	if err != nil {
		return nil, err
	}
	return &Metrics{registry: reg, instruments: in}, nil
}

// Add starts to report a table, as scheduled. It refuses what [Manager.Add] refuses.
func (m *Metrics) Add(t Table) error {
	defer m.instruments.reconcile()
	m.registry.mu.Lock()
	defer m.registry.mu.Unlock()
	_, err := m.registry.add(t, m.registry.now())
	return err
}

// Remove takes a table out of every count, and ends its series.
func (m *Metrics) Remove(table string) error {
	defer m.instruments.reconcile()
	return m.with(table, m.registry.remove)
}

// SetFreshness changes a table's freshness target. Zero is 3 minutes.
func (m *Metrics) SetFreshness(table string, freshness time.Duration) error {
	m.registry.mu.Lock()
	defer m.registry.mu.Unlock()
	return m.registry.setFreshness(table, freshness)
}

// SetBacklog reports how many of a table's records are written and not yet tiered.
func (m *Metrics) SetBacklog(table string, records int64) error {
	if records < 0 {
		return fmt.Errorf("tiering: table %q: the backlog %d is negative", table, records)
	}
	return m.with(table, func(r *record) { m.registry.setBacklog(r, statistic(records)) })
}

// Queue reports that a scheduled table is due and waits for a worker. It leaves
// a pending or running one as it is.
func (m *Metrics) Queue(table string) error {
	return m.with(table, func(r *record) {
		if r.state == Scheduled {
			m.registry.enter(r, Pending, m.registry.now().instant)
		}
	})
}

// Start reports that a round has begun, whether or not the table was queued. A
// round of the table that is still open is dropped uncounted. The Round that
// comes with an error does nothing, so the error may be ignored.
func (m *Metrics) Start(table string) (Round, error) {
	var round Round
	err := m.with(table, func(r *record) {
		m.registry.start(r, m.registry.now())
		round = Round{metrics: m, record: r, number: r.rounds}
	})
	return round, err
}

// Stats returns a snapshot of all tables. After Close only the counts of rounds remain.
func (m *Metrics) Stats() Stats {
	m.registry.mu.Lock()
	defer m.registry.mu.Unlock()
	return m.registry.stats(m.registry.now().instant)
}

// TableStats returns a snapshot of one table, whether or not it has series of its own.
func (m *Metrics) TableStats(table string) (TableStats, error) {
	var stats TableStats
	err := m.with(table, func(r *record) { stats = r.stats(m.registry.now().instant) })
	return stats, err
}

// Close ends all series. Closing again does nothing.
func (m *Metrics) Close() error {
	m.registry.mu.Lock()
	m.registry.close()
	m.registry.mu.Unlock()
	return m.instruments.close()
}

func (m *Metrics) with(table string, f func(*record)) error {
	m.registry.mu.Lock()
	defer m.registry.mu.Unlock()
	r, err := m.registry.find(table)
	if err == nil {
		f(r)
	}
	return err
}

// Round is a round that [Metrics.Start] was told of. Only the first call that
// ends it counts, on any copy. After its table is removed, no call counts.
type Round struct {
	metrics *Metrics
	record  *record
	number  uint64
}

// Finish reports success. The table is then scheduled, or with Result.More, pending.
func (r Round) Finish(result Result) {
	r.endCounted(func(reg *registry, now moment) ending {
		end := reg.succeed(r.record, result, now)
		if result.More {
			reg.enter(r.record, Pending, now.instant)
		}
		return end
	})
}

// Fail reports that the worker failed. The table is then scheduled.
func (r Round) Fail(cause error) {
	text := describe(cause)
	r.endCounted(func(reg *registry, now moment) ending { return reg.fail(r.record, reported, text, now.instant) })
}

// Expire reports that the worker was given up for lost. The table is then scheduled.
func (r Round) Expire() {
	r.endCounted(func(reg *registry, now moment) ending {
		return reg.fail(r.record, leaseExpired, "the lease expired", now.instant)
	})
}

// Release reports that the table was handed back. It is then pending, and no round is counted.
func (r Round) Release() {
	r.end(func(reg *registry, now moment) { reg.enter(r.record, Pending, now.instant) })
}

func (r Round) endCounted(f func(*registry, moment) ending) {
	var end ending
	if r.end(func(reg *registry, now moment) { end = f(reg, now) }) {
		r.metrics.instruments.count(end)
	}
}

// end runs f if the round is still open, and reports whether it was.
func (r Round) end(f func(*registry, moment)) bool {
	if r.metrics == nil {
		return false
	}
	reg := r.metrics.registry
	reg.mu.Lock()
	defer reg.mu.Unlock()
	open := !reg.closed && !r.record.removed && r.record.state == Running && r.record.rounds == r.number
	if open {
		f(reg, reg.now())
	}
	return open
}
