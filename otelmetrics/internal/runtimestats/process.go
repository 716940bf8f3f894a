package runtimestats

import (
	"errors"
	"runtime"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/weir/weir/semconv"
)

// onLinux says whether /proc can be read. Any other system's has another format.
const onLinux = runtime.GOOS == "linux" || runtime.GOOS == "android"

// started is within milliseconds of the start of the process. The kernel's own
// figure is good to a second only, and moves when the clock is set.
var started = time.Now()

// readProcess reports what can be read now. What cannot is absent, and is no error:
// a platform or a sandbox that lacks it would otherwise fail every collection.
func readProcess(report reportFunc) {
	report(semconv.ProcessUptime, max(0, time.Since(started).Seconds()))
	if user, system, ok := cpuTimes(); ok {
		report(semconv.ProcessCPUTime, user.Seconds(), "user")
		report(semconv.ProcessCPUTime, system.Seconds(), "system")
	}
	limit, limited := descriptorLimit()
	if limited {
		report(semconv.ProcessUnixFileDescriptorLimit, limit)
	}

	if !onLinux {
		return
	}
	self, err := procfs.Self()
	if err != nil {
		return
	}
	if stat, err := self.Stat(); err == nil {
		report(semconv.ProcessMemoryUsage, float64(stat.ResidentMemory()))
		report(semconv.ProcessMemoryVirtual, float64(stat.VirtualMemory()))
		report(semconv.ProcessThreadCount, float64(stat.NumThreads))
	}
	switch count, err := self.FileDescriptorsLen(); {
	case err == nil:
		report(semconv.ProcessUnixFileDescriptorCount, float64(count))
	case errors.Is(err, syscall.EMFILE) && limited:
		// Before Linux 6.2, counting takes a descriptor. If there is none, all are in use.
		report(semconv.ProcessUnixFileDescriptorCount, limit)
	}
}
