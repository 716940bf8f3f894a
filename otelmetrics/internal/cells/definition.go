package cells

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/attrs"
	"github.com/weir/weir/semconv"
)

// Definition is what all series of a metric have in common.
type Definition struct {
	Name, Unit, Description string
	Kind                    semconv.Kind
	Float                   bool
	Bounds                  []float64
	OwnBounds               bool          // whether the metric names its bounds, or has those of its unit
	timeUnit                time.Duration // 0 if its unit is not one of time
	Exponential             bool
}

var instrumentName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_./-]*$`)

const maxNameLength = 255

// timeUnits has UCUM's units of time, and the names that Prometheus gives them.
var timeUnits = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond, "ms": time.Millisecond,
	"s": time.Second, "seconds": time.Second, "min": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
	"nanoseconds": time.Nanosecond, "microseconds": time.Microsecond, "milliseconds": time.Millisecond,
	"minutes": time.Minute, "hours": time.Hour, "days": 24 * time.Hour,
}

// define checks m for use as the given kind and fills in its defaults.
func define(m semconv.Metric, kind semconv.Kind, float bool) (Definition, error) {
	def := Definition{Name: m.Name, Unit: m.Unit, Description: attrs.RepairText(m.Description), Kind: kind, Float: float}
	if def.OwnBounds = len(m.Buckets) > 0; def.OwnBounds && kind == semconv.KindHistogram && math.IsInf(m.Buckets[len(m.Buckets)-1], 1) {
		m.Buckets = m.Buckets[:len(m.Buckets)-1] // the last bucket always reaches +Inf
	}
	if err := check(m, kind); err != nil {
		return Definition{}, fmt.Errorf("metric %.300q: %w", m.Name, err)
	}
	def.timeUnit = timeUnits[unitOf(m.Name, m.Unit)]
	if def.Exponential, def.Bounds = m.Exponential, slices.Clone(m.Buckets); kind == semconv.KindHistogram && !def.OwnBounds {
		def.Bounds = DefaultBounds(m.Name, m.Unit)
	}
	return def, nil
}

func check(m semconv.Metric, kind semconv.Kind) error {
	switch {
	case len(m.Name) > maxNameLength || !instrumentName.MatchString(m.Name):
		return errors.New("a name starts with a letter and has at most 255 letters, digits and _ . / -")
	case m.Kind != 0 && m.Kind != kind:
		return fmt.Errorf("defined as a %s but used as a %s", m.Kind, kind)
	case !utf8.ValidString(m.Unit):
		return errors.New("the unit is not valid UTF-8")
	case (len(m.Buckets) > 0 || m.Exponential) && kind != semconv.KindHistogram:
		return fmt.Errorf("a %s has no buckets", kind)
	case !ValidBounds(m.Buckets):
		return fmt.Errorf("buckets must be finite and rising, got %v", m.Buckets)
	}
	for i, a := range m.Attributes {
		if err := CheckAttribute(a); err != nil {
			return err
		}
		if slices.ContainsFunc(m.Attributes[:i], func(b semconv.Attribute) bool { return b.Key == a.Key }) {
			return fmt.Errorf("attribute %q is listed twice", a.Key)
		}
	}
	return nil
}

// CheckAttribute says what is wrong with the definition of one attribute, if anything.
func CheckAttribute(a semconv.Attribute) error {
	if a.Key == "" || !utf8.ValidString(string(a.Key)) {
		return fmt.Errorf("attribute %q needs a key in valid UTF-8", a.Key)
	}
	if !slices.Contains([]attribute.Type{attribute.EMPTY, attribute.STRING, attribute.INT64, attribute.BOOL}, a.Type) {
		return fmt.Errorf("attribute %q has type %s, but only STRING, INT64 and BOOL can be given to With", a.Key, a.Type)
	}
	for _, value := range a.Values {
		if _, ok := parseValue(a.Type, value); !ok {
			return fmt.Errorf("attribute %q lists the value %q, which is no %s", a.Key, value, a.Type)
		}
	}
	return nil
}

// conflict says why d cannot share series with the earlier definition, if so.
func (d Definition) conflict(earlier Definition) error {
	switch {
	case d.Kind != earlier.Kind:
		return fmt.Errorf("metric %q: already in use as a %s", d.Name, earlier.Kind)
	case d.Float != earlier.Float:
		return fmt.Errorf("metric %q: used for both integers and floats", d.Name)
	case d.Unit != earlier.Unit:
		return fmt.Errorf("metric %q: already in use with unit %q", d.Name, earlier.Unit)
	case !slices.Equal(d.Bounds, earlier.Bounds):
		return &BoundsError{d.Name, earlier.Bounds}
	case d.Exponential != earlier.Exponential:
		return fmt.Errorf("metric %q: already in use with Exponential set to %t", d.Name, earlier.Exponential)
	}
	return nil
}

// BoundsError says that a histogram is in use with other bounds.
type BoundsError struct {
	Metric string
	InUse  []float64
}

func (e *BoundsError) Error() string {
	return fmt.Sprintf("metric %q: already in use with buckets %v", e.Metric, e.InUse)
}

// Finite reports whether v is neither NaN nor infinite.
func Finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }
