package exposition

import (
	"errors"
	"fmt"
	"math"

	dto "github.com/prometheus/client_model/go"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// Prometheus fails a whole scrape for one native histogram that breaks its rules, and believes
// any classic one. These are the rules, for the provider's histograms and for gathered ones.

const (
	minScale, maxScale = -4, 8
	// maxIndex is past the bucket of every float64 at maxScale.
	maxIndex = 1 << 19
)

var (
	errBounds = errors.New("its bounds do not rise")
	errTotal  = errors.New("its buckets do not add up to its count")
	errIndex  = errors.New("it has a bucket for numbers that do not exist")
)

// finiteBounds returns bounds without a last +Inf, which every histogram has anyway.
func finiteBounds(bounds []float64) []float64 {
	if n := len(bounds); n > 0 && math.IsInf(bounds[n-1], 1) {
		return bounds[:n-1]
	}
	return bounds
}

func rising(bounds []float64) bool {
	for i, bound := range bounds {
		if math.IsNaN(bound) || math.IsInf(bound, 1) || i > 0 && bound <= bounds[i-1] {
			return false
		}
	}
	return true
}

func checkScale(scale int32) error {
	if scale < minScale || scale > maxScale {
		return fmt.Errorf("its scale is below %d or above %d, which Prometheus does not take", minScale, maxScale)
	}
	return nil
}

// checkExponential takes a histogram that is no finer than maxScale.
func checkExponential(e *exponential, count uint64) error {
	if e.ZeroCount > count || count > math.MaxInt64 {
		return errTotal
	}
	left := count - e.ZeroCount
	for _, side := range [...]metricdata.ExponentialBucket{e.PositiveBucket, e.NegativeBucket} {
		if len(side.Counts) > 0 && (side.Offset < -maxIndex || int64(side.Offset)+int64(len(side.Counts)) > maxIndex) {
			return errIndex
		}
		for _, n := range side.Counts {
			if n > left {
				return errTotal
			}
			left -= n
		}
	}
	if left > 0 {
		return errTotal
	}
	return checkScale(e.Scale)
}

// IsNative reports whether Prometheus and contrib's bridge take a gathered histogram for a native one.
func IsNative(h *dto.Histogram) bool {
	return len(h.GetPositiveSpan()) > 0 || len(h.GetNegativeSpan()) > 0 || h.GetZeroThreshold() > 0 || h.GetZeroCount() > 0
}

// HasFloatCounts reports whether a gathered histogram uses the fields for counts that need not be whole.
func HasFloatCounts(h *dto.Histogram) bool {
	for _, b := range h.GetBucket() {
		if b.GetCumulativeCountFloat() != 0 {
			return true
		}
	}
	return hasFloatNativeCounts(h)
}

func hasFloatNativeCounts(h *dto.Histogram) bool {
	return h.GetSampleCountFloat() != 0 || h.GetZeroCountFloat() != 0 || len(h.GetPositiveCount()) > 0 || len(h.GetNegativeCount()) > 0
}

// isCount refuses what a sample cannot hold exactly. Such a count is a negative number made unsigned.
func isCount(n float64) bool { return n >= 0 && n < 1<<53 }

// checkNative is checkExponential for the sparse form of a gathered histogram.
func checkNative(h *dto.Histogram) error {
	floats, total := hasFloatNativeCounts(h), float64(h.GetZeroCount())
	for _, side := range [...]struct {
		spans  []*dto.BucketSpan
		deltas []int64
		counts []float64
	}{{h.GetPositiveSpan(), h.GetPositiveDelta(), h.GetPositiveCount()}, {h.GetNegativeSpan(), h.GetNegativeDelta(), h.GetNegativeCount()}} {
		if !floats {
			var n int64
			for _, delta := range side.deltas {
				n += delta
				side.counts = append(side.counts, float64(n))
			}
		}
		if err := checkSpans(side.spans, len(side.counts)); err != nil {
			return err
		}
		for _, n := range side.counts {
			if total += n; !isCount(n) {
				return errTotal
			}
		}
	}
	// Fractions need not add up exactly, and a measurement of NaN is in no bucket.
	count := float64(h.GetSampleCount())
	if !isCount(h.GetZeroCountFloat()) || !floats && (total > count || total < count && !math.IsNaN(h.GetSampleSum())) {
		return errTotal
	}
	return checkScale(h.GetSchema())
}

func checkSpans(spans []*dto.BucketSpan, buckets int) error {
	end, left := int64(0), int64(buckets)
	for i, span := range spans {
		start := end + int64(span.GetOffset())
		if i > 0 && start < end {
			return errors.New("its spans overlap")
		}
		if end, left = start+int64(span.GetLength()), left-int64(span.GetLength()); start < -maxIndex || end > maxIndex {
			return errIndex
		}
	}
	if left != 0 {
		return errors.New("its spans are malformed: they do not match its buckets")
	}
	return nil
}
