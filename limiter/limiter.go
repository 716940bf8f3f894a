package limiter

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Why a request was refused.
var (
	ErrQueueFull = errors.New("limiter: too many requests are waiting")
	ErrTimeout   = errors.New("limiter: timed out waiting for bytes")
	ErrClosed    = errors.New("limiter: closed")

	errFull = errors.New("limiter: not enough bytes are free")
)

// Limiter is a semaphore over bytes. It is safe for concurrent use.
type Limiter struct {
	mu sync.Mutex
	// room is the free bytes, which is all that the fast paths of Acquire and Release
	// look at. It is -1 while they must not be used: see unlock.
	room     int64
	limit    int64 // 0 while disabled
	used     byteCount
	permits  permitTable
	waiters  list.List // of *waiter, oldest first
	closed   bool
	acquires int64 // plain fields: an atomic add would cost as much as the lock
	releases int64

	acquiresAtClose, releasesAtClose int64

	rejections atomic.Int64
	config     config
	metrics    *Metrics
	made       time.Time
}

type waiter struct {
	bytes   int64
	origin  *origin
	since   time.Time
	element *list.Element // nil once the wait is settled
	settled chan struct{}
	permit  Permit
	err     error
}

// New returns a limiter of limit bytes. A limit of 0 or less disables it: every
// request is granted and none is counted. The name tells it from others in the metrics.
func New(name string, limit int64, opts ...Option) (*Limiter, error) {
	c, err := newConfig(name, opts)
	if err != nil {
		return nil, err
	}
	l := &Limiter{room: -1, limit: max(limit, 0), config: c, made: time.Now()}
	if l.metrics, err = newMetrics(name, l.state, c); err != nil {
		return nil, err
	}
	l.metrics.countFrom(l.total(&l.acquires, &l.acquiresAtClose), l.total(&l.releases, &l.releasesAtClose))
	return l, nil
}

// total returns a function that reads a count of events, which stops at Close. No
// collection calls it after that, so permits that are still held then record
// their events in the metrics directly.
func (l *Limiter) total(live, atClose *int64) func() int64 {
	return func() int64 {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.closed {
			return *atClose
		}
		return *live
	}
}

// Acquire waits for n bytes, or for the whole limit if n is more. Zero bytes are
// granted at once, and a negative n is an error. Release every permit.
//
// It fails with [ErrQueueFull], [ErrTimeout], [ErrClosed] or the error of ctx, and
// then holds nothing. A ctx that is already done fails it even if bytes are free.
func (l *Limiter) Acquire(ctx context.Context, n int64) (Permit, error) {
	if ctx.Err() == nil {
		l.mu.Lock()
		if s := l.permits.firstFree; 0 < n && n <= l.room && s != nil {
			l.permits.firstFree = s.nextFree
			s.bytes = n
			l.room -= n
			l.acquires++
			generation := s.generation
			l.mu.Unlock()
			return Permit{limiter: l, slot: s, generation: generation}, nil
		}
		l.mu.Unlock()
	}
	return l.acquireSlowly(ctx, n)
}

func (l *Limiter) acquireSlowly(ctx context.Context, n int64) (Permit, error) {
	if n < 0 {
		return Permit{}, fmt.Errorf("limiter: cannot acquire %d bytes: the size is negative", n)
	}
	if err := ctx.Err(); err != nil {
		return Permit{}, l.reject(err)
	}
	from := l.origin(2)
	l.lock()
	if !l.closed && l.admits(n) {
		permit := l.grant(n, from)
		l.unlock()
		return permit, nil
	}
	w, err := l.enqueue(n, from)
	l.unlock()
	if err != nil {
		return Permit{}, l.reject(err)
	}
	return l.wait(ctx, w)
}

// lock starts a slow path. The fast paths change only room, so it first brings used up to date.
func (l *Limiter) lock() {
	l.mu.Lock()
	if l.room >= 0 {
		l.used = byteCount{}
		l.used.add(l.limit - l.room)
	}
}

// unlock ends a slow path, and allows the fast paths if nothing needs special handling.
func (l *Limiter) unlock() {
	l.room = -1
	if l.limit > 0 && l.waiters.Len() == 0 && !l.closed && !l.config.debugStacks && l.used.clamped() < l.limit {
		l.room = l.limit - l.used.clamped()
	}
	l.mu.Unlock()
}

