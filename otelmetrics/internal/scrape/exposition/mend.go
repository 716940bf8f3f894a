package exposition

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/internal/attrs"
)

// Mend returns gathered families without the values that cannot be true, and reports each kind of those once
// for a family. It serves scrapes and pushes alike. It changes nothing in place, since collectors keep their messages.
func (e *Exposer) Mend(families []*dto.MetricFamily) []*dto.MetricFamily {
	mended := make([]*dto.MetricFamily, 0, len(families))
	for _, family := range families {
		name := family.GetName()
		report := func(outcome string, cause error) {
			e.log.Report("mend "+outcome+name, fmt.Errorf("otelmetrics: in gathered metric %q, %s: %w", name, outcome, cause))
		}
		if !model.UTF8Validation.IsValidMetricName(name) {
			report("all is left out", errors.New("that is no metric name"))
			continue
		}
		out := &dto.MetricFamily{Name: family.Name, Type: family.GetType().Enum(), Unit: family.Unit, Metric: make([]*dto.Metric, 0, len(family.Metric))}
		if family.Help != nil {
			out.Help = new(attrs.RepairText(*family.Help))
		}
		for _, m := range family.Metric {
			if err := checkSeries(family.GetType(), m); err != nil {
				report("a series is left out", err)
			} else {
				out.Metric = append(out.Metric, mendSeries(m, report))
			}
		}
		if len(out.Metric) > 0 {
			mended = append(mended, out)
		}
	}
	return mended
}

// checkSeries refuses a series of which nothing can be kept.
func checkSeries(typ dto.MetricType, m *dto.Metric) error {
	var hasValue bool
	var count float64
	switch typ {
	case dto.MetricType_COUNTER:
		hasValue = m.GetCounter() != nil
	case dto.MetricType_GAUGE:
		hasValue = m.GetGauge() != nil
	case dto.MetricType_UNTYPED:
		hasValue = m.GetUntyped() != nil
	case dto.MetricType_SUMMARY:
		hasValue, count = m.GetSummary() != nil, float64(m.GetSummary().GetSampleCount())
	case dto.MetricType_HISTOGRAM, dto.MetricType_GAUGE_HISTOGRAM:
		hasValue, count = m.GetHistogram() != nil, sampleCount(m.GetHistogram())
	}
	switch {
	case !hasValue:
		return fmt.Errorf("it is not a %v", typ)
	case !isCount(count):
		return fmt.Errorf("its count is %v", count)
	}
	return nil
}

func sampleCount(h *dto.Histogram) float64 {
	return cmp.Or(h.GetSampleCountFloat(), float64(h.GetSampleCount()))
}

func cumulativeCount(b *dto.Bucket) float64 {
	return cmp.Or(b.GetCumulativeCountFloat(), float64(b.GetCumulativeCount()))
}

// mendSeries returns m itself if it is sound.
func mendSeries(m *dto.Metric, report func(outcome string, cause error)) *dto.Metric {
	mended := m
	edit := func(outcome string, cause error) *dto.Metric {
		if report(outcome, cause); mended == m {
			mended = proto.CloneOf(m)
		}
		return mended
	}
	// Prometheus's text parser takes no negative time, and OTLP none after 2262.
	if ms := m.GetTimestampMs(); ms < 0 || ms > math.MaxInt64/1_000_000 {
		edit("a timestamp is left out", fmt.Errorf("it is %d ms after 1970", ms)).TimestampMs = nil
	}
	if !soundQuantiles(m.GetSummary().GetQuantile()) {
		edit("quantiles are left out", errors.New("they are not distinct numbers from 0 to 1")).Summary.Quantile = nil
	}
	h := m.GetHistogram()
	if IsNative(h) {
		if err := checkNative(h); err != nil {
			all := edit("native buckets are left out", err).Histogram
			mended.Histogram = &dto.Histogram{
				SampleCount: all.SampleCount, SampleCountFloat: all.SampleCountFloat, SampleSum: all.SampleSum,
				Bucket: all.Bucket, CreatedTimestamp: all.CreatedTimestamp,
			}
		}
	}
	if !rising(finiteBounds(boundsOf(h))) {
		edit("classic buckets are left out", errBounds).Histogram.Bucket = nil
		return mended
	}
	// A collector that reads its count and its buckets at different moments gives such buckets now and then.
	below, count := 0.0, sampleCount(h)
	for i, b := range h.GetBucket() {
		n := cumulativeCount(b)
		if math.IsInf(b.GetUpperBound(), 1) || n > count {
			below = count
		} else if n > below {
			below = n
		}
		if n == below {
			continue
		}
		b = edit("buckets are corrected", errTotal).Histogram.Bucket[i]
		if b.CumulativeCount, b.CumulativeCountFloat = new(uint64(below)), nil; HasFloatCounts(h) {
			b.CumulativeCountFloat = new(below)
		}
	}
	return mended
}

func boundsOf(h *dto.Histogram) []float64 {
	bounds := make([]float64, len(h.GetBucket()))
	for i, b := range h.GetBucket() {
		bounds[i] = b.GetUpperBound()
	}
	return bounds
}

func soundQuantiles(quantiles []*dto.Quantile) bool {
	ranks := make([]float64, len(quantiles))
	for i, q := range quantiles {
		ranks[i] = q.GetQuantile()
	}
	slices.Sort(ranks)
	return len(ranks) == 0 || rising(ranks) && ranks[0] >= 0 && ranks[len(ranks)-1] <= 1
}
