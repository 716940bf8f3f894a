package limiter

import (
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/weir/weir/internal/report"
)

// Permit is bytes held from a [Limiter]. Copies of it are the same permit, and
// the zero Permit holds nothing.
type Permit struct {
	limiter    *Limiter
	slot       *slot
	generation uint64
}

// Bytes returns the permit's size now, which is 0 once it is released.
func (p Permit) Bytes() int64 {
	if p.limiter == nil {
		return 0
	}
	p.limiter.mu.Lock()
	defer p.limiter.mu.Unlock()
	if !p.live() {
		return 0
	}
	return p.slot.bytes + p.slot.uncountedBytes
}

// Resize corrects an estimate once the real size is known. It never blocks, so
// growing may overdraw the limit; shrinking wakes waiters. It does nothing after
// Release, and a negative n is only reported.
func (p Permit) Resize(n int64) {
	l := p.limiter
	if l == nil {
		return
	}
	if n < 0 {
		report.Handle(fmt.Errorf("limiter: cannot resize a permit to %d bytes: the size is negative", n))
		return
	}
	l.lock()
	defer l.unlock()
	switch s := p.slot; {
	case !p.live():
	case s.uncounted:
		s.uncountedBytes = n
	case n > s.bytes:
		l.used.add(n - s.bytes)
		s.bytes = n
		if l.acquires++; l.closed {
			l.metrics.Acquired() // see Limiter.total
		}
	default:
		freed := s.bytes - n
		if s.bytes = n; n == 0 {
			s.heldSince = 0
		}
		l.giveBack(freed)
	}
}

// Release gives the bytes back. Only the first call counts, on any copy.
func (p Permit) Release() {
	l, s := p.limiter, p.slot
	if l == nil {
		return
	}
	l.mu.Lock()
	if !p.live() || l.room < 0 || s.bytes == 0 {
		l.mu.Unlock()
		p.releaseSlowly()
		return
	}
	l.room += s.bytes
	l.releases++
	l.permits.free(s)
	l.mu.Unlock()
}

func (p Permit) releaseSlowly() {
	l, s := p.limiter, p.slot
	l.lock()
	defer l.unlock()
	if p.live() {
		freed := s.bytes
		s.uncounted, s.uncountedBytes = false, 0
		l.permits.free(s)
		l.giveBack(freed)
	}
}

func (p Permit) live() bool { return p.slot.generation == p.generation }

func (l *Limiter) giveBack(n int64) {
	if n == 0 {
		return
	}
	l.used.sub(n)
	if l.releases++; l.closed {
		l.metrics.Released() // see Limiter.total
	}
	l.grantWaiters()
}

// slot is the state of a permit. Its generation rises when it is freed, which
// makes a second Release harmless without an allocation for each permit.
type slot struct {
	generation uint64
	bytes      int64
	heldSince  time.Duration // on the clock of Limiter.now; 0 until a collection, Stats or Held sees it
	nextFree   *slot
	origin     *origin

	// A permit granted while the limiter was disabled has a size, but holds no bytes.
	uncounted      bool
	uncountedBytes int64
}

// permitTable reuses slots. It has as many as the most permits ever held at once.
type permitTable struct {
	firstFree *slot
	slots     []*slot
}

func (t *permitTable) take() *slot {
	s := t.firstFree
	if s == nil {
		s = new(slot)
		t.slots = append(t.slots, s)
	}
	t.firstFree = s.nextFree
	return s
}

func (t *permitTable) free(s *slot) {
	s.generation++
	s.bytes, s.heldSince, s.nextFree = 0, 0, t.firstFree
	t.firstFree = s
}

// byteCount is 128 bits wide, because Resize can take the sum past MaxInt64.
type byteCount struct{ high, low uint64 }

func (c *byteCount) add(n int64) {
	var carry uint64
	c.low, carry = bits.Add64(c.low, uint64(n), 0) //nolint:gosec // n is not negative.
	c.high += carry
}

func (c *byteCount) sub(n int64) {
	var borrow uint64
	c.low, borrow = bits.Sub64(c.low, uint64(n), 0) //nolint:gosec // n is not negative.
	c.high -= borrow
}

func (c *byteCount) clamped() int64 {
	if c.high > 0 || c.low > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(c.low)
}
