package scenarios

import (
	"slices"

	"github.com/weir/weir/semconv"
)

// family is the five scenarios that every alert goes through. Sick fires it from
// minute from to minute until; busy is a healthy component at work.
type family struct {
	alert                   string
	sick, short, idle, busy []Series
	from, until             float64
	// also fires beside the alert, and shortFires when just short of it.
	also, shortFires []Firing
}

func (f family) scenarios() []Scenario {
	fires := append([]Firing{{f.alert, "a", f.from, f.until}}, f.also...)
	return []Scenario{
		one(f.alert+"/firing", f.sick, fires...),
		one(f.alert+"/just short", f.short, f.shortFires...),
		one(f.alert+"/idle", f.idle),
		one(f.alert+"/counter reset", reset(11, f.busy)),
		{f.alert + "/one of two is sick", map[string][]Series{"a": f.sick, "b": f.busy}, fires},
	}
}

func one(name string, series []Series, fires ...Firing) Scenario {
	return Scenario{name, map[string][]Series{"a": series}, fires}
}

// All returns the scenarios of every alert but WeirStoppedReporting, which one process cannot see.
func All() []Scenario {
	var all []Scenario
	for _, f := range slices.Concat(serviceFamilies(), limiterFamilies(), uploaderFamilies(), tieringAndStoreFamilies(), deliveryFamilies()) {
		all = append(all, f.scenarios()...)
	}
	return slices.Concat(all, serviceEdges(), limiterEdges(), otherEdges())
}

func limiter(used, waiting, releases, age Course) []Series {
	return []Series{
		{Metric: semconv.InflightReadLimit, Value: level(100)},
		{Metric: semconv.InflightReadUsage, Part: "used", Value: used},
		{Metric: semconv.InflightReadUsage, Part: "free", Value: func(m float64) float64 { return 100 - used(m) }},
		{Metric: semconv.InflightReadQueueSize, Value: waiting},
		{Metric: semconv.InflightReadReleaseCount, Value: releases},
		{Metric: semconv.InflightReadPermitMaxAge, Value: age},
	}
}

func limiterFamilies() []family {
	zero := level(0)
	idle, saturated := limiter(zero, zero, zero, zero), limiter(level(100), level(7), steady(600), level(1))
	return []family{{
		alert: "WeirPermitLeak", from: 8, until: end, idle: idle, busy: saturated,
		sick:  limiter(level(100), zero, rising(600, 0, 3), zero),
		short: limiter(level(100), level(7), steady(0.25), zero),
	}, {
		alert: "WeirPermitHeldTooLong", from: 6, until: 15, idle: idle, busy: saturated,
		sick:  limiter(level(10), zero, steady(600), during(6, 15, 301, 1)),
		short: limiter(level(10), zero, steady(600), level(300)),
	}}
}

// second has the series be those of another component with the same name.
func second(series []Series) []Series {
	for i := range series {
		series[i].With = append(series[i].With, semconv.WeirInstanceKey.Int(2))
	}
	return series
}

func limiterEdges() []Scenario {
	zero := level(0)
	leaked := limiter(level(100), zero, zero, zero)
	leak := func(from, until float64) Firing { return Firing{"WeirPermitLeak", "a", from, until} }
	return []Scenario{
		one("leak/requests wait while some bytes are free", limiter(level(60), level(1), zero, zero), leak(5, end)),
		one("leak/bytes are free and nobody waits", limiter(level(60), zero, zero, zero)),
		one("leak/an idle limiter fills up", limiter(during(10, end, 100, 0), zero, zero, zero), leak(15, end)),
		one("leak/a new process fills up", between(10, end, leaked), leak(15, end)),
		one("leak/a release ends it", limiter(level(100), zero, rising(600, 12, end), zero), leak(5, 12)),
		one("leak/after a restart", restarted(13, limiter(level(100), zero, rising(600, 0, 2), zero)), leak(7, 13), leak(20, end)),
		one("leak/disabled", leaked[1:]),
		one("leak/the older of two with one name", append(second(limiter(level(10), zero, steady(600), zero)), leaked...), leak(5, end)),
	}
}

type uploads struct{ started, failed, slow, used, ready, full, closed, waiters Course }

