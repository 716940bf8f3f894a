package exposition

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// converter has exporters/prometheus turn values, start times, buckets and exemplars
// into protobuf messages. Names and labels are settled by then, so the exporter sees none.
type converter struct {
	// Registerer is nil: the exporter calls only Register.
	prometheus.Registerer
	exporter prometheus.Collector

	mu    sync.Mutex
	input metricdata.Metrics
}

func newConverter() (*converter, error) {
	c := new(converter)
	reader, err := otelprometheus.New(otelprometheus.WithRegisterer(c), otelprometheus.WithProducer(c),
		otelprometheus.WithoutTargetInfo(), otelprometheus.WithoutScopeInfo(), otelprometheus.WithTranslationStrategy(otlptranslator.NoTranslation))
	if err != nil {
		return nil, err
	}
	// A reader collects only once it belongs to a provider.
	sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	return c, nil
}

// Register takes the exporter's collector. Calling that directly keeps the points in order.
func (c *converter) Register(exporter prometheus.Collector) error {
	c.exporter = exporter
	return nil
}

// Produce gives the exporter its input.
func (c *converter) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	return []metricdata.ScopeMetrics{{Metrics: []metricdata.Metrics{c.input}}}, nil
}

// convert returns a message for each of the n points of data. The exporter ties a name to one type, so each type has its own.
func (c *converter) convert(name string, data metricdata.Aggregation, n int) []*dto.Metric {
	converted := make(chan prometheus.Metric, n)
	c.mu.Lock()
	c.input = metricdata.Metrics{Name: name, Data: data}
	c.exporter.Collect(converted)
	c.input = metricdata.Metrics{}
	c.mu.Unlock()
	close(converted)

	messages := make([]*dto.Metric, 0, n)
	for m := range converted {
		message := new(dto.Metric)
		_ = m.Write(message) // it fails only for the buckets that a snapshot leaves out
		messages = append(messages, message)
	}
	return messages
}

// batchSize is how many series are converted at a time. As messages they take 30 times their size in a snapshot.
const batchSize = 256

// batch returns the series from a slot on.
func (c *converter) batch(v *familyValues, first int) []*dto.Metric {
	n := min(batchSize, len(v.values)-first)
	var messages []*dto.Metric
	if v.typ == dto.MetricType_HISTOGRAM {
		messages = c.histograms(v, first, n)
	} else {
		points := make([]metricdata.DataPoint[float64], n)
		for i := range points {
			points[i] = metricdata.DataPoint[float64]{StartTime: v.startOf(first + i), Value: v.values[first+i], Exemplars: v.sdkExemplars(first + i)}
		}
		messages = c.convert(typeNames[v.typ], metricdata.Sum[float64]{IsMonotonic: v.typ == dto.MetricType_COUNTER, DataPoints: points}, n)
	}
	var scope labelText
	var scopePairs []*dto.LabelPair
	for i, m := range messages {
		labels := v.table.labels(first + i)
		if labels.scope != scope {
			scope, scopePairs = labels.scope, appendPairs(nil, labels.scope)
		}
		pairs := make([]*dto.LabelPair, 0, len(scopePairs)+3)
		m.Label = appendPairs(append(appendPairs(pairs, labels.before), scopePairs...), labels.after)
	}
	return messages
}

func appendPairs(pairs []*dto.LabelPair, text labelText) []*dto.LabelPair {
	for l := range text.all() {
		pairs = append(pairs, &dto.LabelPair{Name: &l.name, Value: &l.value})
	}
	return pairs
}

// sdkExemplars gives all labels as attributes, which the exporter leaves as they are.
func (v *familyValues) sdkExemplars(slot int) (exemplars []metricdata.Exemplar[float64]) {
	for _, e := range v.exemplarsOf(slot) {
		var attributes []attribute.KeyValue
		for l := range labelText(e.labels).all() {
			attributes = append(attributes, attribute.String(l.name, l.value))
		}
		exemplars = append(exemplars, metricdata.Exemplar[float64]{FilteredAttributes: attributes, Time: e.time, Value: e.value})
	}
	return exemplars
}

func (v *familyValues) startOf(slot int) time.Time {
	if v.starts == nil || v.starts[slot] == 0 {
		return time.Time{}
	}
	return time.Unix(0, v.starts[slot])
}

// histograms converts both kinds of buckets, and puts them in one message as client_golang does.
func (c *converter) histograms(v *familyValues, first, n int) []*dto.Metric {
	classic := make([]metricdata.HistogramDataPoint[float64], n)
	var exponentials []exponential
	for i, h := range v.histograms[first : first+n] {
		start, sum, exemplars := v.startOf(first+i), v.values[first+i], v.sdkExemplars(first+i)
		classic[i] = metricdata.HistogramDataPoint[float64]{
			StartTime: start, Count: h.count, Sum: sum, Exemplars: exemplars, Bounds: h.bounds, BucketCounts: h.buckets,
		}
		if h.exponential != nil {
			e := *h.exponential
			e.StartTime, e.Count, e.Sum, e.Exemplars = start, h.count, sum, exemplars
			exponentials = append(exponentials, e)
		}
	}
	messages := c.convert(typeNames[v.typ], metricdata.Histogram[float64]{DataPoints: classic}, n)
	if exponentials == nil {
		return messages
	}
	native := c.convert(typeNames[v.typ], metricdata.ExponentialHistogram[float64]{DataPoints: exponentials}, len(exponentials))
	for i, h := range v.histograms[first : first+n] {
		if h.exponential != nil {
			if len(h.bounds) > 0 {
				native[0].Histogram.Bucket = messages[i].Histogram.Bucket
			}
			messages[i], native = native[0], native[1:]
		}
	}
	return messages
}

func (v *familyValues) header() *dto.MetricFamily {
	return &dto.MetricFamily{Name: new(v.name), Help: new(v.help), Type: v.typ.Enum()}
}

func (c *converter) family(v *familyValues) *dto.MetricFamily {
	family := v.header()
	family.Metric = slices.Grow(family.Metric, len(v.values))
	for first := 0; first < len(v.values); first += batchSize {
		family.Metric = append(family.Metric, c.batch(v, first)...)
	}
	return family
}
