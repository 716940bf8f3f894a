package httpmetrics

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strconv"
	"time"
)

// ending is how a handler ended.
type ending int

const (
	endReturned ending = iota
	endAborted         // by http.ErrAbortHandler, after the response was interrupted
	endPanicked
)

// outcome returns the status that the client was sent, or 0, and the error.type.
func (w *responseWriter) outcome(end ending) (status int, errorType string) {
	status, interruption := w.status, ""
	switch {
	case w.unsent != "":
		status, interruption = 0, w.unsent
	case w.hijacked:
	case status == 0:
		interruption = w.interruption()
	case w.ranOutOfTime(), end == endAborted && errors.Is(w.exchange.Err(), context.DeadlineExceeded):
		interruption = errorTimeout
	}
	switch {
	case end == endPanicked:
		return status, errorPanic
	case interruption != "":
		return status, interruption
	case status >= http.StatusInternalServerError:
		return status, statusText(status)
	case status == 0 && !w.hijacked:
		return http.StatusOK, "" // what the server sends if the handler sent nothing
	}
	return status, ""
}

// interruption says why a handler that gives up now does so, or is "" if nothing stops it.
func (w *responseWriter) interruption() string {
	if errors.Is(w.exchange.Err(), context.DeadlineExceeded) {
		return errorTimeout
	}
	return w.obstacle()
}

// obstacle says why what is written now cannot reach the client, or is "" if it can.
func (w *responseWriter) obstacle() string {
	switch {
	case w.broken != "":
		return w.broken
	case w.isOverdue():
		return errorTimeout
	case w.clientHasLeft():
		return errorCanceled
	}
	return ""
}

// clientHasLeft goes by the context, which package http cancels with no cause. A cause is the program's
// own, such as a signal that ends the server's BaseContext, and then the client still gets the answer.
func (w *responseWriter) clientHasLeft() bool {
	x := w.exchange
	return errors.Is(x.Err(), context.Canceled) &&
		(x.request.ProtoMajor > 2 || context.Cause(x.Context) == context.Canceled) //nolint:errorlint // A signal's cause passes errors.Is.
}

// ranOutOfTime reports whether a response whose status was in time has failed to end in time.
func (w *responseWriter) ranOutOfTime() bool {
	switch {
	case w.broken != "":
		return w.broken == errorTimeout
	case !w.isOverdue():
		return false
	case w.exchange.request.ProtoMajor != 1:
		return true
	}
	// Over HTTP/1 a deadline harms only a later write. None is due if the client has left, or has all of the body.
	hasAll := w.flushed && (w.status == http.StatusNoContent || w.Header().Get("Content-Length") == strconv.FormatInt(w.written, 10))
	return !hasAll && w.exchange.Err() == nil
}

// isOverdue reports whether the write deadline has passed. It goes by the clock, because
// the server buffers a small response and finds out only after the handler has returned.
func (w *responseWriter) isOverdue() bool {
	limit := time.Duration(w.deadline.Load())
	if limit == 0 {
		if server, ok := w.exchange.Context.Value(http.ServerContextKey).(*http.Server); ok {
			limit = server.WriteTimeout
		}
	}
	if limit <= 0 {
		return false
	}
	if w.exchange.request.ProtoMajor == 1 {
		return time.Since(w.start) >= limit
	}
	// HTTP/2 cancels the context at the deadline, by a timer that began a little before the handler did.
	return w.exchange.Err() != nil && time.Since(w.start) >= limit-min(limit/4, 100*time.Millisecond)
}

// SetWriteDeadline is what [http.ResponseController] calls to move the deadline.
func (w *responseWriter) SetWriteDeadline(deadline time.Time) error {
	err := http.NewResponseController(w.inner).SetWriteDeadline(deadline)
	switch {
	case err != nil || w.exchange.Err() != nil: // a request that has ended cannot be given more time
	case deadline.IsZero():
		w.deadline.Store(-1)
	default:
		w.deadline.Store(int64(max(deadline.Sub(w.start), 1)))
	}
	return err
}

// noteError keeps the reason of the first write that the client did not get.
func (w *responseWriter) noteError(err error) {
	switch {
	case err == nil || w.broken != "":
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, http.ErrHandlerTimeout):
		w.broken = errorTimeout
	case errors.Is(err, http.ErrBodyNotAllowed), errors.Is(err, http.ErrContentLength), errors.Is(err, http.ErrHijacked):
	case w.isOverdue():
		w.broken = errorTimeout
	default:
		w.broken = errorCanceled
	}
}

func (w *responseWriter) duration() time.Duration {
	if w.hijacked && w.status != http.StatusSwitchingProtocols {
		return w.hijackedAfter // a tunnel's life is no latency, and no status would mark it
	}
	return time.Since(w.start)
}
