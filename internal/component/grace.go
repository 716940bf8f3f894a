package component

import (
	"context"
	"time"
)

// GracePeriod is the time that a shutdown gets when its context gives it none.
const GracePeriod = 5 * time.Second

// gracedKey marks the context of a shutdown that has begun.
type gracedKey struct{}

// WithGrace returns a context that lasts for GracePeriod if ctx has already ended, as
// that of a signal or of a job that timed out has, and otherwise follows ctx. A deadline
// that is still ahead is kept. The steps of one shutdown get no second period.
func WithGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Value(gracedKey{}) != nil {
		return context.WithCancel(ctx)
	}
	now := time.Now()
	own, bounded := ctx.Deadline()
	ctx = context.WithValue(ctx, gracedKey{}, true)
	if ctx.Err() == nil && (!bounded || own.After(now)) {
		return context.WithCancel(ctx)
	}
	deadline := now.Add(GracePeriod)
	if own.After(now) && own.Before(deadline) {
		deadline = own
	}
	return context.WithDeadline(context.WithoutCancel(ctx), deadline)
}

// WithBoundedGrace is WithGrace, and also ends after GracePeriod if ctx has no deadline.
func WithBoundedGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := WithGrace(ctx)
	if _, bounded := ctx.Deadline(); bounded {
		return ctx, cancel
	}
	ctx, stop := context.WithTimeout(ctx, GracePeriod)
	return ctx, func() { stop(); cancel() }
}
