// Command metricsdoc writes the reference page of package semconv to the file that it is given.
package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/otlptranslator"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

const introduction = `<!-- Written by go generate from package semconv. Change the definitions there. -->

# Metrics

In Prometheus the dots of an attribute become underscores, a histogram has
` + "`_bucket`, `_sum` and `_count`" + ` series, and a scraped series also has ` + "`otel_scope_*`" + ` labels.
Durations are in seconds, and ` + "`error.type`" + ` appears on failures only.

A counter exists at 0 from the start, a histogram from its first measurement, and a gauge
only while its value is known.
`

// A section takes the metrics that have its prefix, of those that the sections before it left.
type section struct{ title, prefix, note string }

var sections = []section{
	{title: "Process", prefix: "process.", note: "See [process, runtime and container](process.md)."},
	{title: "Go runtime", prefix: "go."},
	{title: "HTTP server", prefix: "http.server.", note: "From [httpmetrics](http.md). The sizes need `WithBodySizes`."},
	{title: "HTTP client", prefix: "http.client."},
	{title: "gRPC server", prefix: "rpc.server."},
	{title: "gRPC client", prefix: "rpc.client."},
	{title: "Database pools", prefix: "db."},
	{title: "Read limiter", prefix: "inflight."},
	{title: "Uploader", prefix: "upload."},
	{title: "Lake tiering", prefix: "tiering."},
	{title: "State stores", prefix: "statestore."},
	{title: "Queue", prefix: "weir.queue."},
	{title: "Processor", prefix: "weir.processor."},
	{title: "Pushes", prefix: "weir.export."},
	{title: "Provider"},
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: metricsdoc FILE")
	}
	var page strings.Builder
	page.WriteString(introduction)
	left := semconv.All()
	for _, section := range sections {
		outside := func(m semconv.Metric) bool { return !strings.HasPrefix(m.Name, section.prefix) }
		writeSection(&page, section, slices.DeleteFunc(slices.Clone(left), outside))
		left = slices.DeleteFunc(left, func(m semconv.Metric) bool { return !outside(m) })
	}
	if err := os.WriteFile(os.Args[1], []byte(page.String()), 0o644); err != nil { //nolint:gosec // A page of the docs, where the developer says.
		log.Fatal(err)
	}
}

func writeSection(page *strings.Builder, s section, metrics []semconv.Metric) {
	fmt.Fprintf(page, "\n## %s\n\n", s.title)
	if s.note != "" {
		page.WriteString(s.note + "\n\n")
	}
	attributes := slices.Clone(metrics[0].Identity)
	if len(attributes) > 0 {
		fmt.Fprintf(page, "Each has %s.\n\n", keys(attributes))
	}
	page.WriteString("| OpenTelemetry name | Prometheus name | Kind | Unit | Further attributes | Meaning |\n|---|---|---|---|---|---|\n")
	var bounds []string
	for _, m := range metrics {
		fmt.Fprintf(page, "| `%s` | `%s` | %s | %s | %s | %s |\n", m.Name, prometheusName(m), m.Kind, code(m.Unit), keys(m.Attributes), m.Description)
		for _, a := range m.Attributes {
			if !slices.ContainsFunc(attributes, func(b semconv.Attribute) bool { return a.Key == b.Key && slices.Equal(a.Values, b.Values) }) {
				attributes = append(attributes, a)
			}
		}
		if m.Kind == semconv.KindHistogram {
			bounds = append(bounds, fmt.Sprintf("| `%s` | %s |\n", m.Name, boundsOf(m)))
		}
	}
	page.WriteString("\n| Attribute | Values | Meaning |\n|---|---|---|\n")
	for _, a := range attributes {
		fmt.Fprintf(page, "| `%s` | %s | %s |\n", a.Key, code(a.Values...), a.Description)
	}
	if len(bounds) > 0 {
		page.WriteString("\n| Histogram | Upper bounds |\n|---|---|\n" + strings.Join(bounds, ""))
	}
}

func prometheusName(m semconv.Metric) string {
	types := map[semconv.Kind]otlptranslator.MetricType{
		semconv.KindCounter: otlptranslator.MetricTypeMonotonicCounter, semconv.KindUpDownCounter: otlptranslator.MetricTypeNonMonotonicCounter,
		semconv.KindGauge: otlptranslator.MetricTypeGauge, semconv.KindHistogram: otlptranslator.MetricTypeHistogram,
	}
	namer := otlptranslator.NewMetricNamer("", otlptranslator.UnderscoreEscapingWithSuffixes)
	name, err := namer.Build(otlptranslator.Metric{Name: m.Name, Unit: m.Unit, Type: types[m.Kind]})
	if err != nil {
		log.Fatal(err)
	}
	return name
}

func boundsOf(m semconv.Metric) string {
	if len(m.Buckets) == 0 {
		m.Buckets = cells.DefaultBounds(m.Name, m.Unit)
	}
	var texts []string
	for _, bound := range m.Buckets {
		texts = append(texts, strconv.FormatFloat(bound, 'f', -1, 64))
	}
	return strings.Join(texts, ", ")
}

func keys(attributes []semconv.Attribute) string {
	var texts []string
	for _, a := range attributes {
		texts = append(texts, string(a.Key))
	}
	return code(texts...)
}

func code(texts ...string) string {
	if strings.Join(texts, "") == "" {
		return ""
	}
	return "`" + strings.Join(texts, "`, `") + "`"
}
