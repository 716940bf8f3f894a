package uploader

import (
	"container/list"
	"context"
	"fmt"
)

// waiter is a blocked Submit. The goroutine that makes room also copies the
// waiter's item in, so items enter in order of arrival whichever caller wakes first.
type waiter struct {
	partition string
	item      []byte
	done      chan struct{}
	receipt   Receipt
	err       error
}

// Submit copies item into a batch. At the in-flight limit it waits, behind
// earlier callers, until there is room or ctx ends. The upload does not depend on ctx.
//
// An error means that the item was not accepted. It wraps [ErrTooLarge], [ErrClosed] or ctx's error.
func (u *Uploader) Submit(ctx context.Context, item []byte) (Receipt, error) {
	return u.SubmitTo(ctx, "", item)
}

// TrySubmit is [Uploader.Submit], but returns [ErrFull] instead of waiting.
func (u *Uploader) TrySubmit(item []byte) (Receipt, error) { return u.TrySubmitTo("", item) }

// SubmitTo is [Uploader.Submit] for one of many tables or folders. The item joins
// a batch that holds only its partition, and whose ID starts with the partition
// and a slash. Partitions need no setup, and an idle one costs nothing.
//
// A partition is a relative path such as "orders/dt=2026-12-25". The empty one is
// that of Submit. The error wraps [ErrBadPartition] if the path is absolute, has
// an element that is empty or starts with a dot, has a backslash, a control
// character or invalid UTF-8, or would make an ID longer than 1,024 bytes.
func (u *Uploader) SubmitTo(ctx context.Context, partition string, item []byte) (Receipt, error) {
	if err := ctx.Err(); err != nil {
		return u.reject(fmt.Errorf("uploader: submit: %w", err))
	}
	u.mu.Lock()
	b := u.openBatchOf(partition)
	if b == nil || u.refusal != nil || u.waiters.Len() > 0 || !u.withinLimits(b, len(item)) || !b.buf.fits(len(item)) {
		return u.submitSlow(ctx, partition, item)
	}
	receipt := u.add(b, item)
	u.mu.Unlock()
	return receipt, nil
}

// submitSlow serves an item that does not simply fit the open batch. It is called
// with u.mu held, and releases it.
func (u *Uploader) submitSlow(ctx context.Context, partition string, item []byte) (Receipt, error) {
	receipt, err := u.offer(partition, item)
	if err == ErrFull { //nolint:errorlint // a refusal may wrap a sink's error, which may be another uploader's ErrFull
		place := u.waiters.PushBack(&waiter{partition: partition, item: item, done: make(chan struct{})})
		u.mu.Unlock()
		receipt, err = u.wait(ctx, place)
	} else {
		u.mu.Unlock()
	}
	if err != nil {
		return u.reject(err)
	}
	return receipt, nil
}

// TrySubmitTo is [Uploader.SubmitTo], but returns [ErrFull] instead of waiting.
// It takes no place in the line of blocked calls: use SubmitTo for a partition that must get its turn.
func (u *Uploader) TrySubmitTo(partition string, item []byte) (Receipt, error) {
	u.mu.Lock()
	receipt, err := u.offer(partition, item)
	u.mu.Unlock()
	if err != nil {
		return u.reject(err)
	}
	return receipt, nil
}

func (u *Uploader) reject(err error) (Receipt, error) {
	u.metrics.RecordRejection(err)
	return Receipt{}, err
}

// wait returns a waiter's answer. If ctx ends first, it takes the waiter out of the line.
func (u *Uploader) wait(ctx context.Context, place *list.Element) (Receipt, error) {
	w := place.Value.(*waiter)
	select {
	case <-w.done:
		return w.receipt, w.err
	case <-ctx.Done():
	}
	gaveUp := fmt.Errorf("uploader: waiting at the in-flight limit: %w", ctx.Err())
	u.mu.Lock()
	defer u.mu.Unlock()
	select {
	case <-w.done: // it was answered before we got the lock
	default:
		u.answer(place, Receipt{}, gaveUp)
		u.admitWaiters() // a smaller item behind it may fit
	}
	return w.receipt, w.err
}

