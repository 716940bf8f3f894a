package uploader

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/internal/report"
)

// Uploader batches items and stores them in a [Sink]. It is safe for concurrent use.
type Uploader struct {
	name    string
	cfg     config
	sink    Sink
	metrics *Metrics

	ctx        context.Context // of all uploads; ends when Close runs out of time
	abort      context.CancelCauseFunc
	goroutines sync.WaitGroup // the workers, which are never inside the sink

	mu      sync.Mutex
	stats   Stats     // next to mu, as each Submit writes both
	refusal error     // why the intake is closed; nil while it is open
	waiters list.List // of *waiter, in order of arrival
	queue   queue
	memory  memory
	closed  bool // a call to Close has done its work

	unsettled list.List // of *batch without an outcome, in the order in which they became ready
	batches   uint64    // opened so far
	workers   int       // running now

	undelivered undeliveredError // what was given up since the last Flush returned
	flushes     list.List        // of *undeliveredError, one for each Flush or Close under way

	firstFailed *batch // under WithOrdered, the earliest batch given up
	settling    bool   // under WithOrdered, a worker is handing out outcomes

	discards  []string      // IDs of the batches to discard; the first is under way
	discarded chan struct{} // closed when discards has run empty

	failureReports report.Throttle
	reported       chan struct{} // closed when the last report has been handled
}

// Stats is a consistent snapshot of an [Uploader].
type Stats struct {
	// InFlightBytes is the payload that is accepted and has no outcome yet.
	InFlightBytes, MaxInFlightBytes int64
	// FillingItems are in batches that are neither full nor due yet. ReadyItems wait for a worker.
	FillingItems, ReadyItems int
	// Waiters is the number of calls blocked in Submit or SubmitTo.
	Waiters int
	// Stragglers is the number of calls still in the sink after their attempt ended.
	Stragglers int
	// AcceptedItems is the total so far. Each becomes delivered or failed.
	AcceptedItems, DeliveredItems, FailedItems int64
}

// New returns an uploader that stores its batches in sink. The name is the
// uploader.name attribute of its metrics. Call [Uploader.Close] when done.
func New(name string, sink Sink, opts ...Option) (*Uploader, error) {
	cfg, err := newConfig(name, opts)
	if err != nil {
		return nil, err
	}
	if f, isFunc := sink.(SinkFunc); sink == nil || isFunc && f == nil {
		return nil, errors.New("uploader: the sink is nil")
	}
	u := &Uploader{name: name, cfg: cfg, sink: sink, stats: Stats{MaxInFlightBytes: cfg.maxInFlightBytes}}
	u.memory.init(cfg)
	u.failureReports.Interval = time.Minute
	if u.metrics, err = newMetrics(name, cfg, u.Stats); err != nil {
		return nil, err
	}
	u.ctx, u.abort = context.WithCancelCause(context.Background())
	return u, nil
}

// Stats returns the uploader's state now.
func (u *Uploader) Stats() Stats {
	u.mu.Lock()
	defer u.mu.Unlock()
	stats := u.stats
	stats.Waiters = u.waiters.Len()
	return stats
}

// Flush closes the open batches, and waits until every item accepted before the
// call has its outcome. If ctx ends first, the error wraps ctx's, and the uploads go on.
//
// If any items were given up since the last Flush returned, the error says how many,
// and wraps the errors of up to 100 of their batches. It does so whether or not their
// receipts were read. Calls that overlap each get these failures.
func (u *Uploader) Flush(ctx context.Context) error {
	u.mu.Lock()
	batches, flush := u.startFlush()
	u.mu.Unlock()
	if err := await(ctx, batches); err != nil {
		return errors.Join(fmt.Errorf("uploader: flush: %w", err), u.endFlush(flush))
	}
	return u.endFlush(flush)
}

// Close refuses further items, wakes blocked calls to Submit with [ErrClosed],
// and flushes until ctx ends. It then fails what is left with ErrClosed. Like
// [Uploader.Flush], it returns an error for all that was given up since the last Flush.
//
// Give ctx a deadline: without one, Close waits until each batch has had all its
// attempts. A ctx that is already cancelled or past its deadline still gets 5 s.
// Closing again does nothing. Calls that overlap all wait, until the first of
// their contexts ends.
func (u *Uploader) Close(ctx context.Context) error {
	ctx, cancel := component.WithGrace(ctx)
	defer cancel()

	u.mu.Lock()
	if u.closed {
		u.mu.Unlock()
		return nil
	}
	u.closeIntake(ErrClosed)
	batches, flush := u.startFlush()
	u.mu.Unlock()

	cause := ErrClosed
	ended := await(ctx, batches)
	if ended != nil {
		cause = fmt.Errorf("%w: %w", ErrClosed, ended)
	}
	u.abort(cause)
	u.goroutines.Wait()
	u.awaitBackground(ctx)
	err := errors.Join(u.endFlush(flush), u.metrics.Close())
	if ended != nil && err != nil {
		// Nothing else logs these items, and a deferred Close drops its error.
		report.Handle(fmt.Errorf("%w (uploader %q ran out of time to close)", err, u.name))
	}

	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = true
	return err
}

// awaitBackground waits for the discards and the last report. They run the
// user's code, so it waits at most as long as for an attempt.
func (u *Uploader) awaitBackground(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, u.cfg.attemptTimeout)
	defer cancel()
	u.mu.Lock()
	tasks := []chan struct{}{u.discarded, u.reported}
	u.mu.Unlock()
	for _, done := range tasks {
		if done != nil {
			select {
			case <-done:
			case <-ctx.Done():
			}
		}
	}
}

// startFlush closes the open batches, and returns all that have no outcome and
// the call's place in u.flushes. It is called with u.mu held.
func (u *Uploader) startFlush() ([]*batch, *list.Element) {
	u.markAllDue()
	batches := make([]*batch, 0, u.unsettled.Len())
	for e := u.unsettled.Front(); e != nil; e = e.Next() {
		b := e.Value.(*batch)
		u.closeBatch(b)
		batches = append(batches, b)
	}
	return batches, u.flushes.PushBack(&undeliveredError{u.undelivered.items, slices.Clone(u.undelivered.batches)})
}

// endFlush returns what was given up before the flush and during it, which later ones leave out.
func (u *Uploader) endFlush(flush *list.Element) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.undelivered = undeliveredError{}
	if undelivered := u.flushes.Remove(flush).(*undeliveredError); undelivered.items > 0 {
		return undelivered
	}
	return nil
}

func await(ctx context.Context, batches []*batch) error {
	for _, b := range batches {
		if err := b.await(ctx); err != nil {
			return err
		}
	}
	return nil
}
