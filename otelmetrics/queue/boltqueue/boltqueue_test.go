package boltqueue_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/goleak"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/internal/diskqueue/disktest"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/boltqueue"
)

var must, wantError = brokertest.Must, brokertest.WantError

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "queue.db") }

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func TestContract(t *testing.T) {
	brokertest.Run(t, boltqueue.ScopeName, func(t *testing.T) brokertest.Open {
		path := newPath(t)
		return func(shape broker.Shape, mp metric.MeterProvider) (queue.Queue, error) {
			opts := []boltqueue.Option{boltqueue.WithMeterProvider(mp), nil}
			if shape.Partitions != 0 {
				opts = append(opts, boltqueue.WithPartitions(shape.Partitions))
			}
			if shape.MaxBytes != 0 {
				opts = append(opts, boltqueue.WithMaxBytes(shape.MaxBytes))
			}
			return boltqueue.Open(path, opts...)
		}
	}, "weir.queue.disk.")
}

func TestBadOptionsMakeNoFile(t *testing.T) {
	for want, opts := range map[string][]boltqueue.Option{
		"topic name":           {boltqueue.WithTopic("a.b")},
		"from 1 to 64":         {boltqueue.WithPartitions(0)},
		"at least 65536":       {boltqueue.WithMaxBytes(0)},
		"each of the 4 partit": {boltqueue.WithPartitions(4), boltqueue.WithMaxBytes(100_000)},
	} {
		path := newPath(t)
		_, err := boltqueue.Open(path, opts...)
		wantError(t, err, "boltqueue: ", want)
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s: a file was made", want)
		}
	}
	_, err := boltqueue.Open(t.TempDir())
	wantError(t, err, "not a regular file")
}

func TestAFileInUseIsRefusedPromptly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		q, err := boltqueue.Open(path, boltqueue.WithMaxBytes(math.MaxInt64))
		must(t, err)
		defer q.Close()
		start := time.Now()
		_, err = boltqueue.Open(path)
		wantError(t, err, path, "in use")
		if took := time.Since(start); took > time.Second {
			t.Errorf("took %v", took)
		}
		must(t, queue.Publish(t.Context(), q, "shop", brokertest.Request(t, 1)))
	})
}

// oldFile returns a file of format 1 with small and large messages, whose values are 0 to 11.
func oldFile(t *testing.T) []byte {
	var requests [][]byte
	for i := range 12 {
		rm := brokertest.Gauges("shop", "level", time.Unix(1, 0), []int{10, 900, 2000, 35_000}[i%4], int64(i))
		requests = append(requests, brokertest.Encode(t, rm))
	}
	return disktest.Format1(t, requests, 0)
}

func TestARefusedFileIsLeftUntouched(t *testing.T) {
	good := oldFile(t)
	for name, c := range map[string]struct {
		content []byte
		opt     boltqueue.Option
		want    string
	}{
		"newer": {want: "has format 3", content: disktest.WithFormat(t, good, "3")},
		"another program's": {want: "other contents", content: disktest.Edit(t, nil, func(tx *bolt.Tx) error {
			_, err := tx.CreateBucket([]byte("users"))
			return err
		})},
		"a message missing": {want: "damaged", content: disktest.Edit(t, good, func(tx *bolt.Tx) error {
			return tx.Bucket([]byte("partition.0")).Bucket([]byte("records")).Delete([]byte{0, 0, 0, 0, 0, 0, 0, 2})
		})},
		"short text":        {want: "damaged", content: []byte("hello")},
		"long text":         {want: "damaged", content: bytes.Repeat([]byte("hello"), 10_000)},
		"cut short":         {want: "damaged", content: good[:40<<10]},
		"a changed message": {want: "wrong checksum", content: bytes.ReplaceAll(good, []byte("level"), []byte("lever"))},
		"another topic":     {want: "holds the topic metrics", content: good, opt: boltqueue.WithTopic("other")},
	} {
		t.Run(name, func(t *testing.T) {
			files := disktest.Folder{"queue.db": c.content}
			dir := files.Write(t)
			for range 2 { // the first refusal leaves no lock
				_, err := boltqueue.Open(filepath.Join(dir, "queue.db"), c.opt)
				wantError(t, err, dir, c.want)
			}
			brokertest.Equal(t, "untouched", disktest.ReadFolder(dir).Equal(files), true)
		})
	}
}

func TestDamageToAnyPageOfFormat1IsRefusedOrHarmless(t *testing.T) {
	good, random := oldFile(t), rand.New(rand.NewPCG(1, 2))
	pageSize, refused := os.Getpagesize(), 0
	// The first two pages are bbolt's two roots: a bad one stands for an interrupted commit.
	for page := 2; page < len(bytes.TrimRight(good, "\x00"))/pageSize+1; page++ {
		content := bytes.Clone(good)
		for i := range 8 {
			content[page*pageSize+page%5*8+i] = byte(random.Uint32() & 0xff)
		}
		path := filepath.Join(disktest.Folder{"queue.db": content}.Write(t), "queue.db")
		q, err := boltqueue.Open(path)
		if err != nil {
			refused++
			wantError(t, err, "damaged")
			brokertest.Equal(t, "untouched", bytes.Equal(read(t, path), content), true)
			continue
		}
		subscription, err := broker.DriverOf(q).Subscribe(t.Context(), "otlp", 0)
		must(t, err)
		for i := range int64(12) {
			d, err := subscription.Next(t.Context())
			must(t, err)
			brokertest.Equal(t, "value", brokertest.Values(t, d.Message().Data), []int64{i})
			must(t, d.Commit(t.Context()))
			d.Release()
		}
		brokertest.Equal(t, "bytes once all is delivered", q.Stats().Bytes, 0)
		must(t, q.Close())
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func TestTheFilesStayNearTheLimit(t *testing.T) {
	const limit = 2 << 20
	path := newPath(t)
	q, err := boltqueue.Open(path, boltqueue.WithMaxBytes(limit))
	must(t, err)
	defer q.Close()
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		must(t, broker.DriverOf(q).Publish(t.Context(), 0, broker.Message{Kind: broker.KindMetrics, Data: make([]byte, random.IntN(100_000))}))
		if held := q.Stats().Bytes; held > limit {
			t.Fatalf("holds %d bytes", held)
		}
	}
	if size := disktest.ReadFolder(filepath.Dir(path)).Size(); size > limit+limit/8 {
		t.Errorf("the files have %d bytes after 10 MB went through a limit of %d", size, limit)
	}
}

func TestALowerLimitDropsAndCountsAtTheNextPublication(t *testing.T) {
	path := newPath(t)
	publish := func(limit int64, messages int) *boltqueue.Queue {
		q, err := boltqueue.Open(path, boltqueue.WithMaxBytes(limit))
		must(t, err)
		for range messages {
			must(t, broker.DriverOf(q).Publish(t.Context(), 0, broker.Message{Kind: broker.KindMetrics, Data: make([]byte, 3000)}))
		}
		must(t, q.Close())
		return q
	}
	publish(1<<20, 60)
	brokertest.Equal(t, "dropped on opening", publish(64<<10, 0).Stats().Dropped, 0)
	brokertest.Equal(t, "dropped of 61, where 21 fit", publish(64<<10, 1).Stats().Dropped, 40)
	publish(64<<10, 0) // the queue is still whole
}
