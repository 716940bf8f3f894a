package metrictest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/semconv"
)

// Series is one data point of a collection.
type Series struct {
	Kind       semconv.Kind
	Attributes attribute.Set
	// Value is that of a counter or gauge, or the sum of a histogram.
	Value float64
	// Count is the number of measurements in a histogram.
	Count uint64
}

// String returns the series as a failure lists it.
func (s Series) String() string {
	if s.Kind == semconv.KindHistogram {
		return fmt.Sprintf("%s count %d, sum %s", braces(s.Attributes), s.Count, number(s.Value))
	}
	return braces(s.Attributes) + " " + number(s.Value)
}

func (s Series) has(attrs []attribute.KeyValue) bool {
	return !slices.ContainsFunc(attrs, func(want attribute.KeyValue) bool {
		got, ok := s.Attributes.Value(want.Key)
		return !ok || got != want.Value
	})
}

// query is one collection, searched for a name and attributes.
type query struct {
	t              testing.TB
	name           string
	attrs          []attribute.KeyValue
	names          []string
	named, matches []Series
}

func (p *Provider) query(name string, attrs []attribute.KeyValue) *query {
	p.t.Helper()
	if name == semconv.WeirMeasurementInvalid.Name {
		p.expectsMistakes.Store(true)
	}
	rm, err := p.Collect(context.Background())
	if err != nil {
		p.t.Fatalf("metrictest: %v", err)
	}
	q := &query{t: p.t, name: name, attrs: attrs}
	for _, scope := range rm.ScopeMetrics {
		for _, m := range scope.Metrics {
			if q.names = append(q.names, m.Name); m.Name == name {
				q.named = slices.Concat(q.named, seriesOf[int64](m.Data), seriesOf[float64](m.Data), summariesOf(m.Data))
			}
		}
	}
	for _, s := range q.named {
		if s.has(attrs) {
			q.matches = append(q.matches, s)
		}
	}
	return q
}

func seriesOf[N int64 | float64](data metricdata.Aggregation) (all []Series) {
	switch d := data.(type) {
	case metricdata.Sum[N]:
		kind := semconv.KindUpDownCounter
		if d.IsMonotonic {
			kind = semconv.KindCounter
		}
		for _, p := range d.DataPoints {
			all = append(all, Series{Kind: kind, Attributes: p.Attributes, Value: float64(p.Value)})
		}
	case metricdata.Gauge[N]:
		for _, p := range d.DataPoints {
			all = append(all, Series{Kind: semconv.KindGauge, Attributes: p.Attributes, Value: float64(p.Value)})
		}
	case metricdata.Histogram[N]:
		for _, p := range d.DataPoints {
			all = append(all, Series{Kind: semconv.KindHistogram, Attributes: p.Attributes, Value: float64(p.Sum), Count: p.Count})
		}
	case metricdata.ExponentialHistogram[N]:
		for _, p := range d.DataPoints {
			all = append(all, Series{Kind: semconv.KindHistogram, Attributes: p.Attributes, Value: float64(p.Sum), Count: p.Count})
		}
	}
	return all
}

func summariesOf(data metricdata.Aggregation) (all []Series) {
	summary, _ := data.(metricdata.Summary)
	for _, p := range summary.DataPoints {
		all = append(all, Series{Kind: semconv.KindHistogram, Attributes: p.Attributes, Value: p.Sum, Count: p.Count})
	}
	return all
}

// found reports whether series match and are of one of the kinds, and fails the test if not.
func (q *query) found(kinds ...semconv.Kind) bool {
	q.t.Helper()
	if len(q.matches) == 0 {
		q.fail("is absent, want a %s", kinds[0])
		return false
	}
	for _, s := range q.matches {
		if !slices.Contains(kinds, s.Kind) {
			q.fail("is a %s, want a %s", s.Kind, kinds[0])
			return false
		}
	}
	return true
}

func (q *query) totals() (count uint64, sum float64) {
	for _, s := range q.matches {
		count, sum = count+s.Count, sum+s.Value
	}
	return count, sum
}

const maxListed = 50

func (q *query) fail(format string, args ...any) {
	q.t.Helper()
	heading, lines := "metrics collected", slices.Clone(q.names)
	if len(q.named) > 0 {
		heading, lines = "series of "+q.name, nil
		for _, s := range q.named {
			lines = append(lines, s.String())
		}
	}
	slices.Sort(lines)
	if len(lines) > maxListed {
		lines = append(lines[:maxListed], fmt.Sprintf("and %d more", len(lines)-maxListed))
	}
	q.t.Errorf("%s%s %s%s\n%s:\n\t%s", q.name, braces(attribute.NewSet(slices.Clone(q.attrs)...)),
		fmt.Sprintf(format, args...), q.typeHint(), heading, strings.Join(lines, "\n\t"))
}

// typeHint explains a mismatch that the list of series cannot show, because both values print the same.
func (q *query) typeHint() string {
	for _, s := range q.named {
		for _, want := range q.attrs {
			if got, ok := s.Attributes.Value(want.Key); ok && got.Type() != want.Value.Type() && got.String() == want.Value.String() {
				return fmt.Sprintf("\n%s is %s in the metric, but the test asks for %s", want.Key, describe(got), describe(want.Value))
			}
		}
	}
	return ""
}

func describe(v attribute.Value) string {
	switch v.Type() {
	case attribute.STRING:
		return fmt.Sprintf("the text %q (attribute.String)", v.AsString())
	case attribute.INT64:
		return fmt.Sprintf("the number %s (attribute.Int)", v.String())
	default:
		return fmt.Sprintf("the %s %s", v.Type(), v.String())
	}
}

func braces(set attribute.Set) string { return "{" + set.Encoded(attribute.DefaultEncoder()) + "}" }

func number(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
