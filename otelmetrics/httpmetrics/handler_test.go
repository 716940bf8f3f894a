package httpmetrics_test

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

func TestARequestIsRecordedWithTheConventionalAttributes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, mux := metrictest.New(t), http.NewServeMux()
		mux.HandleFunc("GET example.com/orders/{id}", func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(250 * time.Millisecond)
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		call(httpmetrics.Handler(mux, nil, httpmetrics.WithMeterProvider(p), httpmetrics.WithAttributes(attribute.String("server", "public"))),
			"https://example.com/orders/7")

		p.AssertHistogram(serverDuration, 1, 0.25)
		want := attribute.NewSet(method("GET"), route("/orders/{id}"), status(503), errorType("503"),
			attribute.String("url.scheme", "https"), attribute.String("server", "public"),
			attribute.String("network.protocol.name", "http"), attribute.String("network.protocol.version", "1.1"))
		if got := only(t, p, serverDuration); !got.Equals(&want) {
			t.Errorf("the attributes are %v, want %v", got.ToSlice(), want.ToSlice())
		}
		p.AssertAbsent(semconv.HTTPServerRequestBodySize.Name)
		p.AssertAbsent(semconv.HTTPServerResponseBodySize.Name)
	})
}

func TestAClientsMistakeIsNoErrorOfTheServer(t *testing.T) {
	s := serve(t, http.NewServeMux())
	s.get("/missing")
	s.metrics().AssertHistogramCount(serverDuration, 1, status(404))
	if got := only(t, s.provider, serverDuration); got.HasValue(semconv.ErrorTypeKey) || got.HasValue(semconv.HTTPRouteKey) {
		t.Errorf("a 404 has the attributes %v", got.ToSlice())
	}
}

func TestAClientCannotMakeSeries(t *testing.T) {
	for name, request := range map[string]string{
		"by its method":                       "BREW%d /files/a/ HTTP/1.1\r\nHost: shop",
		"by a path that has a route":          "GET /files/%d/ HTTP/1.1\r\nHost: shop",
		"by a path that has none":             "GET /%d HTTP/1.1\r\nHost: shop",
		"by a path that is redirected":        "GET /files/%d HTTP/1.1\r\nHost: shop",
		"by a path that is cleaned":           "GET /x/../files/%d/ HTTP/1.1\r\nHost: shop",
		"by its host":                         "GET /files/a/ HTTP/1.1\r\nHost: shop%d:80%[1]d",
		"by the scheme of its URL":            "GET x%d://shop/files/a/ HTTP/1.1\r\nHost: shop",
		"by its version":                      "GET /files/a/ HTTP/1.%d\r\nHost: shop",
		"by a CONNECT that is redirected":     "CONNECT /files/%d HTTP/1.1\r\nHost: shop",
		"by one with a slash that is escaped": "CONNECT /files/%d%%2F HTTP/1.1\r\nHost: shop",
		"by one with dots that are escaped":   "CONNECT /files/a%%2F..%%2F%d HTTP/1.1\r\nHost: shop",
	} {
		t.Run(name, func(t *testing.T) {
			mux := http.NewServeMux()
			mux.HandleFunc("/files/{folder}/", nothing)
			s := serve(t, mux)
			for i := 1; i <= 9; i++ {
				s.send(fmt.Sprintf(request, i) + "\r\n\r\n")
			}
			s.metrics().AssertHistogramCount(serverDuration, 9)
			only(t, s.provider, serverDuration)
		})
	}
}

func TestAnUnknownMethodIsOtherAndAConnectThatIsServedHasItsRoute(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/files/", nothing)
	s := serve(t, mux)
	for _, request := range []string{"BREW /files/", "CONNECT /files/", "CONNECT /files/a"} {
		s.send(request + " HTTP/1.1\r\nHost: shop\r\n\r\n")
	}
	s.metrics().AssertHistogramCount(serverDuration, 1, method("_OTHER"), route("/files/"))
	s.provider.AssertHistogramCount(serverDuration, 2, method("CONNECT"), route("/files/"))
}

func TestAPanicIsRecordedAndGoesOnWithItsStack(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/early", func(http.ResponseWriter, *http.Request) { panic("out of stock") })
	mux.HandleFunc("/late", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusAccepted)
		panic(http.ErrAbortHandler)
	})
	var logged bytes.Buffer
	s := unstarted(t, mux)
	s.Config.ErrorLog = log.New(&logged, "", 0)
	s.Start()
	for _, path := range []string{"/early", "/late"} {
		if response, err := s.Client().Get(s.URL + path); err == nil {
			t.Errorf("%s was answered with %s", path, response.Status)
			_ = response.Body.Close()
		}
	}

	p := s.metrics()
	p.AssertHistogramCount(serverDuration, 1, route("/late"), errorType("panic"), status(202))
	if early := p.Series(serverDuration, route("/early"), errorType("panic")); len(early) != 1 ||
		early[0].Attributes.HasValue(semconv.HTTPResponseStatusCodeKey) {
		t.Errorf("want a panic with no status, got %v", early)
	}
	if text := logged.String(); strings.Count(text, "panic serving") != 1 || !strings.Contains(text, "out of stock") || !strings.Contains(text, t.Name()) {
		t.Errorf("want the one panic and where it came from, got:\n%s", text)
	}
}

