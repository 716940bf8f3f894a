package otlp

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers in this file are the frozen field numbers of opentelemetry-proto. Each
// function's comment names the message in which to look them up.

var scratch = sync.Pool{New: func() any { return new(wire) }}

// Encode returns the ExportMetricsServiceRequest that otlpmetricgrpc would send for rm. If
// some metrics cannot be encoded, it returns the others beside the error.
func Encode(rm *metricdata.ResourceMetrics) ([]byte, error) {
	buffer := scratch.Get().(*wire)
	defer scratch.Put(buffer)
	var errs []error
	w, resourceMetrics := (*buffer)[:0].begin(resourcesField)
	w, resource := w.begin(resourceField)
	w = w.attributes(1, rm.Resource.Set()).end(resource)
	for i := range rm.ScopeMetrics {
		w = w.scopeMetrics(&rm.ScopeMetrics[i], &errs)
	}
	*buffer = w.text(3, rm.Resource.SchemaURL()).end(resourceMetrics)
	return bytes.Clone(*buffer), errors.Join(errs...)
}

// scopeMetrics appends a ScopeMetrics, with its InstrumentationScope and each Metric.
func (w wire) scopeMetrics(sm *metricdata.ScopeMetrics, errs *[]error) wire {
	w, start := w.begin(scopesField)
	w, scope := w.begin(1)
	w = w.text(1, sm.Scope.Name).text(2, sm.Scope.Version).attributes(3, &sm.Scope.Attributes).end(scope)
	for _, m := range sm.Metrics {
		head, metric := w.begin(metricsField)
		head = head.text(nameField, m.Name).text(2, m.Description).text(3, m.Unit)
		if whole, ok := appendData[int64](head, m.Data); ok {
			w = whole.end(metric)
		} else if whole, ok := appendData[float64](head, m.Data); ok {
			w = whole.end(metric)
		} else {
			*errs = append(*errs, fmt.Errorf("metric %q is left out: its aggregation, %T, or its temporality is unknown", m.Name, m.Data))
		}
	}
	return w.text(3, sm.Scope.SchemaURL).end(start)
}

var temporalities = map[metricdata.Temporality]uint64{
	metricdata.DeltaTemporality: deltaTemporality, metricdata.CumulativeTemporality: 2,
}

// appendData appends a Metric's data, if that has numbers of type N and a known temporality.
func appendData[N int64 | float64](w wire, data metricdata.Aggregation) (_ wire, ok bool) {
	var (
		start       int
		temporality metricdata.Temporality
	)
	switch data := data.(type) {
	case metricdata.Gauge[N]:
		w, start = w.begin(gaugeField)
		return appendPoints(w, data.DataPoints, numberPoint).end(start), true
	case metricdata.Summary:
		w, start = w.begin(summaryField)
		return appendPoints(w, data.DataPoints, summaryPoint).end(start), true
	case metricdata.Sum[N]:
		w, start = w.begin(sumField)
		if w, temporality = appendPoints(w, data.DataPoints, numberPoint), data.Temporality; data.IsMonotonic {
			w = w.varint(3, 1)
		}
	case metricdata.Histogram[N]:
		w, start = w.begin(histogramField)
		w, temporality = appendPoints(w, data.DataPoints, histogramPoint), data.Temporality
	case metricdata.ExponentialHistogram[N]:
		w, start = w.begin(exponentialField)
		w, temporality = appendPoints(w, data.DataPoints, exponentialPoint), data.Temporality
	}
	code, ok := temporalities[temporality]
	if !ok {
		return nil, false
	}
	return w.varint(temporalityField, code).end(start), true
}

func appendPoints[P any](w wire, points []P, add func(wire, *P) wire) wire {
	for i := range points {
		opened, start := w.begin(pointsField)
		w = add(opened, &points[i]).end(start)
	}
	return w
}

// numberPoint appends the fields of a NumberDataPoint.
func numberPoint[N int64 | float64](w wire, p *metricdata.DataPoint[N]) wire {
	w = appendNumber(w.time(2, p.StartTime).time(timeField, p.Time), 4, p.Value)
	return appendExemplars(w, 5, p.Exemplars).attributes(7, &p.Attributes)
}

// appendNumber appends as_double, or as_int, which is field 6 of points and exemplars alike.
func appendNumber[N int64 | float64](w wire, asDouble byte, value N) wire {
	if whole, ok := any(value).(int64); ok {
		return w.fixed(6, uint64(whole)) //nolint:gosec // It is an sfixed64.
	}
	return w.double(asDouble, float64(value))
}

// histogramPoint appends the fields of a HistogramDataPoint.
func histogramPoint[N int64 | float64](w wire, p *metricdata.HistogramDataPoint[N]) wire {
	w = w.time(2, p.StartTime).time(timeField, p.Time).count(4, p.Count).double(5, float64(p.Sum))
	w = packed(w, 6, p.BucketCounts, protowire.AppendFixed64)
	w = packed(w, 7, p.Bounds, appendDouble)
	w = appendExemplars(w, 8, p.Exemplars).attributes(9, &p.Attributes)
	return appendExtreme(appendExtreme(w, 11, p.Min), 12, p.Max)
}

