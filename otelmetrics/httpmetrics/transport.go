package httpmetrics

import (
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir/weir/otelmetrics/internal/integration"
)

// Transport returns base, measured as http.client.request.duration. A nil base is
// [http.DefaultTransport]. The duration ends when the response's header arrives,
// and each redirect is a request of its own. A request has an error.type if its
// status is 400 or more, or if base panics or returns an error. The error is one of timeout,
// canceled, connection_refused, dns_error, tls_error, connection_dropped and _OTHER.
//
// Each host and port makes series of its own, and those past 1,000 are recorded as
// _OTHER. On Weir's provider a series leaves after an hour without a request, and
// an idle host makes room for a new one. A Transport may be made for each request.
func Transport(base http.RoundTripper, opts ...Option) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	c := newConfig(opts)
	return &transport{base: base, bodySizes: c.bodySizes, metrics: newClientMetrics(c)}
}

type transport struct {
	base      http.RoundTripper
	bodySizes bool
	metrics   metrics
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	start := time.Now()
	sent := r
	var body *atomic.Pointer[countingBody]
	if t.bodySizes {
		sent, body = countBody(r)
	}

	var answer *http.Response
	errorType := errorPanic // unless base returns
	defer func() {
		ctx, values := r.Context(), t.metrics.clientValues(r, start, answer, errorType)
		t.metrics.recordDuration(ctx, &values, time.Since(start))
		if t.bodySizes {
			later := values // only this copy goes to the heap
			body.Load().whenFinished(func(bytes int64) { t.metrics.recordRequestSize(ctx, &later, bytes) })
		}
	}()

	response, err := t.base.RoundTrip(sent)
	switch {
	case err != nil:
		errorType = errorTypeOf(r.Context(), err)
	case response == nil: // a faulty base, which http.Client turns into an error
		errorType = integration.Other
	default:
		if answer, errorType = response, ""; response.StatusCode >= http.StatusBadRequest {
			errorType = statusText(response.StatusCode)
		}
		if sent != r && response.Request == sent {
			response.Request = r
		}
	}
	return response, err
}

// CloseIdleConnections keeps [http.Client.CloseIdleConnections] working.
func (t *transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

// countBody returns a copy of r whose body is counted, since a RoundTripper must
// not change its request. If the transport tries again, latest is the new body.
func countBody(r *http.Request) (counted *http.Request, latest *atomic.Pointer[countingBody]) {
	latest = new(atomic.Pointer[countingBody])
	if !hasBody(r) {
		return r, latest
	}
	count := func(inner io.ReadCloser) io.ReadCloser {
		body := &countingBody{inner: inner}
		latest.Store(body)
		return body
	}
	copied := *r
	copied.Body = count(r.Body)
	if r.GetBody != nil {
		copied.GetBody = func() (io.ReadCloser, error) {
			body, err := r.GetBody()
			if err != nil || body == nil || body == http.NoBody {
				return body, err
			}
			return count(body), nil
		}
	}
	return &copied, latest
}
