package httpmetrics_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
)

func proxyTo(t *testing.T, backend http.HandlerFunc) http.Handler {
	server := httptest.NewServer(backend)
	t.Cleanup(server.Close)
	target, err := url.Parse(server.URL)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = server.Client().Transport, log.New(io.Discard, "", 0)
	return proxy
}

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }

// fetch reads the whole answer, and returns its status or the error that cut it short.
func fetch(ctx context.Context, client *http.Client, target string) (int, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return 0, err
	}
	response, err := client.Do(r)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

func TestAClientThatLeavesAfterTheStatusIsNoError(t *testing.T) {
	t.Parallel()
	idle := func(w http.ResponseWriter, r *http.Request) {
		flush(w)
		<-r.Context().Done()
	}
	busy := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, endless{}) }
	for name, c := range map[string]struct {
		handler   http.HandlerFunc
		proxied   bool
		errorType string
	}{
		"an idle stream":         {handler: idle},
		"a busy stream":          {handler: busy},
		"an idle proxied stream": {handler: idle, proxied: true},
		"a busy proxied stream":  {handler: busy, proxied: true},
		"a bug is still a panic": {handler: func(w http.ResponseWriter, r *http.Request) { idle(w, r); panic("bug") }, errorType: "panic"},
	} {
		overBothProtocols(t, name, func(t *testing.T, protocols *http.Protocols) {
			var handler http.Handler = c.handler
			if c.proxied {
				handler = proxyTo(t, c.handler)
			}
			s := unstarted(t, handler).startWith(protocols)
			for range 10 {
				response, err := s.Client().Get(s.URL)
				check(t, err)
				check(t, response.Body.Close())
			}
			assertOutcome(t, s.metrics(), serverDuration, 10, 200, c.errorType)
		})
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestABackendThatDiesUnderAProxiedStreamIsAFailure(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, "", func(t *testing.T, protocols *http.Protocols) {
		s := unstarted(t, proxyTo(t, func(w http.ResponseWriter, _ *http.Request) {
			flush(w)
			panic(http.ErrAbortHandler)
		})).startWith(protocols)
		if _, err := fetch(t.Context(), s.Client(), s.URL); err == nil {
			t.Error("the client got a whole answer")
		}
		assertOutcome(t, s.metrics(), serverDuration, 1, 200, "panic")
	})
}

func TestAClientThatLeavesBeforeTheStatusIsCanceled(t *testing.T) {
	t.Parallel()
	direct := func(_ *testing.T, h http.HandlerFunc) http.Handler { return h }
	for name, c := range map[string]struct {
		wrap func(*testing.T, http.HandlerFunc) http.Handler
		then func(http.ResponseWriter)
	}{
		"nothing is written": {direct, func(http.ResponseWriter) {}},
		"a late body":        {direct, func(w http.ResponseWriter) { _, _ = io.WriteString(w, "late") }},
		"a late flush":       {direct, flush},
		"a late 500":         {direct, func(w http.ResponseWriter) { http.Error(w, "context canceled", http.StatusInternalServerError) }},
		"an abort":           {direct, func(http.ResponseWriter) { panic(http.ErrAbortHandler) }},
		"a proxy's 502":      {proxyTo, func(http.ResponseWriter) {}},
		"TimeoutHandler's 503": {func(_ *testing.T, h http.HandlerFunc) http.Handler {
			return http.TimeoutHandler(h, time.Hour, "")
		}, func(http.ResponseWriter) {}},
	} {
		overBothProtocols(t, name, func(t *testing.T, protocols *http.Protocols) {
			ctx, leave := context.WithCancel(t.Context())
			s := unstarted(t, c.wrap(t, func(w http.ResponseWriter, r *http.Request) {
				leave()
				<-r.Context().Done()
				c.then(w)
			}))
			s.Config.WriteTimeout = time.Hour
			s.startWith(protocols)
			_, _ = fetch(ctx, s.Client(), s.URL)
			assertOutcome(t, s.metrics(), serverDuration, 1, 0, "canceled")
		})
	}
}

func TestAnAnswerAfterASignalEndedTheBaseContextIsRecordedAsSent(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, "", func(t *testing.T, protocols *http.Protocols) {
		base, stop := context.WithCancelCause(t.Context())
		s := unstarted(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			stop(fmt.Errorf("terminated: %w", context.Canceled)) // as signal.NotifyContext does
			w.WriteHeader(http.StatusServiceUnavailable)
		}))
		s.Config.BaseContext = func(net.Listener) context.Context { return base }
		got, _ := s.startWith(protocols).get("/")
		assertOutcome(t, s.metrics(), serverDuration, 1, int64(got), "503")
	})
}

func TestAnAnswerAfterTheWriteTimeoutIsATimeout(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"a small body": 2, "a large body": 1 << 20} {
		overBothProtocols(t, name, func(t *testing.T, protocols *http.Protocols) {
			started := make(chan struct{})
			s := unstarted(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				close(started)
				time.Sleep(300 * time.Millisecond)
				_, _ = w.Write(make([]byte, size))
			}))
			s.Config.WriteTimeout = 50 * time.Millisecond
			s.startWith(protocols)
			if status, err := fetch(t.Context(), s.Client(), s.URL); err == nil {
				t.Errorf("the client got %d", status)
			}
			<-started
			assertOutcome(t, s.metrics(), serverDuration, 1, 0, "timeout")
		})
	}
}

// pipe is a listener with one connection in memory, so that a test can run on synctest's clock.
type pipe struct {
	net.Listener
	conns chan net.Conn
}

func (p pipe) Close() error { close(p.conns); return nil }

