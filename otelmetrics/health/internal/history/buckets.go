package history

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// total is a number, or a histogram whose count is the value.
type total struct {
	value, sum float64
	buckets    []bucket // those that are not empty, rising
}

// bucket counts measurements in (low, high].
type bucket struct {
	low, high, count float64
	exponential      bool
}

func explicitBuckets(bounds []float64, counts []uint64) []bucket {
	if len(bounds) == 0 || len(counts) != len(bounds)+1 {
		return nil
	}
	var buckets []bucket
	low := min(0, bounds[0])
	for i, count := range counts {
		high := math.Inf(1)
		if i < len(bounds) {
			high = bounds[i]
		}
		if count > 0 {
			buckets = append(buckets, bucket{low: low, high: high, count: float64(count)})
		}
		low = high
	}
	return buckets
}

func exponentialBuckets(scale int32, negative metricdata.ExponentialBucket, zeros uint64, positive metricdata.ExponentialBucket) []bucket {
	// Ldexp is exact, so a bound is the same number at every scale that has it.
	bound := func(offset int32, i int) float64 { return math.Exp2(math.Ldexp(float64(int(offset)+i), -int(scale))) }
	var buckets []bucket
	for i, count := range slices.Backward(negative.Counts) {
		if count > 0 {
			buckets = append(buckets, bucket{-bound(negative.Offset, i+1), -bound(negative.Offset, i), float64(count), true})
		}
	}
	if zeros > 0 {
		buckets = append(buckets, bucket{count: float64(zeros)})
	}
	for i, count := range positive.Counts {
		if count > 0 {
			buckets = append(buckets, bucket{bound(positive.Offset, i), bound(positive.Offset, i+1), float64(count), true})
		}
	}
	return buckets
}

// since returns what was added after before, or all of t if the series was reset.
// An exponential histogram only ever widens its buckets, so each old one lies within a new one.
func (t total) since(before total) total {
	if t.value < before.value {
		return t
	}
	added := total{value: t.value - before.value, sum: t.sum - before.sum}
	old := before.buckets
	for _, b := range t.buckets {
		for len(old) > 0 && old[0].low >= b.low && old[0].high <= b.high {
			b.count, old = b.count-old[0].count, old[1:]
		}
		if b.count < 0 {
			return t
		}
		if b.count > 0 {
			added.buckets = append(added.buckets, b)
		}
	}
	if len(old) > 0 {
		return t
	}
	return added
}

// merged sorts buckets and adds up those with equal bounds, in place.
func merged(buckets []bucket) []bucket {
	slices.SortFunc(buckets, func(a, b bucket) int { return cmp.Or(cmp.Compare(a.low, b.low), cmp.Compare(a.high, b.high)) })
	kept := buckets[:0]
	for _, b := range buckets {
		if n := len(kept) - 1; n >= 0 && kept[n].low == b.low && kept[n].high == b.high {
			kept[n].count += b.count
		} else {
			kept = append(kept, b)
		}
	}
	return kept
}

// Estimate is a quantile, and the bounds between which it is known to lie.
type Estimate struct {
	// Past the last bound, High is infinite and Value is Low.
	Value, Low, High float64
	// Exponential buckets are so narrow that their bounds are not worth telling.
	Exponential bool
}

// quantile interpolates as Prometheus's histogram_quantile does. Buckets of different scales may overlap.
func quantile(q float64, buckets []bucket) (Estimate, bool) {
	var count float64
	var edges []float64
	for _, b := range buckets {
		count, edges = count+b.count, append(edges, b.low, b.high)
	}
	if count == 0 {
		return Estimate{}, false
	}
	slices.Sort(edges)
	rank := q * count
	i := sort.Search(len(edges)-1, func(i int) bool { return countUpTo(edges[i], buckets) >= rank })
	low, high := edges[max(i-1, 0)], edges[i]
	e := Estimate{low, low, high, buckets[len(buckets)-1].exponential}
	if math.IsInf(high, 1) || low == high {
		return e, true
	}
	below := countUpTo(low, buckets)
	share := (rank - below) / (countUpTo(high, buckets) - below)
	if e.Value = low + (high-low)*share; low > 0 && e.Exponential {
		e.Value = low * math.Pow(high/low, share)
	}
	return e, true
}

func countAbove(x float64, buckets []bucket) float64 {
	return countUpTo(math.Inf(1), buckets) - countUpTo(x, buckets)
}

func countUpTo(x float64, buckets []bucket) (count float64) {
	for _, b := range buckets {
		switch {
		case x >= b.high:
			count += b.count
		case x <= b.low:
		case b.exponential:
			count += b.count * math.Log(x/b.low) / math.Log(b.high/b.low)
		default:
			count += b.count * (x - b.low) / (b.high - b.low)
		}
	}
	return count
}
