package diskqueue_test

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/internal/diskqueue"
)

var must, wantError = brokertest.Must, brokertest.WantError

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var resilient = diskqueue.Options{Resilient: true}

func open(t testing.TB, dir string, o diskqueue.Options) *diskqueue.Queue {
	t.Helper()
	q, err := diskqueue.Open(context.Background(), filepath.Join(dir, broker.SpoolFile), o)
	must(t, err)
	t.Cleanup(func() { must(t, q.Close()) })
	return q
}

// message returns data of about that size, which drain turns back into n.
func message(n int64, size int) []byte {
	return fmt.Appendf(nil, "message %d %s end of %d.", n, bytes.Repeat([]byte{'x'}, size), n)
}

func messages(n int, sizes ...int) (all [][]byte) {
	for i := range n {
		all = append(all, message(int64(i), sizes[i%len(sizes)]))
	}
	return all
}

func publish(t testing.TB, q *diskqueue.Queue, all ...[]byte) {
	t.Helper()
	for _, data := range all {
		must(t, broker.DriverOf(q).Publish(context.Background(), 0, broker.Message{Kind: broker.KindMetrics, Data: data}))
	}
}

func backlog(t testing.TB, q *diskqueue.Queue) uint64 {
	t.Helper()
	positions, err := broker.DriverOf(q).Positions(context.Background())
	must(t, err)
	for _, p := range positions {
		if p.Subscriber == "otlp" {
			return p.Backlog
		}
	}
	t.Fatal("the writer has no position")
	return 0
}

// drain commits the backlog of the spool's writer, whose last message must be sound, and returns the messages' numbers.
func drain(t testing.TB, q *diskqueue.Queue) (numbers []int64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	subscription, err := broker.DriverOf(q).Subscribe(ctx, "otlp", 0)
	must(t, err)
	for backlog(t, q) > 0 {
		d, err := subscription.Next(ctx)
		must(t, err)
		var n int64
		_, err = fmt.Sscanf(string(d.Message().Data), "message %d", &n)
		must(t, err)
		must(t, d.Commit(ctx))
		d.Release()
		numbers = append(numbers, n)
	}
	return numbers
}
