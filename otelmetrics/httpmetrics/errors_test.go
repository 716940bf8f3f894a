package httpmetrics_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
)

// assertFails sends requests at once, and checks that each fails with the error.type.
func assertFails(ctx context.Context, t *testing.T, client http.Client, target string, requests uint64, want string) {
	t.Helper()
	p := metrictest.New(t)
	client.Transport = httpmetrics.Transport(client.Transport, httpmetrics.WithMeterProvider(p))
	var running sync.WaitGroup
	for range requests {
		running.Go(func() { _, _ = fetch(ctx, &client, target) })
	}
	running.Wait()
	assertOutcome(t, p, clientDuration, requests, 0, want)
	if only(t, p, clientDuration).HasValue("network.protocol.version") {
		t.Error("a request with no response has a protocol version")
	}
}

func TestARequestThatGetsNoAnswerHasAStableWord(t *testing.T) {
	t.Parallel()
	hang := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	overBothProtocols(t, "Client.Timeout", func(t *testing.T, protocols *http.Protocols) {
		s := unstarted(t, hang).startWith(protocols)
		assertFails(t.Context(), t, http.Client{Transport: s.Client().Transport, Timeout: 50 * time.Millisecond}, s.URL, 30, "timeout")
	})
	overBothProtocols(t, "ResponseHeaderTimeout", func(t *testing.T, protocols *http.Protocols) {
		s := unstarted(t, hang).startWith(protocols)
		s.Client().Transport.(*http.Transport).ResponseHeaderTimeout = time.Millisecond
		assertFails(t.Context(), t, *s.Client(), s.URL, 1, "timeout")
	})
	overBothProtocols(t, "a cancellation with a cause", func(t *testing.T, protocols *http.Protocols) {
		ctx, cancel := context.WithCancelCause(t.Context())
		s := unstarted(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { cancel(io.EOF); hang(w, r) })).startWith(protocols)
		assertFails(ctx, t, *s.Client(), s.URL, 1, "canceled")
	})
	overBothProtocols(t, "an abort", func(t *testing.T, protocols *http.Protocols) {
		s := unstarted(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })).startWith(protocols)
		assertFails(t.Context(), t, *s.Client(), s.URL, 1, "connection_dropped")
	})
	overBothProtocols(t, "a closed connection", func(t *testing.T, protocols *http.Protocols) {
		var s *measured
		s = unstarted(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { s.CloseClientConnections() }))
		s.startWith(protocols)
		assertFails(t.Context(), t, *s.Client(), s.URL, 1, "connection_dropped")
	})
}

func TestARequestThatGetsNoConnectionHasAStableWord(t *testing.T) {
	secure, plain := httptest.NewUnstartedServer(nil), httptest.NewServer(nil)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	direct := http.Client{Transport: &http.Transport{}}
	assertFails(t.Context(), t, direct, secure.URL, 1, "tls_error") // its certificate is not trusted
	assertFails(t.Context(), t, direct, strings.Replace(plain.URL, "http", "https", 1), 1, "tls_error")

	plain.Close()
	assertFails(t.Context(), t, direct, plain.URL, 1, "connection_refused")

	noDNS := net.Dialer{Resolver: &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("no name server")
	}}}
	assertFails(t.Context(), t, http.Client{Transport: &http.Transport{DialContext: noDNS.DialContext}}, "http://shop.test", 1, "dns_error")
}
