package httpmetrics_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// unwrapping is middleware's writer that has no optional methods, and leaves them to ResponseController.
type unwrapping struct{ http.ResponseWriter }

func (w unwrapping) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestTheStatusIsTheOneThatTheClientGot(t *testing.T) {
	for name, begin := range map[string]func(http.ResponseWriter){
		"nothing":            func(http.ResponseWriter) {},
		"a header":           func(w http.ResponseWriter) { w.WriteHeader(http.StatusCreated) },
		"early hints":        func(w http.ResponseWriter) { w.WriteHeader(http.StatusEarlyHints) },
		"an empty write":     func(w http.ResponseWriter) { _, _ = w.Write(nil) },
		"a string":           func(w http.ResponseWriter) { _, _ = io.WriteString(w, "a") },
		"a copy":             func(w http.ResponseWriter) { _, _ = io.Copy(w, iotest.OneByteReader(strings.NewReader("a"))) },
		"a copy that failed": func(w http.ResponseWriter) { _, _ = io.Copy(w, iotest.ErrReader(io.ErrClosedPipe)) },
		"a controlled flush": func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() },
		"a flush": func(w http.ResponseWriter) {
			if f, ok := w.(http.Flusher); ok {
				f.Flush()
			}
		},
	} {
		for outer, wrap := range map[string]func(http.ResponseWriter) http.ResponseWriter{
			"the server's writer": func(w http.ResponseWriter) http.ResponseWriter { return w },
			"one that unwraps":    func(w http.ResponseWriter) http.ResponseWriter { return unwrapping{w} },
			"a bare one":          func(w http.ResponseWriter) http.ResponseWriter { return struct{ http.ResponseWriter }{w} },
		} {
			t.Run(name+" on "+outer, func(t *testing.T) {
				p := metrictest.New(t)
				inner := httpmetrics.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					begin(w)
					w.WriteHeader(http.StatusBadGateway)
				}), httpmetrics.WithMeterProvider(p))
				s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { inner.ServeHTTP(wrap(w), r) }))
				got, _ := s.get("/")
				s.metrics()
				p.AssertHistogramCount(serverDuration, 1, status(got))
			})
		}
	}
}

func TestInformationalAnswersReachTheClient(t *testing.T) {
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Link", "</a.css>")
		w.WriteHeader(http.StatusEarlyHints)
	}))
	var hint string
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(code int, h textproto.MIMEHeader) error {
		hint = fmt.Sprint(code, h["Link"])
		return nil
	}})
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL, nil)
	check(t, err)
	response, err := s.Client().Do(r)
	check(t, err)
	check(t, response.Body.Close())
	if hint != "103 [</a.css>]" {
		t.Errorf("the client got %q", hint)
	}
	s.metrics().AssertHistogramCount(serverDuration, 1, status(200))
}

func TestAStreamArrivesPieceByPiece(t *testing.T) {
	for _, version := range []string{"1.1", "2.0"} {
		t.Run(version, func(t *testing.T) {
			s := unstarted(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				control, lines := http.NewResponseController(w), bufio.NewScanner(r.Body)
				never := time.Now().Add(time.Hour)
				if err := errors.Join(control.EnableFullDuplex(), control.SetReadDeadline(never), control.SetWriteDeadline(never), control.Flush()); err != nil {
					t.Error(err)
				}
				for lines.Scan() {
					_, _ = fmt.Fprintln(w, strings.ToUpper(lines.Text()))
					w.(http.Flusher).Flush()
				}
			}), httpmetrics.WithBodySizes())
			s.EnableHTTP2 = version == "2.0"
			s.StartTLS()

			body, questions := io.Pipe()
			response, err := s.Client().Post(s.URL, "text/plain", body)
			check(t, err)
			defer response.Body.Close()
			answers := bufio.NewScanner(response.Body)
			for _, word := range []string{"one", "two"} {
				_, _ = fmt.Fprintln(questions, word)
				if !answers.Scan() || answers.Text() != strings.ToUpper(word) {
					t.Errorf("the answer to %q is %q: %v", word, answers.Text(), answers.Err())
				}
			}
			check(t, questions.Close())
			answers.Scan()
			s.metrics().AssertHistogram(semconv.HTTPServerResponseBodySize.Name, 1, 8, attribute.String("network.protocol.version", version))
		})
	}
}

