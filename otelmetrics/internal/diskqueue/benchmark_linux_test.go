package diskqueue_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync"
	"testing"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/otelmetrics/internal/diskqueue"
	"github.com/weir/weir/otelmetrics/internal/diskqueue/disktest"
)

const folderVariable = "WEIR_BENCHMARK_FOLDER"

// BenchmarkOpenFull opens a full queue of 256 MiB in a process of its own. It reports that process's
// processor time, its peak resident memory, and what opening added to it. For format 1 the migration is included.
func BenchmarkOpenFull(b *testing.B) {
	if dir := os.Getenv(folderVariable); dir != "" {
		printPeakMemory(b)
		if held := open(b, dir, resilient).Stats().Bytes; held < 250<<20 {
			b.Fatalf("the queue holds only %d bytes", held)
		}
		printPeakMemory(b)
		return
	}
	for _, size := range []int{200, 5000, 200_000} {
		b.Run(fmt.Sprint("format=2/message=", size), func(b *testing.B) {
			dir := b.TempDir()
			fill(b, dir, size)
			measureOpen(b, func() string { return dir })
		})
	}
	for _, size := range []int{5000, 200_000} {
		b.Run(fmt.Sprint("format=1/message=", size), func(b *testing.B) {
			old := disktest.Folder{broker.SpoolFile: disktest.Format1(b, messages(broker.DefaultMaxBytes/(size+110), size), 0)}
			measureOpen(b, func() string { return old.Write(b) })
		})
	}
}

func printPeakMemory(b *testing.B) {
	status, err := os.ReadFile("/proc/self/status")
	must(b, err)
	fmt.Printf("%s", status)
}

// fill publishes from many goroutines, so that they share the syncs.
func fill(b *testing.B, dir string, size int) {
	q, m := open(b, dir, diskqueue.Options{}), broker.Message{Kind: broker.KindMetrics, Data: message(0, size)}
	var publishers sync.WaitGroup
	for range min(1000, 4<<20/size) {
		publishers.Go(func() {
			for q.Stats().Dropped == 0 && broker.DriverOf(q).Publish(context.Background(), 0, m) == nil { //nolint:revive // the condition does the work
			}
		})
	}
	publishers.Wait()
	must(b, q.Close())
}

func measureOpen(b *testing.B, folder func() string) {
	program, err := os.Executable()
	must(b, err)
	var seconds, peak, added float64
	for b.Loop() {
		b.StopTimer()
		child := exec.CommandContext(b.Context(), program, "-test.run=^$", "-test.bench=^BenchmarkOpenFull$", "-test.benchtime=1x")
		child.Env = append(os.Environ(), folderVariable+"="+folder())
		b.StartTimer()
		out, err := child.CombinedOutput()
		match := regexp.MustCompile(`(?s)VmHWM:\s+(\d+) kB.*VmHWM:\s+(\d+) kB`).FindSubmatch(out)
		if err != nil || match == nil {
			b.Fatalf("%v: %s", err, out)
		}
		before, _ := strconv.ParseFloat(string(match[1]), 64)
		after, _ := strconv.ParseFloat(string(match[2]), 64)
		peak, added = max(peak, after*1024/1e6), max(added, (after-before)*1024/1e6)
		seconds += (child.ProcessState.UserTime() + child.ProcessState.SystemTime()).Seconds()
	}
	b.ReportMetric(seconds/float64(b.N), "cpu-s/op")
	b.ReportMetric(peak, "resident-MB")
	b.ReportMetric(added, "added-MB")
}
