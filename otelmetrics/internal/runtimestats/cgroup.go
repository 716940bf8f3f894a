package runtimestats

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

var (
	cgroupGauges = []semconv.Metric{
		semconv.ProcessCgroupCPULimit, semconv.ProcessCgroupMemoryLimit, semconv.ProcessCgroupMemoryWorkingSet,
	}
	cgroupCounters = []semconv.Metric{
		semconv.ProcessCgroupCPUPeriods, semconv.ProcessCgroupCPUThrottledPeriods, semconv.ProcessCgroupCPUThrottledTime,
	}
)

// startCgroup exports the limits of the process's cgroups, from the proc and sys folders in root.
// CountersFunc copes with totals that go missing, or restart when another cgroup gets the lowest limit.
func startCgroup(scope *instrument.Scope, root string) {
	h, found := findHierarchies(root)
	if !found {
		return
	}
	scope.GaugesFunc(func(o *instrument.Observer) {
		if _, limit, limited := lowestCPULimit(h); limited {
			o.Set(semconv.ProcessCgroupCPULimit, limit)
		}
		if c, limit, limited := lowestMemoryLimit(h); limited {
			o.Set(semconv.ProcessCgroupMemoryLimit, limit)
			setIfKnown(o, semconv.ProcessCgroupMemoryWorkingSet, c.workingSet())
		}
	}, cgroupGauges...)
	scope.CountersFunc(func(o *instrument.Observer) {
		if c, _, limited := lowestCPULimit(h); limited {
			periods, throttled, seconds := c.throttling()
			setIfKnown(o, semconv.ProcessCgroupCPUPeriods, periods)
			setIfKnown(o, semconv.ProcessCgroupCPUThrottledPeriods, throttled)
			setIfKnown(o, semconv.ProcessCgroupCPUThrottledTime, seconds)
		}
	}, cgroupCounters...)
}

func setIfKnown(o *instrument.Observer, m semconv.Metric, v float64) {
	if !math.IsNaN(v) {
		o.Set(m, v)
	}
}

// lowestCPULimit takes the innermost of equal limits: a pod has its only container's,
// and the container's quota is the first to run out.
func lowestCPULimit(h hierarchies) (owner cgroup, lowest float64, limited bool) {
	for _, c := range h.cgroups("cpu") {
		if limit := c.cpuLimit(); limit < unlimited && (!limited || limit < lowest) {
			owner, lowest, limited = c, limit, true
		}
	}
	return owner, lowest, limited
}

// lowestMemoryLimit takes the outermost of equal limits, since a parent uses at least what its child does.
func lowestMemoryLimit(h hierarchies) (owner cgroup, lowest float64, limited bool) {
	for _, c := range h.cgroups("memory") {
		if limit := c.memoryLimit(); limit < unlimited && (!limited || limit <= lowest) {
			owner, lowest, limited = c, limit, true
		}
	}
	return owner, lowest, limited
}

// cgroup is the folder of one cgroup. Its methods return NaN for a number that is
// missing, unreadable or not set, so that what is computed from it is unknown too.
type cgroup struct {
	folder string
	v2     bool
}

func (c cgroup) cpuLimit() float64 {
	if c.v2 {
		quota, period, _ := strings.Cut(c.read("cpu.max"), " ")
		return number(quota) / number(period)
	}
	return number(c.read("cpu.cfs_quota_us")) / number(c.read("cpu.cfs_period_us"))
}

func (c cgroup) throttling() (periods, throttled, seconds float64) {
	stat := c.read("cpu.stat")
	if seconds = field(stat, "throttled_time") / 1e9; c.v2 {
		seconds = field(stat, "throttled_usec") / 1e6
	}
	return field(stat, "nr_periods"), field(stat, "nr_throttled"), seconds
}

func (c cgroup) memoryLimit() float64 {
	if c.v2 {
		return number(c.read("memory.max"))
	}
	// This one includes the limits of parents that a container cannot see.
	if limit := field(c.read("memory.stat"), "hierarchical_memory_limit"); !math.IsNaN(limit) {
		return limit
	}
	return number(c.read("memory.limit_in_bytes"))
}

func (c cgroup) workingSet() float64 {
	usage, inactive := "memory.usage_in_bytes", "total_inactive_file"
	if c.v2 {
		usage, inactive = "memory.current", "inactive_file"
	}
	// The two files are not read at one instant.
	return max(0, number(c.read(usage))-field(c.read("memory.stat"), inactive))
}

func (c cgroup) read(file string) string {
	content, err := os.ReadFile(filepath.Join(c.folder, file))
	if err != nil {
		return ""
	}
	return string(content)
}

// field returns the number on the line that starts with key.
func field(stat, key string) float64 {
	for line := range strings.Lines(stat) {
		if name, value, _ := strings.Cut(line, " "); name == key {
			return number(value)
		}
	}
	return math.NaN()
}

// number is NaN for "max" and "-1" too, which mean that no limit is set.
func number(text string) float64 {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return math.NaN()
	}
	return float64(n)
}
