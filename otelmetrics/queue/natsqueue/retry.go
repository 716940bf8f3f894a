package natsqueue

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/broker"
)

const (
	// defaultTimeout bounds an operation whose context has no deadline.
	defaultTimeout = 30 * time.Second
	// A request to a leader that has died gets no answer, so an attempt has its own
	// timeout. It doubles, for a large message on a slow link.
	firstAttempt, longestAttempt = 2 * time.Second, 16 * time.Second
	retryPause                   = 100 * time.Millisecond
)

// JetStream's error codes that the client has no name for.
const (
	codeNoPeers               jetstream.ErrorCode = 10005
	codeClusterUnavailable    jetstream.ErrorCode = 10008
	codeInsufficientResources jetstream.ErrorCode = 10023
	codeTooManyStreams        jetstream.ErrorCode = 10027
	codeStorageExceeded       jetstream.ErrorCode = 10047
	codeSubjectOverlap        jetstream.ErrorCode = 10065
	codeReplicasNotSupported  jetstream.ErrorCode = 10074
	codeStoreFailed           jetstream.ErrorCode = 10077
	codeNoTier                jetstream.ErrorCode = 10120
	codeDuplicateInProcess    jetstream.ErrorCode = 10158
)

// codeOf returns 0 for an error that is not JetStream's answer.
func codeOf(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

// final is an error that another attempt would only repeat.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

func isFinal(err error) bool {
	if _, ok := errors.AsType[final](err); ok {
		return true
	}
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		switch api.ErrorCode {
		case jetstream.JSErrCodeStreamNameInUse, codeDuplicateInProcess:
			return false // a race with another process, or with an earlier attempt
		case jetstream.JSErrCodeStreamNotFound:
			return false // maintenance makes it again
		case jetstream.JSErrCodeJetStreamNotEnabledForAccount, codeInsufficientResources, codeStorageExceeded, codeReplicasNotSupported:
			return true
		default:
			return api.Code < http.StatusInternalServerError && api.Code != http.StatusTooManyRequests && api.Code != http.StatusRequestTimeout
		}
	}
	return errors.Is(err, nats.ErrConnectionClosed) || errors.Is(err, nats.ErrMaxPayload)
}

// retry repeats an attempt through an election, a reconnection, an overload or the loss of a stream.
func (t *topic) retry(ctx context.Context, attempt func(context.Context) error) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}
	timeout := firstAttempt
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		if err = t.once(ctx, timeout, attempt); isFinal(err) {
			return none, backoff.Permanent(err)
		}
		t.suspectLoss(err)
		if errors.Is(err, context.DeadlineExceeded) {
			timeout = min(2*timeout, longestAttempt)
		}
		return none, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(retryPause)), backoff.WithMaxElapsedTime(0))
	if stopped := backoff.AsRetryError(err); stopped != nil {
		if err = stopped.LastErr; !isFinal(err) && !errors.Is(err, ctx.Err()) {
			err = fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
	return t.describe(err)
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// once makes an attempt that also ends when the queue is closed.
func (t *topic) once(ctx context.Context, timeout time.Duration, attempt func(context.Context) error) error {
	if t.life.Err() != nil {
		return final{broker.ErrClosed}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(t.life, cancel)()
	err := attempt(ctx)
	if err != nil && t.life.Err() != nil {
		return final{broker.ErrClosed}
	}
	return err
}

// describe adds the likely cause of a failure. A missing permission, for one, shows only as a timeout.
func (t *topic) describe(err error) error {
	if err == nil {
		return nil
	}
	t.mu.Lock()
	damage := t.damage
	t.mu.Unlock()
	switch last := t.conn.LastError(); {
	case isFinal(err):
	case !t.conn.IsConnected():
		err = fmt.Errorf("not connected to NATS: %w", err)
	case damage != nil:
		err = fmt.Errorf("%w, because the topic cannot be mended: %s", err, damage.Error())
	case errors.Is(last, nats.ErrPermissionViolation):
		err = fmt.Errorf("%w, after %w", err, last)
	}
	return fmt.Errorf("natsqueue: topic %s: %w", t.name, err)
}

func toInt(n uint64) int64 { return int64(min(n, math.MaxInt64)) } //nolint:gosec // min keeps it in range.
