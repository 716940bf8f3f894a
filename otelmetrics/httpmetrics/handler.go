package httpmetrics

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/weir/weir/internal/report"
)

// Handler returns next, measured as http.server.request.duration and
// http.server.active_requests. A nil next is [http.DefaultServeMux]. Requests for
// Weir's own handlers, such as the scrape and the status page, are left out.
//
// The route is what [SetRoute] or [WithRoute] gives, and otherwise the pattern that a
// [http.ServeMux] leaves in the request. Middleware that copies the request, as
// [http.Request.WithContext] does, hides that pattern from whatever is outside it.
// If 100 requests succeed before any has had a route other than a catch-all such as "/",
// that is reported once. A server that has only one route can name it with WithRoute.
//
// A request has an error.type if its status is 500 or more, if next panics, if the
// server's WriteTimeout passes before the answer is out ("timeout"), or if its context is
// canceled before there is a status, as when the client leaves ("canceled"). A panic goes
// on as it would have. Put Handler outside any middleware that moves the write deadline.
//
// The ResponseWriter that next gets can flush, hijack and push if the server's can,
// keeps sendfile, and works with [http.ResponseController]. As behind any wrapper,
// [http.MaxBytesReader] still refuses a large body but cannot close the connection.
// A hijacked request with an Upgrade header has the status 101, and lasts until next
// returns. Any other ends at the hijack, and has a status only if next wrote one.
func Handler(next http.Handler, opts ...Option) http.Handler {
	if next == nil {
		next = http.DefaultServeMux
	}
	c := newConfig(opts)
	return &handler{next: next, route: c.route, bodySizes: c.bodySizes, metrics: newServerMetrics(c)}
}

type handler struct {
	next      http.Handler
	route     func(*http.Request) string // may be nil
	bodySizes bool
	metrics   metrics
	log       report.Throttle
	unrouted  atomic.Int32 // successes with no route; manyRequests or more once there is nothing to report
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	method := h.metrics.methods.of(r)
	x := newExchange(w, r, h.metrics.startRequest(r, method))
	var body *countingBody
	if h.bodySizes && hasBody(r) {
		body = &countingBody{inner: r.Body}
		x.request.Body = body
	}

	// A flag tells a panic without recovering it, which would add to its stack trace.
	returned := false
	defer func() {
		end := endReturned
		if !returned {
			end = endPanicked
			// A proxy aborts when it cannot write. That is no bug, but any other panic is one.
			if x.response.interruption() != "" {
				if cause := recover(); cause != nil {
					defer panic(cause)
					if err, _ := cause.(error); errors.Is(err, http.ErrAbortHandler) {
						end = endAborted
					}
				}
			}
		}
		if x.leave() {
			h.record(x, method, body, end)
		}
		x.copyBack(r)
	}()
	h.next.ServeHTTP(x.response.withOptionalMethods(), &x.request)
	returned = true
}

func (h *handler) record(x *exchange, method string, body *countingBody, end ending) {
	r, w := &x.request, &x.response
	d := w.duration()
	status, errorType := w.outcome(end)
	route := h.routeOf(x)
	if h.unrouted.Load() < manyRequests {
		h.checkRoute(r, route, errorType == "" && status < http.StatusBadRequest)
	}
	ctx, values := x.Context, h.metrics.serverValues(r, w.start, method, route, status, errorType)
	h.metrics.recordDuration(ctx, &values, d)
	if h.bodySizes {
		h.metrics.recordRequestSize(ctx, &values, body.bytesRead())
		h.metrics.recordResponseSize(ctx, &values, w.written)
	}
}

func (h *handler) routeOf(x *exchange) string {
	if route := x.givenRoute(); route != "" {
		return route
	}
	if isRedirectedConnect(&x.request) {
		return ""
	}
	if h.route == nil {
		return patternPath(&x.request)
	}
	defer func() {
		if cause := recover(); cause != nil {
			h.log.Report("route", fmt.Errorf("httpmetrics: the function given to WithRoute panicked: %v", cause))
		}
	}()
	return h.route(&x.request)
}

const manyRequests = 100

// checkRoute reports, once, a handler that is placed where it cannot see the routes.
func (h *handler) checkRoute(r *http.Request, route string, succeeded bool) {
	// A router that is mounted on another leaves only the outer one's catch-all pattern.
	catchAll := h.route == nil && route == patternPath(r) && (route == "/" || strings.HasSuffix(route, "/*"))
	switch {
	case catchAll && r.URL != nil && r.URL.Path == "/": // which says nothing either way
	case route != "" && !catchAll:
		h.unrouted.Store(manyRequests)
	case succeeded && h.unrouted.Add(1) == manyRequests:
		report.Handle(fmt.Errorf("httpmetrics: %d requests have succeeded and none had an http.route, other than a catch-all: "+
			"put Handler directly around the ServeMux that has the routes, or give the route with WithRoute or SetRoute "+
			"(docs/http.md has the lines for chi, gin and echo)", manyRequests))
	}
}
