package tiering

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/internal/report"
)

// lastToken is shared by all managers, so tokens keep rising when one manager replaces another.
var lastToken atomic.Int64

// nextToken follows the wall clock, so tokens keep rising after a restart too.
func nextToken(now moment) int64 {
	for {
		last := lastToken.Load()
		if token := max(last+1, now.wall.UnixNano()); lastToken.CompareAndSwap(last, token) {
			return token
		}
	}
}

// Next blocks until a table is due, and leases the one that has waited longest.
// It returns ctx's error or [ErrClosed] only if it has taken no lease.
func (m *Manager) Next(ctx context.Context) (Lease, error) {
	for {
		if lease, ok, err := m.take(ctx.Err()); ok || err != nil {
			return lease, err
		}
		select {
		case <-m.ready:
		case <-m.done:
		case <-ctx.Done():
		}
	}
}

// take leases the first pending table, if there is one. It locks even for a caller that
// has given up: that caller may have consumed the ready signal, and unlock sends it again.
func (m *Manager) take(gaveUp error) (lease Lease, ok bool, err error) {
	now := m.lock()
	defer m.unlock()
	if m.registry.closed {
		return Lease{}, false, ErrClosed
	}
	if gaveUp != nil || m.pending.Len() == 0 {
		return Lease{}, false, gaveUp
	}
	j := m.pending.Remove(m.pending.Front()).(*job)
	j.queued, j.token = nil, nextToken(now)
	m.registry.start(j.record, now)
	m.extend(j, now.instant)
	return Lease{
		Table: j.name, Token: j.token, Issuer: m.issuer, Timeout: m.config.leaseTimeout,
		LastTiered: j.upTo.Round(0).UTC(), // in this form, == still holds after a trip through JSON
	}, true, nil
}

// Heartbeat makes the lease last for its timeout from now, and takes the backlog if it is known.
func (m *Manager) Heartbeat(ctx context.Context, l Lease, p Progress) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return m.withLease(l, func(j *job, now moment) {
		m.extend(j, now.instant)
		m.registry.setBacklog(j.record, j.backlog.updated(p.Backlog))
	})
}

// Finish ends the round as a success. Repeating it changes nothing, and returns
// nil for any of the table's last eight successes.
func (m *Manager) Finish(_ context.Context, l Lease, r Result) error {
	var notify func()
	err := m.with(l.Table, func(j *job, now moment) error {
		if l.Issuer == m.issuer && l.Token != 0 && slices.Contains(j.finished[:], l.Token) {
			return nil
		}
		if err := m.check(j, l); err != nil {
			return err
		}
		copy(j.finished[1:], j.finished[:])
		j.finished[0] = l.Token
		m.ended = append(m.ended, endedRound{ending: m.registry.succeed(j.record, r, now)})
		j.streak, j.restFrom, j.again = 0, now.instant, j.again || r.More
		m.schedule(j, now.instant)
		if m.config.onSuccess != nil {
			notify = m.notification(j, r)
		}
		return nil
	})
	if notify != nil {
		notify()
	}
	return err
}

// notification returns the call of the hook, to be made without the lock. That call
// waits for the table's previous one, so that an older state is not stored over a newer.
func (m *Manager) notification(j *job, r Result) func() {
	table := Table{Name: j.name, Freshness: j.freshness, LastTiered: j.upTo.Round(0)}
	for _, p := range []**int64{&r.Bytes, &r.Records, &r.Backlog} {
		*p = unknown.updated(*p).pointer()
	}
	previous, done := j.notified, make(chan struct{})
	j.notified = done
	return func() {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				report.Handle(fmt.Errorf("tiering: the WithOnSuccess function panicked on table %q: %v\n%s", table.Name, cause, debug.Stack()))
			}
		}()
		if previous != nil {
			<-previous
		}
		m.config.onSuccess(table, r)
	}
}

// Fail ends the round as a failure, and logs the cause. The table
// returns after 1 second, doubled for each further failure in a row, up to its
// freshness or 5 minutes.
func (m *Manager) Fail(_ context.Context, l Lease, cause error) error {
	text := describe(cause)
	return m.withLease(l, func(j *job, now moment) { m.fail(j, reported, text, now.instant) })
}

// Release puts the table at the back of the queue, with no failure counted.
func (m *Manager) Release(_ context.Context, l Lease) error {
	return m.withLease(l, func(j *job, now moment) { m.queue(j, now.instant) })
}

func (m *Manager) withLease(l Lease, f func(*job, moment)) error {
	return m.with(l.Table, func(j *job, now moment) error {
		err := m.check(j, l)
		if err == nil {
			f(j, now)
		}
		return err
	})
}

func (m *Manager) check(j *job, l Lease) error {
	if j.state != Running || l.Token != j.token || l.Issuer != m.issuer {
		return fmt.Errorf("%w: table %q, token %d", ErrFenced, l.Table, l.Token)
	}
	return nil
}
