// Package semconv defines every metric and attribute that Weir exports. It is
// data only: one variable for each metric, named after it.
//
// The same type describes a metric of your own:
//
//	var jobsDone = semconv.Metric{
//		Name:        "jobs.done",
//		Unit:        "{job}",
//		Description: "Jobs that ran to their end.",
//	}
//
// Package instrument records it, and takes its attributes from a struct. The variables of this
// package are shared by the whole process: read them, and do not change them.
package semconv

//go:generate env WEIR_UPDATE_CATALOG=1 go test -count=1 -run MetricsPage ../otelmetrics/metrictest

import (
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
)

// Metric defines one metric.
type Metric struct {
	// Name is dotted and lower case, without its unit. Unit is in UCUM form,
	// such as "s", "By" or "{request}".
	Name, Unit, Description string
	// Kind may be left zero where the constructor says it.
	Kind Kind
	// Attributes are those whose values a Vec takes, in order. A family fills them in from its struct.
	Attributes []Attribute
	// Buckets are a histogram's upper bounds, rising. The default suits Unit.
	// A last bound of +Inf is accepted, and is implied if it is left out.
	Buckets []float64
	// Identity lists the attributes that tell one component from another. It
	// is documentation: the component sets them once, on its scope.
	Identity []Attribute
	// Exponential makes a histogram base-2 exponential, so that it needs no
	// bounds chosen in advance: it has up to 160 buckets, from scale 20. Pushes
	// get those, a text scrape gets Buckets, and a protobuf scrape gets both.
	// On a provider other than Weir's the histogram has Buckets only.
	Exponential bool
}

// Attribute defines one attribute of a metric.
type Attribute struct {
	Key         attribute.Key
	Description string
	// Values lists the values if they are a fixed set. A counter then exists
	// at 0 for each of them. Another value is recorded too, and is reported once.
	Values []string
	// Type is attribute.INT64 or attribute.BOOL if the value is to be exported
	// as one: With("200") then gives the number 200. The default is a string.
	// A measurement whose value does not parse is dropped and counted.
	Type attribute.Type
}

// Kind is the kind of instrument that records a metric.
type Kind int

// The kinds of metric.
const (
	KindCounter Kind = iota + 1
	KindUpDownCounter
	KindGauge
	KindHistogram
)

// String returns the kind as OpenTelemetry's conventions spell it.
func (k Kind) String() string {
	switch k {
	case KindCounter:
		return "counter"
	case KindUpDownCounter:
		return "updowncounter"
	case KindGauge:
		return "gauge"
	case KindHistogram:
		return "histogram"
	}
	return "Kind(" + strconv.Itoa(int(k)) + ")"
}

// ErrorTypeKey says how an operation failed. It is absent on success.
const ErrorTypeKey attribute.Key = "error.type"

// All returns a copy of every metric that this package defines.
func All() []Metric {
	all := slices.Concat(limiterMetrics, uploaderMetrics, tieringMetrics, statestoreMetrics,
		pushMetrics, providerMetrics, queueMetrics, processorMetrics, processMetrics, runtimeMetrics, httpMetrics, rpcMetrics, dbMetrics)
	for i := range all {
		m := &all[i]
		m.Attributes, m.Identity = cloneAttributes(m.Attributes), cloneAttributes(m.Identity)
		m.Buckets = slices.Clone(m.Buckets)
	}
	return all
}

func cloneAttributes(attrs []Attribute) []Attribute {
	attrs = slices.Clone(attrs)
	for i := range attrs {
		attrs[i].Values = slices.Clone(attrs[i].Values)
	}
	return attrs
}

func errorType(description string, values ...string) []Attribute {
	return []Attribute{{Key: ErrorTypeKey, Description: description, Values: values}}
}
