package exposition_test

import (
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/scrapetest"
	"github.com/weir/weir/otelmetrics/internal/scrape/exposition"
)

var bare = exposition.Config{WithoutScopeLabels: true, WithoutTargetInfo: true}

func scopeOf(name string, data metricdata.Aggregation) metricdata.ScopeMetrics {
	return metricdata.ScopeMetrics{Metrics: []metricdata.Metrics{{Name: name, Data: data}}}
}

// counters returns n series, each of which has its id as its value.
func counters(name string, n int, padding string) metricdata.ScopeMetrics {
	points := make([]metricdata.DataPoint[int64], n)
	for i := range points {
		points[i] = metricdata.DataPoint[int64]{Value: int64(i), Attributes: attribute.NewSet(attribute.String("id", strconv.Itoa(i)+padding))}
	}
	return scopeOf(name, metricdata.Sum[int64]{IsMonotonic: true, DataPoints: points})
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc) //nolint:gosec // A heap is smaller than 2⁶³ bytes.
}

func TestSeriesAreSortedAndSpelledAsPromhttpDoes(t *testing.T) {
	h := newHandler(t, exposition.Config{WithoutTargetInfo: true}, counters("b", 12, ""), counters("a", 3, ""))
	want := scrapetest.Get(t, scrapetest.Stock(t, resource.Empty(), h.scopes), scrapetest.Text).Body.String()
	if got := scrapetest.Get(t, h, scrapetest.Text).Body.String(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestAFamilyOfSeveralMegabytesIsOneProtobufMessage(t *testing.T) {
	const series = 3000
	h := newHandler(t, bare, counters("large", series, strings.Repeat("x", 1000)), counters("small", 1, ""))
	for _, h.handles = range []bool{false, true} {
		families := scrapetest.Families(t, h, scrapetest.Protobuf)
		if len(families) != 2 || len(families[0].GetMetric()) != series {
			t.Fatalf("got %d families", len(families))
		}
		for _, m := range families[0].GetMetric() {
			if id := strings.TrimRight(m.GetLabel()[0].GetValue(), "x"); id != strconv.Itoa(int(m.GetCounter().GetValue())) {
				t.Fatalf("series %s is %v", id, m.GetCounter())
			}
		}
	}
}

func TestBucketsThatPrometheusWouldRefuseLeaveTheCountAndTheSum(t *testing.T) {
	classic := func(bounds []float64, counts ...uint64) metricdata.Aggregation {
		return metricdata.Histogram[float64]{DataPoints: []metricdata.HistogramDataPoint[float64]{{Count: 3, Sum: 7, Bounds: bounds, BucketCounts: counts}}}
	}
	exponential := func(scale int32, zeros uint64) metricdata.Aggregation {
		return metricdata.ExponentialHistogram[float64]{DataPoints: []metricdata.ExponentialHistogramDataPoint[float64]{{Count: 3, Sum: 7, Scale: scale, ZeroCount: zeros}}}
	}
	for _, c := range []struct {
		data   metricdata.Aggregation
		report string
	}{
		{classic([]float64{1, 2}, 3), "fewer buckets than bounds"},
		{classic([]float64{1, 1}, 1, 1, 1), "do not rise"},
		{classic([]float64{math.NaN()}, 1, 2), "do not rise"},
		{classic([]float64{math.Inf(1)}, 3, 0), ""},
		{metricdata.ExponentialHistogram[float64]{DataPoints: []metricdata.ExponentialHistogramDataPoint[float64]{{
			Count: 3, Sum: 7, PositiveBucket: metricdata.ExponentialBucket{Offset: math.MaxInt32, Counts: []uint64{3}},
		}}}, "numbers that do not exist"},
		{exponential(-5, 3), "below -4"},
		{exponential(0, 2), "do not add up"},
	} {
		reported, h := testkit.CaptureErrors(t), newHandler(t, bare, scopeOf("wait", c.data))
		for format, accept := range scrapetest.Formats {
			buckets, sum := scrapetest.Values(t, h, accept, "wait_bucket"), scrapetest.Values(t, h, accept, "wait_sum")
			if len(buckets) != 1 || buckets[`{le="+Inf"}`] != 3 || sum["{}"] != 7 {
				t.Errorf("%+v in %s has the buckets %v and the sum %v", c.data, format, buckets, sum)
			}
		}
		if got := reported.Containing(c.report); len(got) != min(len(c.report), 1) {
			t.Errorf("%+v is reported as %q", c.data, reported.Containing(""))
		}
	}
}

func TestAnExemplarThatGivesNoLabelsIsReportedOnceAndCostsNoValue(t *testing.T) {
	exemplar := metricdata.Exemplar[int64]{Value: 1, FilteredAttributes: []attribute.KeyValue{attribute.Int("名前", 1)}}
	reported, h := testkit.CaptureErrors(t), newHandler(t, bare, scopeOf("orders", metricdata.Sum[int64]{
		IsMonotonic: true, DataPoints: []metricdata.DataPoint[int64]{{Value: 5, Exemplars: []metricdata.Exemplar[int64]{exemplar}}},
	}))
	for format, accept := range scrapetest.Formats {
		if got := scrapetest.Values(t, h, accept, "orders_total"); got["{}"] != 5 {
			t.Errorf("%s has %v", format, got)
		}
	}
	if got := reported.Containing(""); len(got) != 1 || !strings.Contains(got[0], `exemplars of metric "orders"`) {
		t.Errorf("the reports are %q", got)
	}
}

func TestAnExemplarHasNoQuotedNameForAScraperThatCannotReadOne(t *testing.T) {
	config := bare
	config.Translation = otlptranslator.NoTranslation
	exemplar := metricdata.Exemplar[int64]{Value: 1, SpanID: []byte{7}, FilteredAttributes: []attribute.KeyValue{attribute.Int("user.id", 1)}}
	h := newHandler(t, config, scopeOf("orders", metricdata.Sum[int64]{
		IsMonotonic: true, DataPoints: []metricdata.DataPoint[int64]{{Value: 5, Exemplars: []metricdata.Exemplar[int64]{exemplar}}},
	}))
	for escaping, want := range map[string]string{
		"":                       `orders 5.0 # {span_id="07",user_id="1"} 1.0`,
		"; escaping=dots":        `orders 5.0 # {span_id="07",user_dot_id="1"} 1.0`,
		"; escaping=allow-utf-8": `orders 5.0 # {span_id="07","user.id"="1"} 1.0`,
	} {
		if body := scrapetest.Get(t, h, scrapetest.OpenMetrics+escaping).Body.String(); !strings.Contains(body, want) {
			t.Errorf("with %q, %s is missing from:\n%s", escaping, want, body)
		}
	}
}

func TestTheLabelsOfSeriesAndMetricsThatLeaveAreFreed(t *testing.T) {
	h := newHandler(t, bare, counters("kept", 1, ""))
	scrapetest.Get(t, h, scrapetest.Text)
	before := liveHeap()

	h.scopes = []metricdata.ScopeMetrics{counters("kept", 20_000, "")}
	for i := range 5000 {
		h.scopes = append(h.scopes, counters("m"+strconv.Itoa(i), 1, ""))
	}
	scrapetest.Get(t, h, scrapetest.Text)
	h.scopes = []metricdata.ScopeMetrics{counters("kept", 1, "")}
	scrapetest.Get(t, h, scrapetest.Text)

	if held := liveHeap() - before; held > 100<<10 {
		t.Errorf("%d bytes are still held", held)
	}
	runtime.KeepAlive(h)
}

// client is a ResponseWriter that calls a function in place of keeping the body.
type client struct {
	http.ResponseWriter
	write func() error
}

func (c client) Write(p []byte) (int, error) { return len(p), c.write() }

func scrapeBy(h http.Handler, accept string, write func() error) {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Accept", accept)
	h.ServeHTTP(client{httptest.NewRecorder(), write}, r)
}

func TestAClientThatStopsReadingHoldsLittleMemory(t *testing.T) {
	const series, clients = 5000, 4
	h := newHandler(t, bare, counters("large", series, strings.Repeat("x", 2000)))
	scrapetest.Get(t, h, scrapetest.Text)
	for format, accept := range scrapetest.Formats {
		before, stalled, release := liveHeap(), make(chan struct{}), make(chan struct{})
		var wg sync.WaitGroup
		for range clients {
			wg.Go(func() {
				scrapeBy(h, accept, func() error {
					stalled <- struct{}{} // a second write, to a client that has gone, would block for ever
					<-release
					return errors.New("gone")
				})
			})
			<-stalled
		}
		limit := int64(500 << 10)
		if accept == scrapetest.Protobuf {
			limit = 5 << 20
		}
		if held := (liveHeap() - before) / clients; held > limit {
			t.Errorf("%s: each client of a 10 MB scrape holds %d bytes", format, held)
		}
		close(release)
		wg.Wait()
	}
}

func TestScrapesThatShareACollectionNeverGetValuesOlderThanThemselves(t *testing.T) {
	var clock, reads atomic.Int64
	config := bare
	config.Collect = func() exposition.Reader {
		observed := scopeOf("clock", metricdata.Gauge[int64]{DataPoints: []metricdata.DataPoint[int64]{{Value: clock.Load()}}})
		runtime.Gosched()
		return func(use func([]exposition.Metric)) {
			reads.Add(1)
			runtime.Gosched()
			use(exposition.FromSDK([]metricdata.ScopeMetrics{observed}))
		}
	}
	const scrapers, rounds = 16, 50
	h := newHandler(t, config)
	var wg sync.WaitGroup
	for range scrapers {
		wg.Go(func() {
			for range rounds {
				asked := clock.Add(1)
				if got := scrapetest.Values(t, h, scrapetest.Text, "clock")["{}"]; got < float64(asked) {
					t.Errorf("a scrape at %d got the value of %v", asked, got)
				}
			}
		})
	}
	if wg.Wait(); reads.Load() == scrapers*rounds {
		t.Error("no two scrapes shared a collection")
	}
}
