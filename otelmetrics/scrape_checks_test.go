package otelmetrics_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/otlptranslator"
	prombridge "go.opentelemetry.io/contrib/bridges/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/scrapetest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

const utf8Names = "; escaping=allow-utf-8"

// gathering gathers families that are given in protobuf's text form, and fails the test if they are changed.
func gathering(t *testing.T, texts ...string) otelmetrics.Option {
	var families []*dto.MetricFamily
	for _, text := range texts {
		family := new(dto.MetricFamily)
		check(t, prototext.Unmarshal([]byte(text), family))
		families = append(families, family)
		before := proto.CloneOf(family)
		t.Cleanup(func() {
			if !proto.Equal(before, family) {
				t.Errorf("the gatherer's %v became %v", before, family)
			}
		})
	}
	return otelmetrics.WithPrometheusGatherer(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return families, nil }))
}

func TestOpenMetricsDeclaresEachFamilyOnce(t *testing.T) {
	reported, p := testkit.CaptureErrors(t), metrictest.New(t, otelmetrics.WithPrometheusGatherer(prometheus.DefaultGatherer))
	scopeOn(p).Gauge(plain("jobs")).Set(2)
	scopeOn(p).Counter(plain("jobs.total")).Add(3)
	scopeOn(p).Counter(plain("orders")).Add(1)
	page := scrapetest.Get(t, p.Handler(), scrapetest.OpenMetrics).Body.String()
	for _, name := range []string{"jobs", "go_memstats_alloc_bytes"} {
		if n := strings.Count(page, "# TYPE "+name+" "); n != 1 {
			t.Errorf("%s is declared %d times", name, n)
		}
		assertContains(t, page, "# TYPE "+name+" gauge\n", "# TYPE "+name+"_total unknown\n"+name+"_total")
	}
	assertContains(t, page, "# TYPE orders counter\n")
	assertScraped(t, onlyNames(p.Handler(), "jobs"), "jobs", values{"{}": 2})
	assertScraped(t, onlyNames(p.Handler(), "jobs_total"), "jobs_total", values{"{}": 3})
	assertReports(t, reported, "", 0)
}

func TestWhatIsChangedInAGatheredFamilyIsReportedOnce(t *testing.T) {
	const one = `gauge:{value:1}`
	for name, c := range map[string]struct {
		families             []string
		accept, want, report string
	}{
		"a colon in a label": {
			[]string{`name:"x" type:GAUGE metric:{label:{name:"aws:zone" value:"a"} ` + one + `}`},
			scrapetest.Text, `x{aws_zone="a"} 1`, `label "aws:zone" is renamed aws_zone`,
		},
		"a colon in a label, with UTF-8 names": {
			[]string{`name:"x" type:GAUGE metric:{label:{name:"aws:zone" value:"a"} ` + one + `}`},
			scrapetest.OpenMetrics + utf8Names, `x{"aws:zone"="a"} 1.0`, "",
		},
		"labels that are escaped alike": {
			[]string{`name:"x" type:GAUGE metric:{label:{name:"a.b" value:"1"} label:{name:"a_b" value:"2"} ` + one + `}`},
			scrapetest.Text, `x{a_b="1;2"} 1`, "values are joined",
		},
		"a label that is escaped to the name's": {
			[]string{`name:"x" type:GAUGE metric:{label:{name:"..name.." value:"y"} ` + one + `} metric:{` + one + `}`},
			scrapetest.Text, "gauge\nx 1\n", "reserved",
		},
		"families that are escaped alike": {
			[]string{`name:"x.y" type:GAUGE metric:{` + one + `}`, `name:"x_y" type:GAUGE metric:{gauge:{value:2}} metric:{label:{name:"k" value:"v"} ` + one + `}`},
			scrapetest.Text, "gauge\nx_y 1\nx_y{k=\"v\"} 1\n", `a series of metric "x_y" is left out`,
		},
		"a NUL in a name": {
			[]string{`name:"x\000" type:GAUGE metric:{` + one + `}`}, scrapetest.Text + utf8Names, "{\"x\uFFFD\"} 1", "a NUL in the name",
		},
		"a NUL in an exemplar": {
			[]string{`name:"x_total" type:COUNTER metric:{counter:{value:1 exemplar:{label:{name:"url.path" value:"/a\000"} value:2}}}`},
			scrapetest.OpenMetrics, "x_total 1.0 # {url_path=\"/a\uFFFD\"} 2.0\n", "a NUL in an exemplar",
		},
		"a long exemplar": {
			[]string{`name:"x_total" type:COUNTER metric:{counter:{exemplar:{label:{name:"trace_id" value:"7"} label:{name:"k" value:"` + strings.Repeat("v", 128) + `"}}}}`},
			scrapetest.OpenMetrics, `# {trace_id="7"} 0.0`, "keeps only its trace and span IDs",
		},
		"a histogram's own le": {
			[]string{`name:"x" type:HISTOGRAM metric:{label:{name:"le" value:"v"} histogram:{}}`},
			scrapetest.Text, `x_bucket{exported_le="v",le="+Inf"} 0`, "renamed exported_le",
		},
		"a unit that does not end the name": {
			[]string{`name:"x" unit:"seconds" type:GAUGE metric:{` + one + `}`}, scrapetest.OpenMetrics, "gauge\nx 1.0\n", `the unit "seconds"`,
		},
		"a negative timestamp": {
			[]string{`name:"x" type:GAUGE metric:{timestamp_ms:-1 ` + one + `}`}, scrapetest.Text, "x 1\n", "a timestamp is left out",
		},
		"a quantile twice": {
			[]string{`name:"x" type:SUMMARY metric:{summary:{quantile:{quantile:0.5} quantile:{quantile:0.5}}}`},
			scrapetest.Text, "summary\nx_sum 0\n", "quantiles are left out",
		},
		"Prometheus's own up": {
			[]string{`name:"up" type:GAUGE metric:{gauge:{}} metric:{label:{name:"db" value:"a"} gauge:{}}`},
			scrapetest.Text, "gauge\nup{db=\"a\"} 0\n", "Prometheus's own series",
		},
	} {
		t.Run(name, func(t *testing.T) {
			reported, p := testkit.CaptureErrors(t), metrictest.New(t, gathering(t, c.families...))
			for range 2 {
				assertContains(t, scrapetest.Get(t, p.Handler(), c.accept).Body.String(), c.want)
			}
			assertReports(t, reported, c.report, min(len(c.report), 1))
			assertReports(t, reported, "", min(len(c.report), 1))
		})
	}
}