func (p pipe) Accept() (net.Conn, error) {
	if conn, ok := <-p.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestItIsATimeoutExactlyWhenTheDeadlineCutTheAnswer(t *testing.T) {
	t.Parallel()
	const limit = 10 * time.Second
	late := func() { time.Sleep(2 * limit) }
	extend := func(w http.ResponseWriter, to time.Time) { _ = http.NewResponseController(w).SetWriteDeadline(to) }
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		status  int64
		failed  bool
	}{
		"just in time":       {func(http.ResponseWriter, *http.Request) { time.Sleep(limit - time.Millisecond) }, 200, false},
		"nothing is written": {func(http.ResponseWriter, *http.Request) { late() }, 0, true},
		"the handler watches its context": {func(_ http.ResponseWriter, r *http.Request) {
			select {
			case <-r.Context().Done():
			case <-time.After(2 * limit):
			}
		}, 0, true},
		"a stream is cut":       {func(w http.ResponseWriter, _ *http.Request) { flush(w); late(); _, _ = w.Write([]byte("a")); flush(w) }, 200, true},
		"a stream's end is cut": {func(w http.ResponseWriter, _ *http.Request) { flush(w); late() }, 200, true},
		"a copy is cut": {func(w http.ResponseWriter, _ *http.Request) {
			flush(w)
			late()
			_, _ = io.Copy(w, iotest.HalfReader(endless{}))
		}, 200, true},
		"the deadline is moved":   {func(w http.ResponseWriter, _ *http.Request) { extend(w, time.Now().Add(time.Hour)); late() }, 200, false},
		"the deadline is removed": {func(w http.ResponseWriter, _ *http.Request) { extend(w, time.Time{}); late() }, 200, false},
		"the deadline is brought forward": {func(w http.ResponseWriter, _ *http.Request) {
			extend(w, time.Now().Add(time.Second))
			time.Sleep(2 * time.Second)
		}, 0, true},
		"work goes on after a whole answer": {func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "2")
			_, _ = io.WriteString(w, "ok")
			if flush(w); r.ProtoMajor == 1 { // over HTTP/2 an answer ends only with its handler
				late()
			}
		}, 200, false},
	} {
		overBothProtocols(t, name, func(t *testing.T, protocols *http.Protocols) {
			synctest.Test(t, func(t *testing.T) {
				p := metrictest.New(t)
				near, far := net.Pipe()
				listener := pipe{conns: make(chan net.Conn, 1)}
				listener.conns <- far
				handler := httpmetrics.Handler(c.handler, httpmetrics.WithMeterProvider(p))
				server := &http.Server{Protocols: protocols, WriteTimeout: limit, ReadHeaderTimeout: time.Hour, Handler: handler}
				go func() { _ = server.Serve(listener) }()
				transport := &http.Transport{Protocols: protocols, DialContext: func(context.Context, string, string) (net.Conn, error) { return near, nil }}

				if _, err := fetch(t.Context(), &http.Client{Transport: transport}, "http://shop.test"); c.failed != (err != nil) {
					t.Errorf("the client's error is %v", err)
				}
				time.Sleep(3 * limit)
				check(t, server.Close())
				assertOutcome(t, p, serverDuration, 1, c.status, map[bool]string{true: "timeout"}[c.failed])
			})
		})
	}
}

func TestAnOuterTimeoutHandlerThatAnswersFirstIsATimeout(t *testing.T) {
	t.Parallel()
	for _, body := range []string{"", "late"} {
		synctest.Test(t, func(t *testing.T) {
			p := metrictest.New(t)
			call(http.TimeoutHandler(httpmetrics.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				time.Sleep(time.Minute)
				_, _ = io.Copy(w, strings.NewReader(body))
			}), httpmetrics.WithMeterProvider(p)), time.Second, ""), "/")
			time.Sleep(time.Minute)
			p.AssertHistogramCount(serverDuration, 1, errorType("timeout"))
		})
	}
}

func TestAnUpgradeIs101(t *testing.T) {
	t.Parallel()
	echo := func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered)
	}
	upgrade := func(s *measured) {
		if got := s.send("GET / HTTP/1.1\r\nHost: shop\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"); got != "HTTP/1.1 101 Switching Protocols" {
			t.Errorf("the answer is %q", got)
		}
	}
	for _, handler := range []http.Handler{
		http.HandlerFunc(echo),
		proxyTo(t, echo),
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(http.StatusSwitchingProtocols); echo(w, r) }),
	} {
		s := serve(t, handler)
		upgrade(s)
		assertOutcome(t, s.metrics(), serverDuration, 1, 101, "")
	}

	p := metrictest.New(t)
	inner := httpmetrics.Handler(http.HandlerFunc(echo), httpmetrics.WithMeterProvider(p))
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { inner.ServeHTTP(unwrapping{w}, r) }))
	upgrade(s)
	s.metrics()
	assertOutcome(t, p, serverDuration, 1, 101, "")
}

func TestATunnelHasNoMadeUpStatusAndItsLifeIsNoLatency(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		httpmetrics.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Second)
			_, _, _ = w.(http.Hijacker).Hijack()
			time.Sleep(time.Hour)
		}), httpmetrics.WithMeterProvider(p)).ServeHTTP(struct {
			http.ResponseWriter
			canHijack
		}{httptest.NewRecorder(), canHijack{new(string)}}, httptest.NewRequest(http.MethodConnect, "shop.test:443", nil))
		p.AssertHistogram(serverDuration, 1, 1)
		assertOutcome(t, p, serverDuration, 1, 0, "")
	})
}
