package exposition

import "sync"

// queue is the requests for a snapshot under one escaping scheme. One collection
// is read at a time, and it serves every request that came before it began. That
// bounds the memory of many scrapes at once, and each gets instruments as they were after it came.
type queue struct {
	mu      sync.Mutex
	waiting int
	newest  pending

	reading sync.Mutex // guards the fields below
	cache
	last       []*familyValues // kept only while a request waits
	lastTicket uint64
}

// pending is a collection whose callbacks have run.
type pending struct {
	ticket uint64
	read   Reader
}

func (q *queue) serve(request pending, found *problems) []*familyValues {
	q.mu.Lock()
	if q.waiting++; request.ticket > q.newest.ticket {
		q.newest = request
	}
	q.mu.Unlock()

	q.reading.Lock()
	defer q.reading.Unlock()
	defer q.leave()
	if q.lastTicket < request.ticket {
		q.mu.Lock()
		newest := q.newest
		q.mu.Unlock()
		var values []*familyValues
		newest.read(func(metrics []Metric) { values = q.snapshot(metrics, found) })
		q.last, q.lastTicket = values, newest.ticket
	}
	return q.last
}

func (q *queue) leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting--; q.waiting == 0 {
		q.newest, q.last, q.lastTicket = pending{}, nil, 0
	}
}