// exponentialPoint appends the fields of an ExponentialHistogramDataPoint.
func exponentialPoint[N int64 | float64](w wire, p *metricdata.ExponentialHistogramDataPoint[N]) wire {
	w = w.attributes(1, &p.Attributes).time(2, p.StartTime).time(timeField, p.Time).count(4, p.Count).double(5, float64(p.Sum))
	w = w.signed(6, p.Scale).count(7, p.ZeroCount).buckets(8, p.PositiveBucket).buckets(9, p.NegativeBucket)
	w = appendExemplars(w, 11, p.Exemplars)
	return appendExtreme(appendExtreme(w, 12, p.Min), 13, p.Max).float(14, p.ZeroThreshold)
}

// buckets appends an ExponentialHistogramDataPoint.Buckets.
func (w wire) buckets(number byte, b metricdata.ExponentialBucket) wire {
	w, start := w.begin(number)
	return packed(w.signed(1, b.Offset), 2, b.Counts, protowire.AppendVarint).end(start)
}

// summaryPoint appends the fields of a SummaryDataPoint.
func summaryPoint(w wire, p *metricdata.SummaryDataPoint) wire {
	w = w.time(2, p.StartTime).time(timeField, p.Time).count(4, p.Count).float(5, p.Sum)
	for _, q := range p.QuantileValues {
		opened, start := w.begin(6)
		w = opened.float(1, q.Quantile).float(2, q.Value).end(start)
	}
	return w.attributes(7, &p.Attributes)
}

// appendExemplars appends each Exemplar.
func appendExemplars[N int64 | float64](w wire, number byte, exemplars []metricdata.Exemplar[N]) wire {
	for _, e := range exemplars {
		opened, start := w.begin(number)
		w = appendNumber(opened.time(2, e.Time), 3, e.Value).bytes(4, e.SpanID).bytes(5, e.TraceID)
		w = w.keyValues(7, e.FilteredAttributes).end(start)
	}
	return w
}

func appendExtreme[N int64 | float64](w wire, number byte, e metricdata.Extrema[N]) wire {
	if value, defined := e.Value(); defined {
		return w.double(number, float64(value))
	}
	return w
}

func (w wire) attributes(number byte, set *attribute.Set) wire {
	for i := range set.Len() {
		kv, _ := set.Get(i)
		w = w.keyValue(number, &kv)
	}
	return w
}

func (w wire) keyValues(number byte, kvs []attribute.KeyValue) wire {
	for i := range kvs {
		w = w.keyValue(number, &kvs[i])
	}
	return w
}

// keyValue appends a KeyValue.
func (w wire) keyValue(number byte, kv *attribute.KeyValue) wire {
	// Most of a request is short keys with short text, whose lengths are known beforehand.
	if kv.Value.Type() == attribute.STRING {
		const nested = byte(protowire.BytesType)
		key, text := string(kv.Key), kv.Value.AsString()
		if size := 6 + len(key) + len(text); size < 0x80 && key != "" {
			whole := append(append(w, number<<3|nested, byte(size), 1<<3|nested, byte(len(key))), key...)        //nolint:gosec // They fit.
			whole = append(append(whole, 2<<3|nested, byte(2+len(text)), 1<<3|nested, byte(len(text))), text...) //nolint:gosec // They fit.
			if utf8.Valid(whole[len(w):]) {                                                                      // tags and lengths are ASCII here, so one check does for both texts
				return whole
			}
		}
	}
	w, start := w.begin(number)
	return w.text(1, string(kv.Key)).anyValue(2, kv.Value).end(start)
}

// anyValue appends an AnyValue.
func (w wire) anyValue(number byte, v attribute.Value) wire {
	w, start := w.begin(number)
	switch v.Type() {
	case attribute.STRING:
		if s := v.AsString(); utf8.ValidString(s) {
			w = w.raw(1, s)
		} else {
			w = w.raw(7, s) // the specification keeps such text as bytes
		}
	case attribute.BOOL:
		w = w.varint(2, protowire.EncodeBool(v.AsBool()))
	case attribute.INT64:
		w = w.varint(3, uint64(v.AsInt64())) //nolint:gosec // Protobuf writes an int64 so.
	case attribute.FLOAT64:
		w = w.double(4, v.AsFloat64())
	case attribute.BYTESLICE:
		w = w.raw(7, string(v.AsByteSlice()))
	case attribute.MAP:
		opened, list := w.begin(6)
		w = opened.keyValues(1, v.AsMap()).end(list)
	case attribute.STRINGSLICE:
		w = appendArray(w, v.AsStringSlice(), attribute.StringValue)
	case attribute.BOOLSLICE:
		w = appendArray(w, v.AsBoolSlice(), attribute.BoolValue)
	case attribute.INT64SLICE:
		w = appendArray(w, v.AsInt64Slice(), attribute.Int64Value)
	case attribute.FLOAT64SLICE:
		w = appendArray(w, v.AsFloat64Slice(), attribute.Float64Value)
	case attribute.SLICE:
		w = appendArray(w, v.AsSlice(), func(v attribute.Value) attribute.Value { return v })
	default:
	}
	return w.end(start)
}

// appendArray appends an AnyValue's ArrayValue.
func appendArray[T any](w wire, items []T, value func(T) attribute.Value) wire {
	w, start := w.begin(5)
	for _, item := range items {
		w = w.anyValue(1, value(item))
	}
	return w.end(start)
}
