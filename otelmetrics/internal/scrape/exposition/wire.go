package exposition

import (
	"math"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Field numbers of io.prometheus.client, each named for its message and its field.
const (
	familyMetric = 4

	metricLabel, metricGauge, metricCounter, metricHistogram = 1, 2, 3, 7
	labelPairName, labelPairValue                            = 1, 2
	numberValue, counterExemplar, counterCreated             = 1, 2, 3

	histogramCount, histogramSum, histogramBucket               = 1, 2, 3
	histogramSchema, histogramZeroThreshold, histogramZeroCount = 5, 6, 7
	histogramNegativeSpan, histogramNegativeDelta               = 9, 10
	histogramPositiveSpan, histogramPositiveDelta               = 12, 13
	histogramCreated, histogramExemplar                         = 15, 16

	bucketCount, bucketBound, bucketExemplar   = 1, 2, 3
	spanOffset, spanLength                     = 1, 2
	exemplarLabel, exemplarValue, exemplarTime = 1, 2, 3
	timestampSeconds, timestampNanos           = 1, 2
)

// wireWriter writes delimited protobuf. It appends the series of handles straight from
// the snapshot, and a test holds them equal to what the converter makes of the same.
type wireWriter struct {
	*output
	converter *converter

	held, scratch []byte
	scope         labelText
	scopePairs    []byte // scope, encoded
}

// maxHeld is how many bytes of a family are held while its size is found.
const maxHeld = 2 << 20

// family writes a size and a message. Encoded messages merge when they are concatenated, so
// the series are encoded in batches. Those past maxHeld are encoded twice, to bound a scrape's memory.
func (w *wireWriter) family(v *familyValues) {
	w.held = appendMessage(w.held[:0], v.header())
	next := 0
	for ; next < len(v.values) && len(w.held) < maxHeld; next += batchSize {
		if w.held = w.appendBatch(w.held, v, next); next == 0 { // the other batches will be much like it
			w.held = slices.Grow(w.held, min(len(w.held)*((len(v.values)-1)/batchSize)*9/8, maxHeld))
		}
	}
	size := len(w.held)
	for first := next; first < len(v.values); first += batchSize {
		w.scratch = w.appendBatch(w.scratch[:0], v, first)
		size += len(w.scratch)
	}
	w.buf = protowire.AppendVarint(w.buf, uint64(size)) //nolint:gosec // A size is not negative.
	for chunk := range slices.Chunk(w.held, flushSize/2) {
		w.flush(flushSize)
		w.buf = append(w.buf, chunk...)
	}
	for ; next < len(v.values) && w.flush(flushSize); next += batchSize {
		w.buf = w.appendBatch(w.buf, v, next)
	}
}

func appendMessage(b []byte, family *dto.MetricFamily) []byte {
	b, _ = proto.MarshalOptions{}.MarshalAppend(b, family) // it has no required fields and no checked text
	return b
}

func (w *wireWriter) appendBatch(b []byte, v *familyValues, first int) []byte {
	if !v.handlesOnly {
		return appendMessage(b, &dto.MetricFamily{Metric: w.converter.batch(v, first)})
	}
	for slot := first; slot < min(first+batchSize, len(v.values)); slot++ {
		var metric int
		b, metric = openField(b, familyMetric)
		labels := v.table.labels(slot)
		if labels.scope != w.scope {
			w.scope, w.scopePairs = labels.scope, appendLabelPairs(w.scopePairs[:0], metricLabel, labels.scope)
		}
		b = appendLabelPairs(append(appendLabelPairs(b, metricLabel, labels.before), w.scopePairs...), metricLabel, labels.after)
		switch {
		case v.histograms != nil:
			b = appendHistogram(b, v, slot)
		case v.typ == dto.MetricType_COUNTER:
			b = appendCounter(b, v, slot)
		default:
			gauge, at := openField(b, metricGauge)
			b = closeField(appendDouble(gauge, numberValue, v.values[slot]), at)
		}
		b = closeField(b, metric)
	}
	return b
}

func appendCounter(b []byte, v *familyValues, slot int) []byte {
	b, at := openField(b, metricCounter)
	b = appendDouble(b, numberValue, v.values[slot])
	if exemplars := v.exemplarsOf(slot); len(exemplars) > 0 {
		b = appendExemplar(b, counterExemplar, &exemplars[len(exemplars)-1])
	}
	if start := v.startOf(slot); !start.IsZero() {
		b = appendTime(b, counterCreated, start)
	}
	return closeField(b, at)
}

func appendHistogram(b []byte, v *familyValues, slot int) []byte {
	h, exemplars := &v.histograms[slot], v.exemplarsOf(slot)
	b, at := openField(b, metricHistogram)
	b = appendDouble(appendUint(b, histogramCount, h.count), histogramSum, v.values[slot])
	var cumulative uint64
	for i, n := range h.buckets {
		cumulative += n
		b = appendBucket(b, cumulative, h.bounds[i], lastInBucket(exemplars, h.bounds, i))
	}
	// The bucket +Inf is implied, unless it has an exemplar.
	if e := lastInBucket(exemplars, h.bounds, len(h.bounds)); e != nil && h.isClassic() {
		b = appendBucket(b, h.count, math.Inf(1), e)
	}
	if e := h.exponential; e != nil {
		b = appendUint(b, histogramSchema, protowire.EncodeZigZag(int64(e.Scale)))
		b = appendUint(appendDouble(b, histogramZeroThreshold, e.ZeroThreshold), histogramZeroCount, e.ZeroCount)
		b = appendSide(b, histogramNegativeSpan, histogramNegativeDelta, e.NegativeBucket)
		b = appendSide(b, histogramPositiveSpan, histogramPositiveDelta, e.PositiveBucket)
		if e.ZeroThreshold == 0 && e.ZeroCount == 0 && len(e.NegativeBucket.Counts)+len(e.PositiveBucket.Counts) == 0 {
			b = appendSpan(b, histogramPositiveSpan, 0, 0) // marks an empty histogram as native
		}
		for i := range exemplars {
			b = appendExemplar(b, histogramExemplar, &exemplars[i])
		}
	}
	if start := v.startOf(slot); !start.IsZero() || h.exponential != nil {
		b = appendTime(b, histogramCreated, start)
	}
	return closeField(b, at)
}

func appendBucket(b []byte, cumulative uint64, bound float64, e *exemplar) []byte {
	b, at := openField(b, histogramBucket)
	if b = appendDouble(appendUint(b, bucketCount, cumulative), bucketBound, bound); e != nil {
		b = appendExemplar(b, bucketExemplar, e)
	}
	return closeField(b, at)
}

// appendSide appends one span, and the difference of each bucket from the one before.
func appendSide(b []byte, spanField, deltaField protowire.Number, side metricdata.ExponentialBucket) []byte {
	if len(side.Counts) == 0 {
		return b
	}
	// Prometheus numbers a bucket by its upper bound, and OpenTelemetry by its lower.
	b, at := openField(appendSpan(b, spanField, side.Offset+1, len(side.Counts)), deltaField)
	var before uint64
	for _, n := range side.Counts {
		b, before = appendVarint(b, protowire.EncodeZigZag(int64(n-before))), n //nolint:gosec // It wraps to the signed difference.
	}
	return closeField(b, at)
}

func appendSpan(b []byte, field protowire.Number, offset int32, length int) []byte {
	b, at := openField(b, field)
	return closeField(appendUint(appendUint(b, spanOffset, protowire.EncodeZigZag(int64(offset))), spanLength, uint64(length)), at) //nolint:gosec // A length is not negative.
}

func appendExemplar(b []byte, field protowire.Number, e *exemplar) []byte {
	b, at := openField(b, field)
	b = appendDouble(appendLabelPairs(b, exemplarLabel, labelText(e.labels)), exemplarValue, e.value)
	return closeField(appendTime(b, exemplarTime, e.time), at)
}

func appendLabelPairs(b []byte, field protowire.Number, labels labelText) []byte {
	for l := range labels.all() {
		pair, at := openField(b, field)
		pair = protowire.AppendString(appendTag(pair, labelPairName, protowire.BytesType), l.name)
		b = closeField(protowire.AppendString(appendTag(pair, labelPairValue, protowire.BytesType), l.value), at)
	}
	return b
}

func appendTime(b []byte, field protowire.Number, t time.Time) []byte {
	b, at := openField(b, field)
	return closeField(appendUint(appendUint(b, timestampSeconds, uint64(t.Unix())), timestampNanos, uint64(t.Nanosecond())), at) //nolint:gosec // That is how an int64 is encoded.
}

func appendUint(b []byte, field protowire.Number, n uint64) []byte {
	return appendVarint(appendTag(b, field, protowire.VarintType), n)
}

func appendDouble(b []byte, field protowire.Number, v float64) []byte {
	return protowire.AppendFixed64(appendTag(b, field, protowire.Fixed64Type), math.Float64bits(v))
}

func appendTag(b []byte, field protowire.Number, typ protowire.Type) []byte {
	return appendVarint(b, protowire.EncodeTag(field, typ))
}

// appendVarint is small enough to be inlined, which protowire's is not.
func appendVarint(b []byte, n uint64) []byte {
	for ; n >= 0x80; n >>= 7 {
		b = append(b, byte(n)|0x80) //nolint:gosec // The low bits are meant.
	}
	return append(b, byte(n))
}

// openField starts a field that has a size, for which it keeps one byte. at is where the content starts.
func openField(b []byte, field protowire.Number) (_ []byte, at int) {
	b = append(appendTag(b, field, protowire.BytesType), 0)
	return b, len(b)
}

// closeField fills in the size, and moves the content if one byte is too little.
func closeField(b []byte, at int) []byte {
	var room [10]byte
	size := appendVarint(room[:0], uint64(len(b)-at)) //nolint:gosec // A size is not negative.
	if b[at-1] = size[0]; len(size) > 1 {
		b = slices.Insert(b, at, size[1:]...)
	}
	return b
}
