package metrictest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// tables returns the metrics in Markdown, then the attributes that have a description, and then
// the histograms' bounds. The order of the entries makes no difference.
func tables(entries []entry) string {
	var metrics, attributes, bounds []string
	// Each scope name has series of its own.
	scopes := map[string]map[string]bool{}
	for _, e := range entries {
		key := metricRow(e, 1)
		if scopes[key] == nil {
			scopes[key] = map[string]bool{}
		}
		scopes[key][e.Scope] = true
	}
	for _, e := range entries {
		m := e.Metric
		metrics = append(metrics, metricRow(e, len(scopes[metricRow(e, 1)])))
		for _, a := range slices.Concat(m.Identity, m.Attributes) {
			if a.Description != "" {
				attributes = append(attributes, row(attributeText(a), text(a.Description)))
			}
		}
		if m.Kind == semconv.KindHistogram && !e.plain {
			bounds = append(bounds, row(code(m.Name), boundsText(m)))
		}
	}
	page := table(metrics, "Name", "Prometheus name", "Kind", "Unit", "Attributes", "Description", "Most series")
	if len(attributes) > 0 {
		page += "\n" + table(attributes, "Attribute", "Description")
	}
	if len(bounds) > 0 {
		page += "\n" + table(bounds, "Histogram", "Upper bounds")
	}
	return page
}

func table(rows []string, headings ...string) string {
	slices.Sort(rows)
	return row(headings...) + strings.Repeat("|---", len(headings)) + "|\n" + strings.Join(slices.Compact(rows), "")
}

func row(columns ...string) string { return "| " + strings.Join(columns, " | ") + " |\n" }

func metricRow(e entry, scopes int) string {
	m := e.Metric
	var attributes []string
	for _, a := range slices.Concat(m.Identity, m.Attributes) {
		attributes = append(attributes, attributeText(a))
	}
	return row(code(m.Name), code(prometheusName(m)), m.Kind.String(), code(m.Unit),
		strings.Join(attributes, ", "), text(m.Description), mostSeries(e, scopes))
}

func attributeText(a semconv.Attribute) string {
	switch {
	case len(a.Values) > 0:
		return code(string(a.Key)) + " (" + code(a.Values...) + ")"
	case a.Type == attribute.INT64:
		return code(string(a.Key)) + " (integer)"
	case a.Type == attribute.BOOL:
		return code(string(a.Key)) + " (bool)"
	}
	return code(string(a.Key))
}

func mostSeries(e entry, scopes int) string {
	if e.plain {
		return "open: the plain API declares no attributes"
	}
	most, limit := 1, cmp.Or(e.SeriesLimit, cells.DefaultSeriesLimit)
	var open, identity []string
	for _, a := range e.Metric.Attributes {
		n := valueCount(a)
		if n == 0 {
			open = append(open, string(a.Key))
		} else if most <= limit { // so that it cannot wrap around
			most *= n
		}
	}
	for _, a := range e.Metric.Identity {
		identity = append(identity, string(a.Key))
	}
	switch {
	case len(open) > 0 && e.SeriesLimit == 0: // of a definition that no scope has made
		return "open: " + code(open...)
	case len(open) > 0:
		return fmt.Sprintf("open: %s (limit %d)", code(open...), limit)
	case most > limit:
		return fmt.Sprintf("over the limit of %d", limit)
	case len(identity) > 0:
		return fmt.Sprintf("%d for each %s", most*scopes, code(identity...))
	}
	return strconv.Itoa(most * scopes)
}

// valueCount is 0 for an attribute that may have any value.
func valueCount(a semconv.Attribute) int {
	if len(a.Values) == 0 && a.Type == attribute.BOOL {
		return 2
	}
	values := slices.Clone(a.Values)
	if len(values) > 0 && a.Key == semconv.ErrorTypeKey {
		values = append(values, "") // absent on success
	}
	slices.Sort(values)
	return len(slices.Compact(values))
}

var translatorTypes = map[semconv.Kind]otlptranslator.MetricType{
	semconv.KindCounter:       otlptranslator.MetricTypeMonotonicCounter,
	semconv.KindUpDownCounter: otlptranslator.MetricTypeNonMonotonicCounter,
	semconv.KindGauge:         otlptranslator.MetricTypeGauge,
	semconv.KindHistogram:     otlptranslator.MetricTypeHistogram,
}

// prometheusName is empty for a name that cannot be translated, which is not scraped either.
func prometheusName(m semconv.Metric) string {
	namer := otlptranslator.NewMetricNamer("", otlptranslator.UnderscoreEscapingWithSuffixes)
	name, _ := namer.Build(otlptranslator.Metric{Name: m.Name, Unit: m.Unit, Type: translatorTypes[m.Kind]})
	return name
}

// boundsText rounds, since computed bounds may differ in their last digit from one processor to another.
func boundsText(m semconv.Metric) string {
	var texts []string
	for _, bound := range m.Buckets {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(bound, 'g', 12, 64), 64)
		texts = append(texts, number(rounded))
	}
	if m.Exponential {
		texts = append(texts, "and exponential")
	}
	return strings.Join(texts, ", ")
}

var (
	markup      = regexp.MustCompile("[\\\\`*\\[\\]<>|&~$]|\\b_+|_+\\b")
	breaksASpan = regexp.MustCompile("[\\\\`|\\pC\\x{FFFD}]|^\\pZ|\\pZ$|\\pZ\\pZ")
)

// text keeps a user's words on one line of a table, and from being read as Markdown or HTML.
func text(s string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(s, "\uFFFD"), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	return markup.ReplaceAllStringFunc(strings.Join(words, " "), func(signs string) string {
		return strings.Repeat(`\`+signs[:1], len(signs))
	})
}

// code returns a list of code spans. A name that a span in a table cannot hold is quoted as in Go.
func code(names ...string) string {
	spans := make([]string, len(names))
	for i, name := range names {
		switch {
		case breaksASpan.MatchString(name) || name == "" && len(names) > 1:
			spans[i] = text(strconv.Quote(name))
		case name != "":
			spans[i] = "`" + name + "`"
		}
	}
	return strings.Join(spans, ", ")
}
