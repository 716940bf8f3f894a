package query

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Selector is the label matchers that every series of an expression must meet.
type Selector []string

// matcher takes a value in any of PromQL's quotes, or a plain word whose quotes a shell has removed.
// A label that keeps its dots is in double quotes.
var matcher = regexp.MustCompile(`^\s*([a-zA-Z_]\w*|"[\pL\pN_./:-]+")\s*(=~|!~|!=|=)\s*` +
	`("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`" + `|[\w./:*+|-]+)\s*(?:,|$)`)

// ParseSelector reads matchers such as job="shop", env=~"prod|stage", with or
// without braces. It writes each anew, so the text can be nothing but matchers.
func ParseSelector(text string) (Selector, error) {
	rest := strings.TrimSpace(text)
	if strings.HasPrefix(rest, "{") && strings.HasSuffix(rest, "}") {
		rest = rest[1 : len(rest)-1]
	}
	var selector Selector
	for strings.TrimSpace(rest) != "" {
		found := matcher.FindStringSubmatch(rest)
		if found == nil {
			return nil, fmt.Errorf(`%q is not a label matcher such as job="shop" or env=~"prod|stage"`, strings.TrimSpace(rest))
		}
		label, operator := found[1], found[2]
		value, err := unquote(found[3])
		switch {
		case err != nil:
		case strings.Trim(label, `"`) == "__name__":
			err = errors.New("the rules choose the metrics")
		case !utf8.ValidString(value):
			err = errors.New("the value is not valid UTF-8")
		case strings.HasSuffix(operator, "~"):
			_, err = regexp.Compile(value)
		}
		if err != nil {
			return nil, fmt.Errorf("the matcher for %s: %w", label, err)
		}
		selector, rest = append(selector, label+operator+strconv.Quote(value)), rest[len(found[0]):]
	}
	return selector, nil
}

func unquote(text string) (string, error) {
	quote := text[0]
	if quote != '"' && quote != '\'' {
		return strings.Trim(text, "`"), nil
	}
	var value []byte
	for rest := text[1 : len(text)-1]; rest != ""; {
		r, multibyte, tail, err := strconv.UnquoteChar(rest, quote)
		if err != nil {
			return "", fmt.Errorf(`%s has an unknown escape: write a backslash as \\`, text)
		}
		if rest = tail; multibyte {
			value = utf8.AppendRune(value, r)
		} else {
			value = append(value, byte(r)) //nolint:gosec // UnquoteChar says that it is one byte
		}
	}
	return string(value), nil
}
