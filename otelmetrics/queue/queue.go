package queue

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/otlp"
)

// ErrClosed is wrapped by the errors of a queue or exporter that was closed.
var ErrClosed = broker.ErrClosed

// Queue is one ordered, durable topic, as opened by package boltqueue or
// natsqueue. It is safe for concurrent use, and not open to other implementations.
type Queue interface {
	// Stats does no I/O.
	Stats() Stats
	// Close ends this process's use of the topic. What it holds stays.
	Close() error

	broker.Holder
}

// Stats is a snapshot of a queue.
type Stats struct {
	// Published counts the messages that this process has stored since it opened the
	// queue, and Dropped those that it removed undelivered to make room, dead letters too.
	Published, Dropped int64
	// Bytes is what the topic holds, and MaxBytes what it may hold. Dead letters
	// are not included: they may take what Bytes leaves of MaxBytes, and another eighth.
	Bytes, MaxBytes int64
}

// Publish stores an OTLP ExportMetricsServiceRequest, given as protobuf, in the
// partition of the producer, which is any name. A request over the queue's
// message size is split. After an error, some of its parts may be stored.
func Publish(ctx context.Context, q Queue, producer string, request []byte) error {
	return describe(publish(ctx, broker.DriverOf(q), producer, request, otlp.Size{Bytes: otlp.MaxRequestBytes}))
}

func publish(ctx context.Context, d broker.Driver, producer string, request []byte, limit otlp.Size) error {
	if points, err := otlp.CountPoints(request); err != nil || points == 0 {
		return err
	}
	limit.Bytes = min(limit.Bytes, d.MaxMessageBytes())
	parts, tooLarge, err := otlp.SplitTo(request, limit)
	if err != nil {
		return err
	}
	partition := partitionOf(producer, d.Partitions())
	for _, part := range parts {
		if err := d.Publish(ctx, partition, broker.Message{Kind: broker.KindMetrics, Data: part}); err != nil {
			return err
		}
	}
	if tooLarge > 0 {
		return fmt.Errorf("%d data points were left out: each is over the message limit of %d bytes", tooLarge, limit.Bytes)
	}
	return nil
}

// partitionOf must never change: a producer's order would not survive its upgrade.
func partitionOf(producer string, partitions int) int {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(producer)) // never fails
	// The low bits of FNV depend only on the low bits of each byte.
	sum := hash.Sum32()
	return int(int64(sum^sum>>16) % int64(partitions))
}

// Position is how far one subscriber, which is a processor's writer, is in one partition.
type Position struct {
	Subscriber string
	Partition  int
	// Committed is the number of the last message that needs no more delivery. The first is 1.
	Committed uint64
	// Backlog counts the messages after it.
	Backlog uint64
	// Oldest is when the first of them was published, and zero with none.
	Oldest time.Time
}

// Positions returns the position of every subscriber, by partition and name.
func Positions(ctx context.Context, q Queue) ([]Position, error) {
	stored, err := broker.DriverOf(q).Positions(ctx)
	if err != nil {
		return nil, describe(err)
	}
	positions := make([]Position, len(stored))
	for i, p := range stored {
		positions[i] = Position(p)
	}
	return positions, nil
}

// Forget removes the positions of a writer that is gone for good. Until then
// the queue keeps messages for it, fills up, and counts them as dropped.
func Forget(ctx context.Context, q Queue, subscriber string) error {
	if err := broker.CheckName("subscriber", subscriber); err != nil {
		return describe(err)
	}
	err := broker.DriverOf(q).Forget(ctx, subscriber)
	if errors.Is(err, broker.ErrNoSubscriber) {
		return fmt.Errorf("queue: topic %s has no subscriber %s", broker.DriverOf(q).Topic(), subscriber)
	}
	return describe(err)
}

func describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("queue: %w", err)
}