func TestARouteFunctionThatPanicsCostsOnlyTheRoute(t *testing.T) {
	reports := captureReports(t)
	s := serve(t, http.HandlerFunc(nothing), httpmetrics.WithRoute(func(*http.Request) string { panic("no router") }))
	for range 3 {
		s.get("/")
	}
	s.metrics().AssertHistogramCount(serverDuration, 3, status(200))
	reports.assertOne("WithRoute panicked: no router")
}

func TestASampledSpanGivesAnExemplar(t *testing.T) {
	for flags, want := range map[trace.TraceFlags]int{trace.FlagsSampled: 1, 0: 0} {
		p := metrictest.New(t)
		span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{7}, SpanID: trace.SpanID{8}, TraceFlags: flags})
		r := httptest.NewRequestWithContext(trace.ContextWithSpanContext(t.Context(), span), http.MethodGet, "/", nil)
		httpmetrics.Handler(http.HandlerFunc(nothing), httpmetrics.WithMeterProvider(p)).ServeHTTP(httptest.NewRecorder(), r)
		response, err := httpmetrics.Transport(answering(http.StatusOK), httpmetrics.WithMeterProvider(p)).RoundTrip(r)
		check(t, err)
		check(t, response.Body.Close())

		collected, err := p.Collect(t.Context())
		check(t, err)
		for _, name := range []string{serverDuration, clientDuration} {
			got := testkit.Find(collected, name).(metricdata.Histogram[float64]).DataPoints[0].Exemplars
			if len(got) != want || want == 1 && got[0].TraceID[0] != 7 {
				t.Errorf("with flags %v, %s has the exemplars %v", flags, name, got)
			}
		}
	}
}

func TestBodySizesAreTheBytesReadAndWritten(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
		_, _ = io.WriteString(w, "12")
		_, _ = io.Copy(w, io.LimitReader(strings.NewReader("3456"), 3))
	})
	s := serve(t, mux, httpmetrics.WithBodySizes())
	s.send("POST /echo HTTP/1.1\r\nHost: shop\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nabcd\r\n3\r\nefg\r\n0\r\n\r\n")
	s.get("/echo")

	p := s.metrics()
	p.AssertHistogram(semconv.HTTPServerRequestBodySize.Name, 1, 7, method("POST"), route("/echo"))
	p.AssertHistogram(semconv.HTTPServerResponseBodySize.Name, 1, 12, method("POST"), route("/echo"))
	p.AssertHistogram(semconv.HTTPServerRequestBodySize.Name, 1, 0, method("GET"))
}

func TestWithBodySizesARefusalNeedsNoBodyFromAClientThatExpectsContinue(t *testing.T) {
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		w.(http.Flusher).Flush()
	}), httpmetrics.WithBodySizes())
	if got := s.send("PUT / HTTP/1.1\r\nHost: shop\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n"); got != "HTTP/1.1 403 Forbidden" {
		t.Errorf("the answer is %q", got)
	}
}

func TestWithBodySizesTheServerStillRemovesAFormsFiles(t *testing.T) {
	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	file, err := parts.CreateFormFile("photo", "a.png")
	check(t, err)
	_, err = file.Write(make([]byte, 1000))
	check(t, err)
	check(t, parts.Close())

	var path string
	s := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := r.ParseMultipartForm(1); err == nil { //nolint:gosec // The form is the test's own.
			photo, _, _ := r.FormFile("photo")
			defer photo.Close()
			path = photo.(*os.File).Name()
		}
	}), httpmetrics.WithBodySizes())
	response, err := s.Client().Post(s.URL, parts.FormDataContentType(), &form)
	check(t, err)
	check(t, response.Body.Close())
	s.metrics()
	if _, err := os.Stat(path); path == "" || !os.IsNotExist(err) {
		t.Errorf("the temporary file %q is still there: %v", path, err)
	}
}

func TestARequestCostsOneAllocation(t *testing.T) {
	if testkit.Race {
		t.Skip("the race detector allocates")
	}
	on := httpmetrics.WithMeterProvider(metrictest.New(t))
	handler := httpmetrics.Handler(http.HandlerFunc(nothing), on)
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r.Pattern = "/orders"
	if got := testing.AllocsPerRun(100, func() { handler.ServeHTTP(w, r) }); got > 1 {
		t.Errorf("the handler makes %v allocations", got)
	}
	transport := httpmetrics.Transport(answering(http.StatusOK), on)
	if got := testing.AllocsPerRun(100, func() { _, _ = transport.RoundTrip(r) }); got > 0 { //nolint:bodyclose // It has none.
		t.Errorf("the transport makes %v allocations", got)
	}
}

// uncomparable is a provider that cannot be a map's key.
type uncomparable struct {
	*metrictest.Provider
	_ []int
}

func TestHandlersWithOtherSettingsRecordApart(t *testing.T) {
	first, second := metrictest.New(t), metrictest.New(t)
	public := attribute.String("server", "public")
	for _, opts := range [][]httpmetrics.Option{
		{httpmetrics.WithMeterProvider(first)},
		{httpmetrics.WithMeterProvider(first), httpmetrics.WithAttributes(public)},
		{httpmetrics.WithMeterProvider(second), httpmetrics.WithAttributes(public)},
		{httpmetrics.WithMeterProvider(uncomparable{Provider: second})},
		{httpmetrics.WithMeterProvider(uncomparable{Provider: first})},
	} {
		call(httpmetrics.Handler(http.HandlerFunc(nothing), opts...), "/")
	}
	first.AssertHistogramCount(serverDuration, 3)
	first.AssertHistogramCount(serverDuration, 1, public)
	second.AssertHistogramCount(serverDuration, 2)
}
