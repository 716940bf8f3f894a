package health

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/health/internal/history"
	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

// kind is a kind of component. Kinds sort in the order in which data flows.
type kind int

// A kindMetric is a metric that may be over its series limit.
const (
	kindPool kind = iota + 1
	kindLimiter
	kindUploader
	kindTiering
	kindStateStore
	kindQueue
	kindProcessor
	kindExporter
	kindMetric
)

var kinds = [...]struct {
	word, title, prefix string
	nameKeys            []attribute.Key
}{
	kindPool:       {"db_pool", "Connection pools", "db.client.connection.", []attribute.Key{semconv.DBClientConnectionPoolNameKey}},
	kindLimiter:    {"limiter", "Limiters", "inflight.read.", []attribute.Key{semconv.LimiterNameKey}},
	kindUploader:   {"uploader", "Uploaders", "upload.", []attribute.Key{semconv.UploaderNameKey}},
	kindTiering:    {"tiering", "Lake tiering", "tiering.", []attribute.Key{semconv.TieringNameKey}},
	kindStateStore: {"statestore", "State stores", "statestore.", []attribute.Key{semconv.StatestoreNameKey}},
	kindQueue:      {"queue", "Queues", "weir.queue.", []attribute.Key{semconv.WeirQueueTopicKey}},
	kindProcessor:  {"processor", "Processors", "weir.processor.", []attribute.Key{semconv.WeirQueueTopicKey, semconv.WeirProcessorWriterKey}},
	kindExporter:   {"exporter", "Exporters", "weir.export.", []attribute.Key{semconv.WeirExporterNameKey}},
	kindMetric:     {"metric", "", "weir.series.", []attribute.Key{semconv.WeirMetricNameKey}},
}

func (k kind) String() string { return kinds[k].word }

// nameKeys are the attributes whose values, joined by slashes, name a component.
func (k kind) nameKeys() []attribute.Key { return kinds[k].nameKeys }

// component is one limiter, uploader or the like: a result of the queries that are made PerComponent.
type component struct {
	kind  kind
	group query.Group
}

func (c component) name() string {
	return strings.Join(slices.DeleteFunc(c.group.Values(c.kind.nameKeys()), func(v string) bool { return v == "" }), "/")
}

// String is the component's name in a sentence.
func (c component) String() string {
	if c.isOverflow() {
		return "(one of those over the series limit)"
	}
	return quoted(c.name())
}

// isOverflow reports whether c is no real component, but the overflow series of its kind's metrics.
func (c component) isOverflow() bool { return c.group.Value(history.OverflowKey) != "" }

// card returns the id of the card that shows the component.
func (c component) card() string {
	if c.kind == kindMetric || c.isOverflow() {
		return seriesCard
	}
	var attributes []attribute.KeyValue
	for key, value := range c.group.All() {
		attributes = append(attributes, key.String(value))
	}
	set := attribute.NewSet(attributes...)
	return c.kind.String() + " " + set.Encoded(attribute.DefaultEncoder())
}

// value returns the component's result of a query, or 0.
func (c component) value(q *query.Bound) float64 {
	if v, ok := q.At(c.group); ok {
		return v
	}
	return 0
}

func (c component) has(q *query.Bound) bool {
	_, ok := q.At(c.group)
	return ok
}

// census finds the components in each collection.
type census struct {
	metrics []censusMetric
	// hadGauges has the components of the last collection.
	hadGauges map[component]bool
	// closed has those whose counters linger without the gauges that they had.
	closed map[component]bool
}

type censusMetric struct {
	kind    kind
	present *query.Bound
	parts   []*query.Bound // for a gauge, one for each listed value of its attribute
}

func newCensus(b *query.Binder) *census {
	c := &census{}
	for _, m := range semconv.All() {
		for k := kindPool; k < kindMetric; k++ {
			if !strings.HasPrefix(m.Name, kinds[k].prefix) || strings.HasPrefix(m.Name, tablePrefix) {
				continue
			}
			counted := censusMetric{kind: k, present: b.Bind(query.Value(m).PerComponent())}
			if m.Kind == semconv.KindGauge && len(m.Attributes) > 0 {
				for _, value := range m.Attributes[0].Values {
					counted.parts = append(counted.parts, b.Bind(query.Value(m, part(m, value)).PerComponent()))
				}
			}
			c.metrics = append(c.metrics, counted)
		}
	}
	return c
}

// part matches the series of m whose first attribute has one of the values.
func part(m semconv.Metric, values ...string) query.Matcher {
	return query.OneOf(m.Attributes[0].Key, values...)
}

// take returns the components that have a series now, sorted by kind and name.
func (s *census) take() (components []component) {
	hasGauges := map[component]bool{}
	for _, m := range s.metrics {
		for group := range m.present.Eval() {
			c := component{m.kind, group}
			hasGauges[c] = hasGauges[c] || m.present.Metric.Kind == semconv.KindGauge
		}
	}
	s.closed = map[component]bool{}
	names := make(map[component]string, len(hasGauges))
	for c, has := range hasGauges {
		if components, names[c] = append(components, c), c.name(); s.hadGauges[c] && !has {
			s.closed[c], hasGauges[c] = true, true
		}
	}
	s.hadGauges = hasGauges
	slices.SortFunc(components, func(a, b component) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(names[a], names[b]), cmp.Compare(a.group, b.group))
	})
	return components
}
