package diskqueue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/queue"
)

const (
	// lockWait lets a process that is just exiting let go of the file, when the context has no deadline.
	lockWait  = 500 * time.Millisecond
	lockRetry = 50 * time.Millisecond
)

// Options are the settings of a queue. A zero Topic or field of Shape is the stored one, or else the default.
type Options struct {
	component.Config
	Topic string
	Shape broker.Shape

	// Resilient makes no trouble with the folder an error. The folder is made if need be, a damaged
	// file of format 1 is salvaged, and messages wait in memory while the disk does not take them.
	Resilient bool
	// ReadOnly changes no file, and so migrates nothing. Nothing may be published or committed.
	ReadOnly bool
	// OpenFile is for tests of a faulty disk. The default is [OpenFile].
	OpenFile OpenFunc
}

// Queue is a [queue.Queue] on a local disk.
type Queue struct {
	broker.Handle
	path        string // as the user gave it
	options     Options
	started     time.Time
	stopMetrics func()

	diskReports, damageReports report.Throttle

	wake         chan struct{} // tells the writer that a round is due
	stopping     chan struct{} // closed by Shutdown
	progressedAt atomic.Int64  // when the disk last answered the writer, as time since started
	locked       atomic.Bool   // the writer has had the lock
	unreadable   atomic.Bool   // a stored record could not be read, although it may be sound

	// Only the writer uses these.
	folder          *folder
	markerWritten   bool
	detachedRecords int64
	pausedUntil     time.Time
	pauseErr        error

	mu       sync.Mutex // never held during I/O
	settings settings
	logs     []*log // the partitions, and then the dead letters
	// numbering changes when records get new numbers, which voids the deliveries under way.
	numbering int
	turns     map[reader]chan struct{}
	// committing has the time of each message whose commit waits for the disk. Until then it counts as backlog.
	committing map[reader]time.Time
	changed    chan struct{} // closed and replaced at each change

	opened, closed                  bool
	attached                        bool // the index has what the folder holds; only the writer sets it
	unsavedSettings, stateNeedsSync bool
	nextRound                       *round
	writing                         bool // a round is under way or due
	// diskErr is why the disk counts as failing. appendErr outlasts rounds that have no record to write.
	diskErr, appendErr       error
	published, dropped, lost int64
}

var _ queue.Queue = (*Queue)(nil)

// Open opens the queue at path, or makes it. If the queue is in use it waits until the
// deadline of ctx, or briefly if there is none. What it refuses is left as it was.
func Open(ctx context.Context, path string, o Options) (*Queue, error) {
	q := &Queue{
		path: path, options: o, started: time.Now(),
		wake: make(chan struct{}, 1), stopping: make(chan struct{}), changed: make(chan struct{}),
		turns: map[reader]chan struct{}{}, committing: map[reader]time.Time{},
	}
	q.Handle = broker.NewHandle(driver{q})
	if q.options.OpenFile == nil {
		q.options.OpenFile = OpenFile
	}
	// The program may change its working directory later.
	absolute, err := filepath.Abs(path)
	if err == nil {
		q.settings, err = o.resolve(settings{})
	}
	if err != nil {
		return nil, q.describe(err)
	}
	for range q.settings.Partitions + 1 {
		q.logs = append(q.logs, newLog())
	}
	q.folder = &folder{path: absolute, openFile: q.options.OpenFile, progressed: q.noteProgress}
	go q.write()

	ctx, cancel := component.WithGrace(ctx)
	defer cancel()
	if err := q.finishOpening(q.awaitFolder(ctx)); err != nil {
		_ = q.Shutdown(ctx) // nothing was published
		return nil, q.describe(err)
	}
	return q, nil
}

// awaitFolder returns the error of the first round that does not find the queue in use.
func (q *Queue) awaitFolder(ctx context.Context) (err error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(lockWait)
	}
	patient, cancel := q.withMinWait(ctx)
	defer cancel()
	for wasInUse := false; ; wasInUse = true {
		q.mu.Lock()
		r := q.requestRound()
		q.mu.Unlock()
		if err = q.await(patient, r, stallAfter); wasInUse && errors.Is(err, errStalled) && !q.locked.Load() {
			return errInUse
		}
		if !errors.Is(err, errInUse) || !time.Now().Before(deadline) {
			return err
		}
		select {
		case <-time.After(lockRetry):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// finishOpening decides whether the queue can be used in spite of the first round's error.
func (q *Queue) finishOpening(err error) error {
	_, refused := errors.AsType[refusal](err)
	q.mu.Lock()
	q.opened = err == nil || !refused && !errors.Is(err, errInUse) && (q.options.Resilient || q.attached && !q.unsavedSettings)
	opened := q.opened
	q.mu.Unlock()
	if !opened {
		return err
	}
	q.stopMetrics = q.observe()
	if errors.Is(err, errStalled) {
		q.noteStall(err)
	}
	if err != nil {
		q.reportDisk(err)
	}
	return nil
}

// Close is Shutdown without a deadline.
func (q *Queue) Close() error { return q.Shutdown(context.Background()) }

// Shutdown writes what is still in memory, and frees the folder. If ctx ends or the disk
// stalls first, that goes on in the background. Shutting down again does nothing.
func (q *Queue) Shutdown(ctx context.Context) error {
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		return nil
	}
	q.closed = true
	close(q.stopping)
	q.notify()
	r := q.requestRound()
	q.mu.Unlock()
	if q.stopMetrics != nil {
		defer q.stopMetrics()
	}

	patient, cancel := q.withMinWait(ctx)
	defer cancel()
	err := q.await(patient, r, stallAfter)
	if pending := q.DiskStats().Pending; pending > 0 {
		return q.describe(fmt.Errorf("%d messages are lost, because they are neither delivered nor on disk: %w", pending, err))
	}
	if errors.Is(err, errStalled) {
		return q.describe(err)
	}
	return nil // any other failure costs a repeated delivery at most, and was reported
}

// Stats returns a snapshot.
func (q *Queue) Stats() queue.Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	return queue.Stats{Published: q.published, Dropped: q.dropped, Bytes: q.backlogBytes(), MaxBytes: q.settings.MaxBytes}
}

// DiskStats has the fields of spool.DiskStats.
type DiskStats struct {
	Error                 string
	Pending, PendingBytes int64
	Lost                  int64
}

// DiskStats returns a snapshot.
func (q *Queue) DiskStats() DiskStats {
	q.mu.Lock()
	defer q.mu.Unlock()
	stats := DiskStats{Lost: q.lost}
	for _, l := range q.logs {
		for _, r := range l.pending {
			if !r.awaited {
				stats.Pending, stats.PendingBytes = stats.Pending+1, stats.PendingBytes+r.size()
			}
		}
	}
	err := q.diskErr
	if q.writing && q.sinceProgress() >= stallAfter {
		err = cmp.Or(err, errStalled)
	}
	if err != nil {
		stats.Error = err.Error()
	}
	return stats
}

func (q *Queue) backlogBytes() (bytes int64) {
	for _, l := range q.logs[:len(q.logs)-1] {
		bytes += l.bytes
	}
	return bytes
}

func (q *Queue) currentSettings() settings {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.settings
}

// notify wakes the subscriptions that wait. The caller holds q.mu.
func (q *Queue) notify() {
	close(q.changed)
	q.changed = make(chan struct{})
}

func (q *Queue) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("boltqueue: %s: %w", q.path, err)
}
