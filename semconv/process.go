package semconv

// Metrics of the process, as OpenTelemetry's conventions define them. The
// provider exports those that the platform has: Linux has all of them.
var (
	ProcessCPUTime = Metric{
		Name: "process.cpu.time", Kind: KindCounter, Unit: "s",
		Description: "CPU time that the process has used.",
		Attributes: []Attribute{
			{Key: "cpu.mode", Description: "Whether the time was spent in the program or in the kernel.", Values: []string{"user", "system"}},
		},
	}
	ProcessMemoryUsage = Metric{
		Name: "process.memory.usage", Kind: KindUpDownCounter, Unit: "By",
		Description: "Resident memory of the process.",
	}
	ProcessMemoryVirtual = Metric{
		Name: "process.memory.virtual", Kind: KindUpDownCounter, Unit: "By",
		Description: "Virtual memory of the process.",
	}
	ProcessThreadCount = Metric{
		Name: "process.thread.count", Kind: KindUpDownCounter, Unit: "{thread}",
		Description: "Threads of the process.",
	}
	ProcessUnixFileDescriptorCount = Metric{
		Name: "process.unix.file_descriptor.count", Kind: KindUpDownCounter, Unit: "{file_descriptor}",
		Description: "File descriptors in use, sockets included.",
	}
	ProcessUnixFileDescriptorLimit = Metric{
		Name: "process.unix.file_descriptor.limit", Kind: KindGauge, Unit: "{file_descriptor}",
		Description: "The most file descriptors that the process may have open: its soft limit.",
	}
	ProcessUptime = Metric{
		Name: "process.uptime", Kind: KindGauge, Unit: "s",
		Description: "Time since the program started.",
	}
)

// Metrics of the limits of the process's cgroup, which is its container if it has one. Each is of
// the cgroup with the lowest limit, the process's own or a parent, and is absent if none has a limit.
var (
	ProcessCgroupCPULimit = Metric{
		Name: "process.cgroup.cpu.limit", Kind: KindGauge, Unit: "{cpu}",
		Description: "CPUs that the cgroup may use: its quota divided by its period.",
	}
	ProcessCgroupCPUPeriods = Metric{
		Name: "process.cgroup.cpu.periods", Kind: KindCounter, Unit: "{period}",
		Description: "Periods of the CPU quota in which the cgroup had work to do.",
	}
	ProcessCgroupCPUThrottledPeriods = Metric{
		Name: "process.cgroup.cpu.throttled_periods", Kind: KindCounter, Unit: "{period}",
		Description: "Periods in which the cgroup used up its quota and was stopped.",
	}
	ProcessCgroupCPUThrottledTime = Metric{
		Name: "process.cgroup.cpu.throttled_time", Kind: KindCounter, Unit: "s",
		Description: "Time for which the cgroup was stopped, summed over the CPUs.",
	}
	ProcessCgroupMemoryLimit = Metric{
		Name: "process.cgroup.memory.limit", Kind: KindGauge, Unit: "By",
		Description: "Memory that the cgroup may use before the kernel kills a process.",
	}
	ProcessCgroupMemoryWorkingSet = Metric{
		Name: "process.cgroup.memory.working_set", Kind: KindGauge, Unit: "By",
		Description: "Memory that the cgroup uses, less its inactive file cache, as Kubernetes counts it.",
	}
)

var processMetrics = []Metric{
	ProcessCPUTime, ProcessMemoryUsage, ProcessMemoryVirtual, ProcessThreadCount,
	ProcessUnixFileDescriptorCount, ProcessUnixFileDescriptorLimit, ProcessUptime,
	ProcessCgroupCPULimit, ProcessCgroupCPUPeriods, ProcessCgroupCPUThrottledPeriods, ProcessCgroupCPUThrottledTime,
	ProcessCgroupMemoryLimit, ProcessCgroupMemoryWorkingSet,
}