func TestOpenMetricsHasNoSumThatCanFall(t *testing.T) {
	reported := testkit.CaptureErrors(t)
	p := metrictest.New(t, gathering(t, `name:"gathered" type:HISTOGRAM metric:{histogram:{sample_count:1 sample_sum:3 bucket:{upper_bound:-1}}}`))
	scopeOn(p).Histogram(semconv.Metric{Name: "bound", Buckets: []float64{-1, 1}}).Record(3)
	scopeOn(p).Histogram(plain("value")).Record(-3)
	for _, name := range []string{"gathered", "bound", "value"} {
		for format, accept := range scrapetest.Formats {
			sum, count := scrapetest.Values(t, p.Handler(), accept, name+"_sum"), scrapetest.Values(t, p.Handler(), accept, name+"_count")
			if accept == scrapetest.OpenMetrics && len(sum)+len(count) > 0 || accept != scrapetest.OpenMetrics && math.Abs(sum["{}"])+count["{}"] != 4 {
				t.Errorf("%s in %s has the sum %v and the count %v", name, format, sum, count)
			}
			if buckets := scrapetest.Values(t, p.Handler(), accept, name+"_bucket"); buckets[`{le="+Inf"}`] != 1 {
				t.Errorf("%s in %s has the buckets %v", name, format, buckets)
			}
		}
		assertReports(t, reported, `the _sum of metric "`+name, 1)
	}
}

func TestAUsersPromhttpGetsNoLabelThatItCannotWrite(t *testing.T) {
	registry := prometheus.NewRegistry()
	p := metrictest.New(t, otelmetrics.WithPrometheusRegisterer(registry), otelmetrics.WithPrometheusTranslation(otlptranslator.NoTranslation))
	must(p.Meter("library").Int64Counter("orders")).Add(t.Context(), 1, with(attribute.String("aws:zone", "a")))
	assertScraped(t, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "orders", values{`{aws_zone="a"}`: 1})
}

