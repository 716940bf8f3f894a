package instrument

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// Family is a handle for each value of the struct A, whose fields are the
// metric's attributes. Use it to count by route, outcome or the like. Each value
// of A is a series that takes memory here and in the backend, so keep them few,
// or see [WithExpiry].
//
//	type Order struct {
//		Outcome Outcome `values:"paid,declined"`
//		Region  string  `attr:"cloud.region"`
//		Status  int
//	}
//
// A field is a string, a bool or an integer, or a named type of those, and is
// exported as that type: a String method is not called. Its key is its name in
// snake case (DepotID gives depot_id), unless an attr tag gives another. A values
// tag lists its values, with commas between them: another value is recorded too,
// and is reported once. Fields named _ are skipped.
//
// A field of another type, a malformed tag, a key that two fields have, or
// Attributes in the definition as well makes a bad definition: see [Scope.Err].
type Family[A any, H handle] struct {
	vec    Vec[H]
	fields fields
}

// CounterBy returns a [Counter] for each value of A. If every field lists its
// values, each combination exists at 0 from now on.
func CounterBy[A any](s *Scope, m semconv.Metric) *Family[A, Counter] {
	return newFamily[A, Counter](s, m)
}

// FloatCounterBy returns a [FloatCounter] for each value of A. They start as those of [CounterBy] do.
func FloatCounterBy[A any](s *Scope, m semconv.Metric) *Family[A, FloatCounter] {
	return newFamily[A, FloatCounter](s, m)
}

// UpDownCounterBy returns an [UpDownCounter] for each value of A. They start as those of [CounterBy] do.
func UpDownCounterBy[A any](s *Scope, m semconv.Metric) *Family[A, UpDownCounter] {
	return newFamily[A, UpDownCounter](s, m)
}

// GaugeBy returns a [Gauge] for each value of A.
func GaugeBy[A any](s *Scope, m semconv.Metric) *Family[A, Gauge] {
	return newFamily[A, Gauge](s, m)
}

// HistogramBy returns a [Histogram] for each value of A.
func HistogramBy[A any](s *Scope, m semconv.Metric) *Family[A, Histogram] {
	return newFamily[A, Histogram](s, m)
}

func newFamily[A any, H handle](s *Scope, m semconv.Metric) *Family[A, H] {
	fields, attributes, err := fieldsOf(reflect.TypeFor[A]())
	if err == nil && len(m.Attributes) > 0 {
		err = errors.New("its fields are the attributes, so leave Attributes out of the definition")
	}
	if err != nil {
		s.fail(fmt.Errorf("metric %.255q: type %s: %w", m.Name, reflect.TypeFor[A](), err))
		kind, _ := kindOf[H]()
		m.Kind = cmp.Or(m.Kind, kind)
		return &Family[A, H]{vec: Vec[H]{metric: cloneMetric(m)}}
	}
	m.Attributes = attributes
	return &Family[A, H]{vec: *newVec[H](s, m), fields: fields}
}

// With returns the series of a, and makes it if need be. For a series that exists
// it allocates nothing, with up to 32 fields. Text is read as [Vec.With] reads it, so an empty string
// leaves its attribute out; 0 and false do not. An unsigned number over MaxInt64
// is reported, and gives a handle that does nothing.
func (f *Family[A, H]) With(a A) *H {
	if f == nil {
		return new(H)
	}
	p := unsafe.Pointer(&a) //nolint:gosec // The fields are those of A.
	var cell cells.Cell
	var values [few]string
	if f.fields.readUsual(p, &values) {
		cell = f.vec.index.Find(values[:len(f.fields)])
	} else {
		cell = f.fields.find(f.vec.index, p)
	}
	if cell == nil {
		cell = f.vec.add(f.fields.appendValues(make([]string, 0, 8), p))
	}
	return handleOf[H](cell)
}

// Delete ends the series of a.
func (f *Family[A, H]) Delete(a A) {
	if f != nil {
		f.vec.Delete(f.fields.appendValues(nil, unsafe.Pointer(&a))...) //nolint:gosec // The fields are those of A.
	}
}

// DeleteMatching ends each series that has the value for the key, whatever its other values.
// The key is the attribute's, not the field's name, and a number or a bool is given as text.
func (f *Family[A, H]) DeleteMatching(key attribute.Key, value string) {
	if f != nil {
		f.vec.DeleteMatching(key, value)
	}
}

// Reset ends every series, as [Vec.Reset] does.
func (f *Family[A, H]) Reset() {
	if f != nil {
		f.vec.Reset()
	}
}

// Metric returns a copy of the definition with its Kind and Attributes filled in, for a rule of package health.
func (f *Family[A, H]) Metric() semconv.Metric {
	if f == nil {
		return semconv.Metric{}
	}
	return f.vec.Metric()
}
