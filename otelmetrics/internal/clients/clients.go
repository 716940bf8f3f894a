// Package clients keeps the clients of Weir's own handlers from piling up in the host.
package clients

import (
	"fmt"
	"net/http"
	"time"
)

const (
	maxRequests = 64
	// turnTimeout lets a burst through, and still refuses soon when requests pile up.
	turnTimeout = time.Second
	// writeTimeout frees the turn of a client that has stopped reading.
	writeTimeout = 30 * time.Second
)

// Limit lets h serve 64 requests at a time. Another waits up to a second, and then gets status 503.
// A client has 30 s to read its answer, unless the server has a WriteTimeout of its own.
func Limit(h http.Handler) http.Handler {
	turns := make(chan struct{}, maxRequests)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-time.After(turnTimeout):
			w.Header().Set("Retry-After", "1")
			http.Error(w, fmt.Sprintf("%d requests are under way, which is the limit", maxRequests), http.StatusServiceUnavailable)
			return
		case <-r.Context().Done():
			http.Error(w, "the request was cancelled", http.StatusServiceUnavailable)
			return
		}
		if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok && server.WriteTimeout == 0 {
			// A wrapped writer may not support deadlines, and then there is none to set.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
		}
		h.ServeHTTP(w, r)
	})
}
