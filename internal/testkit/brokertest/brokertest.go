// Package brokertest is the contract suite of the durable queues, and the data that their tests share.
package brokertest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/otelmetrics/queue"
)

// Open opens one topic, the same at each call. A zero field of the shape is an option left out.
type Open func(broker.Shape, metric.MeterProvider) (queue.Queue, error)

// Run holds a queue to the contract. newTopic is called once for each test. scope is that of
// the queue's metrics, and ownMetrics are the prefixes of those that not every queue has.
func Run(t *testing.T, scope string, newTopic func(*testing.T) Open, ownMetrics ...string) {
	metrics := append([]string{"weir.queue.published", "weir.queue.dropped", "weir.queue.usage", "weir.queue.limit"}, ownMetrics...)
	for name, test := range contract {
		t.Run(name, func(t *testing.T) { test(&suite{T: t, scope: scope, metrics: metrics, opener: newTopic(t)}) })
	}
}

type suite struct {
	*testing.T
	scope   string
	metrics []string
	opener  Open
}

func (s *suite) open(shape broker.Shape, mp metric.MeterProvider) queue.Queue {
	s.Helper()
	q, err := s.opener(shape, mp)
	Must(s, err)
	s.Cleanup(func() { Must(s, q.Close()) })
	return q
}

func (s *suite) openOne() queue.Queue { return s.open(broker.Shape{Partitions: 1}, nil) }

func (s *suite) publish(q queue.Queue, values ...int64) {
	s.Helper()
	for _, value := range values {
		Must(s, queue.Publish(s.Context(), q, "shop", Request(s, value)))
	}
}

func (s *suite) subscribe(q queue.Queue, name string, partition int) broker.Subscription {
	s.Helper()
	subscription, err := broker.DriverOf(q).Subscribe(s.Context(), name, partition)
	Must(s, err)
	return subscription
}

func (s *suite) next(subscription broker.Subscription) broker.Delivery {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), 30*time.Second)
	defer cancel()
	d, err := subscription.Next(ctx)
	Must(s, err)
	s.Cleanup(d.Release)
	return d
}

// take reads and commits one message.
func (s *suite) take(subscription broker.Subscription) broker.Message {
	s.Helper()
	d := s.next(subscription)
	defer d.Release()
	Must(s, d.Commit(s.Context()))
	return d.Message()
}

// drain commits the subscriber's backlog, and returns its values.
func (s *suite) drain(q queue.Queue, name string, partition int) (values []int64) {
	s.Helper()
	subscription := s.subscribe(q, name, partition)
	for range s.position(q, name, partition).Backlog {
		values = append(values, Values(s, s.take(subscription).Data)...)
	}
	return values
}

func (s *suite) position(q queue.Queue, name string, partition int) queue.Position {
	s.Helper()
	positions, err := queue.Positions(s.Context(), q)
	Must(s, err)
	for _, p := range positions {
		if p.Subscriber == name && p.Partition == partition {
			return p
		}
	}
	s.Fatalf("%s has no position in partition %d: %v", name, partition, positions)
	return queue.Position{}
}

func (s *suite) deadLetters(q queue.Queue) (letters []queue.DeadLetter) {
	s.Helper()
	for letter, err := range queue.DeadLetters(s.Context(), q) {
		Must(s, err)
		letters = append(letters, letter)
	}
	return letters
}

func (s *suite) wantNothing(subscription broker.Subscription) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), 50*time.Millisecond)
	defer cancel()
	if d, err := subscription.Next(ctx); !errors.Is(err, context.DeadlineExceeded) {
		s.Fatalf("got %v and %v, want to wait", d, err)
	}
}

// Equal fails the test unless got is want. Empty and nil are the same.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
