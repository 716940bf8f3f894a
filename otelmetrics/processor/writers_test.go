package processor_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/processor"
	"github.com/weir/weir/otelmetrics/queue"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func otlpWriter(t *testing.T, endpoint string, opts ...processor.WriterOption) processor.Writer {
	w, err := processor.NewOTLPWriter(endpoint, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, w.Close()) })
	return w
}

func prometheusWriter(t *testing.T, serverURL string, opts ...processor.WriterOption) *processor.PrometheusWriter {
	w, err := processor.NewPrometheusWriter(serverURL, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, w.Close()) })
	return w
}

// wantVerdict checks that the one message became a dead letter, or else is still waiting.
func wantVerdict(r *rig, w processor.Writer, dead bool) {
	r.Helper()
	err := r.start(writers{"a": w}).Flush(r.Context())
	if letters := r.deadLetters(); (len(letters) == 1) != dead || (err == nil) != dead {
		r.Errorf("got %v and the dead letters %v, want dead: %v", err, letters, dead)
	}
	if leaks := r.errors.Containing("s3cret"); len(leaks) > 0 {
		r.Errorf("a secret was logged: %v", leaks)
	}
}

var secret = processor.WithOTLPHeaders(map[string]string{"Authorization": "Bearer s3cret"})

func TestAnHTTPStatusAloneMakesNoDeadLetter(t *testing.T) {
	for _, code := range []int{400, 401, 403, 404, 413, 422, 429, 500, 503} {
		t.Run(strconv.Itoa(code), func(t *testing.T) {
			r := newRig(t)
			r.publish(1)
			endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.Header.Get("Authorization"), code) })
			wantVerdict(r, otlpWriter(t, endpoint, secret, processor.WithOTLPProtocol("http/protobuf")), false)
		})
	}
}

func TestAGRPCCodeAloneMakesNoDeadLetter(t *testing.T) {
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		t.Run(code.String(), func(t *testing.T) {
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
			must(t, err)
			server := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return status.Error(code, "no") }))
			go func() { _ = server.Serve(listener) }()
			t.Cleanup(server.Stop)
			r := newRig(t)
			r.publish(1)
			wantVerdict(r, otlpWriter(t, listener.Addr().String()), false)
		})
	}
}

func TestAnIdleManagerIsNotReadyIfItsBackendRefusesIt(t *testing.T) {
	for code, want := range map[int]int{200: 200, 400: 200, 401: 503, 503: 503} {
		endpoint := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
		got, _ := get(newRig(t).start(writers{"a": prometheusWriter(t, endpoint)}), http.MethodGet, "/readyz")
		brokertest.Equal(t, fmt.Sprint("/readyz after ", code), got, want)
	}
}

const twoSeries = `{"status":"success","data":{"result":[{"metric":{"__name__":"up"},"value":[1.5,"2"]}]}}`

func TestPrometheusGetsNamesAndValuesAsTextUnderItsPrefix(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-other-backend=key")
	forms := make(chan url.Values, 1)
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "pw" || r.Header.Get("X-Other-Backend") != "" {
			t.Errorf("%s got the headers %v", r.URL, r.Header)
		}
		switch r.URL.Path {
		case "/prom/api/v1/admin/tsdb/delete_series":
			_ = r.ParseForm()
			forms <- r.PostForm
		case "/prom/api/v1/query", "/prom/api/v1/labels":
			answerAsAfterADeletion(w, r)
		case "/prom/api/v1/otlp/v1/metrics":
		default:
			http.NotFound(w, r)
		}
	})
	w := prometheusWriter(t, strings.Replace(server, "://", "://me:pw@", 1)+"/prom/")
	must(t, w.Write(t.Context(), brokertest.Request(t, 1)))
	must(t, w.Delete(t.Context(), queue.Deletion{
		End: time.Unix(60, 1_999_999), Metrics: []string{".*", "a|b"}, Attributes: map[string]string{`k"`: `v"} or {a=~".*`},
	}))
	brokertest.Equal(t, "form", <-forms, url.Values{
		"match[]": {`{__name__=~"\\.\\*|a\\|b","k\""="v\"} or {a=~\".*"}`},
		"start":   {"1970-01-01T00:00:00Z"}, "end": {"1970-01-01T00:01:00.001Z"},
	})
	wantError(t, w.Delete(t.Context(), queue.Deletion{End: time.Now()}), "selects nothing")
}

func TestADeletionThatCannotSucceedIsADeadLetterAndAnOutageIsNot(t *testing.T) {
	for name, c := range map[string]struct {
		code   int
		body   string
		reason string
	}{
		"survivors":       {200, twoSeries, "2 series of up survive"},
		"admin API off":   {503, `{"error":"admin APIs disabled"}`, "admin APIs disabled"},
		"no admin API":    {404, "", "404"},
		"not Prometheus":  {200, "<html>", "could not be checked"},
		"bad credentials": {401, "s3cret", ""},
		"starting":        {503, "", ""},
		"broken":          {500, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			_, err := queue.Delete(t.Context(), r.queue, queue.Deletion{Metrics: []string{"up"}})
			must(t, err)
			wantVerdict(r, prometheusWriter(t, serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, c.body, c.code) }), secret), c.reason != "")
			brokertest.Equal(t, "logged", len(r.errors.Containing(c.reason)) > 0, true)
		})
	}
}

func TestADeletionHasFreshHeadersAndIsADeadLetterIfOnlyItIsRefused(t *testing.T) {
	r := newRig(t)
	_, err := queue.Delete(t.Context(), r.queue, queue.Deletion{Metrics: []string{"up"}})
	must(t, err)
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer s3cret" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.FormValue("match[]") != "" {
			http.Error(w, "not with s3cret", http.StatusBadRequest)
		}
	})
	wantVerdict(r, prometheusWriter(t, server, processor.WithOTLPHeadersFunc(func(context.Context) (map[string]string, error) {
		return map[string]string{"Authorization": "Bearer s3cret"}, nil
	})), true)
}

func TestWritersRefuseBadEndpoints(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")
	for endpoint, want := range map[string]string{"": "is not set", "ftp://localhost": "unknown scheme", "localhost:99999": "port"} {
		_, err := processor.NewOTLPWriter(endpoint)
		wantError(t, err, "processor: ", want)
	}
	_, err := processor.NewPrometheusWriter("localhost:9090")
	wantError(t, err, "http://")
	_, err = processor.NewPrometheusWriter("http://localhost:9090", processor.WithOTLPProtocol("grpc"))
	wantError(t, err, "WithOTLPProtocol")
}
