package history

import (
	"iter"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
)

// Group is the attributes that tell one result from another, sorted by key. As
// in Prometheus, values are text, and an empty one is the same as none.
type Group string

// separator follows each key and value. It is no part of valid UTF-8.
const separator = "\xff"

func appendPair(group []byte, key attribute.Key, value string) []byte {
	if value == "" {
		return group
	}
	group = append(append(group, strings.ToValidUTF8(string(key), "\uFFFD")...), separator...)
	return append(append(group, strings.ToValidUTF8(value, "\uFFFD")...), separator...)
}

// All yields the keys and their values.
func (g Group) All() iter.Seq2[attribute.Key, string] {
	return func(yield func(attribute.Key, string) bool) {
		for rest := string(g); rest != ""; {
			var key, value string
			key, rest, _ = strings.Cut(rest, separator)
			value, rest, _ = strings.Cut(rest, separator)
			if !yield(attribute.Key(key), value) {
				return
			}
		}
	}
}

// Value returns the key's value, or "".
func (g Group) Value(key attribute.Key) string {
	for k, value := range g.All() {
		if k == key {
			return value
		}
	}
	return ""
}

// Values returns the value of each key.
func (g Group) Values(keys []attribute.Key) []string {
	values := make([]string, len(keys))
	for i, key := range keys {
		values[i] = g.Value(key)
	}
	return values
}

// Without returns the wider group that g is part of.
func (g Group) Without(keys ...attribute.Key) Group {
	if len(keys) == 0 {
		return g
	}
	var wider []byte
	for key, value := range g.All() {
		if !slices.Contains(keys, key) {
			wider = appendPair(wider, key, value)
		}
	}
	return Group(wider)
}

// Map returns the attributes in a new map.
func (g Group) Map() map[string]string {
	attributes := map[string]string{}
	for key, value := range g.All() {
		attributes[string(key)] = value
	}
	return attributes
}
