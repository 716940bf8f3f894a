package cells

import (
	"math"
	"slices"
)

const (
	infinityBits = 0x7FF << 52
	// Keeping a float's exponent and three more bits cuts each doubling into eight ranges.
	rangeShift = 52 - 3
)

// bucketIndex finds a value's bucket by table. A search would guess half of its
// branches wrong, which costs more than the rest of a measurement together.
// Floats that are not negative have the order of their bits.
type bucketIndex struct {
	first  int64 // the range of the smallest positive bound
	ranges []valueRange
	bounds []float64
	spans  []span // of each bucket
}

// span is the bits of the values in a bucket that are not negative: from low to low+width.
type span struct{ low, width uint64 }

// valueRange has the bucket of its smallest value, and that bucket's bound.
type valueRange struct {
	boundBits uint64
	bucket    int32
	crowded   bool // it holds more than one bound
}

func newBucketIndex(bounds []float64) bucketIndex {
	x := bucketIndex{bounds: bounds}
	low := uint64(0)
	for _, bound := range append(slices.Clip(bounds), math.MaxFloat64) {
		high := math.Float64bits(math.Abs(bound))
		if x.spans = append(x.spans, span{low, high - low}); bound >= 0 {
			low = high + 1
		}
	}
	positive := slices.IndexFunc(bounds, func(bound float64) bool { return bound > 0 })
	if positive < 0 {
		x.ranges = []valueRange{{boundBits: infinityBits, crowded: len(bounds) > 0}}
		return x
	}
	rangeOf := func(v float64) int64 { return int64(math.Float64bits(v) >> rangeShift) } //nolint:gosec // 15 bits are left.
	// The first and last ranges take all that is below and above them.
	x.first = rangeOf(bounds[positive]) - 1
	last := rangeOf(bounds[len(bounds)-1]) + 1
	for r := x.first; r <= last; r++ {
		low, high := 0.0, math.MaxFloat64
		if r > x.first {
			low = math.Float64frombits(uint64(r) << rangeShift) //nolint:gosec // r is above first, so not negative.
		}
		if r < last {
			high = math.Float64frombits(uint64(r+1)<<rangeShift - 1) //nolint:gosec // As above.
		}
		bucket := search(x.bounds, low)
		entry := valueRange{boundBits: infinityBits, bucket: int32(bucket), crowded: search(x.bounds, high) > bucket+1} //nolint:gosec // No histogram has 2^31 bounds.
		if bucket < len(bounds) {
			entry.boundBits = math.Float64bits(math.Abs(bounds[bucket])) // Abs is for -0
		}
		x.ranges = append(x.ranges, entry)
	}
	return x
}

// of returns the index of the first bound that the finite v does not exceed.
func (x *bucketIndex) of(v float64) int {
	if bits := math.Float64bits(v); bits < infinityBits {
		if bucket, ok := x.lookup(bits); ok {
			return bucket
		}
	}
	return search(x.bounds, v)
}

// lookup finds the bucket of a finite value that is not negative, given its bits,
// and uses no branch. It fails where bounds lie too close together for the table.
func (x *bucketIndex) lookup(bits uint64) (bucket int, ok bool) {
	i := int(bits>>rangeShift) - int(x.first) //nolint:gosec // 15 bits are left.
	i &^= i >> 31                             // max(i, 0)
	over := len(x.ranges) - 1 - i
	r := &x.ranges[i+over&(over>>31)]                              // min(i, last)
	return int(r.bucket) + int((r.boundBits-bits)>>63), !r.crowded //nolint:gosec // One bit is left.
}

func search(bounds []float64, v float64) int {
	i, _ := slices.BinarySearch(bounds, v)
	return i
}
