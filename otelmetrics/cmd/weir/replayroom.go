package main

import (
	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/otelmetrics/queue"
)

// replayRoom keeps a replay of all dead letters from overflowing a partition, which they can outgrow.
type replayRoom struct {
	queue    queue.Queue
	shape    broker.Shape
	sizes    map[uint64]int64 // of the letters, by ID
	replayed int64
}

func newReplayRoom(q queue.Queue) *replayRoom {
	shape := broker.Shape{Partitions: broker.DriverOf(q).Partitions(), MaxBytes: q.Stats().MaxBytes}
	return &replayRoom{queue: q, shape: shape, sizes: map[uint64]int64{}}
}

// take reports whether the letter may be replayed. A short replay always may, and drops the oldest messages if it must.
func (r *replayRoom) take(id uint64) bool {
	r.replayed += r.sizes[id]
	// A queue tells only the size of all its partitions together, which may all be in the letter's.
	return r.replayed <= r.shape.DeadLetterBytes() || r.queue.Stats().Bytes+r.sizes[id]+broker.Envelope <= r.shape.PartitionBytes()
}
