// Package exposition turns a collection into what Prometheus scrapes.
//
// An [Exposer] names the metrics, settles every clash between names or series, and
// copies the values into a [Snapshot]. All formats are written from that, so they
// always agree. This package writes text and OpenMetrics itself, and protobuf for handles.
// exporters/prometheus converts other values to protobuf, and all for a user's
// registry. It is also what the tests hold every format to.
//
// Gathered families are not translated, but pass the same checks of names, exemplars
// and buckets, so that no series can fail the page.
//
// The labels of a series are rendered once and kept until the series leaves, so a
// scrape does little more than copy bytes and format numbers.
package exposition