// TryAcquire takes n bytes if they are free and no request waits.
func (l *Limiter) TryAcquire(n int64) (Permit, bool) {
	if n < 0 {
		return Permit{}, false
	}
	from := l.origin(1)
	l.lock()
	refusal := errFull
	if l.closed {
		refusal = ErrClosed
	} else if l.admits(n) {
		permit := l.grant(n, from)
		l.unlock()
		return permit, true
	}
	l.unlock()
	_ = l.reject(refusal) // TryAcquire gives no reason
	return Permit{}, false
}

// SetLimit changes the limit, with 0 or less disabling it. Permits that are held
// stay whole, even over a lower limit. Those granted while it was disabled stay uncounted.
func (l *Limiter) SetLimit(limit int64) {
	l.lock()
	defer l.unlock()
	l.limit = max(limit, 0)
	l.grantWaiters()
}

// Close fails all waiting and later requests with [ErrClosed], and ends the
// metrics. Permits that are held can still be released. Closing again does nothing.
func (l *Limiter) Close() error {
	l.lock()
	if !l.closed {
		l.closed, l.acquiresAtClose, l.releasesAtClose = true, l.acquires, l.releases
	}
	var waiters []*waiter
	for l.waiters.Len() > 0 {
		w := l.waiters.Front().Value.(*waiter)
		l.settle(w, Permit{}, ErrClosed)
		waiters = append(waiters, w)
	}
	l.unlock()
	// Recorded here, not by the waiters, so that a shutdown right after Close has them.
	for _, w := range waiters {
		l.recordWait(w)
	}
	return l.metrics.Close()
}

// admits reports whether a new request may skip the queue.
func (l *Limiter) admits(n int64) bool { return n == 0 || l.waiters.Len() == 0 && l.fits(n) }

func (l *Limiter) fits(n int64) bool {
	return l.limit == 0 || min(n, l.limit) <= l.limit-l.used.clamped()
}

func (l *Limiter) grant(n int64, from *origin) Permit {
	s := l.permits.take()
	s.origin = from
	if l.limit == 0 {
		s.uncounted, s.uncountedBytes = true, n
	} else if n > 0 {
		s.bytes = min(n, l.limit)
		l.used.add(s.bytes)
		l.acquires++
	}
	if from != nil {
		s.heldSince = l.now()
	}
	return Permit{limiter: l, slot: s, generation: s.generation}
}

func (l *Limiter) enqueue(n int64, from *origin) (*waiter, error) {
	if l.closed {
		return nil, ErrClosed
	}
	if l.config.maxQueue > 0 && l.waiters.Len() >= l.config.maxQueue {
		return nil, ErrQueueFull
	}
	w := &waiter{bytes: n, origin: from, since: time.Now(), settled: make(chan struct{})}
	w.element = l.waiters.PushBack(w)
	return w, nil
}

func (l *Limiter) wait(ctx context.Context, w *waiter) (Permit, error) {
	var timeout <-chan time.Time
	if l.config.timeout > 0 {
		timer := time.NewTimer(l.config.timeout)
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-w.settled:
	case <-timeout:
		l.giveUp(w, ErrTimeout)
	case <-ctx.Done():
		l.giveUp(w, ctx.Err())
	}
	if !errors.Is(w.err, ErrClosed) {
		l.recordWait(w)
	}
	return w.permit, w.err
}

// giveUp takes w out of the queue. If w was granted meanwhile it keeps its permit, so no bytes are lost.
func (l *Limiter) giveUp(w *waiter, cause error) {
	l.lock()
	defer l.unlock()
	if w.element != nil {
		l.settle(w, Permit{}, cause)
		l.grantWaiters() // those behind it may fit
	}
}

func (l *Limiter) grantWaiters() {
	for l.waiters.Len() > 0 {
		w := l.waiters.Front().Value.(*waiter)
		if !l.fits(w.bytes) {
			return
		}
		l.settle(w, l.grant(w.bytes, w.origin), nil)
	}
}

func (l *Limiter) settle(w *waiter, permit Permit, err error) {
	l.waiters.Remove(w.element)
	w.element, w.permit, w.err = nil, permit, err
	close(w.settled)
}

func (l *Limiter) recordWait(w *waiter) {
	l.metrics.Waited(time.Since(w.since))
	if w.err != nil {
		_ = l.reject(w.err) // the waiter returns it
	}
}

func (l *Limiter) reject(err error) error {
	l.rejections.Add(1)
	l.metrics.Rejected(err)
	return err
}
