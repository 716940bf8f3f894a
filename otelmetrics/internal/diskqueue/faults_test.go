package diskqueue_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/internal/diskqueue"
	"github.com/weir/weir/otelmetrics/internal/diskqueue/disktest"
)

// stored returns a closed queue with the messages, of which the first two are delivered.
func stored(t *testing.T, all [][]byte) disktest.Folder {
	dir := t.TempDir()
	q := open(t, dir, diskqueue.Options{Shape: broker.Shape{MaxBytes: 256 << 10}})
	publish(t, q, all[:2]...)
	drain(t, q)
	publish(t, q, all[2:]...)
	must(t, q.Close())
	return disktest.ReadFolder(dir)
}

func TestDamageToAnyFileCostsOnlyItsRecordsAndIsCounted(t *testing.T) {
	logged := testkit.CaptureErrors(t)
	all := messages(12, 3000)
	good := stored(t, all)
	for name, content := range good {
		flipped, zeroed := bytes.Clone(content), bytes.Clone(content)
		flipped[len(content)/2] ^= 4
		clear(zeroed[:min(len(content), 4096)])
		for damage, damaged := range map[string][]byte{
			"flipped": flipped, "zeroed": zeroed, "halved": content[:len(content)/2], "emptied": {}, "removed": nil,
			"grown": append(bytes.Clone(content), "junk"...),
		} {
			for _, running := range []bool{false, true} {
				dir := good.Write(t)
				var q *diskqueue.Queue
				if running {
					q = open(t, dir, resilient)
				}
				if path := filepath.Join(dir, name); damaged == nil {
					must(t, os.Remove(path))
				} else {
					must(t, os.WriteFile(path, damaged, 0o600))
				}
				reports := len(logged.Containing("lost"))
				if !running {
					q = open(t, dir, resilient)
				}
				want := slices.DeleteFunc(brokertest.Count(13)[2:], func(n int64) bool {
					if n == 12 || !bytes.Contains(content, all[n]) {
						return false
					}
					const frameAndHeader = 54
					start := bytes.Index(content, all[n])
					return !bytes.Contains(damaged, content[start-frameAndHeader:start+len(all[n])])
				})
				what := name + " " + damage
				publish(t, q, message(12, 10))
				brokertest.Equal(t, what+": messages", drain(t, q), want)
				brokertest.Equal(t, what+": disk", q.DiskStats(), diskqueue.DiskStats{Lost: int64(11 - len(want))})
				if len(want) < 11 && len(logged.Containing("lost")) == reports {
					t.Errorf("%s: the loss was not reported", what)
				}
				must(t, q.Close())
				q = open(t, dir, resilient)
				brokertest.Equal(t, what+": lost again", q.DiskStats().Lost, 0)
				brokertest.Equal(t, what+": backlog afterwards", backlog(t, q), 0)
				must(t, q.Close())
			}
		}
	}
}

func TestWithNoStateLeftMessagesAreRepeatedAndNotLost(t *testing.T) {
	testkit.CaptureErrors(t)
	files := stored(t, messages(5, 10))
	files["queue.db.state-a"], files["queue.db.state-b"] = []byte("junk"), nil
	brokertest.Equal(t, "messages", drain(t, open(t, files.Write(t), resilient)), brokertest.Count(5))
}

func TestAFlippedBitInTheMarkerIsNoNewerFormat(t *testing.T) {
	testkit.CaptureErrors(t)
	files := stored(t, messages(3, 10))
	files[broker.SpoolFile] = bytes.Replace(files[broker.SpoolFile], []byte("format2"), []byte("format3"), 1)
	dir := files.Write(t)
	brokertest.Equal(t, "before", formatByBolt(t, dir), "3")
	must(t, open(t, dir, resilient).Close())
	brokertest.Equal(t, "after", formatByBolt(t, dir), "2")
}

func TestAMessageCannotPoseAsARecord(t *testing.T) {
	testkit.CaptureErrors(t)
	var inner []byte
	for name, content := range stored(t, messages(9, 10)) {
		if strings.HasSuffix(name, ".seg") {
			inner = content
		}
	}
	outer := slices.Concat([]byte("the start of a message"), inner)
	files := stored(t, [][]byte{message(20, 1), message(21, 1), outer, message(23, 1)})
	files.Flip(t, []byte("the start of a message"))
	brokertest.Equal(t, "messages", drain(t, open(t, files.Write(t), resilient)), []int64{23})
}

func TestARemovedFolderIsMadeAgain(t *testing.T) {
	testkit.CaptureErrors(t)
	dir := filepath.Join(t.TempDir(), "spool")
	q := open(t, dir, resilient)
	publish(t, q, messages(3, 10)...)
	must(t, os.RemoveAll(dir))
	publish(t, q, message(3, 10))
	_, err := diskqueue.Open(t.Context(), filepath.Join(dir, broker.SpoolFile), resilient)
	wantError(t, err, "in use")
	must(t, q.Close())

	q = open(t, dir, resilient)
	brokertest.Equal(t, "messages", drain(t, q), []int64{3})
	brokertest.Equal(t, "lost", q.DiskStats().Lost, 3)
}

