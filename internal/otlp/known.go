package otlp

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
)

// What earlier deliveries have found is sent apart from the rest, so that the search is not repeated.

// maxDoubtedRequests bounds the requests into which doubted metrics are divided.
const maxDoubtedRequests = 64

// divideKnown returns the points that the receiver was found to refuse, and the others.
func (d *delivery) divideKnown(p part) (known, others part) {
	return p.divide(func(r run) (picked, rest run) {
		switch d.learned.finding(metricKey(r)).fault {
		case everything:
			return r, run{}
		case newSeries:
			return d.history.divide(r)
		default:
			return run{}, r
		}
	})
}

// setAside has the others sent without the known metrics. One of those is tried alone, at its
// place in time: after later points, Prometheus would refuse it even if it had been mended.
func setAside(known, others part) []part {
	if len(known) == 0 {
		return []part{others}
	}
	i := rand.IntN(len(known))
	retried := known[i]
	rest := slices.Delete(known, i, i+1)
	before, after := others.divide(byRun(func(r run) bool { return r.time() <= retried.time() }))
	// The rest follows the last of the others, so that its refusal needs no control, which would be out of order too.
	if len(after) > 0 {
		return []part{before, {retried}, after, rest}
	}
	return []part{before, rest, {retried}}
}

// giveUpKnown handles a refused part with only points that were narrowed down earlier.
func (d *delivery) giveUpKnown(r refusedRequest, known part) *Error {
	// The success before is control enough if they came from a refused request, or if a control of their time would be out of order.
	proven := r.afterSuccess && (d.refusedWithKnown || known[0].time() < d.newestTaken)
	if !proven {
		if control, outage := d.findControl(known, r.answer); control == nil {
			return outage
		}
	}
	// Some of them may have been mended, so each time another point is tried alone.
	if r.size.Points > 1 || !proven {
		i := rand.IntN(len(known))
		metric, j := known[i], rand.IntN(len(known[i].points))
		alone := part{metric.slice(j, j+1)}
		switch failure := d.sendPart(alone, alone.encode()); {
		case failure == nil:
			known[i].points = slices.Concat(metric.points[:j], metric.points[j+1:])
			d.replaceNext(slices.DeleteFunc(known, func(r run) bool { return len(r.points) == 0 }))
			return nil
		case !failure.isRefusal():
			return failure
		}
	}
	d.replaceNext()
	for _, metric := range known {
		// The first answer is the cause. Points that arrive after later ones may get another for that.
		found := d.learned.finding(metricKey(metric))
		d.refuse(part{metric}, d.subject(metric, found.fault), cmp.Or(found.answer, r.answer))
	}
	return nil
}

// forgetMended drops the findings that taken points disprove. The history must not have them yet.
func (d *delivery) forgetMended(taken part) {
	for _, r := range taken {
		switch k := metricKey(r); d.learned.finding(k).fault {
		case doubted, everything:
			d.learned.forget(k)
		case newSeries:
			if fresh, _ := d.history.divide(r); len(fresh.points) > 0 {
				d.learned.forget(k)
			}
		default:
		}
	}
}

// repeatDeltas sends refused deltas once more, as they were.
//
// A receiver that turns deltas into totals, as Prometheus can, adds them up before it refuses the
// request, and then takes a repeat without storing it. Only a first sending tells what it refuses. So
// if the repeat is taken, the next export sends these metrics apart, and the sound ones arrive with their totals.
func (d *delivery) repeatDeltas(r refusedRequest) (refusedAgain bool, outage *Error) {
	next := d.pending[0]
	deltas, _ := next.divide(byRun(func(r run) bool { return r.isDelta() && !r.repeated }))
	if len(deltas) == 0 || r.answer.tooLarge {
		return true, nil
	}
	for i := range next {
		next[i].repeated = true
	}
	warning, subject := Partial{}, "deltas"
	if len(next) == 1 && d.learned.finding(metricKey(next[0])).fault == doubted { // twice is no chance
		warning.RejectedPoints, subject = int64(r.size.Points), d.subject(next[0], doubted)
	}
	if failure := d.sendPart(next, r.request); failure != nil {
		if failure.isRefusal() {
			return true, nil
		}
		return false, failure
	}
	warning.Message = fmt.Sprintf("the receiver refused %s, and then took a repeat that it may not have stored: %s", subject, r.answer.answer)
	d.outcome.Partial.Add(warning)
	for _, metric := range deltas {
		d.found[metricKey(metric)] = finding{fault: doubted}
	}
	d.replaceNext()
	return false, nil
}

// apartFromFindings divides a request with deltas before it is first sent, since that may be their only chance.
func (d *delivery) apartFromFindings(whole part) (parts []part) {
	isDoubted := func(r run) bool { return d.learned.finding(metricKey(r)).fault == doubted }
	all, _ := whole.divide(byRun(isDoubted))
	together := 1 + (len(all)-1)/maxDoubtedRequests
	for _, p := range setAside(d.divideKnown(whole.byTime())) {
		for len(p) > 0 {
			n := 1
			for first := isDoubted(p[0]); n < len(p) && isDoubted(p[n]) == first && (!first || n < together); {
				n++
			}
			parts, p = append(parts, p[:n:n]), p[n:]
		}
	}
	return parts
}
