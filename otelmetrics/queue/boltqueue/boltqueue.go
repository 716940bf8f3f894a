package boltqueue

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/otelmetrics/internal/diskqueue"
	"github.com/weir/weir/otelmetrics/queue"
)

// ScopeName is the instrumentation scope of the queue's metrics.
const ScopeName = diskqueue.ScopeName

// Queue is a [queue.Queue] on a local disk.
type Queue struct {
	handle
	disk    *diskqueue.Queue
	closing sync.Once
}

type handle = broker.Handle

var _ queue.Queue = (*Queue)(nil)

// Open opens the queue at path, or makes it, in a folder that exists. It fails within
// two seconds if the queue is in use. What it refuses is left as it was.
func Open(path string, opts ...Option) (*Queue, error) {
	var c config
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&c)
		}
	}
	if path == "" {
		return nil, errors.New("boltqueue: the path is empty")
	}
	if c.err != nil {
		return nil, fmt.Errorf("boltqueue: %w", c.err)
	}
	disk, err := diskqueue.Open(context.Background(), path, diskqueue.Options{Config: c.Config, Topic: c.topic, Shape: c.shape})
	if err != nil {
		return nil, err
	}
	return &Queue{handle: disk.Handle, disk: disk}, nil
}

// Stats returns a snapshot.
func (q *Queue) Stats() queue.Stats { return q.disk.Stats() }

// Close frees the queue, after the disk write under way. It gives up on a disk
// that has not answered for five seconds. Closing again does nothing.
func (q *Queue) Close() (err error) {
	q.closing.Do(func() { err = q.disk.Close() }) // a second caller waits for the first
	return err
}
