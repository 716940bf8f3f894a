package diskqueue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/component"
)

const (
	// maxPendingBytes bounds the memory of the records that the disk did not take.
	maxPendingBytes = 32 << 20
	// pendingOverhead is about what such a record takes in memory beside its frame.
	pendingOverhead = 32
)

// add stores a record in a partition or among the dead letters. If the disk does not
// take it, a resilient queue keeps it in memory, and any other returns the error.
func (q *Queue) add(ctx context.Context, partition int, h header, data []byte) error {
	r := &record{frame: frame{time: time.Now().UnixNano(), body: appendBody(nil, h, data)}, awaited: true}
	if r.size() > maxFileBytes {
		return q.describe(fmt.Errorf("a message of %d bytes is too large", len(data)))
	}
	defer q.reportDropsSince(q.Stats().Dropped)
	round, err := q.change(func() error {
		l, replayed := logOf(q.logs, partition), partition != deadLetters && h.Subscriber != ""
		if replayed && l.bytes+r.size() > q.settings.Shape().PartitionBytes() {
			return broker.ErrFull
		}
		if l.addPending(r); !replayed { // a replayed message takes the room of its dead letter
			q.makeRoom(partition)
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = q.awaitChange(ctx, round)

	q.mu.Lock()
	defer q.mu.Unlock()
	r.awaited = false
	q.notify()
	l := logOf(q.logs, partition)
	if e, _ := l.get(r.sequence); e.record == r && (!q.options.Resilient || q.closed) {
		l.remove(r.sequence, r.sequence)
		return q.describe(cmp.Or(err, broker.ErrClosed))
	}
	if partition != deadLetters {
		q.published++
	}
	q.boundMemory()
	return nil
}

func (q *Queue) reportDropsSince(dropped int64) {
	if q.Stats().Dropped > dropped {
		q.report(&q.damageReports, "dropped", broker.ErrDropped)
	}
}

// change edits the index under the lock, and returns the round that will store the edit.
func (q *Queue) change(edit func() error) (*round, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return nil, q.describe(broker.ErrClosed)
	case q.options.ReadOnly:
		return nil, q.describe(errors.New("it is open for reading only"))
	}
	if err := edit(); err != nil {
		return nil, err
	}
	q.notify()
	return q.requestRound(), nil
}

// awaitChange returns the error of the round. A resilient queue waits for a stalled
// disk only half of the time that ctx has, and leaves the rest for the delivery.
func (q *Queue) awaitChange(ctx context.Context, r *round) error {
	ctx, cancel := component.WithGrace(ctx)
	defer cancel()
	if deadline, ok := ctx.Deadline(); ok && q.options.Resilient {
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	ctx, cancel = q.withMinWait(ctx)
	defer cancel()
	if !q.options.Resilient {
		return q.await(ctx, r, math.MaxInt64)
	}
	err := q.await(ctx, r, stallAfter)
	if errors.Is(err, errStalled) {
		q.noteStall(err)
		q.reportDisk(err)
	}
	return err
}

// makeRoom keeps the size limits after a record was added. Dead letters give up the room that the backlog needs.
func (q *Queue) makeRoom(partition int) {
	shape := q.settings.Shape()
	if partition != deadLetters {
		q.dropped += q.logs[partition].shrink(shape.PartitionBytes())
	}
	q.dropped += logOf(q.logs, deadLetters).shrink(shape.DeadLetterRoom(q.backlogBytes()))
}

// boundMemory drops the oldest records in memory: first dead letters, and then those of the partition that has most.
func (q *Queue) boundMemory() {
	for {
		var total int64
		for _, l := range q.logs {
			total += l.pendingBytes + pendingOverhead*int64(len(l.pending))
		}
		l := logOf(q.logs, deadLetters)
		if len(l.pending) == 0 || l.pending[0].awaited {
			l = slices.MaxFunc(q.logs, func(a, b *log) int { return cmp.Compare(a.pendingBytes, b.pendingBytes) })
		}
		if total <= maxPendingBytes || l.pending[0].awaited {
			return
		}
		l.remove(l.pending[0].sequence, l.pending[0].sequence)
		q.dropped++
	}
}
