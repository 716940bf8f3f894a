package uploader

import (
	"fmt"

	"github.com/weir/weir/internal/report"
)

// conclude takes a worker's result for b, and settles whatever can now be settled.
func (u *Uploader) conclude(b *batch, err error) {
	if err != nil {
		err = b.failure(err)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	b.cancel(nil)
	b.cancel, b.concluded, b.err = nil, true, err
	if !u.cfg.ordered {
		u.settle(b)
		return
	}
	if err != nil && !u.followsFailure(b) {
		u.failLater(b)
	}
	if u.settling {
		return // the worker that is settling will come to b
	}
	u.settling = true
	for e := u.unsettled.Front(); e != nil && e.Value.(*batch).concluded; e = u.unsettled.Front() {
		first := e.Value.(*batch)
		if first.err == nil && u.followsFailure(first) {
			first.err = first.failure(&interruptedError{u.earlierFailure()})
		}
		u.settle(first)
	}
	u.settling = false
}

func (b *batch) failure(cause error) error {
	return fmt.Errorf("uploader: batch %s: %w", b.id, cause)
}

// The methods below are called with u.mu held.

// failLater stops all that was submitted after b, which has failed. Earlier batches go on.
func (u *Uploader) failLater(b *batch) {
	u.firstFailed = b
	cause := u.earlierFailure()
	u.closeIntake(fmt.Errorf("%w: %w", ErrClosed, cause))
	for e := b.inUnsettled.Next(); e != nil; e = e.Next() {
		if later := e.Value.(*batch); later.cancel != nil {
			later.cancel(cause)
		}
	}
}

func (u *Uploader) followsFailure(b *batch) bool {
	return u.firstFailed != nil && b.seq > u.firstFailed.seq
}

func (u *Uploader) earlierFailure() error {
	return fmt.Errorf("an earlier batch was given up: %w", u.firstFailed.err)
}

// settle hands out b's outcome. It first records the metrics, without the lock,
// so that whoever sees an outcome finds it counted.
func (u *Uploader) settle(b *batch) {
	u.mu.Unlock()
	if b.upload != nil {
		b.upload.End(b.err)
	} else {
		u.metrics.RecordFailure(b.items, b.bytes, 0, b.err)
	}
	u.mu.Lock()

	u.unsettled.Remove(b.inUnsettled)
	b.inUnsettled, b.upload = nil, nil
	u.stats.InFlightBytes -= b.bytes
	if b.err == nil {
		u.stats.DeliveredItems += int64(b.items)
	} else {
		u.stats.FailedItems += int64(b.items)
		u.undelivered.add(b)
		for e := u.flushes.Front(); e != nil; e = e.Next() {
			e.Value.(*undeliveredError).add(b)
		}
		u.reportFailure(b.err)
		if b.stored {
			u.discard(b.id)
		}
	}
	close(b.done)
	u.release(b)
}

// release frees a settled batch's memory, unless a straggler still reads it, and lets waiters in.
func (u *Uploader) release(b *batch) {
	if b.stragglers == 0 {
		u.memory.forget(&b.buf)
		if b.reusable {
			u.memory.recycle(&b.buf)
		}
		b.buf = buffer{}
	}
	u.admitWaiters()
}

// reportFailure logs a failed batch, for callers that drop their receipts.
func (u *Uploader) reportFailure(err error) {
	if u.ctx.Err() != nil {
		return // Close reports these failures together
	}
	err = u.failureReports.Filter("batch", fmt.Errorf("%w (uploader %q, failed items so far: %d)", err, u.name, u.stats.FailedItems))
	if err == nil {
		return
	}
	reported := make(chan struct{})
	u.reported = reported
	go func() { // not on the worker: the handler may write to a log that this uploader ships
		defer close(reported)
		report.Handle(err)
	}()
}
