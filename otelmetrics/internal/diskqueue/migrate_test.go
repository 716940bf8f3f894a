package diskqueue_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/internal/diskqueue"
	"github.com/weir/weir/otelmetrics/internal/diskqueue/disktest"
)

var mixedSizes = []int{10, 900, 2000, 35_000}

// formatByBolt reads the format number as the first release does.
func formatByBolt(t *testing.T, dir string) (format string) {
	t.Helper()
	db, err := bolt.Open(filepath.Join(dir, broker.SpoolFile), 0o600, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	must(t, err)
	defer db.Close()
	must(t, db.View(func(tx *bolt.Tx) error {
		format = string(tx.Bucket([]byte("weir")).Get([]byte("format")))
		return nil
	}))
	return format
}

func TestAMigrationCanBeKilledAtAnyStep(t *testing.T) {
	testkit.CaptureErrors(t)
	all := messages(16, mixedSizes...)
	sound := disktest.Format1(t, all, 3)
	damaged := disktest.Folder{broker.SpoolFile: sound}
	damaged.Flip(t, all[6])
	for name, c := range map[string]struct {
		file []byte
		want []int64
	}{
		"sound":   {sound, brokertest.Count(16)[3:]},
		"damaged": {damaged[broker.SpoolFile], slices.Delete(brokertest.Count(16), 6, 7)[3:]},
	} {
		t.Run(name, func(t *testing.T) {
			// What a kill leaves is the folder as it is before some change.
			dir := disktest.Folder{broker.SpoolFile: c.file}.Write(t)
			var steps []disktest.Folder
			disk := &disktest.Disk{BeforeChange: func() { steps = append(steps, disktest.ReadFolder(dir)) }}
			o := diskqueue.Options{Resilient: true, Shape: broker.Shape{MaxBytes: 1 << 20}}
			watched := o
			watched.OpenFile = disk.Open
			must(t, open(t, dir, watched).Close())
			if len(steps) < 10 {
				t.Fatalf("only %d steps", len(steps))
			}
			for _, left := range steps {
				dir := left.Write(t)
				if !bytes.Equal(left[broker.SpoolFile], c.file) {
					brokertest.Equal(t, "the format once the old file has changed", formatByBolt(t, dir), "2")
				}
				must(t, open(t, dir, o).Close())
				brokertest.Equal(t, "the format afterwards", formatByBolt(t, dir), "2")
				q := open(t, dir, o)
				brokertest.Equal(t, "messages", drain(t, q), c.want)
				must(t, q.Close())
				brokertest.Equal(t, "set aside", bytes.Equal(disktest.ReadFolder(dir)["queue.db.damaged"], c.file), name != "sound")
			}
		})
	}
}

func TestWithNoRoomToMigrateTheOldFileIsDeliveredAsItIs(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		old := disktest.Format1(t, messages(8, mixedSizes...), 2)
		dir, disk := disktest.Folder{broker.SpoolFile: old}.Write(t), new(disktest.Disk)
		disk.Full.Store(true)
		q := open(t, dir, diskqueue.Options{Resilient: true, OpenFile: disk.Open})
		publish(t, q, message(8, 10))
		brokertest.Equal(t, "untouched", bytes.Equal(disktest.ReadFolder(dir)[broker.SpoolFile], old), true)
		brokertest.Equal(t, "messages", drain(t, q), brokertest.Count(9)[2:])
		brokertest.Equal(t, "the size of the drained file", len(disktest.ReadFolder(dir)[broker.SpoolFile]), 4096)

		publish(t, q, message(9, 10))
		disk.Full.Store(false)
		time.Sleep(time.Minute)
		brokertest.Equal(t, "disk", q.DiskStats(), diskqueue.DiskStats{})
		must(t, q.Close())
		brokertest.Equal(t, "format", formatByBolt(t, dir), "2")
		brokertest.Equal(t, "messages", drain(t, open(t, dir, resilient)), []int64{9})
	})
}

func TestAnOldFileBesideSegmentsComesAfterThem(t *testing.T) {
	dir := t.TempDir()
	q := open(t, dir, resilient)
	publish(t, q, message(100, 10), message(101, 10))
	must(t, q.Close())
	must(t, os.WriteFile(filepath.Join(dir, broker.SpoolFile), disktest.Format1(t, messages(4, 10), 2), 0o600))
	must(t, open(t, dir, resilient).Close())
	brokertest.Equal(t, "messages", drain(t, open(t, dir, resilient)), []int64{100, 101, 2, 3})
}

func TestALookMigratesNothing(t *testing.T) {
	old := disktest.Folder{broker.SpoolFile: disktest.Format1(t, messages(4, 10), 1)}
	dir := old.Write(t)
	q := open(t, dir, diskqueue.Options{ReadOnly: true})
	brokertest.Equal(t, "backlog", backlog(t, q), 3)
	wantError(t, broker.DriverOf(q).Forget(t.Context(), "otlp"), "reading only")
	must(t, q.Close())
	brokertest.Equal(t, "untouched", disktest.ReadFolder(dir).Equal(old), true)
}

func TestTheLockExcludesAReleaseThatStoresFormat1(t *testing.T) {
	dir := disktest.Folder{broker.SpoolFile: disktest.Format1(t, messages(2, 10), 0)}.Write(t)
	path := filepath.Join(dir, broker.SpoolFile)
	db, err := bolt.Open(path, 0o600, nil)
	must(t, err)
	_, err = diskqueue.Open(t.Context(), path, resilient)
	wantError(t, err, "in use")
	must(t, db.Close())

	open(t, dir, resilient)
	_, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Millisecond})
	wantError(t, err, "timeout")
}

func TestAnOldFileThatLacksRecordsIsSetAsideWhole(t *testing.T) {
	logged := testkit.CaptureErrors(t)
	const committed = 5
	all, pageSize := messages(24, mixedSizes...), os.Getpagesize()
	good := disktest.Format1(t, all, committed)
	// The first two pages are bbolt's meta pages, of which it needs one.
	for page := 2; page <= len(bytes.TrimRight(good, "\x00"))/pageSize; page++ {
		start := page * pageSize
		if good[start] == 'x' && page%8 != 0 {
			continue // the inner pages of large records are all alike
		}
		zeroed := bytes.Clone(good)
		clear(zeroed[start : start+pageSize])
		for damage, file := range map[string][]byte{"zeroed": zeroed, "cut": good[:start+100]} {
			dir := disktest.Folder{broker.SpoolFile: file}.Write(t)
			q := open(t, dir, resilient)
			got := drain(t, q)
			must(t, q.Close())
			if !slices.IsSorted(got) {
				t.Errorf("page %d %s: delivered %v", page, damage, got)
			}
			setAside := bytes.Equal(disktest.ReadFolder(dir)["queue.db.damaged"], file) && len(logged.Containing(dir)) > 0
			if !setAside && !slices.Equal(got, brokertest.Count(len(all))[committed:]) {
				t.Errorf("page %d %s: delivered %v, and the file is not set aside and reported", page, damage, got)
			}
		}
	}
}
