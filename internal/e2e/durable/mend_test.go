package durable_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/natsqueue"
)

func jetStream(t testing.TB, conn *nats.Conn) jetstream.JetStream {
	t.Helper()
	js, err := jetstream.New(conn)
	must(t, err)
	return js
}

func streamInfo(t testing.TB, conn *nats.Conn, name string) *jetstream.StreamInfo {
	t.Helper()
	s, err := jetStream(t, conn).Stream(t.Context(), name)
	must(t, err)
	return s.CachedInfo()
}

func publishTo(t testing.TB, q queue.Queue, partition int, value int64) {
	t.Helper()
	must(t, broker.DriverOf(q).Publish(t.Context(), partition, broker.Message{Kind: broker.KindMetrics, Data: brokertest.Request(t, value)}))
}

func (r *recorder) waitFor(t *testing.T, want ...int64) {
	t.Helper()
	servers.Eventually(t, time.Minute, func() error {
		if got := slices.Sorted(slices.Values(r.all())); !slices.Equal(slices.Compact(got), want) {
			return fmt.Errorf("%v were written, want %v", got, want)
		}
		return nil
	})
}

func waitReported(t *testing.T, reported *testkit.Errors, text string) {
	t.Helper()
	servers.Eventually(t, time.Minute, func() error {
		if len(reported.Containing(text)) == 0 {
			return fmt.Errorf("%q is not among the reports %q", text, reported.Containing(""))
		}
		return nil
	})
}

func TestATopicIsMadeAgainWhenNATSReturnsEmpty(t *testing.T) {
	for name, start := range map[string]func(*testing.T) []*servers.NATS{"one server": oneServer, "NATS 2.9": oldServer, "cluster": clusterOfThree} {
		t.Run(name, func(t *testing.T) {
			nodes, reported, r := start(t), testkit.CaptureErrors(t), new(recorder)
			conn := connect(t, nodes...)
			reader := openTopic(t, conn, "metrics", natsqueue.WithPartitions(2), natsqueue.WithMaxBytes(1<<20))
			publisher, manager := openTopic(t, connect(t, nodes...), "metrics"), manage(t, reader, r.writer(t, nil))
			for value := range int64(3) {
				publishTo(t, publisher, 0, value)
			}
			must(t, manager.Flush(t.Context()))

			for _, n := range nodes {
				n.LoseStore()
			}
			for _, n := range nodes {
				n.Restart()
			}
			publishTo(t, publisher, 0, 3)
			publishTo(t, publisher, 1, 4)
			r.waitFor(t, 0, 1, 2, 3, 4)
			waitReported(t, reported, "NATS no longer had WEIR_metrics_dead")
			waitDrained(t, reader)
			config := streamInfo(t, conn, "WEIR_metrics_1").Config
			brokertest.Equal(t, "size and replicas", []int64{config.MaxBytes, int64(config.Replicas)}, []int64{1 << 19, int64(len(nodes))})
		})
	}
}

func TestADeletedStreamIsMadeAgain(t *testing.T) {
	conn := connect(t, servers.StartNATS(t, ""))
	for _, part := range []string{"0", "1", "dead"} {
		for _, when := range []string{"open", "closed"} {
			t.Run(part+" while the topic is "+when, func(t *testing.T) {
				topic, reported, r := when+part, testkit.CaptureErrors(t), new(recorder)
				q := openTopic(t, conn, topic, natsqueue.WithPartitions(2), natsqueue.WithMaxBytes(1<<20))
				publishTo(t, q, 0, 0)
				publishTo(t, q, 1, 1)
				if when == "closed" {
					must(t, q.Close())
				}
				must(t, jetStream(t, conn).DeleteStream(t.Context(), "WEIR_"+topic+"_"+part))
				if when == "closed" {
					q = openTopic(t, conn, topic, natsqueue.WithoutCreate())
				}

				publishTo(t, q, 0, 2)
				publishTo(t, q, 1, 3)
				must(t, broker.DriverOf(q).AddDeadLetter(t.Context(), broker.DeadLetter{Subscriber: "a", Kind: broker.KindMetrics}))
				manage(t, q, r.writer(t, nil))
				r.waitFor(t, map[string][]int64{"0": {1, 2, 3}, "1": {0, 2, 3}, "dead": {0, 1, 2, 3}}[part]...)
				brokertest.Equal(t, "dead letters", len(deadLetters(t, q)), 1)
				brokertest.Equal(t, "size", q.Stats().MaxBytes, 1<<20)
				waitReported(t, reported, "NATS no longer had WEIR_"+topic+"_"+part+": made again")
			})
		}
	}
}

