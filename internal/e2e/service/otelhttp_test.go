package service_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// library is one way to measure a server and a client.
type library struct {
	handler   func(http.Handler) http.Handler
	transport func(http.RoundTripper) http.RoundTripper
}

func ours(mp metric.MeterProvider) library {
	opts := []httpmetrics.Option{httpmetrics.WithMeterProvider(mp), httpmetrics.WithBodySizes()}
	return library{
		func(h http.Handler) http.Handler { return httpmetrics.Handler(h, opts...) },
		func(rt http.RoundTripper) http.RoundTripper { return httpmetrics.Transport(rt, opts...) },
	}
}

func theirs(mp metric.MeterProvider) library {
	on := otelhttp.WithMeterProvider(mp)
	return library{
		func(h http.Handler) http.Handler { return otelhttp.NewHandler(h, "", on) },
		func(rt http.RoundTripper) http.RoundTripper { return otelhttp.NewTransport(rt, on) },
	}
}

func TestHTTPMetricsGivesWhatOtelhttpGives(t *testing.T) {
	t.Setenv("OTEL_GO_X_HTTP_METRICS_OPTIN", "http.server.request.body.size,http.server.response.body.size,http.client.request.body.size")
	for _, protocol := range []string{"http", "https", "h2"} {
		t.Run(protocol, func(t *testing.T) {
			site := startSite(t, protocol)
			want, got := onStockSDK(t, site, theirs), onWeir(t, site, ours)
			if len(want) < 500 {
				t.Fatalf("the traffic made only %d series", len(want))
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("on Weir's provider, -otelhttp +httpmetrics:\n%s", diff)
			}
			if diff := cmp.Diff(want, onStockSDK(t, site, ours)); diff != "" {
				t.Errorf("on the stock SDK, -otelhttp +httpmetrics:\n%s", diff)
			}
		})
	}
}

func onWeir(t *testing.T, s *site, use func(metric.MeterProvider) library) map[string]string {
	provider := metrictest.New(t)
	s.visit(t, use(provider))
	collected, err := provider.Collect(t.Context())
	must(t, err)
	return summarize(t, collected)
}

func onStockSDK(t *testing.T, s *site, use func(metric.MeterProvider) library) map[string]string {
	reader := sdkmetric.NewManualReader()
	s.visit(t, use(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
	var collected metricdata.ResourceMetrics
	must(t, reader.Collect(t.Context(), &collected))
	return summarize(t, collected)
}

// summarize gives, for each series, all that does not depend on the clock.
func summarize(t *testing.T, collected metricdata.ResourceMetrics) map[string]string {
	all := map[string]string{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			if strings.HasPrefix(m.Name, "http.") {
				isOurs := scope.Scope.Name == httpmetrics.ScopeName
				summarizePoints[int64](t, all, m, isOurs)
				summarizePoints[float64](t, all, m, isOurs)
			}
		}
	}
	return all
}

func summarizePoints[N int64 | float64](t *testing.T, all map[string]string, m metricdata.Metrics, isOurs bool) {
	histogram, _ := m.Data.(metricdata.Histogram[N])
	for _, point := range histogram.DataPoints {
		set := withoutMeantDifferences(t, point.Attributes, strings.HasPrefix(m.Name, "http.server."), isOurs)
		key := m.Name
		for _, kv := range set.ToSlice() {
			key += fmt.Sprintf(" %s=%v(%s)", kv.Key, kv.Value.Type(), kv.Value.String())
		}
		// The bounds of sizes differ: otelhttp has the SDK's default ones, which end at 10 kB.
		detail := fmt.Sprint(point.Bounds)
		if m.Unit == "By" {
			detail = fmt.Sprint(int64(point.Sum))
		}
		all[key] += fmt.Sprintln(m.Description, m.Unit, point.Count, detail)
	}
}

// withoutMeantDifferences checks and removes the attributes that httpmetrics gives as the conventions ask, and otelhttp does not.
func withoutMeantDifferences(t *testing.T, set attribute.Set, isServer, isOurs bool) attribute.Set {
	const version = "network.protocol.version"
	status, answered := set.Value(semconv.HTTPResponseStatusCodeKey)
	got, _ := set.Value(semconv.ErrorTypeKey)
	want, differing := got.AsString(), []attribute.Key(nil)
	switch {
	case isServer:
		want, differing = map[bool]string{true: status.String()}[status.AsInt64() >= 500], []attribute.Key{semconv.ErrorTypeKey}
	case !answered:
		want, differing = "connection_refused", []attribute.Key{semconv.ErrorTypeKey, version}
	}
	if isOurs && (got.AsString() != want || !answered && set.HasValue(version)) {
		t.Errorf("a series has the attributes %v", set.ToSlice())
	}
	rest, _ := set.Filter(attribute.NewDenyKeysFilter(differing...))
	return rest
}

// site is one server that each library measures in turn, so that all see the same port.
type site struct {
	*httptest.Server
	mux     *http.ServeMux
	refused string // a URL where nothing listens

	mu      sync.RWMutex // read-locked by each request
	handler http.Handler
}

func startSite(t *testing.T, protocol string) *site {
	s := &site{mux: routes(t), refused: "http://" + servers.FreeAddr(t)}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.RLock()
		defer s.mu.RUnlock()
		s.handler.ServeHTTP(w, r)
	}))
	s.Config.ErrorLog, s.EnableHTTP2 = log.New(io.Discard, "", 0), protocol == "h2"
	if protocol == "http" {
		s.Start()
	} else {
		s.StartTLS()
	}
	t.Cleanup(s.Close)
	return s
}

