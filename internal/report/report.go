// Package report is the one way by which Weir's background errors reach the program.
package report

import (
	"log/slog"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
)

const (
	patience = 500 * time.Millisecond
	// Not zero, or calls that nobody waited for would keep each other counted as stuck.
	patienceWhileStuck = 20 * time.Millisecond
	maxStuck           = 100
)

// stuck counts the calls of the handler that are no longer waited for.
var stuck atomic.Int64

// Handle passes err to OpenTelemetry's error handler if the program has set one, and
// otherwise logs it to slog's default logger at level Error.
//
// It returns once the handler has, or has taken too long. A handler may write
// to a full pipe, or make an instrument and so need the lock of a collection that
// reports: neither may stop that collection. While the handler is stuck Handle hardly
// waits, and past a bound it drops the error. A handler that panics loses that one error.
func Handle(err error) {
	backlog := stuck.Load()
	if backlog >= maxStuck {
		return
	}
	var settled atomic.Bool // by whichever side is first
	done := make(chan struct{})
	go func() {
		defer func() {
			_ = recover() // on this goroutine the program could not catch it, and there is nowhere left to report it
			if settled.Swap(true) {
				stuck.Add(-1)
			}
			close(done)
		}()
		if handler := otel.GetErrorHandler(); isDefault(handler) {
			slog.Error(err.Error())
		} else {
			handler.Handle(err)
		}
	}()
	wait := patience
	if backlog > 0 {
		wait = patienceWhileStuck
	}
	select {
	case <-done:
	case <-time.After(wait):
	}
	if !settled.Swap(true) {
		stuck.Add(1)
	}
}

// isDefault recognises OpenTelemetry's own handler, which logs at slog's level Info and so
// is silent in a program that logs only warnings. Its type is internal and cannot be named.
func isDefault(handler otel.ErrorHandler) bool {
	t := reflect.TypeOf(handler)
	return t == nil || t.Kind() == reflect.Pointer && strings.HasPrefix(t.Elem().PkgPath(), "go.opentelemetry.io/otel/internal/")
}
