package otlp

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir/semconv"
)

// A status does not say whose fault it is: Prometheus answers 500 to one odd attribute key, and
// a TLS port 400 to everything. So a refusal is held against data only while the receiver takes
// a control: a request that is harmless to repeat. An empty one will not do, since a Collector
// takes that whatever the state of its backend.

// BlankScope is the instrumentation scope of a blank.
const BlankScope = modulePath + "/blank"

// Blank returns a request that a working receiver has no reason to refuse.
func Blank() []byte { return blank(nil, unixNano(time.Now())) }

// blank returns the control of last resort: a point of one of Weir's own gauges, marked
// as having no value. OTLP has a backend return no such point to a query.
func blank(resource []byte, at uint64) []byte {
	const flagsField, noRecordedValue = 8, 1
	def := semconv.WeirExportBacklogSize
	w, resourceMetrics := wire(nil).begin(resourcesField)
	w, scopeMetrics := w.bytes(resourceField, resource).begin(scopesField)
	w, scope := w.begin(1)
	w, metric := w.text(nameField, BlankScope).end(scope).begin(metricsField)
	w, gauge := w.text(nameField, def.Name).text(2, def.Description).text(3, def.Unit).begin(gaugeField)
	w, point := w.begin(pointsField)
	w = w.fixed(timeField, at).varint(flagsField, noRecordedValue)
	return w.end(point).end(gauge).end(metric).end(scopeMetrics).end(resourceMetrics)
}

// withoutInstance is for a blank of the present, which under the data's own instance would put the rest of a backlog out of order.
func withoutInstance(resource []byte) (others []byte) {
	_ = eachField(resource, func(f field) error { // what is malformed is left out
		if string(find(f.content, nameField).content) != "service.instance.id" {
			others = append(others, f.whole...)
		}
		return nil
	})
	return others
}

// candidate is a request that may serve as a control.
type candidate struct {
	request []byte
	blames  cause // if it is the first to be taken
	own     part  // if it is a point of the refused data
}

type cause int

const (
	someData cause = iota
	theTime
	theResource
)

// candidates returns real data first, and then blanks with less and less in common with the refused part.
func (d *delivery) candidates(refused part) (all []candidate) {
	resource, now := refused[0].resource(), unixNano(time.Now())
	addOwn := func(r run, i int) {
		if own := (part{r.slice(i, i+1)}); !r.isDelta() && refused.countPoints() > 1 {
			all = append(all, candidate{request: own.encode(), own: own})
		}
	}
	last := d.history.lastSample()
	isLikeTheData := bytes.Equal(last.resource, resource) && last.time <= refused[0].time()+uint64(time.Second)
	if isLikeTheData {
		all = append(all, candidate{request: last.request})
	}
	for _, r := range refused[:min(len(refused), 2)] { // a later point would put the oldest out of order
		addOwn(r, 0)
	}
	all = append(all, candidate{request: blank(resource, refused[0].time())})
	// A receiver at its limit on series refuses blanks. Each attempt looks elsewhere for a series that it has.
	if repeatable := slices.DeleteFunc(slices.Clone(refused), run.isDelta); len(repeatable) > 0 {
		for range 2 {
			r := repeatable[rand.IntN(len(repeatable))]
			addOwn(r, rand.IntN(len(r.points)))
		}
	}
	all = append(all, candidate{request: blank(withoutInstance(resource), now), blames: theTime}, candidate{request: blank(nil, now), blames: theResource})
	if !isLikeTheData {
		all = append(all, candidate{request: last.request})
	}
	return slices.DeleteFunc(all, func(c candidate) bool { return c.request == nil })
}

// findControl returns a control that the receiver takes, to compare the refused part with. It
// returns none in an outage, or if the part's resource or time is what is refused. In
// the second case that data has been given up.
func (d *delivery) findControl(refused part, answer *Error) (control []byte, outage *Error) {
	for _, c := range d.candidates(refused) {
		switch failure := d.sendControl(c.request); {
		case failure == nil:
			d.hasControl = true
			if d.history.add(c.own); c.blames != someData {
				return d.blameAll(refused, c, answer)
			}
			return c.request, nil
		case !failure.isRefusal():
			return nil, failure
		}
	}
	return nil, answer.explained("the receiver refuses other data too, so this counts as an outage", nil)
}

// blameAll spares the search for a metric if even the part's newest time is refused.
func (d *delivery) blameAll(refused part, taken candidate, answer *Error) (control []byte, outage *Error) {
	resource, oldest := refused[0].resource(), refused[0].time()
	sameResource := func(r run) bool { return bytes.Equal(r.resource(), resource) }
	own, _ := refused.divide(byRun(sameResource))
	newest, k := own[len(own)-1].time(), resourceKey(resource)
	control = blank(resource, newest)
	order := trialOrder(d.learned.finding(k).fault == everything)
	if stillRefused, outage := d.trial(order, func() *Error { return d.sendControl(control) }, taken.request); outage != nil {
		return nil, outage
	} else if !stillRefused {
		return control, nil
	}
	d.confirmed, d.found[k] = true, finding{fault: everything, answer: answer}
	switch {
	case taken.blames == theTime:
		at := time.Unix(0, int64(newest)).UTC().Format(time.RFC3339) //nolint:gosec // It is only printed.
		d.giveUp("any point of "+at+" from this instance", answer, byRun(func(r run) bool {
			return sameResource(r) && r.time() >= oldest && r.time() <= newest
		}))
	case d.KeepRefusedResource:
		return nil, answer.explained("the receiver takes other data, but refuses this resource: check its attributes", nil)
	default:
		d.giveUp("this resource", answer, byRun(sameResource))
	}
	return nil, nil
}

// step is one request of a trial.
type step int

const (
	suspectStep step = iota
	controlStep
)

// trialOrder mixes the suspect with the control at random. A receiver that fails on and
// off, or behind a load balancer with one broken server, is most unlikely to refuse
// just the one and take just the other. One that has passed a long trial gets a short one.
func trialOrder(short bool) []step {
	suspects, controls := 6, 6
	if short {
		suspects, controls = 3, 1
	}
	order := slices.Concat(slices.Repeat([]step{suspectStep}, suspects), slices.Repeat([]step{controlStep}, controls))
	rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	return append(order, controlStep)
}

// trial reports whether the receiver refuses the suspect every time, while it takes the control every time.
func (d *delivery) trial(order []step, sendSuspect func() *Error, control []byte) (refused bool, outage *Error) {
	for _, kind := range order {
		if kind == controlStep {
			if failure := d.sendControl(control); failure != nil {
				return false, failure
			}
		} else if failure := sendSuspect(); failure == nil || !failure.isRefusal() {
			return false, failure
		}
	}
	return true, nil
}