func (s *site) setHandler(h http.Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = h
}

func routes(t *testing.T) *http.ServeMux {
	file := filepath.Join(t.TempDir(), "page.txt")
	must(t, os.WriteFile(file, make([]byte, 70_000), 0o600))
	mux, nested := http.NewServeMux(), http.NewServeMux()
	mux.Handle("/api/", nested)
	nested.HandleFunc("GET /api/users/{name}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/file", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, file) })
	mux.HandleFunc("shop.test/host/{rest...}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "shop") })
	mux.HandleFunc("/echo/{$}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	mux.HandleFunc("/status/{code}", func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.PathValue("code"))
		w.WriteHeader(code)
		_, _ = io.WriteString(w, "and a body")
		w.WriteHeader(http.StatusTeapot)
	})
	mux.HandleFunc("/stream", func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).Flush()
		w.WriteHeader(http.StatusInternalServerError)
	})
	return mux
}

// visit sends the same requests each time.
func (s *site) visit(t *testing.T, l library) {
	s.setHandler(l.handler(s.mux))
	defer s.setHandler(nil) // which waits for the handlers, since they record after they answer
	client := &http.Client{Transport: l.transport(s.Client().Transport)}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(list string) string {
		choices := strings.Split(list, " ")
		return choices[random.IntN(len(choices))]
	}
	for range 400 {
		method := pick("GET GET GET HEAD POST PUT PATCH DELETE OPTIONS TRACE BREW PROPFIND") // otelhttp does not know QUERY
		target := s.URL + pick("/api/users/ada /api/none /file /host/a/b /echo/ /echo /x/../echo/ /stream /missing "+
			"/status/103 /status/201 /status/204 /status/304 /status/400 /status/499 /status/500 /status/503 /status/799")
		if random.IntN(20) == 0 {
			target = s.refused
		}
		// Only the echo gets a body: how much is sent of one that is not read depends on timing.
		var body io.Reader
		if strings.HasSuffix(target, "/echo/") && !strings.Contains(target, "..") && strings.HasPrefix(method, "P") || target == s.refused {
			if body = strings.NewReader(strings.Repeat("a", random.IntN(50_000))); random.IntN(2) == 0 {
				body = io.NopCloser(body) // of unknown length
			}
		}
		r, err := http.NewRequestWithContext(t.Context(), method, target, body)
		must(t, err)
		r.Host = pick("  shop.test shop.test:8080 [::1] [::1]:443")
		response, err := client.Do(r)
		if err != nil {
			if refusal := new(net.OpError); target != s.refused || !errors.As(err, &refusal) {
				t.Fatal(err)
			}
			continue
		}
		_, _ = io.Copy(io.Discard, response.Body)
		must(t, response.Body.Close())
	}
}
