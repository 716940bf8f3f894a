package tieringhttp

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/tiering"
)

type handler struct {
	coordinator tiering.Coordinator
	open        bool
	tokenHash   [sha256.Size]byte
	origins     http.CrossOriginProtection
	polls       polls
}

// NewHandler serves c, usually a [*tiering.Manager], to workers. It needs
// [WithToken] or [WithoutAuthentication]. Its routes start with /v1/; under a
// prefix, mount it with http.StripPrefix.
//
// A body may have 64 KiB, and 10,000 workers may wait for a table at a time.
func NewHandler(c tiering.Coordinator, opts ...Option) (http.Handler, error) {
	config, err := newConfig(opts)
	switch {
	case err != nil:
		return nil, err
	case c == nil:
		return nil, errors.New("tieringhttp: the coordinator is nil")
	case config.httpClient != nil:
		return nil, errors.New("tieringhttp: WithHTTPClient does not apply to NewHandler")
	}
	return &handler{
		coordinator: c, open: config.open, tokenHash: sha256.Sum256([]byte(config.token)),
		polls: polls{byID: map[string]*poll{}},
	}, nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h.serve(w, r); err != nil {
		refuse(w, err)
	}
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) error {
	if !h.authorized(r) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return ErrUnauthorized
	}
	if h.origins.Check(r) != nil {
		return errForbidden
	}
	ctx, c := r.Context(), h.coordinator
	// Stripping a prefix that ends in a slash leaves none in front.
	switch "/" + strings.TrimPrefix(r.URL.Path, "/") {
	case routeNext:
		return h.next(w, r)
	case routeAbandon:
		return h.abandon(w, r)
	case routeHeartbeat:
		return serveLease(w, r, func(l tiering.Lease, m leaseMessage) error {
			return c.Heartbeat(ctx, l, tiering.Progress{Backlog: m.Backlog.value})
		})
	case routeFinish:
		return serveLease(w, r, func(l tiering.Lease, m leaseMessage) error {
			return c.Finish(ctx, l, tiering.Result{
				Bytes: m.Bytes.value, Records: m.Records.value, Backlog: m.Backlog.value, UpTo: m.UpTo, More: m.More,
			})
		})
	case routeFail:
		return serveLease(w, r, func(l tiering.Lease, m leaseMessage) error {
			if m.Cause == "" {
				return c.Fail(ctx, l, nil)
			}
			return c.Fail(ctx, l, errors.New(m.Cause))
		})
	case routeRelease:
		return serveLease(w, r, func(l tiering.Lease, _ leaseMessage) error { return c.Release(ctx, l) })
	}
	return errNoRoute
}

// authorized compares hashes, so that its duration reveals neither the token nor its length.
func (h *handler) authorized(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	hash := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return h.open || strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(hash[:], h.tokenHash[:]) == 1
}

func serveLease(w http.ResponseWriter, r *http.Request, call func(tiering.Lease, leaseMessage) error) error {
	m, err := decode[leaseMessage](w, r)
	if err != nil {
		return err
	}
	if m.Lease == nil {
		return fmt.Errorf("%w: the lease is missing", errBadRequest)
	}
	if err := call(m.Lease.lease(), m); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (h *handler) next(w http.ResponseWriter, r *http.Request) error {
	request, err := decodePoll(w, r)
	if err != nil {
		return err
	}
	wait := maxWait
	if request.WaitMS > 0 && request.WaitMS < maxWait.Milliseconds() {
		wait = time.Duration(request.WaitMS) * time.Millisecond
	}
	// The server's WriteTimeout is not meant for a long poll. Not every writer has a deadline.
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(wait + answerTime))

	lease, err := h.await(r.Context(), request.Poll, wait)
	if err != nil {
		return err
	}
	if lease == nil {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	if err = r.Context().Err(); err != nil {
		h.handBack(r.Context(), *lease)
		return err
	}
	if err = reply(w, http.StatusOK, messageFor(*lease)); err == nil {
		err = control.Flush()
	}
	if err != nil && !errors.Is(err, http.ErrNotSupported) {
		h.handBack(r.Context(), *lease)
	}
	return nil
}

// await returns no lease and no error if nothing fell due in time.
func (h *handler) await(ctx context.Context, id string, wait time.Duration) (*tiering.Lease, error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	p, err := h.polls.begin(id, cancel)
	if err != nil {
		return nil, err
	}
	defer h.polls.end(id, p)
	lease, err := h.coordinator.Next(waiting)
	if err == nil {
		p.lease = &lease
	} else if ctx.Err() != nil || waiting.Err() == nil {
		return nil, err
	}
	return p.lease, nil
}

func (h *handler) abandon(w http.ResponseWriter, r *http.Request) error {
	request, err := decodePoll(w, r)
	if err != nil {
		return err
	}
	if request.Poll == "" {
		return fmt.Errorf("%w: the poll is missing", errBadRequest)
	}
	if lease := h.polls.abandon(r.Context(), request.Poll); lease != nil {
		h.handBack(r.Context(), *lease)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// handBack releases a lease that no worker got, so that the table need not wait for it to expire.
func (h *handler) handBack(ctx context.Context, l tiering.Lease) {
	ctx, cancel := component.WithBoundedGrace(context.WithoutCancel(ctx))
	defer cancel()
	err := h.coordinator.Release(ctx, l)
	if err != nil && !errors.Is(err, tiering.ErrFenced) && !errors.Is(err, tiering.ErrUnknownTable) && !errors.Is(err, tiering.ErrClosed) {
		report.Handle(fmt.Errorf("tieringhttp: releasing an undelivered lease of table %q: %w", l.Table, err))
	}
}

func decodePoll(w http.ResponseWriter, r *http.Request) (pollRequest, error) {
	request, err := decode[pollRequest](w, r)
	if err == nil && len(request.Poll) > maxPollID {
		err = fmt.Errorf("%w: the poll has over %d bytes", errBadRequest, maxPollID)
	}
	return request, err
}

// decode reads the body to its end, after which the server notices a client that leaves.
func decode[T pollRequest | leaseMessage](w http.ResponseWriter, r *http.Request) (T, error) {
	var message T
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return message, errMethod
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		return message, errTooLarge
	}
	if err == nil {
		err = json.Unmarshal(body, &message)
	}
	if err != nil {
		return message, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	return message, nil
}

func refuse(w http.ResponseWriter, err error) {
	status, code := http.StatusInternalServerError, "internal"
	for _, refusal := range refusals {
		if errors.Is(err, refusal.err) {
			status, code = refusal.status, refusal.code
			break
		}
	}
	_ = reply(w, status, problem{Code: code, Message: clip(err.Error())}) // nobody is left to tell
}

func reply[T leaseMessage | problem](w http.ResponseWriter, status int, body T) error {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	return json.NewEncoder(w).Encode(body)
}

// clip keeps a text within what a body has room for, however JSON escapes it.
func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxCauseBytes)], "")
}
