package history

import (
	"math"
	"strconv"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/semconv"
)

var start = time.Unix(1e9, 0)

func collection(data metricdata.Aggregation) metricdata.ResourceMetrics {
	return metricdata.ResourceMetrics{ScopeMetrics: []metricdata.ScopeMetrics{{Metrics: []metricdata.Metrics{{Name: "m", Data: data}}}}}
}

func counter(user string, n int64) metricdata.ResourceMetrics {
	return collection(metricdata.Sum[int64]{IsMonotonic: true, DataPoints: []metricdata.DataPoint[int64]{{
		Attributes: attribute.NewSet(attribute.String("user", user)), Value: n,
	}}})
}

func watch(store *Store, s Selection) *Stream {
	s.Metric, s.Kinds = "m", []semconv.Kind{semconv.KindCounter, semconv.KindHistogram}
	s.Matches = func(*attribute.Set) bool { return true }
	s.Counts = s.Matches
	return store.Watch(s)
}

func TestAMonthTakesTenKilobytesAndEveryWindowKeepsItsPrecision(t *testing.T) {
	const interval, month = 15 * time.Second, 30 * 24 * time.Hour
	var store Store
	stream := watch(&store, Selection{Shortest: 5 * time.Minute, Longest: month})
	const last = int64((month + 24*time.Hour) / interval)
	for i := range last + 1 {
		store.Add(start.Add(time.Duration(i)*interval), counter("a", i*i)) // the rate keeps rising
	}
	if size := 16 * cap(stream.tracks[""].samples); size > 10_000 {
		t.Errorf("the samples take %d bytes", size)
	}
	for _, window := range []time.Duration{5 * time.Minute, time.Hour, 72 * time.Hour, month} {
		first := last - int64(window/interval)
		if got, _ := stream.Count("", window); math.Abs(got/float64(last*last-first*first)-1) > 0.001 {
			t.Errorf("%v in %v, want %v", got, window, last*last-first*first)
		}
	}
}

func TestThinningLosesNoBuckets(t *testing.T) {
	var store Store
	stream := watch(&store, Selection{Measure: Buckets, Shortest: time.Hour, Longest: time.Hour})
	for i := range uint64(5001) { // of each four measurements one is slow
		store.Add(start.Add(time.Duration(i)*time.Second), collection(metricdata.Histogram[int64]{ //nolint:gosec // it is small
			DataPoints: []metricdata.HistogramDataPoint[int64]{{Count: i, Bounds: []float64{1, 2}, BucketCounts: []uint64{i - i/4, i / 4, 0}}},
		}))
	}
	track := stream.tracks[""]
	if got := track.bucketsAfter(store.clock.ago(time.Hour)); len(track.samples) > 80 || math.Abs(got[0].count-2700) > 1 || math.Abs(got[1].count-900) > 1 {
		t.Errorf("%d samples have %v", len(track.samples), got)
	}
}

func TestGroupsThatHaveGoneAreForgotten(t *testing.T) {
	var store Store
	stream := watch(&store, Selection{AllBut: true, Shortest: time.Minute, Longest: time.Minute})
	for i := range 1000 {
		store.Add(start.Add(time.Duration(i)*time.Second), counter(strconv.Itoa(i), 1))
	}
	if n := len(stream.tracks); n != 60 {
		t.Errorf("%d groups are kept", n)
	}
}

func TestQuantilesInterpolateAsPrometheusDoes(t *testing.T) {
	bounds, none := []float64{1, 10, 30}, metricdata.ExponentialBucket{}
	for _, c := range []struct {
		q       float64
		buckets []bucket
		want    float64
	}{
		{0.5, explicitBuckets(bounds, []uint64{4, 0, 0, 0}), 0.5},
		{0.75, explicitBuckets(bounds, []uint64{2, 0, 2, 0}), 20},
		{0.5, explicitBuckets(bounds, []uint64{2, 0, 2, 0}), 1},
		{0.99, explicitBuckets(bounds, []uint64{1, 0, 0, 1}), 30},
		{0.5, exponentialBuckets(-1, none, 0, metricdata.ExponentialBucket{Offset: 1, Counts: []uint64{2}}), 8},
		{0.5, exponentialBuckets(0, none, 9, metricdata.ExponentialBucket{Counts: []uint64{1}}), 0},
		{0.5, exponentialBuckets(0, metricdata.ExponentialBucket{Counts: []uint64{1, 0, 3}}, 0, metricdata.ExponentialBucket{Counts: []uint64{2}}), -4},
	} {
		if got, ok := quantile(c.q, c.buckets); !ok || math.Abs(got.Value-c.want) > 1e-9 {
			t.Errorf("%v of %v is %v, want %v", c.q, c.buckets, got, c.want)
		}
	}
}
