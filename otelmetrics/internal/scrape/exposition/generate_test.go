package exposition_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// generator makes collections from its lists. Each metric and series has a number, which keeps it from clashing.
type generator struct {
	*rand.Rand
	names, units, keys, texts []string
	numbers                   []float64
	// legacyExemplars limits the keys of exemplars to those that need no quotes.
	legacyExemplars bool
	// signed allows the sums and bounds with which OpenMetrics has no _sum. The stock exporter writes one anyway.
	signed bool
}

func newGenerator(seed uint64) *generator {
	return &generator{
		Rand:  rand.New(rand.NewPCG(seed, 0)),
		names: []string{"requests", "http.server.duration", "9lives", "a_total", "total.x", "größe", "a:b", "a__b", `quote"d\`, "with space", "line\nbreak", "名前", "{x}"},
		units: []string{"", "", "s", "By", "1", "{item}", "By/s", "%", "km/h", "µs"},
		keys:  []string{"code", "http.route", "Zone", "9th", "_private", "ключ.x", "名前", "__name__", "__hidden", `a"b`, "x=y", "c,d}", "otel.metric.overflow", "p", "new\nline"},
		texts: []string{"", "x", "200", `a"b`, `back\slash\`, "line\nbreak", `\n`, "日本語", "} # {", `",x="`, `=""`, "tab\t\r\x00", strings.Repeat("long", 40)},
		numbers: []float64{
			0, math.Copysign(0, -1), 1, -1, 2, 0.1, 0.25, 7.5, 1e-5, 999_999, 1e6, -1e6, 1_234_567, 123456.5, 1 << 31, 1 << 53, 1e21,
			math.MaxFloat64, math.SmallestNonzeroFloat64, math.Inf(1), math.Inf(-1), math.NaN(),
		},
	}
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

func (g *generator) attributes(most int) []attribute.KeyValue {
	kvs := make([]attribute.KeyValue, g.IntN(most+1))
	for i := range kvs {
		key, text := attribute.Key(pick(g, g.keys...)), pick(g, g.texts...)
		kvs[i] = pick(g, key.String(text), key.String(text), key.String(text), key.Int(g.IntN(500)), key.Bool(true),
			key.Float64(pick(g, 0.5, 1e21, math.Inf(1))), key.StringSlice([]string{text, "y"}), key.IntSlice([]int{1, 2}))
	}
	return kvs
}

// shape is a metric with all the series that it can have.
type shape struct {
	metric metricdata.Metrics
	kind   int
	floats bool
	sets   []attribute.Set
}

type scopeShape struct {
	scope   instrumentation.Scope
	metrics []shape
}

const (
	counter = iota
	upDownCounter
	gauge
	histogram
	exponential
	kinds
)

// shapes returns scopes that share some of their metrics.
func (g *generator) shapes() []scopeShape {
	metrics := make([]shape, 1+g.IntN(5))
	for i := range metrics {
		number := "m" + strconv.Itoa(i)
		name := pick(g, g.names...)
		metrics[i] = shape{kind: g.IntN(kinds), metric: metricdata.Metrics{
			Name: pick(g, number+"."+name, name+"_"+number), Unit: pick(g, g.units...), Description: pick(g, g.texts...),
		}}
	}
	scopes := make([]scopeShape, 1+g.IntN(3))
	for i := range scopes {
		scopes[i].scope = instrumentation.Scope{
			Name: strconv.Itoa(i) + pick(g, g.texts...), Version: pick(g, "", "v1.2"), SchemaURL: pick(g, "", "https://example.com/1"),
			Attributes: attribute.NewSet(pick(g, nil, nil, g.attributes(2), []attribute.KeyValue{attribute.String("name", "x"), attribute.String("tier", "")})...),
		}
		for _, m := range metrics[g.IntN(len(metrics)):] {
			if m.floats = g.IntN(2) == 0; i == 0 {
				m.sets = append(m.sets, attribute.NewSet())
			}
			for j := range g.IntN(6) {
				m.sets = append(m.sets, attribute.NewSet(append(g.attributes(3), attribute.Int(pick(g, "id", "uid"), 10*i+j))...))
			}
			scopes[i].metrics = append(scopes[i].metrics, m)
		}
	}
	return scopes
}

// collect returns new values for most or all of the series, sometimes in another order.
func (g *generator) collect(shapes []scopeShape) []metricdata.ScopeMetrics {
	scopes := make([]metricdata.ScopeMetrics, len(shapes))
	missing := pick(g, 0, 0, 0.3)
	for i, scope := range shapes {
		scopes[i].Scope = scope.scope
		for _, m := range scope.metrics {
			if g.Float64() < missing {
				continue
			}
			m.sets = slices.DeleteFunc(slices.Clone(m.sets), func(attribute.Set) bool { return g.Float64() < missing })
			if g.IntN(2) == 0 {
				g.Shuffle(len(m.sets), func(a, b int) { m.sets[a], m.sets[b] = m.sets[b], m.sets[a] })
			}
			if m.floats {
				m.metric.Data = data(g, m, func() float64 { return pick(g, g.numbers...) })
			} else {
				m.metric.Data = data(g, m, func() int64 { return pick[int64](g, 0, 1, -7, 999_999, 1_000_000, math.MaxInt64, math.MinInt64) })
			}
			scopes[i].Metrics = append(scopes[i].Metrics, m.metric)
		}
	}
	g.Shuffle(len(scopes), func(a, b int) { scopes[a], scopes[b] = scopes[b], scopes[a] })
	return scopes
}

func (g *generator) time() time.Time { return time.Unix(1_700_000_000, pick(g, 0, g.Int64N(1e12))) }

func (g *generator) counts(n int, total *uint64) []uint64 {
	counts := make([]uint64, n)
	for i := range counts {
		counts[i] = pick[uint64](g, 0, 0, 1, 3, 999_999, 1<<55)
		*total += counts[i]
	}
	return counts
}

func data[N int64 | float64](g *generator, m shape, number func() N) metricdata.Aggregation {
	var (
		numbers      []metricdata.DataPoint[N]
		histograms   []metricdata.HistogramDataPoint[N]
		exponentials []metricdata.ExponentialHistogramDataPoint[N]
	)
	for _, set := range m.sets {
		start, value := pick(g, g.time(), g.time(), time.Time{}), number()
		var exemplars []metricdata.Exemplar[N]
		for range pick(g, 0, 1, 4) {
			e := metricdata.Exemplar[N]{Value: number(), Time: g.time(), FilteredAttributes: pick(g, nil, nil, g.attributes(2), []attribute.KeyValue{attribute.String("trace_id", "own")})}
			e.FilteredAttributes = slices.DeleteFunc(e.FilteredAttributes, func(kv attribute.KeyValue) bool {
				return g.legacyExemplars && !model.LegacyValidation.IsValidLabelName(string(kv.Key)) ||
					strings.Contains(kv.Value.AsString(), "\x00") // the stock exporter keeps it, and fails the scrape
			})
			if g.IntN(4) > 0 {
				e.TraceID, e.SpanID = slices.Repeat([]byte{pick[byte](g, 1, 0xab)}, 16), slices.Repeat([]byte{2}, 8)
			}
			if m.kind < histogram || !math.IsNaN(float64(e.Value)) { // the stock exporter would add a second +Inf bucket
				exemplars = append(exemplars, e)
			}
		}
		numbers = append(numbers, metricdata.DataPoint[N]{Attributes: set, StartTime: start, Value: value, Exemplars: exemplars})

		if !g.signed && (value < 0 || math.IsNaN(float64(value))) {
			value = 1
		}
		h := metricdata.HistogramDataPoint[N]{Attributes: set, StartTime: start, Sum: value, Exemplars: exemplars}
		h.Bounds = pick(g, nil, []float64{1}, []float64{-1, 0, 0.005, 1, 7.5, 1e6}, []float64{math.Inf(-1), 1e-5, 1e21})
		h.Bounds = slices.DeleteFunc(h.Bounds, func(bound float64) bool { return bound < 0 && !g.signed })
		h.BucketCounts = g.counts(len(h.Bounds)+1, &h.Count)
		histograms = append(histograms, h)

		e := metricdata.ExponentialHistogramDataPoint[N]{Attributes: set, StartTime: start, Sum: value, Exemplars: exemplars, Scale: g.Int32N(25) - 4}
		e.ZeroCount, e.ZeroThreshold = g.counts(1, &e.Count)[0], pick(g, 0, 1e-9)
		e.PositiveBucket = metricdata.ExponentialBucket{Offset: g.Int32N(200) - 100, Counts: g.counts(pick(g, 0, 1, 2, 5, 160), &e.Count)}
		e.NegativeBucket = metricdata.ExponentialBucket{Offset: g.Int32N(200) - 100, Counts: g.counts(g.IntN(3), &e.Count)}
		exponentials = append(exponentials, e)
	}
	switch m.kind {
	case gauge:
		return metricdata.Gauge[N]{DataPoints: numbers}
	case histogram:
		return metricdata.Histogram[N]{DataPoints: histograms}
	case exponential:
		return metricdata.ExponentialHistogram[N]{DataPoints: exponentials}
	}
	return metricdata.Sum[N]{IsMonotonic: m.kind == counter, DataPoints: numbers}
}
