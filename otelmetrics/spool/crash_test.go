//go:build linux || darwin

package spool_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/internal/diskqueue/disktest"
)

var (
	crashCases = flag.Uint64("crash.cases", 12, "the number of cases of TestCrashes")
	crashSeed  = flag.Uint64("crash.seed", 1, "the seed of its first case")
)

// TestCrashes runs a service with a spool and, between and during its exports, kills it, fills its
// disk, and truncates, flips, zeroes and removes its files. The service must never fail. Every export
// that it had on disk must arrive, in order, unless the damage touched that export's own bytes.
//
// A seed fixes the steps of a case, though not the moment at which each one hits the service.
func TestCrashes(t *testing.T) {
	totals := map[string]int{}
	for seed := *crashSeed; seed < *crashSeed+*crashCases; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			c := &crash{
				T: t, random: rand.New(rand.NewPCG(seed, 0)), totals: totals, backend: newBackend(t, http.StatusServiceUnavailable),
				requests: map[int64][]byte{}, required: map[int64]bool{}, excused: map[int64]bool{}, next: 1, countsAll: true,
			}
			c.run()
		})
	}
	t.Log(totals)
}

// crash is one case. Its exports have the values 1, 2, 3 and so on.
type crash struct {
	*testing.T
	random  *rand.Rand
	totals  map[string]int
	backend *backend
	dir     string
	service *service
	log     syncBuffer

	next      int64
	requests  map[int64][]byte
	fileLimit uint64
	// required has the exports that were accepted, and excused those that may be lost all the same.
	required, excused map[int64]bool
	inMemory          []int64
	// Exports up to deliveredBefore were delivered by the release that left a file of format 1.
	deliveredBefore, lastOfFormat1 int64
	// lost adds up what the services counted. It must cover every loss while countsAll is true.
	lost      int64
	countsAll bool
}

type syncBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (c *crash) note(what string, details ...string) {
	c.totals[what]++
	fmt.Fprintln(&c.log, "==", what, details)
}

func (c *crash) run() {
	defer func() {
		if c.service != nil {
			_, _ = c.service.process.Process.Kill(), c.service.process.Wait()
		}
		if c.Failed() {
			c.Log(c.log.text.String())
		}
	}()
	c.dir, c.fileLimit = c.TempDir(), math.MaxUint64
	if c.random.IntN(3) == 0 {
		c.startFromFormat1()
	}
	if c.random.IntN(6) == 0 {
		c.fillDisk()
	}
	for range 4 + c.random.IntN(8) {
		c.step()
	}

	c.backend.status.Store(http.StatusOK)
	c.start()
	c.service.send(c.newExport())
	c.service.send(order{Drain: true})
	c.settle()
	c.stop()
	c.check()
}

func (c *crash) step() {
	c.start()
	for range c.random.IntN(5) {
		c.service.send(c.newExport())
	}
	// The fault hits at once, which may be during the start, or during the exports, or after them.
	switch c.random.IntN(4) {
	case 0:
		time.Sleep(time.Duration(c.random.IntN(20_000)) * time.Microsecond)
	case 1:
		c.receive(min(1, len(c.service.unanswered)))
		time.Sleep(time.Duration(c.random.IntN(1000)) * time.Microsecond)
	default:
		c.settle()
	}
	if len(c.service.unanswered) > 0 {
		c.note("faults during a start or an export")
	}
	switch c.random.IntN(10) {
	case 0, 1:
		c.kill()
	case 2:
		c.kill()
		c.damage()
	case 3:
		c.stop()
		c.damage()
	case 4, 5, 6:
		c.damage()
	case 7:
		c.fillDisk()
	case 8:
		c.setFileLimit(math.MaxUint64)
	case 9:
		c.backend.status.Store(http.StatusOK)
		c.service.send(order{Drain: true})
		c.receive(c.random.IntN(len(c.service.unanswered) + 1))
		if c.random.IntN(2) == 0 {
			c.kill()
		}
		c.settle()
		c.backend.status.Store(http.StatusServiceUnavailable)
	}
}

func (c *crash) newExport() order {
	o := order{Export: c.next, Padding: c.random.Int64N(6000)}
	if c.random.IntN(12) == 0 {
		o.Padding = 40_000
	}
	c.requests[o.Export] = brokertest.Encode(c, sample(o.Export, int(o.Padding)))
	c.next++
	return o
}

func (c *crash) startFromFormat1() {
	c.note("starts from format 1")
	var requests [][]byte
	for range 1 + c.random.IntN(12) {
		value := c.newExport().Export
		requests = append(requests, c.requests[value])
	}
	c.deliveredBefore, c.lastOfFormat1 = c.random.Int64N(int64(len(requests))), c.next-1
	for value := c.deliveredBefore + 1; value < c.next; value++ {
		c.required[value] = true
	}
	must(c, os.WriteFile(filepath.Join(c.dir, broker.SpoolFile), disktest.Format1(c, requests, int(c.deliveredBefore)), 0o600))
	if c.countsAll = false; c.random.IntN(2) == 0 {
		c.damage()
	}
}

func (c *crash) start() {
	if c.service == nil {
		c.note("starts")
		c.service = startService(c.T, c.dir, c.backend.endpoint, &c.log)
		c.setFileLimit(c.fileLimit)
	}
}

func (c *crash) fillDisk() {
	c.note("full disks")
	c.setFileLimit([]uint64{0, 100, 4096, 8192, c.random.Uint64N(50_000)}[c.random.IntN(5)])
}

