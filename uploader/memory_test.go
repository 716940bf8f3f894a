package uploader

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// This counts what the sink is shown. BenchmarkMemory measures the heap.
func TestWhatASlowSinkHoldsUpStaysWithinTwiceTheLimit(t *testing.T) {
	const limit = 256 << 10
	for name, c := range map[string]struct {
		size int
		opts []Option
	}{
		"empty items":     {0, nil},
		"one-byte items":  {1, nil},
		"one-item batch":  {1, []Option{WithMaxBatchItems(1)}},
		"stragglers only": {limit / 2, []Option{WithMaxAttempts(1)}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				release, shown := make(chan struct{}), make(chan int, 10_000)
				u, err := New("test", SinkFunc(func(_ context.Context, b Batch) error {
					<-release
					shown <- len(b.Data) + cap(b.lengths) + batchOverhead
					return nil
				}), append(c.opts, WithMaxInFlightBytes(limit), WithMaxDelay(time.Second))...)
				if err != nil {
					t.Fatal(err)
				}
				item := make([]byte, c.size)
				for i := 0; err == nil && i < 4*limit; i++ {
					if _, err = u.TrySubmit(item); c.size > 1 && i < 100 {
						time.Sleep(time.Minute) // it is given up, and the sink keeps it
					}
				}
				if !errors.Is(err, ErrFull) {
					t.Errorf("the intake ended with %v", err)
				}
				close(release)
				if err := u.Close(t.Context()); (err != nil) != (name == "stragglers only") {
					t.Errorf("Close = %v", err)
				}
				synctest.Wait()
				total := 0
				for len(shown) > 0 {
					total += <-shown
				}
				if total < limit || total > 2*limit+extraBudget || u.memory.used != 0 {
					t.Errorf("%d bytes were held under a limit of %d, and %d are still charged", total, limit, u.memory.used)
				}
			})
		})
	}
}

func TestAnIdleUploaderHasRoomWhateverItsPoolHolds(t *testing.T) {
	const limit = 1 << 20
	var m memory
	m.init(config{maxInFlightBytes: limit, maxBatchBytes: limit})
	m.recycle(&buffer{lengths: make([]byte, 2*limit)}) // as a flood of empty items leaves
	if b, ok := m.get(limit, 0, 0); !ok || !b.fits(limit) || m.used != b.footprint() {
		t.Errorf("got a buffer: %v; %d bytes are charged", ok, m.used)
	}
}

func TestMemoryKeepsItsBoundWithAHundredThousandPartitions(t *testing.T) {
	const limit, partitions = 4 << 20, 100_000
	for name, c := range map[string]struct {
		padding, size int
		opts          []Option
	}{
		"small items": {0, 10, nil},
		"large items": {0, 5000, nil},
		"long names":  {900, 10, nil},
		"ordered":     {0, 10, []Option{WithOrdered()}},
	} {
		t.Run(name, func(t *testing.T) {
			var sinkDown sync.RWMutex
			u, err := New("test", SinkFunc(func(context.Context, Batch) error {
				sinkDown.RLock()
				defer sinkDown.RUnlock()
				return nil
			}), append(c.opts, WithMaxInFlightBytes(limit), WithMaxDelay(time.Hour), WithAttemptTimeout(time.Hour))...)
			if err != nil {
				t.Fatal(err)
			}
			before, item, padding := LiveHeap(), make([]byte, c.size), strings.Repeat("p", c.padding)
			sinkDown.Lock()
			next := 0
			for ; err == nil; next++ {
				_, err = u.TrySubmitTo(padding+strconv.Itoa(next), item)
			}
			if full := LiveHeap() - before; !errors.Is(err, ErrFull) || full > 2*limit+extraBudget || full < limit {
				t.Errorf("%d partitions hold %.0f bytes under a limit of %d: %v", next, full, limit, err)
			}
			sinkDown.Unlock()
			if name != "small items" {
				next = partitions // once is enough
			}
			for err = nil; next < partitions && err == nil; next++ {
				_, err = u.SubmitTo(t.Context(), strconv.Itoa(next), item)
			}
			if err = errors.Join(err, u.Flush(t.Context())); err != nil {
				t.Fatal(err)
			}
			if idle := LiveHeap() - before; idle > limit/16 {
				t.Errorf("idle partitions hold %.0f bytes", idle)
			}
			if err := u.Close(t.Context()); err != nil || u.memory.used != 0 {
				t.Errorf("Close = %v, and %d bytes are still charged", err, u.memory.used)
			}
		})
	}
}

// LiveHeap is exported for the benchmarks, which are in the external test package.
func LiveHeap() float64 {
	runtime.GC()
	runtime.GC() // the first only ages sync.Pool
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
