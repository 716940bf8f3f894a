package exposition

import (
	"iter"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
)

type label struct{ name, value string }

func (l label) needsQuotes() bool { return !model.LegacyValidation.IsValidLabelName(l.name) }

func sortLabels(labels []label) {
	slices.SortStableFunc(labels, func(a, b label) int { return strings.Compare(a.name, b.name) })
}

func hasLabel(labels []label, name string) bool {
	return slices.ContainsFunc(labels, func(l label) bool { return l.name == name })
}

// labelText is labels as the text formats have them, each followed by a comma: a="1",b="2",
type labelText string

var (
	escaper   = strings.NewReplacer(`\`, `\\`, "\n", `\n`, `"`, `\"`)
	unescaper = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\"`, `"`)
)

func appendQuoted(b []byte, s string) []byte {
	return append(append(append(b, '"'), escaper.Replace(s)...), '"')
}

func appendLabels(b []byte, labels ...label) []byte {
	for _, l := range labels {
		if l.needsQuotes() {
			b = appendQuoted(b, l.name)
		} else {
			b = append(b, l.name...)
		}
		b = append(appendQuoted(append(b, '='), l.value), ',')
	}
	return b
}

// all reads the labels back, which saves keeping them in a second form for protobuf.
func (t labelText) all() iter.Seq[label] {
	return func(yield func(label) bool) {
		for rest := string(t); rest != ""; rest = rest[len(","):] {
			var l label
			if rest[0] == '"' {
				l.name, rest = cutQuoted(rest)
				rest = rest[len("="):]
			} else {
				l.name, rest, _ = strings.Cut(rest, "=")
			}
			if l.value, rest = cutQuoted(rest); !yield(l) {
				return
			}
		}
	}
}

// cutQuoted undoes the appendQuoted that s starts with.
func cutQuoted(s string) (value, rest string) {
	end, escaped := 1, false
	for ; s[end] != '"'; end++ {
		if s[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	if value = s[1:end]; escaped {
		value = unescaper.Replace(value)
	}
	return value, s[end+1:]
}

func (t labelText) withoutEmpty() labelText {
	if !strings.Contains(string(t), `=""`) {
		return t
	}
	var b []byte
	for l := range t.all() {
		if l.value != "" {
			b = appendLabels(b, l)
		}
	}
	return labelText(b)
}