func TestTheBacklogOfAFolderThatBecameAFileCountsAsLost(t *testing.T) {
	testkit.CaptureErrors(t)
	dir := filepath.Join(t.TempDir(), "spool")
	q := open(t, dir, resilient)
	publish(t, q, messages(3, 10)...)
	must(t, os.RemoveAll(dir))
	must(t, os.WriteFile(dir, nil, 0o600))
	publish(t, q, message(3, 10))
	brokertest.Equal(t, "messages", drain(t, q), []int64{3})
	brokertest.Equal(t, "lost", q.DiskStats().Lost, 3)
}

func TestAFolderThatCannotBeReadForAWhileLosesNothing(t *testing.T) {
	testkit.CaptureErrors(t)
	for _, atStart := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			dir, disk := stored(t, messages(4, 10)).Write(t), new(disktest.Disk)
			disk.Forbidden.Store(atStart)
			q := open(t, dir, diskqueue.Options{Resilient: true, OpenFile: disk.Open})
			if disk.Forbidden.Store(true); !atStart {
				subscription, err := broker.DriverOf(q).Subscribe(t.Context(), "otlp", 0)
				must(t, err)
				_, err = subscription.Next(t.Context())
				wantError(t, err, "permission denied")
			}
			publish(t, q, message(4, 10))
			brokertest.Equal(t, "messages meanwhile", drain(t, q), []int64{4})
			publish(t, q, message(5, 10))
			wantError(t, errors.New(q.DiskStats().Error), "permission denied")

			disk.Forbidden.Store(false)
			time.Sleep(time.Minute)
			brokertest.Equal(t, "disk", q.DiskStats(), diskqueue.DiskStats{})
			must(t, q.Close())
			brokertest.Equal(t, "messages afterwards", drain(t, open(t, dir, resilient)), []int64{2, 3, 5})
		})
	}
}

func TestMemoryIsBoundedWhileTheDiskTakesNothing(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		dir, disk := t.TempDir(), new(disktest.Disk)
		q := open(t, dir, diskqueue.Options{Resilient: true, OpenFile: disk.Open})
		publish(t, q, message(100, 10))
		resume := disk.Stall()
		must(t, broker.DriverOf(q).AddDeadLetter(t.Context(), broker.DeadLetter{Data: make([]byte, 2<<20)}))
		start := time.Now()
		publish(t, q, messages(12, 3<<20)...)
		brokertest.Equal(t, "time waited once the stall is known", time.Since(start), 0)
		if stats := q.DiskStats(); stats.Pending != 10 || stats.PendingBytes > 32<<20 || stats.Error == "" {
			t.Errorf("got %+v, want the 10 messages that fit 32 MiB", stats)
		}
		brokertest.Equal(t, "dropped, with the dead letter", q.Stats().Dropped, 3)

		resume()
		synctest.Wait()
		brokertest.Equal(t, "disk", q.DiskStats(), diskqueue.DiskStats{})
		must(t, q.Close())
		q = open(t, dir, resilient)
		brokertest.Equal(t, "messages", drain(t, q), append([]int64{100}, brokertest.Count(12)[2:]...))
		brokertest.Equal(t, "lost", q.DiskStats().Lost, 0)
	})
}

func TestAPlainQueueRefusesWhatTheDiskDoesNotTakeAndStillDelivers(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		dir, disk := stored(t, messages(4, 5000)).Write(t), new(disktest.Disk)
		disk.Full.Store(true)
		q := open(t, dir, diskqueue.Options{OpenFile: disk.Open})
		refused := broker.Message{Data: message(99, 5000)}
		wantError(t, broker.DriverOf(q).Publish(t.Context(), 0, refused), "boltqueue: ", "no space left")
		brokertest.Equal(t, "messages", drain(t, q), []int64{2, 3})

		disk.Full.Store(false)
		resume := disk.Stall()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := broker.DriverOf(q).Publish(ctx, 0, refused); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the deadline", err)
		}
		resume()
		publish(t, q, message(4, 10))
		brokertest.Equal(t, "published", q.Stats().Published, 1)
		must(t, q.Close())
		brokertest.Equal(t, "messages", drain(t, open(t, dir, resilient)), []int64{4})
	})
}

func TestCostDoesNotOutliveAnOutage(t *testing.T) {
	dir, disk := t.TempDir(), new(disktest.Disk)
	q := open(t, dir, diskqueue.Options{OpenFile: disk.Open})
	written := func(do func()) int64 {
		before := disk.Written.Load()
		do()
		return disk.Written.Load() - before
	}
	export := func() {
		publish(t, q, message(0, 5000))
		drain(t, q)
	}
	export()
	before := written(export)
	publish(t, q, messages(100, 200_000)...)
	if draining := written(func() { drain(t, q) }); draining > 100*300 {
		t.Errorf("draining 100 messages wrote %d bytes", draining)
	}
	if after := written(export); after > before+100 || before > 6000 {
		t.Errorf("an export of 5000 bytes wrote %d before the outage, and %d after it", before, after)
	}
	publish(t, q, message(0, 0)) // it returns after the round of the last commit
	if size := disktest.ReadFolder(dir).Size(); size > 1<<20+16<<10 {
		t.Errorf("the drained folder has %d bytes", size)
	}
}
