package points

import (
	"slices"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// WithoutImpossible returns the scopes without the histograms' points that have a bucket larger than
// their count, as a subtraction below zero gives. It calls leftOut for each metric that had one.
func WithoutImpossible(scopes []metricdata.ScopeMetrics, leftOut func(metric string)) []metricdata.ScopeMetrics {
	scopes = slices.Clone(scopes)
	for i := range scopes {
		metrics := slices.Clone(scopes[i].Metrics)
		for j, m := range metrics {
			report := func() { leftOut(m.Name) }
			metrics[j].Data = possible[float64](possible[int64](m.Data, report), report)
		}
		scopes[i].Metrics = metrics
	}
	return scopes
}

func possible[N int64 | float64](data metricdata.Aggregation, report func()) metricdata.Aggregation {
	exceed := func(count uint64, buckets []uint64) bool {
		over := len(buckets) > 0 && slices.Max(buckets) > count
		if over {
			report()
		}
		return over
	}
	switch d := data.(type) {
	case metricdata.Histogram[N]:
		d.DataPoints = slices.DeleteFunc(slices.Clone(d.DataPoints), func(p metricdata.HistogramDataPoint[N]) bool {
			return exceed(p.Count, p.BucketCounts)
		})
		return d
	case metricdata.ExponentialHistogram[N]:
		d.DataPoints = slices.DeleteFunc(slices.Clone(d.DataPoints), func(p metricdata.ExponentialHistogramDataPoint[N]) bool {
			return exceed(p.Count, p.PositiveBucket.Counts) || exceed(p.Count, p.NegativeBucket.Counts)
		})
		return d
	}
	return data
}
