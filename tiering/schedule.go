package tiering

import (
	"container/list"
	"fmt"
	"runtime"
	"time"

	"github.com/weir/weir/internal/report"
)

const (
	firstBackoff = time.Second
	maxBackoff   = 5 * time.Minute
	// maxFirstWait bounds the wait of a table that was never tiered. That wait begins again
	// at each restart, so a long one might never end.
	maxFirstWait = time.Hour
	// deadlineBatch bounds the work of one call when many tables fall due together.
	deadlineBatch = 128
)

// job is a table with its scheduling state. A pending job is in the queue, and any other has a deadline.
type job struct {
	*record
	deadline mark[*job]
	queued   *list.Element
	restFrom instant // the last success or failure, from which the due time counts
	streak   int     // failures since the last success
	again    bool    // to be queued as soon as this round ends

	token    int64
	finished [8]int64      // the tokens of the last successes, newest first
	notified chan struct{} // closed when the hook has been told of the last success
}

// rest is how long the table stays scheduled.
func (j *job) rest() time.Duration {
	switch {
	case j.streak > 0:
		return min(firstBackoff<<min(j.streak-1, 20), maxBackoff, j.freshness)
	case j.lastSuccess.IsZero():
		return min(j.freshness, maxFirstWait)
	}
	return j.freshness
}

// schedule sets when a scheduled table falls due, or queues it if that is now.
func (m *Manager) schedule(j *job, now instant) {
	if due := j.restFrom.add(j.rest()); due > now && !j.again {
		m.deadlines.set(&j.deadline, due)
	} else {
		m.queue(j, now)
	}
}

func (m *Manager) queue(j *job, at instant) {
	m.deadlines.remove(&j.deadline)
	m.registry.enter(j.record, Pending, at)
	j.queued, j.again = m.pending.PushBack(j), false
}

// extend sets when the lease of a running table expires.
func (m *Manager) extend(j *job, now instant) {
	m.deadlines.set(&j.deadline, min(now.add(m.config.leaseTimeout), m.roundLimit(j)))
}

func (m *Manager) roundLimit(j *job) instant {
	if m.config.maxRound == 0 {
		return never
	}
	return j.entered.add(m.config.maxRound)
}

// expire handles a deadline that has passed: a scheduled table falls due, and a running
// one loses its lease. The change is dated at the deadline, not at the present.
func (m *Manager) expire(j *job) {
	switch at := j.deadline.at; {
	case j.state == Scheduled:
		m.queue(j, at)
	case at == m.roundLimit(j):
		m.fail(j, leaseExpired, fmt.Sprintf("the lease expired: the round reached WithMaxRoundDuration(%v)", m.config.maxRound), at)
	default:
		m.fail(j, leaseExpired, fmt.Sprintf("the lease expired: no heartbeat for %v", m.config.leaseTimeout), at)
	}
}

func (m *Manager) fail(j *job, how outcome, cause string, at instant) {
	m.ended = append(m.ended, endedRound{m.registry.fail(j.record, how, cause, at), j.name, cause})
	j.streak++
	j.restFrom = at
	m.schedule(j, at)
}

type endedRound struct {
	ending
	table, cause string
}

// advance handles a batch of the deadlines that have passed, and reports whether none is left.
func (m *Manager) advance(now instant) bool {
	for range deadlineBatch {
		next := m.deadlines.earliest()
		if next == nil || next.at > now {
			return true
		}
		m.expire(next.value)
	}
	return false
}

// lock starts an operation. It handles overdue deadlines first, so a late timer changes no result.
func (m *Manager) lock() moment {
	m.registry.mu.Lock()
	now := m.registry.now()
	m.advance(now.instant)
	return now
}

// unlock ends an operation: it wakes a worker, sets the timer, and then reports the rounds that ended.
func (m *Manager) unlock() {
	if m.pending.Len() > 0 {
		select {
		case m.ready <- struct{}{}:
		default:
		}
	}
	m.setTimer()
	ended := m.ended
	m.ended = nil
	m.registry.mu.Unlock()

	for _, round := range ended {
		m.metrics.instruments.count(round.ending)
		if round.outcome != succeeded {
			report.Handle(fmt.Errorf("tiering: manager %q: a round of table %q failed: %q", m.name, round.table, round.cause))
		}
	}
}

// setTimer only ever brings the timer forward. One that fires early does no harm,
// and a heartbeat need not touch it.
func (m *Manager) setTimer() {
	next := m.deadlines.earliest()
	if next == nil || next.at >= m.timerAt {
		return
	}
	m.timerAt = next.at
	if wait := next.at.since(m.registry.now().instant); m.timer == nil {
		m.timer = time.AfterFunc(wait, m.onTimer)
	} else {
		m.timer.Reset(wait)
	}
}

func (m *Manager) onTimer() {
	m.lock()
	m.timerAt = never
	m.unlock()
}

// catchUp handles every deadline that has passed. A collection calls it, so it
// must not record metrics or report errors. The timer does that and wakes the
// workers: if a deadline has passed, the timer is about to fire.
func (m *Manager) catchUp() {
	now := m.registry.now().instant
	for {
		m.registry.mu.Lock()
		done := m.advance(now)
		m.registry.mu.Unlock()
		if done {
			return
		}
		runtime.Gosched()
	}
}
