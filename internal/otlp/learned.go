package otlp

import (
	"cmp"
	"hash/maphash"
	"maps"
	"sync"
	"time"
)

const (
	// learnedFor is how long a finding is trusted. Receivers get mended and limits raised.
	learnedFor  = time.Hour
	maxFindings = 100_000

	// throttlesBeforeSplit is how often a receiver may ask for less before the request's size is suspected.
	throttlesBeforeSplit = 3
	// minBurst is a number of points that is below any known limit on a burst.
	minBurst = 50
)

// learned is what a [Policy] has found out about its receiver. The zero value is ready for use.
type learned struct {
	mu        sync.Mutex
	size      Size
	sizeUntil time.Time

	findings      map[key]finding
	findingsUntil time.Time // of the latest

	throttles   int // since a request of throttledAt points was last taken
	throttledAt int
	burst       int // the points at which the request at hand is cut, or 0
}

// key stands for a resource, a metric or a series, whose names can be long.
type key uint64

// finding is what is wrong with a resource or a metric. The zero value is nothing.
type finding struct {
	fault  fault
	answer *Error
	until  time.Time
}

type fault int

const (
	// doubted deltas were in a request that was refused, and then taken.
	doubted fault = iota + 1
	// newSeries are those of a metric that the receiver has not taken before.
	newSeries
	everything
)

var keySeed = maphash.MakeSeed()

func resourceKey(resource []byte) key { return key(maphash.Bytes(keySeed, resource)) }

// metricKey includes the resource and the scope, since a metric of the same name elsewhere may be sound.
func metricKey(r run) key {
	return key(maphash.Comparable(keySeed, [...]string{string(r.resource()), string(r.path[scopeLevel].fields), r.name()}))
}

// limit returns the configured limit, lowered to what the receiver is known to take.
func (l *learned) limit(configured Size) Size {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().Before(l.sizeUntil) {
		configured = configured.lowered(l.size)
	}
	return configured.lowered(Size{Points: l.burst})
}

// lowered returns the stricter of two limits. A zero field is no limit.
func (s Size) lowered(other Size) Size {
	lower := func(a, b int) int { return min(cmp.Or(a, b), cmp.Or(b, a)) }
	return Size{Bytes: lower(s.Bytes, other.Bytes), Points: lower(s.Points, other.Points)}
}

func (l *learned) rememberLimit(taken Size) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.size, l.sizeUntil = taken, time.Now().Add(learnedFor)
}

// throttled notes an answer such as 429, and returns the points at which to cut the request, or 0.
// A limit on the rate passes with time, but a request that is over the limit on a burst never fits.
func (l *learned) throttled(points int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.throttles, l.throttledAt = l.throttles+1, points
	switch {
	case l.throttles < throttlesBeforeSplit:
		return 0
	case points <= minBurst: // so it is the rate
		l.throttles, l.burst = 0, 0
	default:
		l.burst = max(points/4, minBurst)
	}
	return l.burst
}

// delivered notes that all of a request's points are settled, and the most that were taken at once.
func (l *learned) delivered(points, atOnce int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if points > l.burst {
		l.burst = 0
	}
	if atOnce >= l.throttledAt {
		l.throttles = 0
	}
}

func (l *learned) hasFindings() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().After(l.findingsUntil) {
		l.findings = nil
	}
	return len(l.findings) > 0
}

func (l *learned) finding(k key) finding {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f := l.findings[k]; time.Now().Before(f.until) {
		return f
	}
	return finding{}
}

func (l *learned) remember(found map[key]finding) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if len(l.findings)+len(found) > maxFindings {
		maps.DeleteFunc(l.findings, func(_ key, f finding) bool { return now.After(f.until) })
	}
	for k, f := range found {
		if l.findings == nil {
			l.findings = map[key]finding{}
		}
		if f.until = now.Add(learnedFor); len(l.findings) < maxFindings {
			l.findings[k], l.findingsUntil = f, f.until
		}
	}
}

func (l *learned) forget(k key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.findings, k)
}
