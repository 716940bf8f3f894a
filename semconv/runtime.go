package semconv

// runtimeBuckets run from 1 µs to 1 s. Each is a power of two of nanoseconds,
// and so a bound of the runtime's own histograms, which keeps the counts exact.
var runtimeBuckets = ExponentialBuckets(1024e-9, 4, 11)

// Metrics of the Go runtime, as OpenTelemetry's conventions define them.
var (
	GoConfigGogc = Metric{
		Name: "go.config.gogc", Kind: KindUpDownCounter, Unit: "%",
		Description: "Heap size target percentage configured by the user, otherwise 100. Absent if it is off.",
	}
	GoCPUTime = Metric{
		Name: "go.cpu.time", Kind: KindCounter, Unit: "s",
		Description: "The runtime's estimate of how its processors spent their time, as of the last garbage collection. Compare the states with each other only.",
		Attributes: []Attribute{
			{Key: "go.cpu.state", Description: "What the processor was doing.", Values: []string{"user", "gc", "scavenge", "idle"}},
		},
	}
	GoGoroutineCount = Metric{
		Name: "go.goroutine.count", Kind: KindUpDownCounter, Unit: "{goroutine}",
		Description: "Count of live goroutines.",
	}
	GoMemoryAllocated = Metric{
		Name: "go.memory.allocated", Kind: KindCounter, Unit: "By",
		Description: "Memory allocated to the heap by the application.",
	}
	GoMemoryAllocations = Metric{
		Name: "go.memory.allocations", Kind: KindCounter, Unit: "{allocation}",
		Description: "Count of allocations to the heap by the application.",
	}
	GoMemoryGCCycles = Metric{
		Name: "go.memory.gc.cycles", Kind: KindCounter, Unit: "{gc_cycle}",
		Description: "Garbage collections that have finished.",
	}
	GoMemoryGCGoal = Metric{
		Name: "go.memory.gc.goal", Kind: KindUpDownCounter, Unit: "By",
		Description: "Heap size target for the end of the GC cycle.",
	}
	GoMemoryGCPauseDuration = Metric{
		Name: "go.memory.gc.pause.duration", Kind: KindHistogram, Unit: "s", Buckets: runtimeBuckets,
		Description: "Pauses in which the garbage collector stopped every goroutine. The sum is an estimate.",
	}
	GoMemoryLimit = Metric{
		Name: "go.memory.limit", Kind: KindUpDownCounter, Unit: "By",
		Description: "Go runtime memory limit configured by the user, if a limit exists.",
	}
	GoMemoryUsed = Metric{
		Name: "go.memory.used", Kind: KindUpDownCounter, Unit: "By",
		Description: "Memory used by the Go runtime.",
		Attributes: []Attribute{
			{Key: "go.memory.type", Description: "Whether the memory holds goroutines' stacks.", Values: []string{"stack", "other"}},
			{Key: "go.memory.detailed_type", Description: "The runtime's class of memory, such as heap/objects."},
		},
	}
	GoProcessorLimit = Metric{
		Name: "go.processor.limit", Kind: KindUpDownCounter, Unit: "{thread}",
		Description: "Threads that can run Go code at once: GOMAXPROCS.",
	}
	GoScheduleDuration = Metric{
		Name: "go.schedule.duration", Kind: KindHistogram, Unit: "s", Buckets: runtimeBuckets,
		Description: "Time that a runnable goroutine waited for a processor, for the waits that the runtime samples. The sum is an estimate.",
	}
)

var runtimeMetrics = []Metric{
	GoConfigGogc, GoCPUTime, GoGoroutineCount, GoMemoryAllocated, GoMemoryAllocations, GoMemoryGCCycles, GoMemoryGCGoal,
	GoMemoryGCPauseDuration, GoMemoryLimit, GoMemoryUsed, GoProcessorLimit, GoScheduleDuration,
}
