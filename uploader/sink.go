package uploader

import (
	"context"
	"encoding/binary"
	"iter"
)

// Sink stores batches.
type Sink interface {
	// Put stores the batch under its ID, replacing what is there, and returns
	// nil once it is durable. It is called from several goroutines at once, and
	// should return when the context ends. It must not change the batch's
	// bytes, or keep them after it returns. An error is retried unless it is
	// [Permanent], and a panic counts as such.
	Put(context.Context, Batch) error
}

// Discarder is a [Sink] that can remove a batch. It is asked to when a batch
// that it stored is reported as failed all the same: the call to Put outlived
// its timeout, or an earlier batch was given up under [WithOrdered]. That may
// be after Close. A discard that fails is logged and not repeated.
type Discarder interface {
	Sink
	// Discard removes the batch. One that is absent is not an error.
	Discard(ctx context.Context, batchID string) error
}

// SinkFunc makes a [Sink] of a function.
type SinkFunc func(context.Context, Batch) error

// Put calls f.
func (f SinkFunc) Put(ctx context.Context, b Batch) error { return f(ctx, b) }

// Batch is what a [Sink] is given on one attempt.
type Batch struct {
	// ID is the same on every attempt. It is the partition and a slash, if there
	// is a partition, then a version 7 UUID, and then the suffix of [WithIDSuffix].
	// A partition's IDs sort as strings in the order of submission. Between
	// processes, that holds as far as their clocks agree.
	ID string
	// Partition is the one that its items were submitted to. It is empty for [Uploader.Submit].
	Partition string
	// Attempt starts at 1.
	Attempt int
	// Data is the items end to end, with nothing between them.
	Data []byte

	lengths []byte // one uvarint for each item
}

// Items ranges over the items, which are parts of Data. A Batch that no
// [Uploader] made has Data as its only item.
func (b Batch) Items() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if b.lengths == nil {
			yield(b.Data)
			return
		}
		for data, lengths := b.Data, b.lengths; len(lengths) > 0; {
			n, width := binary.Uvarint(lengths)
			if !yield(data[:n:n]) {
				return
			}
			data, lengths = data[n:], lengths[width:]
		}
	}
}