type (
	canFlush  struct{ calls *string }
	canHijack struct{ calls *string }
	canPush   struct{ calls *string }
)

func (c canFlush) Flush() { *c.calls += "flush " }

func (c canHijack) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	*c.calls += "hijack "
	return nil, nil, nil
}

func (c canPush) Push(string, *http.PushOptions) error {
	*c.calls += "push "
	return nil
}

func TestTheWriterFlushesHijacksAndPushesExactlyIfTheServersDoes(t *testing.T) {
	var calls string
	type w = http.ResponseWriter
	r, f, h, p := httptest.NewRecorder(), canFlush{&calls}, canHijack{&calls}, canPush{&calls}
	handler := httpmetrics.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if w, ok := w.(http.Flusher); ok {
			w.Flush()
		}
		if w, ok := w.(http.Hijacker); ok {
			_, _, _ = w.Hijack()
		}
		if w, ok := w.(http.Pusher); ok {
			_ = w.Push("/", nil)
		}
	}), httpmetrics.WithMeterProvider(metrictest.New(t)))
	for want, writer := range map[string]w{
		"": struct{ w }{r},
		"flush ": struct {
			w
			canFlush
		}{r, f},
		"hijack ": struct {
			w
			canHijack
		}{r, h},
		"push ": struct {
			w
			canPush
		}{r, p},
		"flush hijack ": struct {
			w
			canFlush
			canHijack
		}{r, f, h},
		"flush push ": struct {
			w
			canFlush
			canPush
		}{r, f, p},
		"hijack push ": struct {
			w
			canHijack
			canPush
		}{r, h, p},
		"flush hijack push ": struct {
			w
			canFlush
			canHijack
			canPush
		}{r, f, h, p},
	} {
		calls = ""
		if handler.ServeHTTP(writer, httptest.NewRequest(http.MethodGet, "/", nil)); calls != want {
			t.Errorf("the calls were %q, want %q", calls, want)
		}
	}
}

func TestCloseNotifyTellsThatTheClientHasGone(t *testing.T) {
	stream := httpmetrics.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		gone := w.(http.CloseNotifier).CloseNotify() //nolint:staticcheck // Frameworks still call it.
		_ = http.NewResponseController(w).Flush()
		<-gone
	}), httpmetrics.WithMeterProvider(metrictest.New(t)))
	for _, handler := range []http.HandlerFunc{
		stream.ServeHTTP,
		func(w http.ResponseWriter, r *http.Request) { stream.ServeHTTP(unwrapping{w}, r) },
	} {
		s := serve(t, handler)
		s.send("GET / HTTP/1.1\r\nHost: shop\r\n\r\n")
		s.metrics().AssertHistogramCount(serverDuration, 1)
	}
}

// sendfileListener counts the bytes that reach a connection in the form that package net needs for sendfile.
type sendfileListener struct {
	net.Listener
	sent atomic.Int64
}

type sendfileConn struct {
	*net.TCPConn
	sent *atomic.Int64
}

func (l *sendfileListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return sendfileConn{conn.(*net.TCPConn), &l.sent}, nil
}

func (c sendfileConn) ReadFrom(src io.Reader) (int64, error) {
	if limited, ok := src.(*io.LimitedReader); ok {
		if _, isFile := limited.R.(syscall.Conn); isFile {
			c.sent.Add(limited.N)
		}
	}
	return c.TCPConn.ReadFrom(src)
}

func TestAFileGoesOutBySendfile(t *testing.T) {
	const size = 100_000
	path := filepath.Join(t.TempDir(), "large.txt")
	check(t, os.WriteFile(path, make([]byte, size), 0o600))
	s := unstarted(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) }), httpmetrics.WithBodySizes())
	listener := &sendfileListener{Listener: s.Listener}
	s.Listener = listener
	s.Start()

	if _, body := s.get("/"); len(body) != size || listener.sent.Load() < size-512 { // the server copies the first 512 itself
		t.Errorf("got %d bytes, and %d by sendfile", len(body), listener.sent.Load())
	}
	s.metrics().AssertHistogram(semconv.HTTPServerResponseBodySize.Name, 1, size, status(200))
}