func (c *crash) setFileLimit(limit uint64) {
	if c.fileLimit = limit; c.service != nil {
		c.service.send(order{FileLimit: &limit})
	}
}

func (c *crash) receive(answers int) {
	for range answers {
		o, disk, err := c.service.receive()
		must(c, err)
		if o.Export != 0 {
			c.required[o.Export], c.inMemory = true, append(c.inMemory, o.Export)
		}
		if disk.Pending == 0 {
			c.inMemory = nil
		}
		if o.Stop {
			c.lost += disk.Lost
		}
	}
}

func (c *crash) settle() {
	if c.service != nil {
		c.receive(len(c.service.unanswered))
	}
}

func (c *crash) stop() {
	c.service.send(order{Stop: true})
	c.settle()
	must(c, c.service.process.Wait())
	c.ended()
}

func (c *crash) kill() {
	c.note("kills")
	must(c, c.service.process.Process.Kill())
	if err := c.service.process.Wait(); !strings.Contains(fmt.Sprint(err), "killed") {
		c.Fatalf("the service ended by itself: %v", err)
	}
	c.countsAll = false
	c.ended()
}

// ended excuses the exports that the service said were not on disk.
func (c *crash) ended() {
	for _, value := range c.inMemory {
		c.excused[value], c.countsAll = true, false
	}
	c.service, c.inMemory = nil, nil
}

// damage harms one file, and excuses the exports whose own bytes it touches.
func (c *crash) damage() {
	files := disktest.ReadFolder(c.dir)
	maps.DeleteFunc(files, func(_ string, content []byte) bool { return len(content) == 0 })
	names := slices.Sorted(maps.Keys(files))
	if len(names) == 0 {
		return
	}
	name := names[c.random.IntN(len(names))]
	path, content := filepath.Join(c.dir, name), files[name]
	from, to := c.random.IntN(len(content)), math.MaxInt
	var err error
	switch kind := c.random.IntN(10); {
	case kind < 4:
		to = from + 1
		c.note("flipped bits", name, fmt.Sprint(from))
		err = overwrite(path, from, []byte{content[from] ^ 1<<c.random.IntN(8)})
	case kind < 7:
		from -= from % 4096
		to = min(from+4096, len(content))
		c.note("zeroed blocks", name, fmt.Sprint(from))
		err = overwrite(path, from, make([]byte, to-from))
	case kind < 9:
		c.note("truncations", name, fmt.Sprint(from))
		err = os.Truncate(path, int64(from))
	default:
		from = 0
		c.note("removals", name)
		err = os.Remove(path)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		must(c, err)
	}
	c.countsAll = c.countsAll && !strings.Contains(name, ".state")
	c.excuse(name, files, from, to)
}

func overwrite(path string, offset int, b []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(b, int64(offset))
	return errors.Join(err, file.Close())
}

// excuse finds the exports by their bytes in the file as it was, so that it does not rely on the reader under test.
func (c *crash) excuse(name string, files disktest.Folder, from, to int) {
	content, isSegment, wasMigrating := files[name], strings.HasSuffix(name, ".seg"), len(files[broker.SpoolFile]) > 4096
	if !isSegment && name != broker.SpoolFile {
		return
	}
	if !isSegment { // a damaged file of format 1 is set aside, with the records that its index no longer leads to
		for value := c.deliveredBefore + 1; value <= c.lastOfFormat1 && wasMigrating; value++ {
			c.excused[value], c.countsAll = true, false
		}
		return
	}
	before := 32 + len(`{"kind":"metrics.v1"}`+"\n")
	lastEnd := 0
	for value, request := range c.requests {
		for start := 0; ; start += len(request) {
			i := bytes.Index(content[start:], request)
			if i < 0 {
				break
			}
			start += i
			lastEnd = max(lastEnd, start+len(request))
			c.excused[value] = c.excused[value] || start-before < to && from < start+len(request)
		}
	}
	if c.service == nil || to <= lastEnd {
		return
	}
	// The damage reaches the end of the file, to which the service may have added since it was read.
	unsettled := slices.Clone(c.inMemory)
	for _, o := range c.service.unanswered {
		unsettled = append(unsettled, o.Export)
	}
	for value := c.deliveredBefore + 1; value <= c.lastOfFormat1 && wasMigrating; value++ {
		unsettled = append(unsettled, value)
	}
	for _, value := range unsettled {
		c.excused[value] = c.excused[value] || !bytes.Contains(content, c.requests[value])
	}
}

func (c *crash) check() {
	c.backend.mu.Lock()
	defer c.backend.mu.Unlock()
	arrived := map[int64]bool{}
	var newest, missing int64
	for _, value := range c.backend.values {
		switch {
		case c.requests[value] == nil:
			c.Errorf("%d arrived, but was never exported", value)
		case arrived[value] || value <= c.deliveredBefore:
			c.totals["exports repeated"]++
		case value < newest:
			c.Errorf("%d arrived after %d", value, newest)
		}
		arrived[value], newest = true, max(newest, value)
	}
	for value := range c.required {
		c.totals["exports accepted"]++
		if arrived[value] {
			continue
		}
		if missing++; !c.excused[value] {
			c.Errorf("export %d is sound, and did not arrive", value)
		}
	}
	c.totals["exports destroyed, or in memory at the end of a process"] += int(missing)
	if c.countsAll && c.lost < missing {
		c.Errorf("%d exports are lost, and only %d were counted", missing, c.lost)
	}
}
