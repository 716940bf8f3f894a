package peers_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/metrics"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	victoria "github.com/VictoriaMetrics/metrics"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/testkit/scrapetest"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
)

// Each library holds n series, up to 10,000 to a metric, with one measurement in each.
const seriesPerMetric = 10_000

type library struct {
	name string
	fill func(b *testing.B, n int, histograms bool) http.Handler
}

var (
	weirHandles  = library{"weir", fillWeir}
	weirPlain    = library{"weir", fillWeirPlain}
	stockSDK     = library{"otel", fillStock}
	clientGolang = library{"client_golang", fillClientGolang}
	victoriaSet  = library{"victoria", fillVictoria}
	libraries    = []library{weirHandles, stockSDK, clientGolang, victoriaSet}
)

func eachSeries(n int, newMetric func(name string) func(route, status string)) {
	for m := range max(n/seriesPerMetric, 1) {
		record := newMetric("requests" + strconv.Itoa(m))
		for i := range min(n, seriesPerMetric) {
			record("/api/items/"+strconv.Itoa(i), "200")
		}
	}
}

func fillWeir(b *testing.B, n int, histograms bool) http.Handler {
	provider := metrictest.New(b)
	scope := instrument.NewScope("bench", instrument.WithMeterProvider(provider))
	eachSeries(n, func(name string) func(route, status string) {
		counter, histogram := requestsMetric, durationMetric
		if counter.Name, histogram.Name = name, name; histograms {
			h := scope.HistogramVec(histogram)
			return func(route, status string) { h.With(route, status).Record(1) }
		}
		c := scope.CounterVec(counter)
		return func(route, status string) { c.With(route, status).Add(1) }
	})
	b.Cleanup(func() { _ = scope.Close() }) // keeps the scope's tables alive, as a service would
	return provider.Handler()
}

func fillStock(b *testing.B, n int, histograms bool) http.Handler {
	registry := prometheus.NewRegistry()
	exporter := must(otelprometheus.New(otelprometheus.WithRegisterer(registry)))
	recordPlain(b, sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter), sdkmetric.WithCardinalityLimit(0)), n, histograms)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func fillWeirPlain(b *testing.B, n int, histograms bool) http.Handler {
	provider := metrictest.New(b)
	recordPlain(b, provider, n, histograms)
	return provider.Handler()
}

func recordPlain(b *testing.B, provider metric.MeterProvider, n int, histograms bool) {
	meter := provider.Meter("bench")
	eachSeries(n, func(name string) func(route, status string) {
		if histograms {
			h := must(meter.Float64Histogram(name, metric.WithExplicitBucketBoundaries(bounds...)))
			return func(route, status string) { h.Record(b.Context(), 1, stockAttributes(route, status)) }
		}
		c := must(meter.Int64Counter(name))
		return func(route, status string) { c.Add(b.Context(), 1, stockAttributes(route, status)) }
	})
}

