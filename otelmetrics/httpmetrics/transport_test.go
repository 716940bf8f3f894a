package httpmetrics_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

var (
	address = semconv.ServerAddressKey.String
	port    = attribute.Key("server.port").Int
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func answering(statusCode int) http.RoundTripper {
	response := &http.Response{StatusCode: statusCode, ProtoMajor: 2, Body: http.NoBody}
	return roundTripFunc(func(*http.Request) (*http.Response, error) { return response, nil })
}

func newRequest(t *testing.T, target string, body io.Reader) *http.Request {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, target, body)
	check(t, err)
	return r
}

// roundTrip sends r to base, which is a mock, and returns what that recorded.
func roundTrip(t *testing.T, base http.RoundTripper, r *http.Request, opts ...httpmetrics.Option) (*metrictest.Provider, error) {
	p := metrictest.New(t)
	response, err := httpmetrics.Transport(base, append(opts, httpmetrics.WithMeterProvider(p))...).RoundTrip(r)
	if response != nil {
		_ = response.Body.Close()
	}
	return p, err
}

func TestAClientsRequestIsRecordedWithTheConventionalAttributes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, err := roundTrip(t, roundTripFunc(func(r *http.Request) (*http.Response, error) {
			time.Sleep(2 * time.Second)
			return answering(http.StatusTooManyRequests).RoundTrip(r)
		}), newRequest(t, "https://user:secret@shop.test/orders/7?q=1", nil))
		check(t, err)

		p.AssertHistogram(clientDuration, 1, 2)
		want := attribute.NewSet(method("POST"), address("shop.test"), port(443), status(429), errorType("429"),
			attribute.String("network.protocol.name", "http"), attribute.String("network.protocol.version", "2.0"))
		if got := only(t, p, clientDuration); !got.Equals(&want) {
			t.Errorf("the attributes are %v, want %v", got.ToSlice(), want.ToSlice())
		}
		p.AssertAbsent(semconv.HTTPClientRequestBodySize.Name)
	})
}

func TestARequestThatIsBuiltByHandIsRecorded(t *testing.T) {
	for _, target := range []*url.URL{nil, {Scheme: "http", Host: "shop.test:99999999999999999999"}} {
		p, err := roundTrip(t, answering(http.StatusOK), &http.Request{URL: target})
		check(t, err)
		p.AssertHistogramCount(clientDuration, 1, method("GET"), status(200))
	}
}

func TestATransportsFailureIsPassedOn(t *testing.T) {
	for _, failure := range []error{errors.New("no token"), nil} { // nil, and no response either
		p, err := roundTrip(t, roundTripFunc(func(*http.Request) (*http.Response, error) { return nil, failure }), newRequest(t, "http://shop.test", nil))
		if !errors.Is(err, failure) {
			t.Errorf("the error is %v, want %v", err, failure)
		}
		assertOutcome(t, p, clientDuration, 1, 0, "_OTHER")
	}
}

func TestATransportsPanicIsRecordedAndGoesOn(t *testing.T) {
	p := metrictest.New(t)
	defer func() {
		if cause := recover(); cause != "no route to host" {
			t.Errorf("recovered %v", cause)
		}
		p.AssertHistogramCount(clientDuration, 1, errorType("panic"))
	}()
	base := roundTripFunc(func(*http.Request) (*http.Response, error) { panic("no route to host") })
	_, _ = httpmetrics.Transport(base, httpmetrics.WithMeterProvider(p)).RoundTrip(newRequest(t, "http://shop.test", nil)) //nolint:bodyclose // It panics.
}

func TestTheClientsOfAProxyCannotMakeSeriesOfItsTransport(t *testing.T) {
	p := metrictest.New(t)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "backend.test:81"})
	proxy.Transport = httpmetrics.Transport(answering(http.StatusOK), httpmetrics.WithMeterProvider(p))
	for i := range 5 {
		call(proxy, fmt.Sprintf("http://host%d.test/", i))
	}
	p.AssertHistogramCount(clientDuration, 5, address("backend.test"), port(81))
}

func TestABodysSizeIsThatOfTheLastAttemptHoweverLateItIsSent(t *testing.T) {
	var retried io.ReadCloser
	r := newRequest(t, "http://shop.test", strings.NewReader("12345"))
	original := r.Body
	p, err := roundTrip(t, roundTripFunc(func(r *http.Request) (_ *http.Response, err error) {
		_, _ = io.CopyN(io.Discard, r.Body, 2)
		_ = r.Body.Close()
		if retried, err = r.GetBody(); err != nil {
			return nil, err
		}
		return answering(http.StatusOK).RoundTrip(r)
	}), r, httpmetrics.WithBodySizes())
	check(t, err)
	p.AssertHistogramCount(clientDuration, 1)
	p.AssertAbsent(semconv.HTTPClientRequestBodySize.Name)

	_, err = io.Copy(io.Discard, retried)
	check(t, errors.Join(err, retried.Close()))
	p.AssertHistogram(semconv.HTTPClientRequestBodySize.Name, 1, 5, status(200))
	if r.Body != original {
		t.Error("the caller's request was changed")
	}
}

func TestTheResponseNamesTheCallersRequest(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(nothing))
	defer server.Close()
	r := newRequest(t, server.URL, strings.NewReader("12345"))
	response, err := httpmetrics.Transport(nil, httpmetrics.WithBodySizes(), httpmetrics.WithMeterProvider(metrictest.New(t))).RoundTrip(r)
	check(t, err)
	defer response.Body.Close()
	if response.Request != r {
		t.Error("it names a copy")
	}
}

type idleCloser struct {
	http.RoundTripper
	closed bool
}

func (c *idleCloser) CloseIdleConnections() { c.closed = true }

func TestAClientCanStillCloseItsIdleConnections(t *testing.T) {
	base := &idleCloser{}
	client := http.Client{Transport: httpmetrics.Transport(base, httpmetrics.WithMeterProvider(metrictest.New(t)))}
	if client.CloseIdleConnections(); !base.closed {
		t.Error("the call did not reach the base")
	}
}
