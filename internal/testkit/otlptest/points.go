package otlptest

import (
	"slices"
	"strings"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/proto"
)

// Point is a data point of an integer gauge or sum, or of a histogram.
type Point struct {
	Metric string
	// Series is the metric's name and then, each after a space, the attributes' string values.
	Series      string
	Start, Time uint64
	Delta       bool
	// Value is a histogram's count.
	Value int64
}

// Points returns those of the request's gauges, sums and explicit histograms.
func (r Request) Points() (points []Point) {
	const delta = metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	for _, resource := range r.GetResourceMetrics() {
		for _, scope := range resource.GetScopeMetrics() {
			for _, m := range scope.GetMetrics() {
				isDelta := m.GetSum().GetAggregationTemporality() == delta || m.GetHistogram().GetAggregationTemporality() == delta
				add := func(attributes []*commonpb.KeyValue, start, time uint64, value int64) {
					points = append(points, Point{Metric: m.GetName(), Series: seriesOf(m, attributes), Start: start, Time: time, Delta: isDelta, Value: value})
				}
				for _, p := range append(m.GetGauge().GetDataPoints(), m.GetSum().GetDataPoints()...) {
					add(p.GetAttributes(), p.GetStartTimeUnixNano(), p.GetTimeUnixNano(), p.GetAsInt())
				}
				for _, p := range m.GetHistogram().GetDataPoints() {
					add(p.GetAttributes(), p.GetStartTimeUnixNano(), p.GetTimeUnixNano(), int64(p.GetCount())) //nolint:gosec // Tests count far less.
				}
			}
		}
	}
	return points
}

func seriesOf(m *metricspb.Metric, attributes []*commonpb.KeyValue) string {
	series := m.GetName()
	for _, kv := range attributes {
		series += " " + kv.GetValue().GetStringValue()
	}
	return series
}

// only returns a copy with the [Request.Points] of the series to keep.
func (r Request) only(keep func(series string) bool) Request {
	r.ExportMetricsServiceRequest = proto.CloneOf(r.ExportMetricsServiceRequest)
	for _, resource := range r.GetResourceMetrics() {
		for _, scope := range resource.GetScopeMetrics() {
			for _, m := range scope.GetMetrics() {
				switch data := m.GetData().(type) {
				case *metricspb.Metric_Gauge:
					keepPoints(m, &data.Gauge.DataPoints, keep)
				case *metricspb.Metric_Sum:
					keepPoints(m, &data.Sum.DataPoints, keep)
				case *metricspb.Metric_Histogram:
					keepPoints(m, &data.Histogram.DataPoints, keep)
				}
			}
		}
	}
	return r
}

func keepPoints[P interface{ GetAttributes() []*commonpb.KeyValue }](m *metricspb.Metric, points *[]P, keep func(series string) bool) {
	*points = slices.DeleteFunc(*points, func(p P) bool { return !keep(seriesOf(m, p.GetAttributes())) })
}

// Totals returns what a backend would show for each series of the metrics with the
// prefix: its newest value, or the sum of its deltas, with a repeated interval counted once.
func (r *Receiver) Totals(prefix string) map[string]int64 {
	totals, newest, seen := map[string]int64{}, map[string]uint64{}, map[Point]bool{}
	for _, request := range r.Requests() {
		for _, p := range request.Points() {
			switch {
			case !strings.HasPrefix(p.Metric, prefix) || seen[p]:
			case p.Delta:
				totals[p.Series] += p.Value
				seen[p] = true
			case p.Time >= newest[p.Series]:
				totals[p.Series], newest[p.Series] = p.Value, p.Time
			}
		}
	}
	return totals
}
