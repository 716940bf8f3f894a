package otlp

import (
	"bytes"
	"hash/maphash"
	"sync"
	"time"
)

const maxSeries = 500_000

// history is what the receiver has taken. While all goes well it is only a copy of the
// last few requests, which are read once something is refused. The zero value is ready for use.
type history struct {
	mu     sync.Mutex
	unread [4][]byte // a ring, whose oldest is at next
	next   int

	taken  map[key]struct{} // metrics and series
	until  time.Time
	latest sample
}

// sample is a request with one point that the receiver has taken, and that is harmless to repeat.
type sample struct {
	request, resource []byte
	time              uint64
}

// keep notes a request that was taken whole.
func (h *history) keep(request []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unread[h.next], h.next = append(h.unread[h.next][:0], request...), (h.next+1)%len(h.unread)
	if time.Now().After(h.until) {
		h.taken = nil
	}
}

// add notes points that were taken, after the requests that keep was given.
func (h *history) add(taken part) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.until = time.Now().Add(learnedFor); h.taken == nil || len(h.taken) > maxSeries {
		h.taken = map[key]struct{}{}
	}
	for range h.unread {
		earlier, _ := parse(h.unread[h.next]) // its points have been counted, so it is sound
		h.read(earlier)
		h.unread[h.next], h.next = nil, (h.next+1)%len(h.unread)
	}
	h.read(taken)
}

func (h *history) read(taken part) {
	var newest part
	for _, r := range taken.byTime() {
		metric := metricKey(r)
		h.taken[metric] = struct{}{}
		for _, point := range r.points {
			h.taken[seriesKey(metric, r, point)] = struct{}{}
		}
		if !r.isDelta() {
			newest = part{r.slice(0, 1)}
		}
	}
	if newest != nil {
		h.latest = sample{request: newest.encode(), resource: bytes.Clone(newest[0].resource()), time: newest[0].time()}
	}
}

func (h *history) lastSample() sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.latest
}

func (h *history) hasMetric(r run) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, taken := h.taken[metricKey(r)]
	return taken
}

// divide returns the points of series that the receiver has never taken, and the others.
func (h *history) divide(r run) (fresh, familiar run) {
	h.mu.Lock()
	defer h.mu.Unlock()
	metric := metricKey(r)
	fresh, familiar = r.slice(0, 0), r.slice(0, 0)
	for _, point := range r.points {
		if _, taken := h.taken[seriesKey(metric, r, point)]; taken {
			familiar.points = append(familiar.points, point)
		} else {
			fresh.points = append(fresh.points, point)
		}
	}
	return fresh, familiar
}

func seriesKey(metric key, r run, point []byte) key {
	attributes := attributesFields[r.path[dataLevel].number]
	var sum uint64                                                        // of the attributes, in whatever order
	_ = eachField(find(point, pointsField).content, func(f field) error { // a malformed point is for the receiver to refuse
		if f.number == attributes {
			sum += maphash.Bytes(keySeed, f.content)
		}
		return nil
	})
	return key(maphash.Comparable(keySeed, [...]uint64{uint64(metric), sum}))
}
