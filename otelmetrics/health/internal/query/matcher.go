package query

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/health/internal/history"
)

// Matcher is a condition on one attribute. Values are compared as text, and an absent one is empty.
type Matcher struct {
	key            attribute.Key
	operator, text string
	values         []string // of OneOf
	accepts        func(value string) bool
	implied        bool // by Weir, and not asked for
}

// OneOf matches any of the values, of which there is at least one.
func OneOf(key attribute.Key, values ...string) Matcher {
	m := Matcher{key: key, operator: "=", text: values[0], values: values, accepts: func(value string) bool { return slices.Contains(values, value) }}
	if len(values) > 1 {
		m.operator, m.text = "=~", anyOf(values)
	}
	return m
}

// Not matches what m does not.
func Not(m Matcher) Matcher {
	operator := map[string]string{"=": "!=", "=~": "!~"}[m.operator]
	return Matcher{key: m.key, operator: operator, text: m.text, accepts: func(value string) bool { return !m.accepts(value) }}
}

// like matches the values that a regular expression, which must be valid, matches in full.
func like(key attribute.Key, pattern string) Matcher {
	return Matcher{key: key, operator: "=~", text: pattern, accepts: regexp.MustCompile("^(?:" + pattern + ")$").MatchString}
}

func anyOf(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = regexp.QuoteMeta(value)
	}
	return strings.Join(quoted, "|")
}

func (m Matcher) promQL(n Names) string {
	return n.labelInQuery(m.key) + m.operator + strconv.Quote(m.text)
}

// Filter matches the series that meet all of its matchers.
type Filter []Matcher

func (f Filter) matches(attributes *attribute.Set) bool {
	for i := range f {
		if !f[i].accepts(history.Text(attributes, f[i].key)) {
			return false
		}
	}
	return true
}

// asked returns the matchers that a user gave.
func (f Filter) asked() Filter {
	return slices.DeleteFunc(slices.Clone(f), func(m Matcher) bool { return m.implied })
}

// String writes a user's filter for a reader, with the attributes' own names.
func (f Filter) String() string {
	var all []string
	for _, m := range f.asked() {
		all = append(all, string(m.key)+"="+cmp.Or(strings.Join(m.values, " or "), `""`))
	}
	if all == nil {
		return ""
	}
	return " (" + strings.Join(all, ", ") + ")"
}
