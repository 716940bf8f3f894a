package durable_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/natsqueue"
)

// A node may refuse a pull because it has not yet heard of the consumer's leader. That
// cannot be arranged, so here the consumer is missing, which a client cannot tell from it.
func TestAPullThatNobodyAnswersIsRepeatedAndThenAnError(t *testing.T) {
	q := openTopic(t, connect(t, servers.StartNATS(t, "")), "metrics", natsqueue.WithPartitions(1))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	subscription, err := broker.DriverOf(q).Subscribe(ctx, "a", 0)
	must(t, err)
	must(t, queue.Forget(ctx, q, "a"))
	must(t, queue.Publish(ctx, q, "shop", brokertest.Request(t, 7)))

	briefly, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	if _, err := subscription.Next(briefly); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("at first got %v, want to wait", err)
	}
	if _, err := subscription.Next(ctx); !errors.Is(err, nats.ErrNoResponders) {
		t.Fatalf("in the end got %v, want no responders", err)
	}
	delivery, err := subscription.Next(ctx) // makes the consumer again
	must(t, err)
	defer delivery.Release()
	brokertest.Equal(t, "values", brokertest.Values(t, delivery.Message().Data), []int64{7})
}