func TestAGatheredHistogramThatCannotBeTrueIsMendedForThePush(t *testing.T) {
	const seven = "sample_count:7 sample_sum:9 "
	for name, c := range map[string]struct {
		histogram, report string
		want              []uint64 // the count, and then the buckets
	}{
		"more than the count": {seven + "bucket:{upper_bound:1 cumulative_count:4} bucket:{upper_bound:2 cumulative_count:8}", "corrected", []uint64{7, 4, 3, 0}},
		"falling":             {seven + "bucket:{upper_bound:1 cumulative_count:4} bucket:{upper_bound:2 cumulative_count:2}", "corrected", []uint64{7, 4, 0, 3}},
		"+Inf too small":      {seven + "bucket:{upper_bound:1 cumulative_count:4} bucket:{upper_bound:inf cumulative_count:5}", "corrected", []uint64{7, 4, 3}},
		"bounds out of order": {seven + "bucket:{upper_bound:inf} bucket:{upper_bound:1}", "do not rise", []uint64{7}},
		"a negative count":    {"sample_count:18446744073709551615", "a series is left out", nil},
		"a negative bucket":   {seven + "positive_span:{length:2} positive_delta:[8,-9]", "do not add up", []uint64{7}},
		"too few":             {seven + "positive_span:{length:1} positive_delta:6", "do not add up", []uint64{7}},
		"a gap of 2³¹":        {seven + "positive_span:{length:1} positive_span:{offset:2147483647 length:1} positive_delta:[3,1]", "do not exist", []uint64{7}},
		"megabytes of zeros":  {seven + "schema:8 positive_span:{length:1} positive_span:{offset:250000 length:1} positive_delta:[3,1]", "not pushed", nil},
		"an unknown schema":   {seven + "schema:-53 zero_count:7", "its scale", []uint64{7}},
	} {
		t.Run(name, func(t *testing.T) {
			reported, pushed := testkit.CaptureErrors(t), new(testkit.Exporter)
			p := metrictest.New(t, otelmetrics.WithExporter(pushed), gathering(t, `name:"wait" type:HISTOGRAM metric:{histogram:{`+c.histogram+`}}`))
			for range 2 {
				check(t, p.ForceFlush(t.Context()))
				var got []uint64
				if data := testkit.Find(pushed.Take()[0], "wait"); data != nil {
					point := data.(metricdata.Histogram[float64]).DataPoints[0]
					got = append([]uint64{point.Count}, point.BucketCounts...)
					assertScraped(t, p.Handler(), "wait_count", values{"{}": 7})
				}
				if !slices.Equal(got, c.want) {
					t.Errorf("got %v, want %v", got, c.want)
				}
			}
			assertReports(t, reported, c.report, 1)
			assertReports(t, reported, "", 1)
		})
	}
}

func TestAProducedHistogramThatCannotBeTrueIsLeftOutOfThePush(t *testing.T) {
	for impossible, sound := range map[string]string{
		"bucket:{upper_bound:1 cumulative_count:4} bucket:{upper_bound:2 cumulative_count:8}": "bucket:{upper_bound:1 cumulative_count:4}",
		"positive_span:{length:2} positive_delta:[8,-9]":                                      "positive_span:{length:1} positive_delta:7",
	} {
		family := new(dto.MetricFamily)
		check(t, prototext.Unmarshal([]byte(`name:"wait" type:HISTOGRAM
			metric:{label:{name:"k" value:"a"} histogram:{sample_count:7 `+impossible+`}}
			metric:{label:{name:"k" value:"b"} histogram:{sample_count:7 `+sound+`}}`), family))
		gatherer := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return []*dto.MetricFamily{family}, nil })
		reported, pushed := testkit.CaptureErrors(t), new(testkit.Exporter)
		p := metrictest.New(t, otelmetrics.WithExporter(pushed), otelmetrics.WithProducer(prombridge.NewMetricProducer(prombridge.WithGatherer(gatherer))))
		for range 2 {
			check(t, p.ForceFlush(t.Context()))
			var got []attribute.Set
			switch data := testkit.Find(pushed.Take()[0], "wait").(type) {
			case metricdata.Histogram[float64]:
				for _, point := range data.DataPoints {
					got = append(got, point.Attributes)
				}
			case metricdata.ExponentialHistogram[float64]:
				for _, point := range data.DataPoints {
					got = append(got, point.Attributes)
				}
			}
			if want := attribute.NewSet(attribute.String("k", "b")); len(got) != 1 || !got[0].Equals(&want) {
				t.Errorf("beside %s, the push has the series %v", impossible, got)
			}
		}
		assertReports(t, reported, "larger than its count", 1)
	}
}
