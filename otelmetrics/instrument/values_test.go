package instrument_test

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

func TestAGaugeThatIsNotFiniteHasNoPointUntilItsNextValue(t *testing.T) {
	testkit.CaptureErrors(t)
	everyRoute(t, func(t *testing.T, p pipeline) {
		gauge := scopeOn(p, instrument.WithZeroStart()).Gauge(plain("gauge"))
		for _, v := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
			if gauge.Set(0.99); p.find("gauge") == nil {
				t.Errorf("no point before %v", v)
			}
			if gauge.Set(v); p.find("gauge") != nil {
				t.Errorf("after %v: %+v", v, p.find("gauge"))
			}
		}
	})
}

func TestAHistogramWithoutAUnitTakesTheOneThatItsNameEndsIn(t *testing.T) {
	reported, p := testkit.CaptureErrors(t), weirPipeline(t, setup{})
	point := func(name string) metricdata.HistogramDataPoint[float64] {
		return p.find(name).(metricdata.Histogram[float64]).DataPoints[0]
	}
	for name, firstBound := range map[string]float64{
		"wait_seconds": 0.0005, "wait.seconds": 0.0005, "queueSeconds": 0.0005, "body_bytes": 64, "wait_milliseconds": 0, "body_kilobytes": 0, "seconds_left": 0,
	} {
		scopeOn(p).Histogram(plain(name)).Record(1)
		must(p.Meter("plain").Float64Histogram("plain."+name)).Record(t.Context(), 1)
		if handle, plain := point(name).Bounds, point("plain."+name).Bounds; handle[0] != firstBound || !slices.Equal(handle, plain) {
			t.Errorf("%s has %v, and on the plain API %v", name, handle, plain)
		}
	}
	for _, m := range []semconv.Metric{{Name: "a_seconds"}, {Name: "a_milliseconds"}, {Name: "own", Buckets: []float64{1}}, {Name: "wait"}, {Name: "wait"}} {
		scopeOn(p).Histogram(m).RecordSince(time.Now().Add(-time.Hour))
	}
	if ms := point("a_milliseconds").Sum; ms < 3.6e6 || ms > 3.7e6 {
		t.Errorf("an hour is %v ms", ms)
	}
	if got := reported.Containing(""); len(got) != 1 || !strings.Contains(got[0], `"wait": RecordSince`) {
		t.Errorf("reported: %q", got)
	}
}

func TestAHugeDefinitionGivesAShortError(t *testing.T) {
	testkit.CaptureErrors(t)
	huge, p := strings.Repeat("é", 1<<18), weirPipeline(t, setup{})
	for want, m := range map[string]semconv.Metric{
		"at most 255":   plain(huge),
		"listed twice":  {Name: "keys", Attributes: []semconv.Attribute{{Key: attribute.Key(huge)}, {Key: attribute.Key(huge)}}},
		"finite and ri": {Name: "bounds", Buckets: make([]float64, 1<<16)},
	} {
		scope := scopeOn(p)
		scope.HistogramVec(m)
		if text := scope.Err().Error(); len(text) > 2100 || !strings.Contains(text, want) {
			t.Errorf("an error of %d bytes: %.3000s", len(text), text)
		}
	}
}

func TestTheLimitCountsWhatAViewLeaves(t *testing.T) {
	testkit.CaptureErrors(t)
	byRegion := attribute.NewDenyKeysFilter("user")
	p := weirPipeline(t, setup{views: []sdkmetric.View{
		view("*", sdkmetric.Stream{AttributeFilter: byRegion}), view("both", sdkmetric.Stream{Name: "whole"}),
	}})
	def := func(name string) semconv.Metric {
		return semconv.Metric{Name: name, Attributes: []semconv.Attribute{{Key: "user"}, {Key: "region"}}}
	}
	scope := scopeOn(p, instrument.WithSeriesLimit(10))
	for i := range 120 {
		user, region := strconv.Itoa(i), strconv.Itoa(i/40)
		scope.CounterVec(def("counter")).With(user, region).Inc()
		scope.CounterVec(def("both")).With(user, region).Inc()
		scope.CounterVec(def("wide")).With(user, user).Inc()
		scope.HistogramVec(def("histogram")).With(user, region).Record(1)
		scope.GaugeVec(def("gauge")).With(user, region).Set(float64(i))
		scopeOn(p, instrument.WithSeriesLimit(10), instrument.WithAttributes(attribute.String("user", user))).Counter(plain("scopes")).Inc()
	}
	tenAndTheRest := append(slices.Repeat([]int64{1}, 10), 110)
	for name, want := range map[string][]int64{"counter": {40, 40, 40}, "both": {40, 40, 40}, "scopes": {120}, "whole": tenAndTheRest, "wide": tenAndTheRest} {
		var got []int64
		for _, point := range p.find(name).(metricdata.Sum[int64]).DataPoints {
			got = append(got, point.Value)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s is %v", name, got)
		}
	}
	if points := p.find("histogram").(metricdata.Histogram[float64]).DataPoints; len(points) != 3 || points[2].Count != 40 {
		t.Errorf("the histogram is %+v", points)
	}
	if points := p.find("gauge").(metricdata.Gauge[float64]).DataPoints; len(points) != 3 || points[0].Value != 39 || points[2].Value != 119 {
		t.Errorf("the gauge is %+v", points)
	}
}
