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

func calls(status string, count Course) []Series {
	return []Series{{Metric: semconv.RPCServerCallDuration, Each: 0.02, Value: count, With: []attribute.KeyValue{semconv.RPCStatusCodeKey.String(status)}}}
}

func pool(name string, used, waits Course) []Series {
	state := func(s string) []attribute.KeyValue {
		return []attribute.KeyValue{semconv.DBClientConnectionStateKey.String(s)}
	}
	return []Series{
		{Metric: semconv.DBClientConnectionCount, Part: name, With: state("used"), Value: used},
		{Metric: semconv.DBClientConnectionCount, Part: name, With: state("idle"), Value: func(m float64) float64 { return 10 - used(m) }},
		{Metric: semconv.DBClientConnectionWaits, Part: name, Value: waits},
		{Metric: semconv.DBClientConnectionLimit, Part: name, Value: level(10)},
	}
}

func throttling(periods, throttled Course) []Series {
	return []Series{{Metric: semconv.ProcessCgroupCPUPeriods, Value: periods}, {Metric: semconv.ProcessCgroupCPUThrottledPeriods, Value: throttled}}
}

func memory(workingSet Course) []Series {
	return []Series{{Metric: semconv.ProcessCgroupMemoryWorkingSet, Value: workingSet}, {Metric: semconv.ProcessCgroupMemoryLimit, Value: level(1000)}}
}

func serviceFamilies() []family {
	server := func(ok, failed float64) []Series {
		return slices.Concat(answered(200, steady(ok)), answered(404, steady(400)), answered(503, steady(failed)))
	}
	rpcServer := func(ok, failed float64) []Series {
		return slices.Concat(calls("OK", steady(ok)), calls("NOT_FOUND", steady(400)), calls("UNAVAILABLE", steady(failed)))
	}
	return []family{{
		alert: "WeirGRPCErrorRateHigh", from: 0, until: end, idle: calls("INTERNAL", level(90)), busy: rpcServer(3600, 4),
		sick: rpcServer(3396, 204), short: rpcServer(3404, 196),
	}, {
		alert: "WeirDBPoolExhausted", from: 8, until: 15, idle: pool("main", level(0), level(3)), busy: pool("main", level(9), steady(600)),
		sick: pool("main", during(3, 15, 10, 2), rising(600, 3, 15)), short: pool("main", during(3, 7, 10, 2), rising(600, 3, 7)),
	}, {
		alert: "WeirCPUThrottled", from: 15, until: end, idle: throttling(level(9), level(9)), busy: throttling(steady(600), steady(60)),
		sick: throttling(steady(600), steady(156)), short: throttling(steady(600), steady(144)),
	}, {
		alert: "WeirMemoryNearLimit", from: 8, until: 15, idle: memory(level(990))[:1], busy: memory(during(3, 7, 990, 500)),
		sick: memory(during(3, 15, 901, 500)), short: memory(level(900)),
	}, {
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
		one("pool/full, and nobody waits", pool("main", level(10), level(3))),
		one("pool/without a limit", pool("main", level(10), steady(600))[:3]),
		one("pool/every caller is stuck at once", pool("main", during(3, end, 10, 2), during(3, end, 8, 0)), Firing{"WeirDBPoolExhausted", "a", 8, 13}),
		one("pool/an idle one does not hide another", slices.Concat(pool("main", level(10), steady(600)), pool("reports", level(0), level(0))),
			Firing{"WeirDBPoolExhausted", "a", 5, end}),
		one("http/the failures end", slices.Concat(answered(200, steady(40)), answered(500, rising(4000, 5, 10))), Firing{alert, "a", 5, 15}),
	}
}