func TestAWriterThatIsAwayMissesNothingAfterItsStreamIsMadeAgain(t *testing.T) {
	t.Parallel()
	conn := connect(t, servers.StartNATS(t, ""))
	// With one partition the writer is remembered. With two it is found on the other.
	for _, partitions := range []int{1, 2} {
		topic, r := fmt.Sprint("topic", partitions), new(recorder)
		q := openTopic(t, conn, topic, natsqueue.WithPartitions(partitions))
		for n := range partitions {
			_, err := broker.DriverOf(q).Subscribe(t.Context(), "away", n)
			must(t, err)
		}
		manage(t, q, r.writer(t, nil))
		publishTo(t, q, 0, 1)
		servers.Eventually(t, time.Minute, func() error {
			if q.Stats().Bytes == 0 {
				return errors.New("the queue has not looked at the topic yet")
			}
			return nil
		})
		r.waitFor(t, 1)

		must(t, jetStream(t, conn).DeleteStream(t.Context(), "WEIR_"+topic+"_0"))
		publishTo(t, q, 0, 2)
		r.waitFor(t, 1, 2)
		servers.Eventually(t, time.Minute, func() error {
			positions, err := queue.Positions(t.Context(), q)
			if !slices.ContainsFunc(positions, func(p queue.Position) bool { return p.Subscriber == "away" && p.Partition == 0 && p.Backlog == 1 }) {
				return errors.Join(err, fmt.Errorf("the message does not wait for the other writer: %+v", positions))
			}
			return nil
		})
	}
}

func TestAMessageOfALostStreamIsNotTakenForOneOfTheNew(t *testing.T) {
	t.Parallel()
	conn := connect(t, servers.StartNATS(t, ""))
	q := openTopic(t, conn, "metrics", natsqueue.WithPartitions(1))
	first := func() broker.Delivery {
		publishTo(t, q, 0, 1)
		subscription, err := broker.DriverOf(q).Subscribe(t.Context(), "a", 0)
		must(t, err)
		d, err := subscription.Next(t.Context())
		must(t, err)
		t.Cleanup(d.Release)
		return d
	}
	old := first()
	time.Sleep(500 * time.Millisecond) // longer than clocks may differ
	must(t, jetStream(t, conn).DeleteStream(t.Context(), "WEIR_metrics_0"))
	current := first()
	brokertest.Equal(t, "sequence", old.Message().Sequence, current.Message().Sequence)
	brokertest.Equal(t, "held", []bool{old.Held(t.Context()), current.Held(t.Context())}, []bool{false, true})
}

func TestATopicThatCannotBeMendedSaysWhy(t *testing.T) {
	conn := connect(t, servers.StartNATS(t, ""))
	js := jetStream(t, conn)
	wantFailure := func(q queue.Queue, reported *testkit.Errors, partition int, text string) {
		t.Helper()
		servers.Eventually(t, time.Minute, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if err := broker.DriverOf(q).Publish(ctx, partition, broker.Message{Kind: broker.KindMetrics}); !strings.Contains(fmt.Sprint(err), text) {
				return fmt.Errorf("got %w, want %q", err, text)
			}
			return nil
		})
		waitReported(t, reported, text)
	}
	reported := testkit.CaptureErrors(t)
	must(t, openTopic(t, conn, "metrics", natsqueue.WithPartitions(2)).Close())
	tool := openTopic(t, conn, "metrics", natsqueue.WithoutCreate())
	for _, part := range []string{"0", "1", "dead"} {
		must(t, js.DeleteStream(t.Context(), "WEIR_metrics_"+part))
	}
	wantFailure(tool, reported, 0, "it no longer exists")

	openTopic(t, conn, "metrics", natsqueue.WithPartitions(1))
	wantFailure(tool, reported, 1, "made again with 1 partitions, and this process opened it with 2: restart")
}
