package httpmetrics

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/internal/integration"
)

// exchange is a request that a handler is measuring, in one allocation. It is also the
// request's context, which is the one thing that all middleware passes on.
type exchange struct {
	context.Context
	request  http.Request // the copy that the next handler gets
	response responseWriter

	// Timeout middleware serves on another goroutine, which may outlast the request.
	mu     sync.Mutex
	route  string
	active *instrument.UpDownCounter // nil once the request has ended or is skipped
}

func newExchange(w http.ResponseWriter, r *http.Request, active *instrument.UpDownCounter) *exchange {
	if r.Trailer == nil && len(r.TransferEncoding) > 0 {
		// The server adds unannounced trailers to its own request, so the copy must share the map.
		r.Trailer = http.Header{}
	}
	x := &exchange{Context: r.Context(), active: active}
	x.request = *r.WithContext(x)
	x.response.inner, x.response.exchange, x.response.start = w, x, time.Now()
	return x
}

func (x *exchange) Value(key any) any {
	if key == (integration.RequestKey{}) {
		return x
	}
	return x.Context.Value(key)
}

// String keeps the request's headers out of a log that prints its context.
func (x *exchange) String() string { return fmt.Sprint(x.Context) + ".httpmetrics" }

// copyBack lets outer middleware see the route, and the server remove a form's temporary files.
func (x *exchange) copyBack(original *http.Request) {
	if original.Pattern != x.request.Pattern {
		original.Pattern = x.request.Pattern
	}
	if original.MultipartForm != x.request.MultipartForm {
		original.MultipartForm = x.request.MultipartForm
	}
}

// leave takes the request out of the active ones, and reports whether it was still among them.
func (x *exchange) leave() bool {
	x.mu.Lock()
	active := x.active
	x.active = nil
	x.mu.Unlock()
	if active != nil {
		active.Dec()
	}
	return active != nil
}

// Skip is for [integration.SkipRequest].
func (x *exchange) Skip() {
	x.leave()
	integration.SkipRequest(x.Context) // there may be another Handler outside this one
}

// SetRoute gives the http.route of a request that [Handler] is measuring. Call it from
// the middleware of a router, such as gin or echo, that keeps its route to itself.
// It works through any middleware that passes the context on, and from any goroutine.
//
// route is a template such as "/orders/:id", never the request's own path. The last
// call wins. An empty route, or a request that no Handler measures, is harmless.
func SetRoute(r *http.Request, route string) {
	if x, ok := r.Context().Value(integration.RequestKey{}).(*exchange); ok {
		x.mu.Lock()
		x.route = route
		x.mu.Unlock()
	}
}

func (x *exchange) givenRoute() string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.route
}
