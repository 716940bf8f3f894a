// Package exposition turns a collection into what Prometheus scrapes.
//
// An [Exposer] names the metrics, settles every clash between names or series, and
// copies the values into a [Snapshot]. All formats are written from that, so they
// always agree. This package writes text and OpenMetrics itself. The values of a
// protobuf scrape are converted by exporters/prometheus, which is also what the
// tests hold the other formats to.
//
// The labels of a series are rendered once and kept until the series leaves, so a
// scrape does little more than copy bytes and format numbers.
package exposition