func (u uploads) series() []Series {
	or := func(c Course, v float64) Course {
		if c == nil {
			return level(v)
		}
		return c
	}
	started, slow := or(u.started, 0), or(u.slow, 0)
	return []Series{
		{Metric: semconv.UploadRequests, Value: started},
		{Metric: semconv.UploadFailures, Part: "timeout", Value: or(u.failed, 0)},
		{Metric: semconv.UploadFailures, Part: "permanent", Value: level(0)},
		{Metric: semconv.UploadDuration, Each: 0.2, Value: func(m float64) float64 { return started(m) - slow(m) }},
		{Metric: semconv.UploadDuration, Each: 45, Value: slow},
		{Metric: semconv.UploadInflightLimit, Value: level(1000)},
		{Metric: semconv.UploadInflightUsage, Value: or(u.used, 0)},
		{Metric: semconv.UploadQueueSize, Part: "ready", Value: or(u.ready, 0)},
		{Metric: semconv.UploadQueueSize, Part: "filling", Value: level(5000)},
		{Metric: semconv.UploadRejections, Part: "full", Value: or(u.full, 0)},
		{Metric: semconv.UploadRejections, Part: "closed", Value: or(u.closed, 0)},
		{Metric: semconv.UploadWaiters, Value: or(u.waiters, 0)},
	}
}

func uploaderFamilies() []family {
	work := steady(4000)
	idle, busy := uploads{}.series(), uploads{started: work, used: level(500), ready: level(10)}.series()
	givenUp := []Firing{{"WeirUploadGivenUp", "a", 0, end}}
	return []family{{
		alert: "WeirUploadFailureRateHigh", from: 0, until: end, idle: idle, busy: busy, also: givenUp, shortFires: givenUp,
		sick:  uploads{started: work, failed: steady(204)}.series(),
		short: uploads{started: work, failed: steady(196)}.series(),
	}, {
		alert: "WeirUploadGivenUp", from: 7, until: 12, idle: idle, busy: busy,
		sick:  uploads{started: work, failed: during(7, end, 1, 0)}.series(),
		short: uploads{started: work, failed: level(9)}.series(), // all before the first sample
	}, {
		alert: "WeirUploadLatencyHigh", from: 0, until: end, idle: idle, busy: busy,
		sick:  uploads{started: work, slow: steady(44)}.series(),
		short: uploads{started: work, slow: steady(36)}.series(),
	}, {
		alert: "WeirUploadBackpressure", from: 8, until: 15, idle: idle, busy: busy,
		sick:  uploads{started: work, used: during(3, 15, 801, 0)}.series(),
		short: uploads{started: work, used: during(3, 7, 1000, 800)}.series(),
	}, {
		alert: "WeirUploadBacklog", from: 8, until: 15, idle: idle, busy: busy,
		sick:  uploads{started: work, ready: during(3, 15, 1001, 0)}.series(),
		short: uploads{started: work, ready: during(3, 7, 9000, 1000)}.series(),
	}, {
		alert: "WeirUploadRefusing", from: 7, until: 12, idle: idle, busy: busy,
		sick:  uploads{started: work, full: during(7, end, 1000, 0)}.series(),
		short: uploads{started: work, closed: steady(9), waiters: during(3, 7, 10, 0)}.series(),
	}}
}

func tiering(staleness, failures Course) []Series {
	return []Series{
		{Metric: semconv.TieringStaleness, Value: staleness},
		{Metric: semconv.TieringFailures, Part: "reported", Value: failures},
		{Metric: semconv.TieringFailures, Part: "lease_expired", Value: failures},
		{Metric: semconv.TieringTableLag, Part: "orders", Value: level(900)},
		{Metric: semconv.TieringTableLag, Part: "users", Value: level(900)},
	}
}

func store(up Course) []Series { return []Series{{Metric: semconv.StatestoreUp, Value: up}} }

func tieringAndStoreFamilies() []family {
	zero := level(0)
	idle, busy := tiering(zero, zero), tiering(level(1.2), during(0, 11, 4, 0))
	return []family{{
		alert: "WeirTieringBehind", from: 4, until: 12, idle: idle, busy: busy,
		sick: tiering(during(4, 12, 3.1, 1), zero), short: tiering(level(3), zero),
	}, {
		alert: "WeirTieringFailing", from: 12, until: 22, idle: idle, busy: busy,
		sick: tiering(level(1), rising(0.5, 0, 12)), short: tiering(level(1), rising(20, 2, 5)),
	}, {
		alert: "WeirStateStoreDown", from: 7, until: 12, idle: store(level(absent)), busy: store(level(1)),
		sick: store(during(5, 12, 0, 1)), short: store(during(5, 7, 0, 1)),
	}}
}

func exporter(requests, failures Course) []Series {
	return []Series{
		{Metric: semconv.WeirExportRequests, Value: requests},
		{Metric: semconv.WeirExportFailures, Part: "unavailable", Value: failures},
		{Metric: semconv.WeirExportFailures, Part: "timeout", Value: level(0)},
	}
}

