package uploader

import (
	"errors"
	"fmt"
)

var (
	// ErrClosed is wrapped by the error of an item that came after the intake
	// closed, or that [Uploader.Close] could not deliver in time.
	ErrClosed = errors.New("uploader: closed")
	// ErrTooLarge is wrapped by the error of an item above the in-flight limit.
	ErrTooLarge = errors.New("uploader: item too large")
	// ErrBadPartition is wrapped by the error of an item whose partition breaks
	// the rules of [Uploader.SubmitTo].
	ErrBadPartition = errors.New("uploader: bad partition")
	// ErrFull is returned by [Uploader.TrySubmit] and [Uploader.TrySubmitTo] where Submit would wait.
	ErrFull = errors.New("uploader: at the in-flight limit")
)

// Permanent marks an error of a [Sink] as not to be retried. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}

// IsPermanent reports whether err is, or wraps, a result of [Permanent].
func IsPermanent(err error) bool {
	_, ok := errors.AsType[*permanentError](err)
	return ok
}

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }

// interruptedError is the error of a batch that Close or an earlier failure stopped.
// Its error.type is canceled, whatever it wraps.
type interruptedError struct{ error }

func (e *interruptedError) Unwrap() error { return e.error }

// maxCauses bounds the memory of an uploader that keeps failing and is never flushed.
const maxCauses = 100

// undeliveredError counts the items of batches that were given up. It wraps the
// errors of the first ones and of the latest, and prints only the first.
type undeliveredError struct {
	items   int64
	batches []error
}

func (e *undeliveredError) add(b *batch) {
	e.items += int64(b.items)
	e.batches = append(e.batches[:min(len(e.batches), maxCauses-1)], b.err)
}

func (e *undeliveredError) Error() string {
	subject := fmt.Sprintf("%d items were", e.items)
	if e.items == 1 {
		subject = "1 item was"
	}
	return fmt.Sprintf("uploader: %s not delivered; the first failure: %v", subject, e.batches[0])
}

func (e *undeliveredError) Unwrap() []error { return e.batches }
