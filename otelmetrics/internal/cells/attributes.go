package cells

import (
	"cmp"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/attrs"
	"github.com/weir/weir/semconv"
)

// Attrs is the attributes of a series. An attribute.Set is the largest part of a series, and a
// scrape needs it only to write the labels once, so it is built from the series' values on demand.
type Attrs struct {
	key  attribute.Distinct
	from interface{ attributeSet() attribute.Set }
}

type builtSet struct{ set attribute.Set }

func (b *builtSet) attributeSet() attribute.Set { return b.set }

func (s *series) attributeSet() attribute.Set {
	set, _ := s.index.buildSet(s.index.family.Load(), s.values())
	return set
}

func attrsOf(set attribute.Set) Attrs { return Attrs{set.Equivalent(), &builtSet{set}} }

// Key tells the series from others.
func (a Attrs) Key() attribute.Distinct { return a.key }

// Set returns the attributes. It allocates for a point of a reader that has SeldomReadsSets.
func (a Attrs) Set() attribute.Set { return a.from.attributeSet() }

// build makes a keep its set.
func (a *Attrs) build() {
	if s, onDemand := a.from.(*series); onDemand {
		a.from = &builtSet{s.attributeSet()}
	}
}

// Clean gives each value, in place, the form that it is exported in. If they do not fit the metric's
// attributes it counts a dropped measurement, and returns false.
func (x *Index) Clean(values []string) bool {
	f := x.family.Load()
	if len(values) != len(x.attributes) {
		f.drop(AttributeCount)
		return false
	}
	for i, value := range values {
		var cut, ok bool
		if values[i], cut, ok = f.cleanValue(x.attributes[i].Type, value); !ok {
			f.drop(AttributeType)
			return false
		}
		if cut {
			f.reportCut()
		}
	}
	return true
}

// cleanValue repairs and cuts text. A typed value gets its usual spelling, so that "08" and "8" are one series.
func (f *Family) cleanValue(t attribute.Type, text string) (clean string, cut, ok bool) {
	switch value, ok := parseValue(t, text); {
	case !ok:
		return text, false, false
	case value.Type() == attribute.BOOL:
		return strconv.FormatBool(value.AsBool()), false, true
	case value.Type() == attribute.INT64:
		if usual := strconv.AppendInt(make([]byte, 0, 20), value.AsInt64(), 10); string(usual) != text {
			text = strconv.FormatInt(value.AsInt64(), 10) // which may allocate
		}
		return text, false, true
	}
	clean, cut = attrs.CleanText(text, f.maxValueBytes)
	return clean, cut, true
}

// cleanAttributes returns a copy in which the listed values are clean.
func (f *Family) cleanAttributes(attributes []semconv.Attribute) []semconv.Attribute {
	cleaned := make([]semconv.Attribute, len(attributes))
	for i, a := range attributes {
		cleaned[i] = semconv.Attribute{Key: a.Key, Description: a.Description, Type: a.Type, Values: make([]string, len(a.Values))}
		for j, value := range a.Values {
			cleaned[i].Values[j], _, _ = f.cleanValue(a.Type, value)
		}
	}
	return cleaned
}

// parseValue returns the value of a typed attribute. Text and "" always fit, and give no value.
func parseValue(t attribute.Type, text string) (_ attribute.Value, ok bool) {
	switch {
	case text != "" && t == attribute.INT64:
		n, err := strconv.ParseInt(text, 10, 64)
		return attribute.Int64Value(n), err == nil
	case text != "" && t == attribute.BOOL:
		b, err := strconv.ParseBool(text)
		return attribute.BoolValue(b), err == nil
	}
	return attribute.Value{}, true
}

// AttributeSet joins the scope's attributes with the clean values that are not empty.
func (x *Index) AttributeSet(values []string) Attrs {
	return attrsOf(x.attributeSet(x.family.Load(), CloneValues(values)))
}

func (x *Index) attributeSet(f *Family, values []string) attribute.Set {
	set, cut := x.buildSet(f, values)
	if cut {
		f.reportCut()
	}
	return set
}

// buildSet is attributeSet without the report, so it may be called under the lock.
func (x *Index) buildSet(f *Family, values []string) (_ attribute.Set, cut bool) {
	kvs := append(make([]attribute.KeyValue, 0, len(x.owner.Attributes)+len(values)), x.owner.Attributes...)
	for i, text := range values {
		if text == "" {
			continue
		}
		value, _ := parseValue(x.attributes[i].Type, text)
		if value.Type() == attribute.EMPTY {
			value = attribute.StringValue(text)
		}
		kvs = append(kvs, attribute.KeyValue{Key: x.attributes[i].Key, Value: value})
	}
	// This cuts the scope's attributes, and values that were cleaned for another provider.
	set, changes := attrs.CleanSet(attribute.NewSet(kvs...), f.maxValueBytes)
	return set, changes.Cut
}

// Matches reports whether the same values give the same attributes in both indexes.
func (x *Index) Matches(other *Index) bool {
	return slices.EqualFunc(x.attributes, other.attributes, func(a, b semconv.Attribute) bool {
		return a.Key == b.Key && cmp.Or(a.Type, attribute.STRING) == cmp.Or(b.Type, attribute.STRING)
	})
}

// isListed reports whether the definition lists each of the values. That is true of a metric without attributes.
func (x *Index) isListed(values []string) bool {
	for i, a := range x.attributes {
		if i >= len(values) || !slices.Contains(a.Values, values[i]) {
			return false
		}
	}
	return true
}
