package statestore

import (
	"context"
	"sync"
)

// leadership runs the cluster count for as long as this node leads.
type leadership struct {
	check    *poller[bool]
	count    *poller[int64]
	withdraw func()
	endTerm  func() // nil unless the node leads; only the check's goroutine uses it
}

// watchLeadership starts checking for leadership, and counting while it lasts.
func (m *Monitor) watchLeadership(ctx context.Context, c config) {
	l := &leadership{withdraw: func() { m.update(func(s *state) { s.cluster = reading[int64]{} }) }}
	l.check = newPoller(m.subject("isLeader"), c.patient,
		func(context.Context) (bool, error) { return c.isLeader(), nil },
		func(out outcome[bool]) { l.set(ctx, out.value) })
	l.count = newPoller(m.subject("cluster count"), c.slow, nonNegative(c.countCluster),
		func(out outcome[int64]) { m.update(func(s *state) { s.cluster.take(out) }) })
	// The last check may be an interval old, so each count waits for a new one. If
	// that finds leadership lost, it cancels term and the count does not run.
	l.count.before = func(term context.Context) {
		if term.Err() == nil {
			_ = l.check.request().wait(term, nil)
		}
	}

	m.refreshers = append(m.refreshers, l.check.request)
	m.running.Go(func() {
		l.check.run(ctx)
		l.set(ctx, false)
	})
}

func (l *leadership) set(ctx context.Context, leads bool) {
	switch {
	case leads && l.endTerm == nil:
		term, cancel := context.WithCancel(ctx)
		var counting sync.WaitGroup
		counting.Go(func() { l.count.run(term) })
		l.endTerm = func() {
			cancel()
			l.withdraw()
			counting.Wait()
			l.withdraw() // a count may have been published just as the term ended
		}
	case !leads && l.endTerm != nil:
		l.endTerm()
		l.endTerm = nil
	}
}
