package queue

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/weir/weir/internal/broker"
)

// DeadLetter is a message that one writer gave up.
type DeadLetter struct {
	// ID rises, and is never used again.
	ID uint64
	// Time is when it was given up.
	Time time.Time
	// Subscriber is the writer's name.
	Subscriber string
	Partition  int
	// Cause is "undecodable" or "rejected", and Reason the error's text.
	Cause, Reason string
	// Kind is "metrics.v1" if Data is an OTLP request, and "delete.v1" if it is a deletion in JSON.
	Kind string
	Data []byte
}

// DeadLetters yields the dead letters that exist when it starts, oldest first,
// and holds one in memory at a time. An error is the last thing it yields. The
// loop may call [Replay] and [Discard].
func DeadLetters(ctx context.Context, q Queue) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		for letter, err := range broker.DriverOf(q).DeadLetters(ctx, 1) {
			if !yield(DeadLetter(letter), describe(err)) {
				return
			}
		}
	}
}

// Replay moves a dead letter to the end of its partition, for the writer that
// gave it up and no other. If that writer was forgotten, or the partition is full, the
// letter stays and Replay fails. Dead letters can add up to more than a partition
// holds, so a long replay may have to wait for the writer to catch up.
func Replay(ctx context.Context, q Queue, id uint64) error {
	d := broker.DriverOf(q)
	for letter, err := range d.DeadLetters(ctx, id) {
		if err != nil {
			return describe(err)
		}
		if letter.ID != id {
			break
		}
		if err := checkSubscribed(ctx, d, letter); err != nil {
			return describe(err)
		}
		// In this order a failure between the two can only repeat the message.
		if err := d.Publish(ctx, letter.Partition, broker.Message{Kind: letter.Kind, Only: letter.Subscriber, Data: letter.Data}); err != nil {
			return describe(err)
		}
		// In a full queue, the letter may have given way to the backlog meanwhile.
		if err := Discard(ctx, q, id); !errors.Is(err, broker.ErrNoDeadLetter) {
			return err
		}
		return nil
	}
	return fmt.Errorf("queue: dead letter %d: %w", id, broker.ErrNoDeadLetter)
}

// checkSubscribed refuses a letter that every remaining writer would skip, and so lose.
func checkSubscribed(ctx context.Context, d broker.Driver, letter broker.DeadLetter) error {
	positions, err := d.Positions(ctx)
	if err != nil || slices.ContainsFunc(positions, func(p broker.Position) bool {
		return p.Subscriber == letter.Subscriber && p.Partition == letter.Partition
	}) {
		return err
	}
	return fmt.Errorf("dead letter %d is for writer %s, which no longer reads the topic: start a writer of that name first, or discard the letter",
		letter.ID, letter.Subscriber)
}

// Discard removes a dead letter for good.
func Discard(ctx context.Context, q Queue, id uint64) error {
	if err := broker.DriverOf(q).RemoveDeadLetter(ctx, id); err != nil {
		return fmt.Errorf("queue: dead letter %d: %w", id, err)
	}
	return nil
}
