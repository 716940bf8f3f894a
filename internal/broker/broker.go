// Package broker is the contract between the durable queues and what reads and
// writes them. It is private so that it can grow; package brokertest holds every
// implementation to it.
package broker

import (
	"context"
	"errors"
	"iter"
	"time"
)

// The kinds of message. They are stored, so a change of layout needs a new one.
const (
	KindMetrics = "metrics.v1" // an ExportMetricsServiceRequest, as protobuf
	KindDelete  = "delete.v1"  // a Deletion, as JSON
)

// Why a message became a dead letter, spelled as the value of error.type.
const (
	CauseUndecodable = "undecodable"
	CauseRejected    = "rejected"
)

// The errors that callers tell apart.
var (
	ErrClosed       = errors.New("the queue is closed")
	ErrNoDeadLetter = errors.New("no such dead letter")
	ErrNoSubscriber = errors.New("no such subscriber")
	ErrFull         = errors.New("the partition is full: replay once the writers have caught up")
)

// ErrDropped is what a queue reports when it has had to drop messages.
var ErrDropped = errors.New("the queue is full, and drops its oldest messages: see weir.queue.dropped")

// Message is one entry of a partition.
type Message struct {
	Kind string
	// Only names the one subscriber that a replayed message is for. Empty is all.
	Only string
	Data []byte

	// The queue sets these. Sequence counts from 1 in each partition.
	Sequence  uint64
	Published time.Time
}

// DeadLetter is a message that one subscriber gave up.
type DeadLetter struct {
	ID            uint64    // set by the queue
	Time          time.Time // set by the queue
	Subscriber    string
	Partition     int
	Cause, Reason string
	Kind          string
	Data          []byte
}

// Position is how far a subscriber is in a partition.
type Position struct {
	Subscriber string
	Partition  int
	// Committed is the sequence number up to which nothing is left to deliver.
	Committed uint64
	Backlog   uint64
	Oldest    time.Time // when the first of the backlog was published, or zero
}

// Stats has the fields of queue.Stats.
type Stats struct {
	Published, Dropped int64
	Bytes, MaxBytes    int64
}

// Driver is one topic. All its methods are safe for concurrent use.
type Driver interface {
	Topic() string
	Partitions() int
	// MaxMessageBytes is the most that should be in Message.Data.
	MaxMessageBytes() int

	// Publish returns nil once the message is stored. If the partition is full it drops the
	// oldest, but for a replayed message, which can wait, it returns ErrFull.
	Publish(ctx context.Context, partition int, m Message) error
	// Subscribe gives a new subscriber a position before the oldest message.
	// From then on a message stays until that subscriber too has committed it.
	Subscribe(ctx context.Context, subscriber string, partition int) (Subscription, error)
	// Forget removes a subscriber's positions.
	Forget(ctx context.Context, subscriber string) error
	// Positions is sorted by partition and subscriber.
	Positions(ctx context.Context) ([]Position, error)

	// AddDeadLetter keeps the dead letters within Shape.DeadLetterRoom by dropping the oldest.
	// They also give way to a backlog that grows, and no message is dropped for them.
	AddDeadLetter(ctx context.Context, letter DeadLetter) error
	// DeadLetters yields, oldest first, those from the ID on that exist when it starts.
	DeadLetters(ctx context.Context, from uint64) iter.Seq2[DeadLetter, error]
	RemoveDeadLetter(ctx context.Context, id uint64) error

	// Announce makes a processor known to other machines, where the queue has any, until stop is called.
	Announce(ctx context.Context, writers []string, status func() []byte) (stop func(), err error)
	// Announced returns the status of each processor that answers before ctx ends.
	Announced(ctx context.Context) ([][]byte, error)
}

// Holder is a queue as users have it. They cannot reach its driver.
type Holder interface{ held() Driver }

// Handle makes a [Holder] of the queue that embeds it.
type Handle struct{ driver Driver }

// NewHandle returns the handle of d.
func NewHandle(d Driver) Handle { return Handle{d} }

func (h Handle) held() Driver { return h.driver }

// DriverOf returns the driver of a queue.
func DriverOf(q Holder) Driver { return q.held() }

// Subscription reads one partition in order. Of all the subscriptions of one
// subscriber to it, one at a time holds a delivery.
type Subscription interface {
	// Next waits for the oldest message that is not committed.
	Next(ctx context.Context) (Delivery, error)
}

// Delivery is a message that is held until Release.
type Delivery interface {
	Message() Message
	// Behind is the number of later messages, as of the delivery.
	Behind() uint64
	// Held is false if the message was dropped, or may have gone to another subscription.
	Held(ctx context.Context) bool
	Commit(ctx context.Context) error
	// Release ends the delivery. Unless committed, the message is delivered again. It is idempotent.
	Release()
}
