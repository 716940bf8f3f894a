package boltqueue_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/boltqueue"
)

// The fixtures hold the same queue, each as the first version with its format wrote it.
// Users have such files: never regenerate them.

func TestAFileOfFormat1IsReadWhole(t *testing.T) {
	packed, err := gzip.NewReader(bytes.NewReader(read(t, "testdata/format1.db.gz")))
	must(t, err)
	content, err := io.ReadAll(packed)
	must(t, err)
	path := newPath(t)
	must(t, os.WriteFile(path, content, 0o600))
	migrated, err := boltqueue.Open(path)
	must(t, err)
	must(t, migrated.Close())
	checkFixture(t, path)
}

func TestAFolderOfFormat2IsReadWhole(t *testing.T) {
	files, err := zip.OpenReader("testdata/format2.zip")
	must(t, err)
	defer files.Close()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, files))
	checkFixture(t, filepath.Join(dir, "queue.db"))
}

func checkFixture(t *testing.T, path string) {
	q, err := boltqueue.Open(path)
	must(t, err)
	defer q.Close()
	ctx, driver := t.Context(), broker.DriverOf(q)
	at := func(second int) time.Time { return time.Date(2000, 1, 1, 0, 0, second, 0, time.UTC) }

	brokertest.Equal(t, "topic", driver.Topic(), "fixture")
	brokertest.Equal(t, "limit", q.Stats().MaxBytes, 1<<20)
	positions, err := queue.Positions(ctx, q)
	must(t, err)
	brokertest.Equal(t, "positions", positions, []queue.Position{
		{Subscriber: "ahead", Partition: 0, Committed: 2, Backlog: 3, Oldest: at(3)},
		{Subscriber: "behind", Partition: 0, Committed: 1, Backlog: 4, Oldest: at(2)},
		{Subscriber: "ahead", Partition: 1, Committed: 1},
		{Subscriber: "behind", Partition: 1, Backlog: 1, Oldest: at(4)},
	})

	type entry struct {
		Kind, Only string
		Sequence   uint64
		Published  time.Time
		Values     []int64
		Deletion   broker.Deletion
	}
	deletion := broker.Deletion{Start: at(1), End: at(4), Metrics: []string{"level"}, Attributes: map[string]string{"series": "0"}}
	for partition, want := range [][]entry{{
		{Kind: "metrics.v1", Sequence: 2, Published: at(2), Values: []int64{20, 21}},
		{Kind: "metrics.v1", Sequence: 3, Published: at(3), Values: []int64{30}}, // a large one
		{Kind: "delete.v1", Sequence: 4, Published: at(4), Deletion: deletion},
		{Kind: "metrics.v1", Only: "ahead", Sequence: 5, Published: at(5), Values: []int64{50}},
	}, {
		{Kind: "delete.v1", Sequence: 1, Published: at(4), Deletion: deletion},
	}} {
		subscription, err := driver.Subscribe(ctx, "behind", partition)
		must(t, err)
		for _, want := range want {
			d, err := subscription.Next(ctx)
			must(t, err)
			m := d.Message()
			got := entry{Kind: m.Kind, Only: m.Only, Sequence: m.Sequence, Published: m.Published}
			if m.Kind == broker.KindDelete {
				got.Deletion, err = broker.DecodeDeletion(m.Data)
				must(t, err)
			} else {
				got.Values = brokertest.Values(t, m.Data)
			}
			brokertest.Equal(t, "message", got, want)
			must(t, d.Commit(ctx))
			d.Release()
		}
	}

	var letters []queue.DeadLetter
	for letter, err := range queue.DeadLetters(ctx, q) {
		must(t, err)
		letters = append(letters, letter)
	}
	brokertest.Equal(t, "dead letters", letters, []queue.DeadLetter{{
		ID: 2, Time: at(5), Subscriber: "behind", Partition: 1, Cause: "undecodable", Reason: "not an OTLP request", Kind: "metrics.v1", Data: []byte("junk"),
	}})

	// The producer is still in the partition that it had.
	must(t, queue.Publish(ctx, q, "shop", brokertest.Request(t, 60)))
	positions, err = queue.Positions(ctx, q)
	must(t, err)
	brokertest.Equal(t, "backlog after a new message", positions[1].Backlog, 1)
}
