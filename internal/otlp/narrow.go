package otlp

import (
	"fmt"
	"slices"
)

const (
	// maxExtraRequests is where a delivery stops looking for more refused metrics.
	maxExtraRequests = 200
	// maxLoneSeries is how many refused series a delivery looks for one by one.
	maxLoneSeries = 3
	// smallRequest is below any known limit of size.
	smallRequest = 32 << 10

	// Halves can also succeed because the receiver has recovered. These floors keep such
	// a mistake from turning an export into thousands of requests.
	minFoundPoints = 100
	minFoundBytes  = 16 << 10
)

// refusedRequest is the first pending part, as it was sent, and what the receiver said.
type refusedRequest struct {
	request      []byte
	size         Size
	answer       *Error
	afterSuccess bool // the receiver took the request before this one
}

// narrow takes one step towards the cause of a refusal.
func (d *delivery) narrow(r refusedRequest) *Error {
	d.study()
	next := d.pending[0].byTime()
	d.pending[0], d.halving = next, nil
	if r.answer.tooLarge && r.size.Points > 1 && r.size.Bytes > smallRequest {
		d.halve(r, next.halvesByPoints())
		return nil
	}
	switch known, others := d.divideKnown(next); {
	case len(others) == 0:
		return d.giveUpKnown(r, known)
	case len(known) > 0:
		d.refusedWithKnown = true
		d.replaceNext(setAside(known, others)...)
		return nil
	case d.confirmed && d.extraRequests > maxExtraRequests:
		return r.answer.explained(ErrUnfinished.Error(), ErrUnfinished)
	}
	if again, outage := d.repeatDeltas(r); !again {
		return outage
	}
	if !d.hasControl || r.answer.tooLarge || r.size.Points == 1 {
		control, outage := d.findControl(next, r.answer)
		if control == nil {
			return outage
		}
		if again, outage := d.refusedAgain(r, control); !again {
			return outage
		}
	}
	switch {
	case r.size.Points == 1:
		d.blame(next[0], r.answer)
	case r.answer.tooLarge:
		d.halve(r, next.halvesByPoints())
	case len(next) > 1:
		d.halve(r, [2]part{next[:len(next)/2], next[len(next)/2:]})
	default:
		d.narrowMetric(r, next[0])
	}
	return nil
}

func (d *delivery) narrowMetric(r refusedRequest, metric run) {
	switch fresh, familiar := d.history.divide(metric); {
	case len(fresh.points) > 0 && len(familiar.points) > 0:
		d.replaceNext(part{familiar}, part{fresh})
	case metric.startsMetric:
		// Some receivers refuse too many points as they do a bad metric. One point tells which it is.
		d.replaceNext(part{metric.slice(0, 1)}, part{metric.slice(1, r.size.Points)})
	default:
		d.halve(r, part{metric}.halvesByPoints())
	}
}

// refusedAgain repeats the request, since the receiver may just have recovered. A single
// point is about to be given up, perhaps with others, and so gets a whole trial.
func (d *delivery) refusedAgain(r refusedRequest, control []byte) (refused bool, outage *Error) {
	order := []step{suspectStep}
	if r.size.Points == 1 {
		order = trialOrder(d.confirmed)
	}
	refused, outage = d.trial(order, func() *Error { return d.sendPart(d.pending[0], r.request) }, control)
	if !refused && outage == nil {
		d.replaceNext()
	}
	return refused, outage
}

// blame gives up a point that has failed its trial, and the points that are like it.
func (d *delivery) blame(point run, answer *Error) {
	sameMetric := func(r run) bool { return r.path == point.path }
	found, like := finding{fault: newSeries, answer: answer}, byRun(sameMetric)
	switch fresh, _ := d.history.divide(point); {
	case len(fresh.points) == 0: // its series was taken before, so the receiver has turned against the metric
		found.fault = everything
	case !d.history.hasMetric(point):
	case d.loneSeries < maxLoneSeries:
		d.loneSeries++
		like = byRun(func(r run) bool { return sameMetric(r) && &r.points[0] == &point.points[0] })
	default: // as at a limit on series
		like = func(r run) (picked, rest run) {
			if !sameMetric(r) {
				return run{}, r
			}
			return d.history.divide(r)
		}
	}
	d.confirmed, d.found[metricKey(point)] = true, found
	d.giveUp(d.subject(point, found.fault), answer, like)
}

func (d *delivery) subject(metric run, f fault) string {
	if f == newSeries && d.history.hasMetric(metric) {
		return fmt.Sprintf("new series of metric %.300q", metric.name())
	}
	return fmt.Sprintf("metric %.300q", metric.name())
}

// halving is a refused request whose halves are being sent. If both are taken, its size was the cause.
type halving struct {
	tooLarge bool // the receiver said so
	accepted int
	largest  Size
}

func (d *delivery) halve(r refusedRequest, halves [2]part) {
	d.replaceNext(halves[0], halves[1])
	d.halving = &halving{tooLarge: r.answer.tooLarge}
}

// halfAccepted limits both bytes and points, since no answer says which were too many.
// The limit outlasts the request at hand only if the answer named the size.
func (d *delivery) halfAccepted(size Size) {
	h := d.halving
	if h == nil {
		return
	}
	h.largest = Size{Bytes: max(h.largest.Bytes, size.Bytes), Points: max(h.largest.Points, size.Points)}
	if h.accepted++; h.accepted < 2 {
		return
	}
	if h.largest.Points = max(h.largest.Points, minFoundPoints); h.tooLarge {
		d.learned.rememberLimit(h.largest)
	} else {
		h.largest.Bytes = max(h.largest.Bytes, minFoundBytes)
	}
	d.limit, d.halving = d.limit.lowered(h.largest), nil
}

// halvesByPoints needs at least two points.
func (p part) halvesByPoints() [2]part {
	left := p.countPoints() / 2
	i := 0
	for ; left >= len(p[i].points); i++ {
		left -= len(p[i].points)
	}
	if left == 0 {
		return [2]part{p[:i], p[i:]}
	}
	return [2]part{slices.Concat(p[:i], part{p[i].slice(0, left)}), slices.Concat(part{p[i].slice(left, len(p[i].points))}, p[i+1:])}
}
