package httpmetrics_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

var activeRequests = semconv.HTTPServerActiveRequests.Name

func TestARequestIsActiveUntilItsHandlerEnds(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		handler := httpmetrics.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if time.Sleep(time.Second); r.URL.Path == "/panic" {
				panic("bug")
			}
		}), httpmetrics.WithMeterProvider(p))
		for _, target := range []string{"/", "/panic"} {
			go func() {
				defer func() { _ = recover() }()
				call(handler, target)
			}()
		}
		synctest.Wait()
		p.AssertCounter(activeRequests, 2, method("GET"), attribute.String("url.scheme", "http"))
		time.Sleep(time.Minute)
		p.AssertCounter(activeRequests, 0)
	})
}

func TestWeirsOwnHandlersAreNotMeasured(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, "", func(t *testing.T, protocols *http.Protocols) {
		p, mux := metrictest.New(t), http.NewServeMux()
		monitor, err := health.New(p.Provider)
		check(t, err)
		defer monitor.Close()
		mux.Handle("/metrics", p.Handler())
		mux.Handle("/status", monitor.Handler())
		mux.HandleFunc("/orders", nothing)
		inner := httpmetrics.Handler(http.StripPrefix("/shop", mux), httpmetrics.WithMeterProvider(p))
		s := unstarted(t, http.TimeoutHandler(inner, time.Minute, "")).startWith(protocols)
		for _, path := range []string{"/metrics", "/status", "/status?format=json", "/orders"} {
			if code, _ := s.get("/shop" + path); code != http.StatusOK {
				t.Errorf("%s was answered with %d", path, code)
			}
		}
		for _, p := range []*metrictest.Provider{s.metrics(), p} {
			p.AssertHistogramCount(serverDuration, 1)
			p.AssertCounter(activeRequests, 0)
		}
	})
}

func TestTheHandlerSeesATrailerThatWasNotAnnounced(t *testing.T) {
	t.Parallel()
	for _, opt := range []httpmetrics.Option{nil, httpmetrics.WithBodySizes()} {
		for _, announcement := range []string{"", "Trailer: Checksum\r\n"} {
			s := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if _, _ = io.Copy(io.Discard, r.Body); r.Trailer.Get("Checksum") != "7" {
					t.Errorf("the trailer is %v", r.Trailer)
				}
			}), opt)
			s.send("POST / HTTP/1.1\r\nHost: shop\r\n" + announcement + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nChecksum: 7\r\n\r\n")
			s.metrics().AssertHistogramCount(serverDuration, 1, status(200))
		}
	}
}

func TestTheHandlerSeesTheTrailerOfAGoClient(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, "", func(t *testing.T, protocols *http.Protocols) {
		s := unstarted(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); r.Trailer.Get("Checksum") != "7" {
				t.Errorf("the trailer is %v", r.Trailer)
			}
		}), httpmetrics.WithBodySizes()).startWith(protocols)
		r := newRequest(t, s.URL, io.LimitReader(endless{}, 5))
		r.Trailer = http.Header{"Checksum": {"7"}}
		_, err := roundTrip(t, s.Client().Transport, r, httpmetrics.WithBodySizes())
		check(t, err)
		s.metrics().AssertHistogram(semconv.HTTPServerRequestBodySize.Name, 1, 5)
	})
}

func TestOuterMiddlewareStillSeesThePattern(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.HandleFunc("/orders/{id}", nothing)
	s := serve(t, httpmetrics.Handler(mux, httpmetrics.WithMeterProvider(metrictest.New(t))))
	s.get("/orders/1")
	s.metrics().AssertHistogramCount(serverDuration, 1, route("/orders/{id}"))
}

func TestAServerWithNoRoutesIsReportedOnce(t *testing.T) {
	reports, mux := captureReports(t), http.NewServeMux()
	mux.HandleFunc("/orders", nothing)
	measure := func(h http.Handler) http.Handler {
		return httpmetrics.Handler(h, httpmetrics.WithMeterProvider(metrictest.New(t)))
	}
	callMany := func(h http.Handler, target string) {
		for range 300 {
			call(h, target)
		}
	}

	callMany(measure(mux), "/missing")
	callMany(measure(mux), "/orders")
	reports.assertNone()

	hidden := http.StripPrefix("/shop", mux)
	callMany(measure(hidden), "/shop/orders")
	reports.assertOne("none had an http.route")

	outer := http.NewServeMux()
	outer.Handle("/", measure(hidden))
	callMany(outer, "/shop/orders")
	reports.assertOne("WithRoute or SetRoute")

	mounted := http.NewServeMux()
	mounted.Handle("/", hidden)
	callMany(httpmetrics.Handler(mounted, httpmetrics.WithMeterProvider(metrictest.New(t)),
		httpmetrics.WithRoute(func(*http.Request) string { return "/" })), "/shop/orders")
	reports.assertNone()
	around := measure(mounted)
	call(around, "/") // as a probe might
	callMany(around, "/shop/orders")
	reports.assertOne("other than a catch-all")
}

func TestPrintingTheContextShowsNothingOfTheRequest(t *testing.T) {
	t.Parallel()
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, r.Context()) }))
	if _, text := s.get("/"); !strings.HasPrefix(text, "context.Background") || strings.Contains(text, "Go-http-client") {
		t.Errorf("it prints as %s", text)
	}
}

func TestTheKnownMethodsAreTheConventionsOrTheVariables(t *testing.T) {
	for list, want := range map[string]string{
		"":                     "[GET QUERY _OTHER _OTHER]",
		"GET,PROPFIND":         "[GET _OTHER PROPFIND _OTHER]",
		` "GET, PROPFIND," `:   "[GET _OTHER PROPFIND _OTHER]", //nolint:gocritic // as people type it
		"get,propfind,QUERY\r": "[_OTHER QUERY _OTHER get]",
	} {
		t.Setenv("OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS", list)
		var onServer, onClient []string
		for _, name := range []string{"GET", "QUERY", "PROPFIND", "get"} {
			s := serve(t, http.HandlerFunc(nothing))
			r, err := http.NewRequestWithContext(t.Context(), name, s.URL, nil)
			check(t, err)
			p, err := roundTrip(t, s.Client().Transport, r)
			check(t, err)
			server, _ := only(t, s.metrics(), serverDuration).Value(semconv.HTTPRequestMethodKey)
			client, _ := only(t, p, clientDuration).Value(semconv.HTTPRequestMethodKey)
			onServer, onClient = append(onServer, server.AsString()), append(onClient, client.AsString())
		}
		if fmt.Sprint(onServer) != want || fmt.Sprint(onClient) != want {
			t.Errorf("with %q the server has %v and the client %v, want %v", list, onServer, onClient, want)
		}
	}
}
