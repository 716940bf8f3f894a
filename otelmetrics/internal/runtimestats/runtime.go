package runtimestats

import (
	"runtime/metrics"

	"github.com/weir/weir/semconv"
)

// runtimeSeries is a series, and its name in package runtime/metrics.
type runtimeSeries struct {
	source string
	metric semconv.Metric
	values []string
}

var allRuntimeSeries = []runtimeSeries{
	{"/gc/cycles/total:gc-cycles", semconv.GoMemoryGCCycles, nil},
	{"/gc/gogc:percent", semconv.GoConfigGogc, nil},
	{"/gc/gomemlimit:bytes", semconv.GoMemoryLimit, nil},
	{"/gc/heap/allocs:bytes", semconv.GoMemoryAllocated, nil},
	{"/gc/heap/allocs:objects", semconv.GoMemoryAllocations, nil},
	{"/gc/heap/goal:bytes", semconv.GoMemoryGCGoal, nil},
	{"/sched/gomaxprocs:threads", semconv.GoProcessorLimit, nil},
	{"/sched/goroutines:goroutines", semconv.GoGoroutineCount, nil},

	{"/cpu/classes/user:cpu-seconds", semconv.GoCPUTime, []string{"user"}},
	{"/cpu/classes/gc/total:cpu-seconds", semconv.GoCPUTime, []string{"gc"}},
	{"/cpu/classes/scavenge/total:cpu-seconds", semconv.GoCPUTime, []string{"scavenge"}},
	{"/cpu/classes/idle:cpu-seconds", semconv.GoCPUTime, []string{"idle"}},

	// These are all classes but heap/released, which the system has back.
	memoryClass("stack", "heap/stacks"),
	memoryClass("other", "heap/free"),
	memoryClass("other", "heap/objects"),
	memoryClass("other", "heap/unused"),
	memoryClass("other", "metadata/mcache/free"),
	memoryClass("other", "metadata/mcache/inuse"),
	memoryClass("other", "metadata/mspan/free"),
	memoryClass("other", "metadata/mspan/inuse"),
	memoryClass("other", "metadata/other"),
	memoryClass("other", "os-stacks"),
	memoryClass("other", "other"),
	memoryClass("other", "profiling/buckets"),
}

func memoryClass(memoryType, class string) runtimeSeries {
	return runtimeSeries{"/memory/classes/" + class + ":bytes", semconv.GoMemoryUsed, []string{memoryType, class}}
}

// unlimited is less than any of the huge numbers by which the runtime and the kernel say "no limit".
const unlimited = 1 << 62

func readRuntime(report reportFunc) {
	samples := make([]metrics.Sample, len(allRuntimeSeries))
	for i, series := range allRuntimeSeries {
		samples[i].Name = series.source
	}
	metrics.Read(samples)
	for i, series := range allRuntimeSeries {
		// A metric that a later Go has dropped is of neither kind.
		switch value := samples[i].Value; {
		case value.Kind() == metrics.KindUint64 && value.Uint64() < unlimited:
			report(series.metric, float64(value.Uint64()), series.values...)
		case value.Kind() == metrics.KindFloat64:
			report(series.metric, value.Float64(), series.values...)
		}
	}
}