func lostPoints(rejected, dropped Course) []Series {
	return []Series{{Metric: semconv.WeirExportRejectedPoints, Value: rejected}, {Metric: semconv.WeirExportDroppedPoints, Value: dropped}}
}

func overflows(count Course) []Series {
	return []Series{
		{Metric: semconv.WeirSeriesOverflows, Value: level(0)},
		{Metric: semconv.WeirSeriesOverflows, Part: "main", Value: count},
	}
}

func processor(delay, deadLetters Course) (series []Series) {
	for _, partition := range []string{"0", "1"} {
		series = append(series,
			Series{Metric: semconv.WeirProcessorDelayOldest, Partition: partition, Value: delay},
			Series{Metric: semconv.WeirProcessorDeadLetters, Partition: partition, Part: "rejected", Value: deadLetters})
	}
	return series
}

func queue(dropped Course) []Series {
	return []Series{{Metric: semconv.WeirQueueDropped, Value: dropped}}
}

func disk(failing Course) []Series {
	return []Series{{Metric: semconv.WeirQueueDiskFailing, Value: failing}}
}

func deliveryFamilies() []family {
	zero, once := level(0), during(7, end, 1, 0)
	old := during(0, 11, 9, 0) // counted before the first sample, and gone with a restart
	return []family{{
		alert: "WeirExportFailing", from: 0, until: end, idle: exporter(zero, zero), busy: exporter(steady(20), steady(1)),
		sick: exporter(steady(40), steady(24)), short: exporter(steady(40), steady(16)),
	}, {
		alert: "WeirExportLosingPoints", from: 7, until: 12, idle: lostPoints(zero, zero), busy: lostPoints(old, old),
		sick: lostPoints(once, zero), short: lostPoints(level(9), level(9)),
	}, {
		alert: "WeirSeriesOverLimit", from: 5, until: 15, idle: overflows(level(absent)), busy: overflows(old),
		sick: overflows(rising(4, 5, 10)), short: overflows(level(9)),
	}, {
		alert: "WeirProcessorDelayed", from: 6, until: 15, idle: processor(zero, zero), busy: processor(level(2), old),
		sick: processor(during(6, 15, 301, 0), zero), short: processor(level(300), zero),
	}, {
		alert: "WeirDeadLetters", from: 7, until: 12, idle: processor(zero, zero), busy: processor(level(2), old),
		sick: processor(zero, once), short: processor(zero, level(9)),
	}, {
		alert: "WeirQueueDropping", from: 7, until: 12, idle: queue(zero), busy: queue(old),
		sick: queue(once), short: queue(level(9)),
	}, {
		alert: "WeirQueueNotOnDisk", from: 7, until: 12, idle: disk(level(absent)), busy: disk(zero),
		sick: disk(during(7, 12, 1, 0)), short: disk(zero),
	}}
}

func otherEdges() []Scenario {
	fell := during(0, 11, 9, 0)
	return []Scenario{
		one("reset/a counter that falls to 0 counts nothing", slices.Concat(
			uploads{started: during(0, 11, 50, 0), failed: fell}.series(), tiering(level(1), fell),
			exporter(fell, fell), overflows(fell), processor(level(0), fell), queue(fell))),
		one("reset/what was counted since is seen", queue(during(0, 11, 9, 2)), Firing{"WeirQueueDropping", "a", 11, 16}),
		one("upload/a batch fails long after it started", uploads{started: level(3), failed: during(7, end, 1, 0)}.series(),
			Firing{"WeirUploadFailureRateHigh", "a", 7, 12}, Firing{"WeirUploadGivenUp", "a", 7, 12}),
		one("upload/callers are blocked for a whole window", uploads{waiters: during(3, 15, 10, 0)}.series(), Firing{"WeirUploadRefusing", "a", 8, 15}),
		one("export/kept deltas are dropped", lostPoints(level(0), during(7, end, 50, 0)), Firing{"WeirExportLosingPoints", "a", 7, 12}),
		one("tiering/the longest backoff does not end it", tiering(level(1), func(minute float64) float64 {
			return rising(1, 0, 8)(minute) + rising(1.0/7, 8, end)(minute)
		}), Firing{"WeirTieringFailing", "a", 11, end}),
		{"deploy/the last values of a process that has gone fire nothing", map[string][]Series{
			"a": between(0, 10, slices.Concat(store(during(9, end, 0, 1)),
				uploads{used: during(7, end, 1000, 0), ready: during(7, end, 9000, 0)}.series())),
			"b": store(level(1)),
		}, nil},
	}
}