// The methods below are called with u.mu held.

// offer accepts item if that needs no waiting, and otherwise says why not.
func (u *Uploader) offer(partition string, item []byte) (Receipt, error) {
	if u.refusal != nil {
		return Receipt{}, u.refusal
	}
	b := u.openBatchOf(partition)
	if b == nil { // a partition that has a batch has passed the check
		if err := checkPartition(partition, u.cfg.idSuffix); err != nil {
			return Receipt{}, err
		}
	}
	if int64(len(item)) > u.cfg.maxInFlightBytes {
		return Receipt{}, fmt.Errorf("%w: %d bytes, and WithMaxInFlightBytes is %d", ErrTooLarge, len(item), u.cfg.maxInFlightBytes)
	}
	if u.waiters.Len() == 0 {
		if receipt, ok := u.admit(b, partition, item); ok {
			return receipt, nil
		}
	}
	return Receipt{}, ErrFull
}

// admit adds item to b, the partition's open batch, or to a new batch if b is nil
// or too full. At the limit it makes every batch due, so that nobody waits for the timer.
func (u *Uploader) admit(b *batch, partition string, item []byte) (Receipt, bool) {
	if int64(len(item)) > u.cfg.maxInFlightBytes-u.stats.InFlightBytes {
		u.markAllDue()
		return Receipt{}, false
	}
	if b == nil || !u.withinLimits(b, len(item)) || !b.buf.fits(len(item)) && !u.memory.grow(&b.buf, len(item), u.stats.InFlightBytes) {
		if b = u.startBatch(partition, len(item)); b == nil {
			return Receipt{}, false
		}
	}
	return u.add(b, item), true
}

// withinLimits reports whether n more bytes in b keep to the batch size and the in-flight limit.
func (u *Uploader) withinLimits(b *batch, n int) bool {
	return int64(n) <= min(u.cfg.maxBatchBytes-b.bytes, u.cfg.maxInFlightBytes-u.stats.InFlightBytes)
}

// add copies item into b, which has room for it.
func (u *Uploader) add(b *batch, item []byte) Receipt {
	n := int64(len(item))
	receipt := Receipt{batch: b, offset: b.bytes, length: n}
	b.buf.add(item)
	if u.queue.partitioned {
		b.buf.prefetch(len(item))
	}
	b.bytes += n
	b.items++
	u.stats.InFlightBytes += n
	u.stats.AcceptedItems++
	if b.inReady == nil {
		u.stats.FillingItems++
	} else {
		u.stats.ReadyItems++
	}
	if b.bytes >= u.cfg.maxBatchBytes || b.items == u.cfg.maxBatchItems {
		u.closeBatch(b)
	} else if b.items == 1 {
		u.startDelay(b)
	}
	if u.stats.InFlightBytes == u.cfg.maxInFlightBytes {
		u.markAllDue()
	}
	return receipt
}

func (u *Uploader) admitWaiters() {
	for first := u.waiters.Front(); first != nil; first = u.waiters.Front() {
		w := first.Value.(*waiter)
		receipt, ok := u.admit(u.openBatchOf(w.partition), w.partition, w.item)
		if !ok {
			return
		}
		u.answer(first, receipt, nil)
	}
}

func (u *Uploader) answer(place *list.Element, receipt Receipt, err error) {
	w := u.waiters.Remove(place).(*waiter)
	w.receipt, w.err = receipt, err
	close(w.done)
}

// closeIntake refuses all waiters and later items. If it is called twice, the first reason stays.
func (u *Uploader) closeIntake(reason error) {
	if u.refusal == nil {
		u.refusal = reason
	}
	for u.waiters.Len() > 0 {
		u.answer(u.waiters.Front(), Receipt{}, u.refusal)
	}
	u.markAllDue()
}
