package metrictest

import (
	"slices"
	"strings"
	"testing"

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

If components of one name are open at once, all but the first have the attribute weir.instance, from 2.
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

// go generate runs this test to write the page.
func TestWeirsMetricsPageIsTheCatalogOfItsDefinitions(t *testing.T) {
	var page strings.Builder
	page.WriteString(introduction)
	entries := make([][]entry, len(sections))
	for _, m := range semconv.All() {
		if m.Kind == semconv.KindHistogram && len(m.Buckets) == 0 {
			m.Buckets = cells.DefaultBounds(m.Name, m.Unit)
		}
		i := slices.IndexFunc(sections, func(s section) bool { return strings.HasPrefix(m.Name, s.prefix) })
		entries[i] = append(entries[i], entry{Declaration: cells.Declaration{Metric: m}})
	}
	for i, s := range sections {
		page.WriteString("\n## " + s.title + "\n\n")
		if s.note != "" {
			page.WriteString(s.note + "\n\n")
		}
		page.WriteString(tables(entries[i]))
	}
	if err := keepFile("../../docs/metrics.md", page.String()); err != nil {
		t.Error(err)
	}
}
