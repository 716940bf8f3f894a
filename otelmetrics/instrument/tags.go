package instrument

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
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
	if err := checkTag(f.Tag); err != nil {
		return a, err
	}
	key := strings.TrimSpace(f.Tag.Get("attr"))
	if key == "-" || strings.Contains(key, ",") {
		return a, fmt.Errorf("its attr tag is %q, but takes a key and no options", key)
	}
	a.Key = attribute.Key(cmp.Or(key, snakeCase(f.Name)))
	list := strings.TrimSpace(f.Tag.Get("values"))
	if otherKindOfList.MatchString(list) {
		return a, fmt.Errorf(`its values tag is %q: write values:"a,b", or end it with a comma if it is meant as it is`, list)
	}
	for value := range strings.SplitSeq(list, ",") {
		if value = strings.TrimSpace(value); value != "" && !slices.Contains(a.Values, value) {
			a.Values = append(a.Values, value)
		}
	}
	return a, cells.CheckAttribute(a)
}

var (
	tagPair = regexp.MustCompile(`([\w.-]+):"(?:[^"\\]|\\.)*"`)
	// otherKindOfList matches a b, a|b, a;b, 'a','b' and [a,b].
	otherKindOfList = regexp.MustCompile(`^[^,]*[\s|;][^,]*$|^['"[{].*['"\]}]$`)
	meantTags       = map[string]string{
		"attr": "attr", "attrs": "attr", "attribute": "attr", "label": "attr", "values": "values", "value": "values",
	}
)

// checkTag refuses what StructTag.Get would pass over without a word.
func checkTag(tag reflect.StructTag) error {
	malformed := strings.Trim(tagPair.ReplaceAllString(string(tag), ""), " ") != ""
	seen := map[string]bool{}
	for _, pair := range tagPair.FindAllStringSubmatch(string(tag), -1) {
		name, meant := pair[1], meantTags[strings.ToLower(pair[1])]
		_, found := tag.Lookup(meant)
		switch {
		case meant == "":
		case name != meant && !found:
			return fmt.Errorf("it has the tag %s, where %s is expected", name, meant)
		case name == meant && seen[name]:
			return fmt.Errorf("it has the tag %s twice", name)
		case !found:
			malformed = true
		}
		seen[name] = true
	}
	if malformed {
		return fmt.Errorf(`its tag %#q is malformed: write attr:"key" values:"a,b"`, tag)
	}
	return nil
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
