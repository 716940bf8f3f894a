package main

import (
	"testing"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/boltqueue"
)

func TestAReplayOfMoreThanThePartitionHoldsLosesNothing(t *testing.T) {
	inEmptyFolder(t)
	var delivered []int64
	deliver := func(before func(queue.Queue)) {
		q, err := boltqueue.Open("q", boltqueue.WithMaxBytes(64<<10))
		brokertest.Must(t, err)
		defer q.Close()
		subscription, err := broker.DriverOf(q).Subscribe(t.Context(), "a", 0)
		brokertest.Must(t, err)
		for before(q); q.Stats().Bytes > 0; {
			d, err := subscription.Next(t.Context())
			brokertest.Must(t, err)
			delivered = append(delivered, int64(d.Message().Data[0]))
			brokertest.Must(t, d.Commit(t.Context()))
			d.Release()
		}
	}
	const letters = 18 // of 4 kB, which is all that the dead letters can hold
	deliver(func(q queue.Queue) {
		for i := range byte(letters) {
			data := append([]byte{i}, make([]byte, 4000)...)
			brokertest.Must(t, broker.DriverOf(q).AddDeadLetter(t.Context(), broker.DeadLetter{Subscriber: "a", Kind: broker.KindMetrics, Data: data}))
		}
	})
	weir(t, 1, "dead-letters replay -all -file q", "after 16 of 18", "once the writers have caught up")
	deliver(func(queue.Queue) {})
	weir(t, 0, "dead-letters replay -all -file q", "Replayed 2.")
	deliver(func(queue.Queue) {})
	brokertest.Equal(t, "delivered", delivered, brokertest.Count(letters))
}
