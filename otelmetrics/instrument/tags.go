package instrument

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// fieldsOf returns where the fields of a family's struct are, and the attributes that they define.
func fieldsOf(t reflect.Type) (all fields, attributes []semconv.Attribute, err error) {
	if t.Kind() != reflect.Struct {
		return nil, nil, errors.New("it must be a struct, with a field for each attribute")
	}
	fieldNames := map[attribute.Key]string{}
	for f := range t.Fields() {
		if f.Name == "_" {
			continue
		}
		a, err := attributeOf(f)
		if err != nil {
			return nil, nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		if other, taken := fieldNames[a.Key]; taken {
			return nil, nil, fmt.Errorf("fields %s and %s both have the key %q", other, f.Name, a.Key)
		}
		fieldNames[a.Key] = f.Name
		all, attributes = append(all, field{offset: f.Offset, kind: f.Type.Kind()}), append(attributes, a)
	}
	return all, attributes, nil
}

func attributeOf(f reflect.StructField) (a semconv.Attribute, err error) {
	switch zero := reflect.Zero(f.Type); {
	case zero.CanInt() || zero.CanUint():
		a.Type = attribute.INT64
	case zero.Kind() == reflect.Bool:
		a.Type = attribute.BOOL
	case zero.Kind() != reflect.String:
		return a, fmt.Errorf("its type is %s, but must be a string, a bool or an integer", f.Type)
	}
	for _, name := range []string{"attr", "values"} {
		if _, ok := f.Tag.Lookup(name); !ok && strings.Contains(" "+string(f.Tag), " "+name+":") {
			return a, fmt.Errorf(`its tag %#q is malformed: write %s:"…", with quotes and no space`, f.Tag, name)
		}
	}
	key := strings.TrimSpace(f.Tag.Get("attr"))
	if key == "-" || strings.Contains(key, ",") {
		return a, fmt.Errorf("its attr tag is %q, but takes a key and no options", key)
	}
	a.Key = attribute.Key(cmp.Or(key, snakeCase(f.Name)))
	for value := range strings.SplitSeq(f.Tag.Get("values"), ",") {
		if value = strings.TrimSpace(value); value != "" {
			a.Values = append(a.Values, value)
		}
	}
	return a, cells.CheckAttribute(a)
}

var (
	// A word begins at a capital after a small letter or a digit, as in DepotID.
	wordStart = regexp.MustCompile(`([\p{Ll}\d])(\p{Lu})`)
	// It also begins at the last of several capitals, as in HTTPCode, but not in IDs or IPv4.
	wordAfterCapitals = regexp.MustCompile(`(\p{Lu})(\p{Lu}(?:\p{Ll}{2}|[^\P{Ll}sv]))`)
)

func snakeCase(name string) string {
	name = wordAfterCapitals.ReplaceAllString(name, "${1}_$2")
	return strings.ToLower(wordStart.ReplaceAllString(name, "${1}_$2"))
}
