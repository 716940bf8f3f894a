package scenarios

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/semconv"
)

func requests(count Course, with ...attribute.KeyValue) []Series {
	return []Series{{Metric: semconv.HTTPServerRequestDuration, Each: 0.02, Value: count, With: with}}
}

func answered(status int, count Course) []Series {
	return requests(count, semconv.HTTPResponseStatusCodeKey.Int(status))
}

func descriptors(open Course) []Series {
	return []Series{
		{Metric: semconv.ProcessUnixFileDescriptorCount, Value: open},
		{Metric: semconv.ProcessUnixFileDescriptorLimit, Value: level(1000)},
	}
}

func serviceFamilies() []family {
	server := func(ok, failed float64) []Series {
		return slices.Concat(answered(200, steady(ok)), answered(404, steady(400)), answered(503, steady(failed)))
	}
	return []family{{
		alert: "WeirHTTPErrorRateHigh", from: 0, until: end, idle: answered(500, level(90)), busy: server(3600, 4),
		sick: server(3396, 204), short: server(3404, 196),
	}, {
		alert: "WeirFileDescriptorsLow", from: 6, until: 15, idle: descriptors(level(7))[:1], busy: descriptors(level(300)),
		sick: descriptors(during(6, 15, 901, 40)), short: descriptors(level(900)),
	}}
}

func serviceEdges() []Scenario {
	const alert = "WeirHTTPErrorRateHigh"
	panicked := semconv.ErrorTypeKey.String("panic")
	return []Scenario{
		one("http/all of too few requests fail", answered(500, steady(3))),
		one("http/all of just enough requests fail", answered(500, steady(5)), Firing{alert, "a", 4, end}),
		one("http/a panic has no status", requests(steady(400), panicked), Firing{alert, "a", 0, end}),
		one("http/a panic with a 5xx counts once", slices.Concat(
			answered(200, steady(384)), requests(steady(16), panicked, semconv.HTTPResponseStatusCodeKey.Int(500)))),
		one("http/a write that times out has a good status", requests(steady(400), semconv.ErrorTypeKey.String("timeout"), semconv.HTTPResponseStatusCodeKey.Int(200)),
			Firing{alert, "a", 0, end}),
		one("http/a client that gives up is no failure", requests(steady(400), semconv.ErrorTypeKey.String("canceled"))),
		one("http/the failures end", slices.Concat(answered(200, steady(40)), answered(500, rising(4000, 5, 10))), Firing{alert, "a", 5, 15}),
	}
}
