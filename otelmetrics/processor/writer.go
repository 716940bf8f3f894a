package processor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/otelmetrics/queue"
)

// Writer stores metrics. It is called for several partitions at once.
type Writer interface {
	// Write stores one ExportMetricsServiceRequest, given as protobuf, which it must
	// not change. After an error it is called again with the same request, unless
	// the error is [Permanent] or a [PartialError]. A panic counts as permanent.
	Write(ctx context.Context, otlp []byte) error
}

// WriterFunc makes a [Writer] of a function.
type WriterFunc func(ctx context.Context, otlp []byte) error

// Write calls f.
func (f WriterFunc) Write(ctx context.Context, otlp []byte) error { return f(ctx, otlp) }

// Deleter is a [Writer] that can also delete. One that cannot skips deletions, and that is reported.
type Deleter interface {
	// Delete is called once for each partition, or more often. Its errors are read as those of Write.
	Delete(ctx context.Context, d queue.Deletion) error
}

// prober is a Writer that can tell, with no data to write, whether its backend is there.
type prober interface {
	probe(ctx context.Context) error
}

// Permanent marks an error as the backend's last word on a message, which then
// becomes a dead letter. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &classedError{error: err, class: otlp.Rejected}
}

// RetryAfter marks an error so that the next attempt waits at least d, even
// beyond the longest backoff. RetryAfter(nil, d) is nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &classedError{error: err, class: otlp.Unavailable, wait: d}
}

// PartialError says that the backend took a request except for some of its
// points, or with a warning. The message is committed, as OTLP demands.
type PartialError struct {
	RejectedPoints int64
	Message        string
}

func (e *PartialError) Error() string {
	if e.RejectedPoints == 0 {
		return "the request was taken, with a warning: " + e.Message
	}
	return fmt.Sprintf("%d data points rejected: %s", e.RejectedPoints, e.Message)
}

type classedError struct {
	error
	class otlp.Class
	wait  time.Duration
}

func (e *classedError) Unwrap() error { return e.error }

// isPermanent reports whether a write gave up its data. A status alone never says so.
func isPermanent(err error) bool {
	e, ok := errors.AsType[*classedError](err)
	return ok && e.class == otlp.Rejected
}

// classify returns the error.type of a failed write, and the least time to wait after it.
func classify(err error) (otlp.Class, time.Duration) {
	if e, ok := errors.AsType[*classedError](err); ok {
		return e.class, e.wait
	}
	if e, ok := errors.AsType[*otlp.Error](err); ok {
		return e.Class, e.RetryAfter
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return otlp.Timeout, 0
	}
	return otlp.Other, 0
}

// call runs a writer's method within the timeout, with a panic as a permanent error.
func call(ctx context.Context, timeout time.Duration, method func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			err = Permanent(fmt.Errorf("panic: %v", cause))
		}
	}()
	if err = method(ctx); err != nil {
		// A nil pointer in an error panics when it is read, which must happen here.
		_ = err.Error()
		classify(err)
		if partial, ok := errors.AsType[*PartialError](err); ok {
			_ = partial.Error()
		}
	}
	return err
}
