// Package guard runs the user's code that a collection needs: callbacks,
// producers and gatherers. Each piece runs in a goroutine of its own under one
// deadline, so that an error, a panic or a hang costs only that piece's series.
// A piece that misses the deadline goes on, and its latest result is used meanwhile.
package guard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/internal/report"
)

const (
	// patience is when a call's context ends. It outlasts the collection, since a late result serves the next one.
	patience = 30 * time.Second
	// hangLimit is how long a call may run before its task's latest result is no longer used.
	hangLimit = 3 * time.Minute
)

// Guard holds the settings that all tasks of a provider share.
type Guard struct {
	// Timeout is how long a collection waits for all its tasks together.
	Timeout time.Duration
	// Failed is called with "error", "panic" or "timeout" for each task that fails a collection.
	Failed func(errorType string)
	Log    *report.Throttle
	// Callers, if not nil, is told where tasks run. That costs each call a few microseconds.
	Callers *Callers

	once     sync.Once
	lifetime context.Context
	stop     context.CancelFunc
}

// Stop ends the contexts of the calls under way. Later calls get no more time than a collection waits.
func (g *Guard) Stop() {
	g.once.Do(g.init)
	g.stop()
}

func (g *Guard) init() { g.lifetime, g.stop = context.WithCancel(context.Background()) }

func (g *Guard) callContext() (context.Context, context.CancelFunc) {
	if g.once.Do(g.init); g.lifetime.Err() != nil {
		return context.WithTimeout(context.Background(), g.Timeout)
	}
	return context.WithTimeout(g.lifetime, max(g.Timeout, patience))
}

// Task is one piece of user code, which gives a T.
type Task[T any] struct {
	// Name is the subject of error messages.
	Name string
	// Work fills in result. What it has filled in is used even if it then fails
	// or panics. Collections share a result, and must not change it.
	Work func(ctx context.Context, result *T) error
	// Repeat, if not nil, returns the part of the latest result that may be used again while a call is late.
	Repeat func(latest T) T
	// Fallback, if not nil, gives the result once a call hangs.
	Fallback func() T

	mu sync.Mutex
	// One call runs at a time. Collections that come meanwhile share the next,
	// because the running one may have read its values before they were asked for.
	running, next *call[T]
	since         time.Time // when the running call began
	latest        T         // of the last call that ended
}

type call[T any] struct {
	done    chan struct{}
	result  T
	failure string // a value of error.type, or ""

	// Guarded by the task's lock.
	overdue bool
	waiters int // while it is next
}

// Round is one collection's wait for its tasks.
type Round struct {
	guard    *Guard
	caller   context.Context
	timeout  time.Duration
	deadline time.Time
}

// Begin starts the clock of a collection. If ctx has a deadline, half of the
// time is kept for what comes after the tasks.
func (g *Guard) Begin(ctx context.Context) *Round {
	timeout := g.Timeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	return &Round{guard: g, caller: ctx, timeout: timeout, deadline: time.Now().Add(timeout)}
}

// Start starts the tasks. The function that it returns must be called once. It
// waits until the end of the round at most, and returns the results in order.
func Start[T any](r *Round, tasks ...*Task[T]) (wait func() []T) {
	fresh, earlier := make([]*call[T], len(tasks)), make([]*call[T], len(tasks))
	for i, t := range tasks {
		fresh[i], earlier[i] = t.request(r.guard)
	}
	return func() []T {
		if len(tasks) == 0 {
			return nil
		}
		ctx, cancel := context.WithDeadline(r.caller, r.deadline)
		defer cancel()
		results := make([]T, len(tasks))
		for i, t := range tasks {
			results[i] = t.await(ctx, r, fresh[i], earlier[i])
		}
		return results
	}
}

// request returns a call that starts after now, and the one that runs before
// it, if any. It returns neither while the task is known to be stuck.
func (t *Task[T]) request(g *Guard) (fresh, earlier *call[T]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.running == nil:
		t.running, t.since = &call[T]{done: make(chan struct{})}, time.Now()
		go t.execute(g, t.running)
		return t.running, nil
	case t.running.overdue:
		return nil, nil
	case t.next == nil:
		t.next = &call[T]{done: make(chan struct{})}
	}
	t.next.waiters++
	return t.next, t.running
}

func (t *Task[T]) await(ctx context.Context, r *Round, fresh, earlier *call[T]) T {
	if fresh != nil {
		select {
		case <-fresh.done:
		case <-ctx.Done():
			t.withdraw(fresh)
		}
	}
	for _, c := range []*call[T]{fresh, earlier} {
		if c.hasEnded() {
			if c.failure != "" {
				r.guard.Failed(c.failure)
			}
			return c.result
		}
	}
	t.mu.Lock()
	result, hangs := t.latest, t.running != nil && time.Since(t.since) >= max(hangLimit, 2*r.guard.Timeout)
	t.mu.Unlock()
	if r.caller.Err() == nil {
		t.giveUp(r, fresh, earlier, hangs)
	}
	switch {
	case hangs && t.Fallback != nil:
		return t.Fallback()
	case hangs:
		return *new(T)
	case t.Repeat != nil:
		return t.Repeat(result)
	}
	return result
}

func (c *call[T]) hasEnded() bool {
	if c == nil {
		return false
	}
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// withdraw drops a call that has not started once nobody waits for it. Otherwise
// a callback that itself collects would call itself for ever.
func (t *Task[T]) withdraw(c *call[T]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c == t.next {
		if c.waiters--; c.waiters == 0 {
			t.next = nil
		}
	}
}

func (t *Task[T]) giveUp(r *Round, fresh, earlier *call[T], hangs bool) {
	t.mu.Lock()
	// A call is overdue only if it had the whole timeout. A collection with a
	// shorter deadline must not make the others give up at once.
	if c := t.running; c != nil && (c == earlier || c == fresh && earlier == nil) && r.timeout == r.guard.Timeout {
		c.overdue = true
	}
	t.mu.Unlock()
	r.guard.Failed("timeout")
	if hangs {
		r.guard.Log.Report(t.Name+" hangs", fmt.Errorf("otelmetrics: %s has hung for minutes, so its latest result is no longer used", t.Name))
		return
	}
	r.guard.Log.Report(t.Name+" timeout", fmt.Errorf(
		"otelmetrics: %s did not return within %v; until it does, its latest result is used", t.Name, r.timeout.Round(time.Millisecond)))
}

func (t *Task[T]) execute(g *Guard, c *call[T]) {
	ctx, cancel := g.callContext()
	defer cancel()
	if g.Callers != nil {
		defer g.Callers.enter()()
	}
	c.failure = "panic"
	err := errors.New("it ended its goroutine")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
		if err != nil {
			g.Log.Report(t.Name+" "+c.failure, fmt.Errorf("otelmetrics: %s failed: %w", t.Name, err))
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.latest, t.since = c.result, time.Now()
		close(c.done)
		if t.running, t.next = t.next, nil; t.running != nil {
			go t.execute(g, t.running)
		}
	}()
	switch err = t.Work(ctx, &c.result); {
	case err == nil:
		c.failure = ""
	case ctx.Err() != nil:
		c.failure = "timeout"
	default:
		c.failure = "error"
	}
}
