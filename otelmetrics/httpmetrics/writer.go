package httpmetrics

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// responseWriter notes the status, the size and the fate of a response. It has those optional
// methods that can work on any ResponseWriter; withOptionalMethods adds the others.
type responseWriter struct {
	inner    http.ResponseWriter
	exchange *exchange
	start    time.Time
	// deadline is the write deadline as the time from start. It is negative for none, and 0 for the server's own.
	deadline atomic.Int64

	status  int    // 0 until the final header is written
	unsent  string // the error.type, if the status came too late to be sent
	broken  string // the error.type, if a write failed
	written int64
	flushed bool // whether all that was written has been sent

	hijacked      bool
	hijackedAfter time.Duration
}

// noteStatus keeps the first status, since the server ignores any later one.
func (w *responseWriter) noteStatus(status int) {
	if w.status == 0 && !w.hijacked {
		w.status, w.unsent = status, w.obstacle()
	}
}

func (w *responseWriter) Header() http.Header { return w.inner.Header() }

// Unwrap is for [http.ResponseController].
func (w *responseWriter) Unwrap() http.ResponseWriter { return w.inner }

func (w *responseWriter) WriteHeader(status int) {
	w.inner.WriteHeader(status)
	// Another header follows an informational one, except after 101.
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.noteStatus(status)
	}
}

func (w *responseWriter) Write(p []byte) (int, error) {
	w.noteStatus(http.StatusOK)
	return w.noteWrite(w.inner.Write(p))
}

func (w *responseWriter) WriteString(s string) (int, error) {
	w.noteStatus(http.StatusOK)
	return w.noteWrite(io.WriteString(w.inner, s))
}

func (w *responseWriter) noteWrite(n int, err error) (int, error) {
	w.written, w.flushed = w.written+int64(n), false
	w.noteError(err)
	return n, err
}

// ReadFrom hands src to the server as it is, so that a file goes out by sendfile.
func (w *responseWriter) ReadFrom(src io.Reader) (n int64, err error) {
	plain := struct{ io.Writer }{w} // which hides this method
	inner, ok := w.inner.(io.ReaderFrom)
	if !ok {
		return io.Copy(plain, src)
	}
	if w.status == 0 {
		// The header goes with the first bytes, if there are any. The server too copies these itself.
		const first = 512
		if n, err = io.Copy(plain, io.LimitReader(src, first)); err != nil || n < first {
			return n, err
		}
	}
	rest, err := inner.ReadFrom(src)
	w.written, w.flushed = w.written+rest, false
	if errors.Is(err, os.ErrDeadlineExceeded) { // any other error may be the source's
		w.noteError(err)
	}
	return n + rest, err
}

// FlushError is what [http.ResponseController] calls to flush.
func (w *responseWriter) FlushError() error {
	obstacle := w.obstacle() // outer middleware may hide the error of a flush
	err := http.NewResponseController(w.inner).Flush()
	if errors.Is(err, http.ErrNotSupported) {
		return err
	}
	if w.status == 0 && !w.hijacked {
		w.status, w.unsent = http.StatusOK, obstacle
	}
	w.noteError(err)
	if w.flushed = true; obstacle == errorTimeout {
		w.broken = obstacle
	}
	return err
}

// CloseNotify is deprecated, but some frameworks call it without checking that it exists.
func (w *responseWriter) CloseNotify() <-chan bool {
	if inner, ok := w.inner.(http.CloseNotifier); ok { //nolint:staticcheck // See above.
		return inner.CloseNotify()
	}
	closed := make(chan bool, 1)
	context.AfterFunc(w.exchange.Context, func() { closed <- true })
	return closed
}

func (w *responseWriter) hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.inner).Hijack()
	if err == nil {
		// WebSocket libraries and httputil.ReverseProxy write the 101 to the connection themselves.
		if w.status == 0 && w.exchange.request.Header.Get("Upgrade") != "" {
			w.status = http.StatusSwitchingProtocols
		}
		w.hijacked, w.hijackedAfter = true, time.Since(w.start)
	}
	return conn, buffered, err
}

// canHijack looks through wrappers as [http.ResponseController] does, which would otherwise hijack unseen.
func canHijack(w http.ResponseWriter) bool {
	switch w := w.(type) {
	case http.Hijacker:
		return true
	case interface{ Unwrap() http.ResponseWriter }:
		return canHijack(w.Unwrap())
	}
	return false
}

func (w *responseWriter) push(target string, opts *http.PushOptions) error {
	return w.inner.(http.Pusher).Push(target, opts)
}

// withOptionalMethods returns w as a Flusher, a Hijacker and a Pusher exactly where
// the inner writer is one, because handlers test for these to learn what they can do.
func (w *responseWriter) withOptionalMethods() http.ResponseWriter {
	_, flushes := w.inner.(http.Flusher)
	hijacks := canHijack(w.inner)
	_, pushes := w.inner.(http.Pusher)
	switch {
	case flushes && hijacks && pushes:
		return flushHijackPusher{flushHijacker{flusher{w}}}
	case flushes && hijacks: // HTTP/1
		return flushHijacker{flusher{w}}
	case flushes && pushes: // HTTP/2
		return flushPusher{flusher{w}}
	case flushes:
		return flusher{w}
	case hijacks && pushes:
		return hijackPusher{hijacker{w}}
	case hijacks:
		return hijacker{w}
	case pushes:
		return pusher{w}
	}
	return w
}

// Each of these types is a single pointer, so it goes into an interface without
// an allocation. That is why they are not built by a library such as httpsnoop.
type (
	flusher           struct{ *responseWriter }
	hijacker          struct{ *responseWriter }
	pusher            struct{ *responseWriter }
	flushHijacker     struct{ flusher }
	flushPusher       struct{ flusher }
	hijackPusher      struct{ hijacker }
	flushHijackPusher struct{ flushHijacker }
)

func (w flusher) Flush() { _ = w.FlushError() }

func (w hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error)      { return w.hijack() }
func (w flushHijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) { return w.hijack() }

func (w pusher) Push(target string, o *http.PushOptions) error            { return w.push(target, o) }
func (w flushPusher) Push(target string, o *http.PushOptions) error       { return w.push(target, o) }
func (w hijackPusher) Push(target string, o *http.PushOptions) error      { return w.push(target, o) }
func (w flushHijackPusher) Push(target string, o *http.PushOptions) error { return w.push(target, o) }
