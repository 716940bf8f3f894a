package tiering

import (
	"container/list"
	"crypto/rand"
	"time"
)

// Manager decides when each table is tiered, and leases it to one worker at a
// time. It keeps its state in memory, has one timer and no goroutine, and is safe
// for concurrent use. An operation on one table takes O(log n) time.
type Manager struct {
	name    string
	config  config
	issuer  string
	metrics *Metrics
	ready   chan struct{} // holds a signal while a table is pending
	done    chan struct{} // closed by Close

	// The registry's lock guards the rest too, so that a snapshot never sees half a change.
	registry  *registry
	jobs      map[string]*job
	pending   list.List      // of *job, oldest first
	deadlines timeline[*job] // when scheduled tables fall due, and when leases expire
	timer     *time.Timer
	timerAt   instant
	ended     []endedRound // for unlock to report
}

var _ Coordinator = (*Manager)(nil)

// New returns a manager with no tables. Its name is the tiering.name of its metrics.
func New(name string, opts ...Option) (*Manager, error) {
	c, err := newConfig(name, opts)
	if err != nil {
		return nil, err
	}
	m := &Manager{
		name: name, config: c, issuer: rand.Text(), ready: make(chan struct{}, 1), done: make(chan struct{}),
		registry: newRegistry(), jobs: map[string]*job{}, timerAt: never,
	}
	if m.metrics, err = newMetrics(name, c, m.registry, m.catchUp); err != nil {
		return nil, err
	}
	return m, nil
}

// Add schedules a table. It falls due one freshness period after LastTiered. If that
// is zero, it falls due after its freshness or an hour, whichever is less. Add refuses
// a name that it has ([ErrTableExists]) and more than 100,000 tables ([ErrTooManyTables]).
func (m *Manager) Add(t Table) error {
	defer m.metrics.instruments.reconcile()
	now := m.lock()
	defer m.unlock()
	r, err := m.registry.add(t, now)
	if err != nil {
		return err
	}
	j := &job{record: r, restFrom: r.lagFrom}
	j.deadline.value = j
	m.jobs[r.name] = j
	m.schedule(j, now.instant)
	return nil
}

// Remove takes a table out of every count at once. A lease on it is lost, with
// no failure counted.
func (m *Manager) Remove(table string) error {
	defer m.metrics.instruments.reconcile()
	return m.with(table, func(j *job, _ moment) error {
		m.deadlines.remove(&j.deadline)
		if j.state == Pending {
			m.pending.Remove(j.queued)
		}
		delete(m.jobs, table)
		m.registry.remove(j.record)
		return nil
	})
}

// Trigger makes a table due now, also one in backoff. A pending table keeps its
// place, and a running one is queued when its round ends.
func (m *Manager) Trigger(table string) error {
	return m.with(table, func(j *job, now moment) error {
		switch j.state {
		case Scheduled:
			m.queue(j, now.instant)
		case Running:
			j.again = true
		case Pending:
		}
		return nil
	})
}

// SetFreshness changes a table's freshness; zero is 3 minutes. A scheduled table
// falls due as if it had always had the new one. A pending one stays pending.
func (m *Manager) SetFreshness(table string, freshness time.Duration) error {
	return m.with(table, func(j *job, now moment) error {
		err := m.registry.setFreshness(table, freshness)
		if err == nil && j.state == Scheduled {
			m.schedule(j, now.instant)
		}
		return err
	})
}

// SetBacklog lets the table's source report how many records are written and not
// yet tiered. Workers report it too, and the latest report stands.
func (m *Manager) SetBacklog(table string, records int64) error {
	return m.metrics.SetBacklog(table, records)
}

// Stats returns a snapshot of all tables, in one step for each distinct freshness.
// After Close only the counts of rounds remain.
func (m *Manager) Stats() Stats {
	m.catchUp()
	return m.metrics.Stats()
}

// TableStats returns a snapshot of one table, whether or not it has series of its own.
func (m *Manager) TableStats(table string) (TableStats, error) {
	var stats TableStats
	err := m.with(table, func(j *job, now moment) error {
		stats = j.stats(now.instant)
		return nil
	})
	return stats, err
}

// Tables returns a snapshot of every table, by name. It takes time in proportion
// to their number. After Close it is empty.
func (m *Manager) Tables() map[string]TableStats {
	m.catchUp()
	return m.registry.allStats()
}

// Close ends every lease and series. Calls that wait in Next, and all later ones,
// return [ErrClosed]. Closing again does nothing.
func (m *Manager) Close() error {
	m.lock()
	if !m.registry.closed {
		m.registry.close()
		close(m.done)
		m.jobs, m.deadlines = nil, timeline[*job]{}
		m.pending.Init()
		if m.timer != nil {
			m.timer.Stop()
		}
	}
	m.unlock()
	return m.metrics.Close()
}

// with runs f under the lock, on a table whose state is up to date.
func (m *Manager) with(table string, f func(*job, moment) error) error {
	now := m.lock()
	defer m.unlock()
	j := m.jobs[table]
	if j == nil {
		_, err := m.registry.find(table)
		return err
	}
	// lock handles only a batch of the overdue tables, and this one may not be among them.
	for j.state != Pending && j.deadline.at <= now.instant {
		m.expire(j)
	}
	return f(j, now)
}
