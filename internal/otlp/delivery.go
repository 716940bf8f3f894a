package otlp

import (
	"context"
	"slices"
)

// Deliver sends a request, in as many parts as the receiver needs. An error means
// an outage: Unsent is then to be kept. The error is an *[Error], unless request is not OTLP.
func (p *Policy) Deliver(ctx context.Context, request []byte) (Outcome, error) {
	points, err := CountPoints(request)
	if err != nil {
		return Outcome{}, err
	}
	d := &delivery{Policy: p, ctx: ctx, original: request, points: points, limit: p.learned.limit(p.Limit), found: map[key]finding{}}
	failure := d.begin()
	for len(d.pending) > 0 && failure == nil {
		failure = d.sendNext()
	}
	p.learned.remember(d.found)
	if d.outcome.Refused != nil {
		d.outcome.Refused.Request, d.outcome.Refused.Points = d.encode(d.refused), d.refused.countPoints()
	}
	if failure != nil {
		if d.outcome.Unsent = request; d.pending != nil {
			d.outcome.Unsent = d.encode(slices.Concat(d.pending...))
		}
		return d.outcome, failure
	}
	if p.learned.delivered(points, d.mostTaken); !d.studying && points > 0 {
		p.history.keep(request)
	}
	return d.outcome, nil
}

// delivery is one call of Deliver. Every point is pending, accepted or refused at all times.
type delivery struct {
	*Policy
	ctx      context.Context
	original []byte // nil once it is known to be too large
	points   int    // of the original
	limit    Size

	pending []part // in the order of sending; nil while the request is not parsed
	taken   part   // what the history has not been told
	refused part
	found   map[key]finding // for later deliveries
	outcome Outcome

	mostTaken        int    // points in one request
	newestTaken      uint64 // the time of a part
	extraRequests    int    // refused ones and controls
	loneSeries       int    // given up one by one
	studying         bool   // the history is kept up to date
	hasControl       bool   // the receiver has taken a control
	confirmed        bool   // a refusal has been confirmed at length
	lastAccepted     bool   // the receiver took the last request
	refusedWithKnown bool   // a request was refused that had points which were narrowed down earlier
	halving          *halving
}

// begin sends the request as it is if that may do, and parses it only if not.
func (d *delivery) begin() *Error {
	size, hasFindings := Size{Bytes: len(d.original), Points: d.points}, d.learned.hasFindings()
	var failure *Error
	if d.points == 0 || size.within(d.limit) && !hasFindings {
		switch failure = d.send(d.original, d.points); {
		case failure == nil, failure.Class == Rejected && d.points == 0: // there is nothing to lose
			return nil
		case !failure.isRefusal() && !failure.throttled, d.points == 0:
			return failure
		}
	}
	whole, _ := parse(d.original) // its points have been counted, so it is sound
	if d.pending = []part{whole}; failure != nil {
		return d.failed(refusedRequest{request: d.original, size: size, answer: failure})
	}
	if hasFindings {
		if d.study(); slices.ContainsFunc(whole, run.isDelta) {
			d.pending = d.apartFromFindings(whole)
		}
	}
	return nil
}

// study brings the history up to date, and keeps it so for the rest of the delivery.
func (d *delivery) study() {
	d.history.add(d.taken)
	d.taken, d.studying = nil, true
}

func (d *delivery) encode(p part) []byte {
	if d.original != nil && p.countPoints() == d.points {
		return d.original
	}
	return p.encode()
}

// replaceNext puts the parts that are not empty in the place of the first pending one.
func (d *delivery) replaceNext(parts ...part) {
	d.pending = slices.Replace(d.pending, 0, 1, slices.DeleteFunc(parts, func(p part) bool { return len(p) == 0 })...)
}

// sendNext makes progress with the first pending part, or returns the outage that prevents it.
func (d *delivery) sendNext() *Error {
	next := d.pending[0]
	request := d.encode(next)
	size := Size{Bytes: len(request), Points: next.countPoints()}
	if size.Points > 1 && !size.within(d.limit) {
		d.original = nil
		d.replaceNext(next.cut(d.limit)...)
		return nil
	}
	afterSuccess := d.lastAccepted
	if failure := d.sendPart(next, request); failure != nil {
		return d.failed(refusedRequest{request: request, size: size, answer: failure, afterSuccess: afterSuccess})
	}
	d.replaceNext()
	d.halfAccepted(size)
	return nil
}

// failed returns the outage that the answer means, or else prepares the next step.
func (d *delivery) failed(r refusedRequest) *Error {
	if r.answer.isRefusal() {
		return d.narrow(r)
	}
	if r.answer.throttled && r.size.Points > d.mostTaken {
		// If the receiver has asked for a pause, the smaller requests are for the next attempt.
		if burst := d.learned.throttled(r.size.Points); burst > 0 && r.answer.RetryAfter == 0 {
			d.limit, d.halving = d.limit.lowered(Size{Points: burst}), nil
			return nil
		}
	}
	return r.answer
}

// sendPart sends the request that p encodes to. The caller takes p off the pending ones.
func (d *delivery) sendPart(p part, request []byte) *Error {
	failure := d.send(request, p.countPoints())
	if failure != nil {
		return failure
	}
	d.newestTaken = max(d.newestTaken, p[len(p)-1].time())
	if d.taken = append(d.taken, p...); d.studying {
		d.forgetMended(p)
		d.study()
	}
	return nil
}

func (d *delivery) sendControl(request []byte) *Error { return d.send(request, 0) }

func (d *delivery) send(request []byte, points int) *Error {
	partial, err := d.Send(d.ctx, request)
	if d.lastAccepted = err == nil; err != nil || points == 0 {
		d.extraRequests++
	}
	if err != nil {
		return err.(*Error) //nolint:errorlint // Send promises this type.
	}
	if points > 0 {
		d.outcome.Accepted, d.mostTaken = d.outcome.Accepted+points, max(d.mostTaken, points)
		d.outcome.Partial.Add(partial)
	}
	return nil
}

// giveUp moves the pending points that are picked to the refused ones.
func (d *delivery) giveUp(subject string, answer *Error, pick picker) {
	for i, p := range d.pending {
		var picked part
		picked, d.pending[i] = p.divide(pick)
		d.refuse(picked, subject, answer)
	}
	d.pending = slices.DeleteFunc(d.pending, func(p part) bool { return len(p) == 0 })
}

func (d *delivery) refuse(p part, subject string, answer *Error) {
	if d.refused = append(d.refused, p...); d.outcome.Refused == nil {
		d.outcome.Refused = &RefusalError{endpoint: d.Endpoint, answer: answer.answer}
	}
	if r := d.outcome.Refused; !slices.Contains(r.subjects, subject) {
		r.subjects = append(r.subjects, subject)
	}
}
