package httpmetrics_test

import (
	"bufio"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

var (
	serverDuration = semconv.HTTPServerRequestDuration.Name
	clientDuration = semconv.HTTPClientRequestDuration.Name

	status    = semconv.HTTPResponseStatusCodeKey.Int
	method    = semconv.HTTPRequestMethodKey.String
	route     = semconv.HTTPRouteKey.String
	errorType = semconv.ErrorTypeKey.String
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// measured is a real server behind Handler.
type measured struct {
	*httptest.Server
	t        *testing.T
	provider *metrictest.Provider
	running  sync.WaitGroup
}

func unstarted(t *testing.T, next http.Handler, opts ...httpmetrics.Option) *measured {
	s := &measured{t: t, provider: metrictest.New(t)}
	handler := httpmetrics.Handler(next, append(opts, httpmetrics.WithMeterProvider(s.provider))...)
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.running.Add(1)
		defer s.running.Done()
		handler.ServeHTTP(w, r)
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(s.Close)
	return s
}

func serve(t *testing.T, next http.Handler, opts ...httpmetrics.Option) *measured {
	s := unstarted(t, next, opts...)
	s.Start()
	return s
}

// metrics ends the server and waits for its handlers, which record after they have answered.
func (s *measured) metrics() *metrictest.Provider {
	s.Close()
	s.running.Wait() // Close does not wait for one that has hijacked its connection
	return s.provider
}

func (s *measured) get(path string) (statusCode int, body string) {
	s.t.Helper()
	response, err := s.Client().Get(s.URL + path)
	check(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(s.t, err)
	return response.StatusCode, string(text)
}

// send writes a request as it is given, and returns the first line of the answer.
func (s *measured) send(request string) string {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.Listener.Addr().String())
	check(s.t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, request)
	check(s.t, err)
	line, err := bufio.NewReader(conn).ReadString('\n')
	check(s.t, err)
	return strings.TrimSpace(line)
}

// only returns the attributes of the metric's one series.
func only(t *testing.T, p *metrictest.Provider, name string) *attribute.Set {
	t.Helper()
	series := p.Series(name)
	if len(series) != 1 {
		t.Fatalf("%s has %d series, want 1: %v", name, len(series), series)
	}
	return &series[0].Attributes
}

func nothing(http.ResponseWriter, *http.Request) {}

func call(h http.Handler, target string) {
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil))
}

// assertOutcome checks that all of count requests have the status and the error.type. 0 and "" stand for none.
func assertOutcome(t *testing.T, p *metrictest.Provider, name string, count uint64, wantStatus int64, wantError string) {
	t.Helper()
	p.AssertHistogramCount(name, count)
	set := only(t, p, name)
	gotStatus, _ := set.Value(semconv.HTTPResponseStatusCodeKey)
	gotError, _ := set.Value(semconv.ErrorTypeKey)
	if gotStatus.AsInt64() != wantStatus || gotError.AsString() != wantError {
		t.Errorf("got status %d and error.type %q, want %d and %q", gotStatus.AsInt64(), gotError.AsString(), wantStatus, wantError)
	}
}

// overBothProtocols runs test in parallel for HTTP/1.1 and for HTTP/2, each without TLS.
func overBothProtocols(t *testing.T, name string, test func(*testing.T, *http.Protocols)) {
	for _, version := range []string{"1.1", "2"} {
		t.Run(name+" over HTTP "+version, func(t *testing.T) {
			t.Parallel()
			var protocols http.Protocols
			protocols.SetHTTP1(version == "1.1")
			protocols.SetUnencryptedHTTP2(version == "2")
			test(t, &protocols)
		})
	}
}

func (s *measured) startWith(protocols *http.Protocols) *measured {
	s.Config.Protocols = protocols
	s.Start()
	s.Client().Transport.(*http.Transport).Protocols = protocols
	return s
}

// reports has what was sent to otel.Handle. A test that uses it cannot be parallel.
type reports struct {
	t    *testing.T
	errs chan error
}

func captureReports(t *testing.T) reports {
	r := reports{t, make(chan error, 100)}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { r.errs <- err }))
	t.Cleanup(func() { otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {})) })
	return r
}

func (r reports) assertOne(want string) {
	r.t.Helper()
	select {
	case err := <-r.errs:
		if !strings.Contains(err.Error(), want) {
			r.t.Errorf("reported %q, want %q", err, want)
		}
	case <-time.After(10 * time.Second):
		r.t.Errorf("nothing was reported, want %q", want)
	}
	r.assertNone()
}

func (r reports) assertNone() {
	r.t.Helper()
	if len(r.errs) > 0 {
		r.t.Errorf("reported %q", <-r.errs)
	}
}
