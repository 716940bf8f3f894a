package httpmetrics_test

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
)

// callHosts calls each of n hosts of a mock once, through a new Transport for each hundred.
func callHosts(p metric.MeterProvider, prefix string, n int) {
	var transport http.RoundTripper
	for i := range n {
		if i%100 == 0 {
			transport = httpmetrics.Transport(answering(http.StatusBadGateway), httpmetrics.WithMeterProvider(p))
		}
		_, _ = transport.RoundTrip(httptest.NewRequest(http.MethodGet, fmt.Sprintf("http://%s%d.test", prefix, i), nil)) //nolint:bodyclose // It has none.
	}
}

func TestHostsAreBoundedAndIdleOnesMakeRoom(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		callHosts(p, "old", 12_000)
		p.AssertHistogramCount(clientDuration, 12_000, errorType("502"))
		p.AssertHistogramCount(clientDuration, 11_000, address("_OTHER"), status(502))

		for range 7 {
			time.Sleep(10 * time.Minute)
			callHosts(p, "old", 1)
			p.Series(clientDuration) // idleness is judged at each collection
		}
		only(t, p, clientDuration)
		callHosts(p, "new", 1000)
		p.AssertHistogramCount(clientDuration, 8, address("old0.test"))
		p.AssertHistogramCount(clientDuration, 1, address("new998.test"))
		p.AssertHistogramCount(clientDuration, 1, address("_OTHER"))
	})
}

func TestOnAProviderThatKeepsEverySeriesNoHostMakesRoom(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		reader := sdkmetric.NewManualReader()
		p := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		callHosts(p, "old", 1000)
		time.Sleep(2 * time.Hour)
		runtime.GC()
		callHosts(p, "new", 10)
		var collected metricdata.ResourceMetrics
		check(t, reader.Collect(t.Context(), &collected))
		if got := len(testkit.Find(collected, clientDuration).(metricdata.Histogram[float64]).DataPoints); got != 1001 {
			t.Errorf("there are %d series", got)
		}
	})
}

func TestRawPathsAsRoutesAreBoundedAndReported(t *testing.T) {
	p, reports := metrictest.New(t), captureReports(t)
	handler := httpmetrics.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }),
		httpmetrics.WithMeterProvider(p), httpmetrics.WithRoute(func(r *http.Request) string { return r.URL.Path }))
	for i := range 1500 {
		call(handler, fmt.Sprint("/orders/", i))
	}
	p.AssertHistogramCount(serverDuration, 500, route("_OTHER"), errorType("500"))
	reports.assertOne("further ones are recorded as _OTHER")
}

func TestATransportMadeForEachRequestDoesNotLeak(t *testing.T) {
	providers := []*metrictest.Provider{metrictest.New(t), metrictest.New(t), metrictest.New(t)}
	heapAfter := func(rounds int) int64 {
		for i := range rounds {
			for _, p := range providers {
				callHosts(p, "shop", 1)
			}
			if i%200 == 0 {
				runtime.GC()
			}
		}
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc) //nolint:gosec // It fits.
	}
	before := heapAfter(1)
	if grown := heapAfter(2000) - before; grown > 500_000 {
		t.Errorf("6,000 transports that nobody holds take %d bytes", grown)
	}
	providers[2].AssertHistogramCount(clientDuration, 2001)
}

func TestAProviderThatIsDoneWithCanBeFreed(t *testing.T) {
	p, err := otelmetrics.New(t.Context(), otelmetrics.WithoutEnvironment())
	check(t, err)
	callHosts(p, "shop", 1)
	check(t, p.Shutdown(t.Context()))
	pointer := weak.Make(p)
	for range 5 {
		runtime.GC()
	}
	if pointer.Value() != nil {
		t.Error("it is still held")
	}
}

func TestBucketsAreThoseAskedForAndOthersLoseNothing(t *testing.T) {
	reports := captureReports(t)
	boundsAfter := func(p *metrictest.Provider, bounds ...float64) []float64 {
		call(httpmetrics.Handler(http.HandlerFunc(nothing), httpmetrics.WithMeterProvider(p), httpmetrics.WithBuckets(bounds...)), "/")
		collected, err := p.Collect(t.Context())
		check(t, err)
		return testkit.Find(collected, serverDuration).(metricdata.Histogram[float64]).DataPoints[0].Bounds
	}
	p := metrictest.New(t)
	if got := boundsAfter(p, 0.3, 30, math.Inf(1)); !slices.Equal(got, []float64{0.3, 30}) {
		t.Errorf("the bounds are %v", got)
	}
	callHosts(p, "shop", 1) // a client's are its own
	reports.assertNone()

	boundsAfter(p)
	p.AssertHistogramCount(serverDuration, 2)
	reports.assertOne("already in use with buckets [0.3 30]")
	p.Series("weir.measurement.invalid") // the clash is meant

	if got := boundsAfter(metrictest.New(t), 2, 1); len(got) != 14 {
		t.Errorf("the bounds are %v, want the default ones", got)
	}
}
