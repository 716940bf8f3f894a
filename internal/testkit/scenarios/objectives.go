package scenarios

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/semconv"
)

// served has few buckets, which keeps days of it small.
var served = semconv.Metric{
	Name: semconv.HTTPServerRequestDuration.Name, Unit: "s", Kind: semconv.KindHistogram, Buckets: []float64{0.25, 1},
}

// Objectives are three ways to count the same bad requests, which fail and are slow.
func Objectives() []health.Objective {
	return []health.Objective{
		{Name: "Availability", Target: 0.999, Bad: health.Failures(served)},
		{Name: "Latency", Target: 0.999, Bad: health.Above(1, served)},
		{Name: "Routes", Target: 0.999, Bad: health.Rate(served, semconv.HTTPResponseStatusCodeKey.Int(503)).By(semconv.HTTPRouteKey), All: health.Rate(served)},
	}
}

// Burn is a scenario for Objectives, with a sample every minute. Fires is for the monitor of
// each instance, which starts with its first series, and Job for Prometheus.
type Burn struct {
	Scenario
	Job []Firing
}

// Burns are scenarios of one length. An alert may start and end up to Slack early or late.
type Burns struct {
	Length, Slack time.Duration
	All           []Burn
}

// burning is an alert of every objective.
func burning(alert, instance string, from, until float64) (all []Firing) {
	for _, o := range Objectives() {
		all = append(all, Firing{o.Name + alert, instance, from, until})
	}
	return all
}

func traffic(all, bad Course) []Series {
	with := func(status int) []attribute.KeyValue {
		return []attribute.KeyValue{semconv.HTTPRouteKey.String("/pay"), semconv.HTTPResponseStatusCodeKey.Int(status)}
	}
	return []Series{
		{Metric: served, With: with(200), Each: 0.1, Value: func(minute float64) float64 { return all(minute) - bad(minute) }},
		{Metric: served, With: with(503), Each: 3, Value: bad},
	}
}

// Incidents begin after six good hours. At 99.9%, 2% of the budget is 52 s of outage, and 10% is 4.3 minutes.
func Incidents() Burns {
	const at = 360
	none := level(0)
	// Neither a client that leaves nor a WebSocket's session is a bad request.
	harmless := []Series{
		{Metric: served, With: []attribute.KeyValue{semconv.ErrorTypeKey.String("canceled")}, Each: 0.1, Value: steady(60)},
		{Metric: served, With: []attribute.KeyValue{semconv.HTTPResponseStatusCodeKey.Int(101)}, Each: 100, Value: steady(60)},
	}
	return Burns{Length: 410 * time.Minute, All: []Burn{{
		// Prometheus sees each event for five minutes, and its three days are only the six hours that it has recorded.
		one("an outage", traffic(steady(600), rising(600, at, at+10)),
			slices.Concat(burning("FastBurn", "a", at+0.5, at+39.5), burning("SlowBurn", "a", at+4.5, end))...),
		slices.Concat(burning("FastBurn", "", at+0.5, at+42.5), burning("SlowBurn", "", at+1.5, end)),
	}, {
		Scenario: one("a blip", traffic(steady(600), rising(600, at, at+0.25))),
	}, {
		Scenario: one("one error at night", traffic(steady(0.1), during(at, end, 1, 0))),
	}, {
		Scenario: one("four errors at night", traffic(steady(0.5), rising(0.5, at, at+8))),
	}, {
		Scenario: one("clients that leave and WebSockets", append(traffic(steady(600), none), harmless...)),
	}, {
		Scenario: Scenario{Name: "a restart with errors while it warms up", Instances: map[string][]Series{
			"a": between(0, at, reset(200, traffic(steady(600), rising(100, 100, 100.2)))),
			"b": between(at, end, traffic(rising(600, at, end), rising(100, at, at+1))),
		}},
	}, {
		Scenario: Scenario{
			Name: "one small sick instance among large ones",
			Instances: map[string][]Series{
				"a": traffic(steady(6000), none), "b": traffic(steady(6000), none), "c": traffic(steady(6), rising(6, at, end)),
			},
			Fires: slices.Concat(burning("FastBurn", "c", at+0.5, end), burning("SlowBurn", "c", at+4.5, end)),
		},
	}}}
}

// Trickle has 0.5% of requests fail after three good days. That takes 10% of the budget in 14.4 hours, and never pages.
func Trickle() Burns {
	const at, until = 3 * 24 * 60, 5300
	// It ends when the last six hours have under 0.1%, which is 72 minutes of the trickle.
	slow := func(instance string) []Firing { return burning("SlowBurn", instance, at+864, until+360-72) }
	return Burns{Length: 5640 * time.Minute, Slack: 30 * time.Minute, All: []Burn{
		{one("a trickle", traffic(steady(600), rising(3, at, until)), slow("a")...), slow("")},
	}}
}
