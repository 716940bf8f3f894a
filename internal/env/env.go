// Package env reads settings as people type them. Its errors name the setting
// and the accepted forms, and never quote a value that could be a secret.
package env

import (
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Source returns a variable's text, as os.Getenv does. A nil Source has none.
type Source func(name string) string

// Setting is a variable or option with its cleaned text. An empty one is not set.
type Setting struct{ Name, Value string }

// Option returns the setting that an option of that name was given.
func Option(name, text string) Setting {
	if text = Clean(text); text == "" {
		return Setting{}
	}
	return Setting{Name: name, Value: text}
}

// First returns the first of the variables that is set.
func (s Source) First(names ...string) Setting {
	for _, name := range names {
		if s == nil {
			break
		}
		if value := Clean(s(name)); value != "" {
			return Setting{Name: name, Value: value}
		}
	}
	return Setting{}
}

// Clean strips the spaces, line ends and quotes that env files leave around a value.
func Clean(text string) string {
	for {
		text = strings.TrimSpace(text)
		if len(text) < 2 || text[0] != text[len(text)-1] || text[0] != '"' && text[0] != '\'' {
			return text
		}
		// In "a","b" the outer quotes are no pair.
		inner := text[1 : len(text)-1]
		if strings.IndexByte(inner, text[0]) >= 0 {
			return text
		}
		text = inner
	}
}

// IsSet reports whether the setting has a value.
func (s Setting) IsSet() bool { return s.Value != "" }

// Choice returns the value in lower case, which must be one of choices, or "" if it is not set.
func (s Setting) Choice(choices ...string) (string, error) {
	value := strings.ToLower(s.Value)
	if s.IsSet() && !slices.Contains(choices, value) {
		return "", fmt.Errorf("%s: %q is not one of %s", s.Name, s.Value, strings.Join(choices, ", "))
	}
	return value, nil
}

// Choices reads a list with commas, each of whose items is one of choices.
func (s Setting) Choices(choices ...string) ([]string, error) {
	var chosen []string
	for item := range strings.SplitSeq(s.Value, ",") {
		value, err := Setting{Name: s.Name, Value: Clean(item)}.Choice(choices...)
		if err != nil {
			return nil, err
		}
		if value != "" && !slices.Contains(chosen, value) {
			chosen = append(chosen, value)
		}
	}
	return chosen, nil
}

// Bool reads true or false. A setting that is not set is false.
func (s Setting) Bool() (bool, error) {
	value, err := s.Choice("true", "false")
	return value == "true", err
}

// Duration reads milliseconds, as the specification has it, or a duration such as 10s.
func (s Setting) Duration(otherwise time.Duration) (time.Duration, error) {
	if !s.IsSet() {
		return otherwise, nil
	}
	if ms, err := strconv.ParseInt(s.Value, 10, 64); err == nil && ms >= 0 {
		return time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond, nil
	}
	if d, err := time.ParseDuration(strings.ToLower(s.Value)); err == nil && d >= 0 {
		return d, nil
	}
	return 0, fmt.Errorf("%s: %q is neither whole milliseconds, such as 10000, nor a duration, such as 10s", s.Name, s.Value)
}

// Count reads a whole number that is not negative. A setting that is not set is 0.
func (s Setting) Count() (int, error) {
	n, err := strconv.Atoi(s.Value)
	if s.IsSet() && (err != nil || n < 0) {
		return 0, fmt.Errorf("%s: %q is not a whole number, such as 200", s.Name, s.Value)
	}
	return n, nil
}

// Pair is one key=value of a list.
type Pair struct{ Key, Value string }

// Pairs reads key=value,key=value with percent-encoded values.
func (s Setting) Pairs() ([]Pair, error) {
	const form = "write key=value,key=value, with %2C for a comma and %25 for a percent sign in a value"
	var pairs []Pair
	for i, item := range strings.Split(s.Value, ",") {
		if item = Clean(item); item == "" {
			continue
		}
		key, value, found := strings.Cut(item, "=")
		if key = Clean(key); !found || key == "" || strings.ContainsAny(key, `"'`) {
			return nil, fmt.Errorf("%s: item %d is not a key and a value: %s", s.Name, i+1, form)
		}
		value, err := url.PathUnescape(Clean(value))
		if err != nil {
			return nil, fmt.Errorf("%s: item %d has a bad percent-encoding: %s", s.Name, i+1, form)
		}
		pairs = append(pairs, Pair{Key: key, Value: value})
	}
	return pairs, nil
}