func fillClientGolang(_ *testing.B, n int, histograms bool) http.Handler {
	registry := prometheus.NewRegistry()
	eachSeries(n, func(name string) func(route, status string) {
		if histograms {
			h := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Buckets: bounds}, labelNames)
			registry.MustRegister(h)
			return func(route, status string) { h.WithLabelValues(route, status).Observe(1) }
		}
		c := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name}, labelNames)
		registry.MustRegister(c)
		return func(route, status string) { c.WithLabelValues(route, status).Inc() }
	})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func fillVictoria(_ *testing.B, n int, histograms bool) http.Handler {
	set := victoria.NewSet()
	eachSeries(n, func(name string) func(route, status string) {
		return func(route, status string) {
			if series := fmt.Sprintf("%s{route=%q,status=%q}", name, route, status); histograms {
				set.GetOrCreateHistogram(series).Update(1)
			} else {
				set.GetOrCreateCounter(series).Inc()
			}
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { set.WritePrometheus(w) })
}

// counting is a ResponseWriter that keeps only the body's length.
type counting struct {
	*httptest.ResponseRecorder
	bytes int
}

func (c *counting) Write(p []byte) (int, error) {
	c.bytes += len(p)
	return io.Discard.Write(p)
}

func (c *counting) WriteString(s string) (int, error) { return c.Write([]byte(s)) }

// scrapeWork is what is scraped, and how.
type scrapeWork struct {
	series           int
	histograms       bool
	accept, encoding string
}

func (s scrapeWork) once(b *testing.B, handler http.Handler) {
	w, r := &counting{ResponseRecorder: httptest.NewRecorder()}, httptest.NewRequest(http.MethodGet, "/metrics", nil)
	r.Header.Set("Accept", s.accept)
	r.Header.Set("Accept-Encoding", s.encoding)
	least := 40 * s.series
	if s.encoding != "" {
		least = s.series / 2
	}
	if handler.ServeHTTP(w, r); w.Code != http.StatusOK || w.bytes < least || w.Header().Get("Content-Encoding") != s.encoding {
		b.Errorf("status %d with %d bytes for %d series, and the headers %v", w.Code, w.bytes, s.series, w.Header())
	}
}

func (s scrapeWork) run(b *testing.B, libraries ...library) {
	for _, l := range libraries {
		b.Run(l.name, func(b *testing.B) {
			handler := l.fill(b, s.series, s.histograms)
			s.once(b, handler)
			runtime.GC() // or the timed scrapes would pay for the garbage of filling
			b.ReportAllocs()
			for b.Loop() {
				s.once(b, handler)
			}
		})
	}
}

// The larger size of each pair shows that the time grows in proportion.

func BenchmarkScrape10k(b *testing.B)  { scrapeWork{series: 10_000}.run(b, libraries...) }
func BenchmarkScrape100k(b *testing.B) { scrapeWork{series: 100_000}.run(b, libraries...) }

// VictoriaMetrics answers with its text, having no OpenMetrics.
func BenchmarkScrapeOpenMetrics10k(b *testing.B) {
	scrapeWork{series: 10_000, accept: scrapetest.OpenMetrics}.run(b, weirHandles, victoriaSet)
}

func BenchmarkScrapeOpenMetrics100k(b *testing.B) {
	scrapeWork{series: 100_000, accept: scrapetest.OpenMetrics}.run(b, weirHandles)
}

func BenchmarkScrapeGzip10k(b *testing.B) {
	scrapeWork{series: 10_000, encoding: "gzip"}.run(b, weirHandles, clientGolang)
}

func BenchmarkScrapeGzip100k(b *testing.B) {
	scrapeWork{series: 100_000, encoding: "gzip"}.run(b, weirHandles)
}

func BenchmarkScrapeZstd10k(b *testing.B) {
	scrapeWork{series: 10_000, encoding: "zstd"}.run(b, weirHandles)
}

func BenchmarkScrapeHistograms1k(b *testing.B) {
	scrapeWork{series: 1000, histograms: true}.run(b, weirHandles, clientGolang)
}

func BenchmarkScrapeHistograms10k(b *testing.B) {
	scrapeWork{series: 10_000, histograms: true}.run(b, weirHandles)
}

func BenchmarkScrapePlain10k(b *testing.B)  { scrapeWork{series: 10_000}.run(b, weirPlain, stockSDK) }
func BenchmarkScrapePlain100k(b *testing.B) { scrapeWork{series: 100_000}.run(b, weirPlain) }

func BenchmarkScrapeProtobuf10k(b *testing.B) {
	scrapeWork{series: 10_000, accept: scrapetest.Protobuf}.run(b, weirHandles, stockSDK, clientGolang)
}

// BenchmarkScrapeChanging10k replaces a series before each scrape, which is the worst case for Weir's cache of labels.
func BenchmarkScrapeChanging10k(b *testing.B) {
	b.Run("weir", func(b *testing.B) {
		work, provider := scrapeWork{series: seriesPerMetric - 10}, metrictest.New(b)
		scope := instrument.NewScope("bench", instrument.WithMeterProvider(provider))
		defer scope.Close()
		requests := scope.CounterVec(requestsMetric)
		route := func(i int) string { return "/api/items/" + strconv.Itoa(i) }
		for i := range work.series {
			requests.With(route(i), "200").Add(1)
		}
		work.once(b, provider.Handler())
		for i := 0; b.Loop(); i++ {
			requests.Delete(route(i), "200")
			requests.With(route(work.series+i), "200").Add(1)
			work.once(b, provider.Handler())
		}
	})
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// benchmarkMemory reports the live heap for each of 100,000 series, after a scrape.
func benchmarkMemory(b *testing.B, histograms bool) {
	const series = 100_000
	for _, l := range libraries {
		b.Run(l.name, func(b *testing.B) {
			for b.Loop() {
				before := liveHeap()
				handler := l.fill(b, series, histograms)
				scrapeWork{series: series}.once(b, handler)
				b.ReportMetric((liveHeap()-before)/series, "B/series")
				runtime.KeepAlive(handler)
			}
		})
	}
}

func BenchmarkCounterMemory(b *testing.B)   { benchmarkMemory(b, false) }
func BenchmarkHistogramMemory(b *testing.B) { benchmarkMemory(b, true) }

// BenchmarkSixteenScrapesMemory reports how far the heap, garbage included, rises while 100,000 series are scraped 16 times at once.
func BenchmarkSixteenScrapesMemory(b *testing.B) {
	for api, l := range map[string]library{"handles": weirHandles, "plain": weirPlain} {
		for format, accept := range scrapetest.Formats {
			b.Run("weir_"+api+"_"+format, func(b *testing.B) {
				work := scrapeWork{series: 100_000, accept: accept, encoding: "gzip"}
				handler := l.fill(b, work.series, false)
				for b.Loop() {
					atRest := liveHeap()
					b.ReportMetric((peakHeap(16, func() { work.once(b, handler) })-atRest)/1e6, "MB")
				}
			})
		}
	}
}

// peakHeap runs work n times at once, and samples the heap meanwhile.
func peakHeap(n int, work func()) (peak float64) {
	var running atomic.Int64
	for range n {
		running.Add(1)
		go func() {
			defer running.Add(-1)
			work()
		}()
	}
	for sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}; running.Load() > 0; time.Sleep(time.Millisecond) {
		metrics.Read(sample)
		peak = max(peak, float64(sample[0].Value.Uint64()))
	}
	return peak
}
