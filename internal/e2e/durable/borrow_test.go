package durable_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/processor"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/natsqueue"
)

const (
	topicBytes = 1 << 20
	ownBytes   = topicBytes / 8
	// About 13 such messages fit into the dead letters' own room, and 103 into the partitions.
	messageBytes = 10_000
)

func addDeadLetters(t *testing.T, q queue.Queue, n byte) {
	t.Helper()
	for i := range n {
		must(t, broker.DriverOf(q).AddDeadLetter(t.Context(), broker.DeadLetter{Subscriber: "a", Kind: broker.KindMetrics, Data: bytes.Repeat([]byte{i}, messageBytes)}))
	}
}

func TestARefusedBacklogIsKeptWholeAndItsRoomIsReturned(t *testing.T) {
	t.Parallel()
	conn, r := connect(t, clusterOfThree(t)...), new(recorder)
	q := openTopic(t, conn, "metrics", natsqueue.WithPartitions(2), natsqueue.WithMaxBytes(topicBytes))
	for i := range int64(100) {
		data := brokertest.Encode(t, brokertest.Gauges("shop", "level", time.Now(), messageBytes, i))
		must(t, broker.DriverOf(q).Publish(t.Context(), int(i%2), broker.Message{Kind: broker.KindMetrics, Data: data}))
	}
	refusing := manage(t, q, r.writer(t, func() error { return processor.Permanent(errors.New("too old")) }))
	must(t, refusing.Flush(t.Context()))
	must(t, refusing.Shutdown(t.Context()))
	brokertest.Equal(t, "dead letters and drops", []int64{int64(len(deadLetters(t, q))), q.Stats().Dropped}, []int64{100, 0})

	// A new size is no reason to drop them.
	brokertest.Equal(t, "dead letters", len(deadLetters(t, openTopic(t, conn, "metrics", natsqueue.WithMaxBytes(2*topicBytes)))), 100)
	manage(t, q, r.writer(t, nil))
	for _, letter := range deadLetters(t, q) {
		must(t, queue.Replay(t.Context(), q, letter.ID))
	}
	r.waitFor(t, brokertest.Count(100)...)
	servers.Eventually(t, time.Minute, func() error {
		if limit := streamInfo(t, conn, "WEIR_metrics_dead").Config.MaxBytes; limit != 2*ownBytes {
			return fmt.Errorf("%d bytes are still reserved for dead letters", limit)
		}
		return nil
	})
}

func TestDeadLettersMakeWayForWhatAnyClientPublishes(t *testing.T) {
	t.Parallel()
	conn := connect(t, servers.StartNATS(t, ""))
	q := openTopic(t, conn, "metrics", natsqueue.WithPartitions(2), natsqueue.WithMaxBytes(topicBytes))
	addDeadLetters(t, q, 100)
	for i := range 100 {
		_, err := jetStream(t, conn).Publish(t.Context(), fmt.Sprint("weir.metrics.", i%2), make([]byte, messageBytes))
		must(t, err)
	}
	servers.Eventually(t, time.Minute, func() error {
		if held := streamInfo(t, conn, "WEIR_metrics_dead").State; held.Bytes > ownBytes+topicBytes-100*messageBytes || held.Msgs+uint64(q.Stats().Dropped) != 100 { //nolint:gosec // A count.
			return fmt.Errorf("%d dead letters take %d bytes, and %d were dropped", held.Msgs, held.Bytes, q.Stats().Dropped)
		}
		return nil
	})
	letters := deadLetters(t, q)
	if len(letters) < 15 || int(letters[0].Data[0]) != 100-len(letters) {
		t.Errorf("%d dead letters are left, from number %d on, want the newest 15 or more", len(letters), letters[0].Data[0])
	}
}

func TestDeadLettersKeepToTheirOwnRoomIfNATSHasNoMore(t *testing.T) {
	reported := testkit.CaptureErrors(t)
	q := openTopic(t, connect(t, servers.StartNATS(t, limitedAccount("max_file: 1500KB"))), "metrics", natsqueue.WithMaxBytes(topicBytes))
	addDeadLetters(t, q, 20)
	brokertest.Equal(t, "dead letters and drops", []int64{int64(len(deadLetters(t, q))), q.Stats().Dropped}, []int64{12, 8})
	waitReported(t, reported, "dead letters are kept to 131072 bytes")
}

func TestALimitThatAnOperatorGaveTheDeadLettersStays(t *testing.T) {
	t.Parallel()
	conn := connect(t, servers.StartNATS(t, ""))
	q := openTopic(t, conn, "metrics", natsqueue.WithMaxBytes(topicBytes))
	config := streamInfo(t, conn, "WEIR_metrics_dead").Config
	config.MaxBytes = 4 * topicBytes
	_, err := jetStream(t, conn).UpdateStream(t.Context(), config)
	must(t, err)
	addDeadLetters(t, q, 200)
	brokertest.Equal(t, "dead letters", len(deadLetters(t, openTopic(t, conn, "metrics"))), 200)
	brokertest.Equal(t, "limit", streamInfo(t, conn, "WEIR_metrics_dead").Config.MaxBytes, config.MaxBytes)
}
