package cells

import "math"

const (
	mantissaBits = 52
	exponentBias = 1023
	segmentBits  = 7
	// guardBits are computed below those of the index, to tell how near a value is to a bucket's edge.
	guardBits = 10
	logUnit   = 1 << (DefaultMaxScale + guardBits)
)

// logSegments cuts the mantissas, from 1 to 2, into equal segments, and has the middle of each.
var logSegments = func() (segments [1 << segmentBits]struct{ inverse, log2 float64 }) {
	for i := range segments {
		middle := 1 + (float64(i)+0.5)/(1<<segmentBits)
		segments[i].inverse, segments[i].log2 = 1/middle, math.Log2(middle)*logUnit
	}
	return segments
}()

// fineIndex returns the exponential bucket of a positive v at DefaultMaxScale. A
// shift gives it at any other scale.
//
// math.Log would cost more than the rest of a measurement. A table and three terms
// of the series for ln(1+r) are right to a tenth of the last guard bit. That decides
// the bucket, unless v is at its very edge.
func fineIndex(v float64) int32 {
	bits := math.Float64bits(v)
	segment := &logSegments[bits>>(mantissaBits-segmentBits)%(1<<segmentBits)]
	mantissa := math.Float64frombits(bits&(1<<mantissaBits-1) | exponentBias<<mantissaBits)
	r := mantissa*segment.inverse - 1
	const k = math.Log2E * logUnit
	log2 := int64(segment.log2 + r*k + r*r*(r*(k/3)-k/2))
	exponent := int64(bits >> mantissaBits) //nolint:gosec // 12 bits are left.
	if (log2+1)&(1<<guardBits-1) <= 1 || exponent == 0 {
		return exactFineIndex(v)
	}
	return int32((exponent-exponentBias)<<DefaultMaxScale + log2>>guardBits) //nolint:gosec // It has 31 bits and a sign.
}

// exactFineIndex uses the formula of the OpenTelemetry specification, and rounds as the SDK does.
func exactFineIndex(v float64) int32 {
	fraction, exponent := math.Frexp(v)
	return int32(exponent)<<DefaultMaxScale + int32(math.Log(fraction)*(math.Log2E*(1<<DefaultMaxScale))) - 1 //nolint:gosec // An exponent has 12 bits.
}
