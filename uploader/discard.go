package uploader

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/report"
)

// discard queues the removal of a stored batch whose items were told that it
// failed. Queued discards count as stragglers, which keeps their number bounded.
// It is called with u.mu held.
func (u *Uploader) discard(id string) {
	sink, ok := u.sink.(Discarder)
	if !ok {
		return
	}
	if u.discards = append(u.discards, id); len(u.discards) == 1 {
		u.discarded = make(chan struct{})
		go u.runDiscard(sink, id)
	}
}

// runDiscard removes the first batch of the queue, and starts on the next.
func (u *Uploader) runDiscard(sink Discarder, id string) {
	// Not u.ctx: a straggler may return after Close.
	ctx, cancel := context.WithTimeout(context.Background(), u.cfg.attemptTimeout)
	defer cancel()
	guard(func() error { return sink.Discard(ctx, id) }, func(err error) {
		if err != nil {
			report.Handle(fmt.Errorf("uploader: %q could not discard batch %s, which is stored but was given up: %w", u.name, id, err))
		}
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.discards = u.discards[1:]; len(u.discards) > 0 {
			go u.runDiscard(sink, u.discards[0])
		} else {
			close(u.discarded)
		}
	})
}
