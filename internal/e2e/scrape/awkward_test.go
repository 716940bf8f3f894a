package scrape_test

import (
	"context"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

// awkward makes programs from its lists, which are short so that names clash.
type awkward struct {
	*rand.Rand
	names, units, keys, texts []string
	numbers                   []float64
}

func newAwkward(seed uint64) *awkward {
	return &awkward{
		Rand: rand.New(rand.NewPCG(seed, 0)),
		names: []string{
			"jobs", "jobs_total", "jobs.total", "jobs_total_total", "jobs_count", "jobs_count_total", "jobs.bucket", "jobs_seconds", "jobs_created",
			"_total", "up", "target_info", "a:b", "9", "名前", "x\x00", "x\xff", "", "q\"\\\n", "# EOF",
		},
		units: []string{"", "", "s", "seconds", "total", "µ\x00", "\n", "\xff"},
		keys: []string{
			"k", "a.b", "a_b", "a:b", "aws:zone", "le", "quantile", "exported_le", "..name..", "__name__", "名前", "9", ":", "_", "", "k\x00", "k\xff",
			"q\"\\\n", "trace_id", "otel_scope_name",
		},
		texts:   []string{"", "v", "/a\x00", "\x00", "\xff", "q\"\\\n", "\\", "} # {", " \t\r", strings.Repeat("long", 40)},
		numbers: []float64{0, 1, 2, 7, 0.5, -1, 1e300, math.Inf(1), math.Inf(-1), math.NaN()},
	}
}

func pick[T any](a *awkward, from ...T) T { return from[a.IntN(len(from))] }

func some[T any](a *awkward, most int, one func() T) []T {
	all := make([]T, a.IntN(most+1))
	for i := range all {
		all[i] = one()
	}
	return all
}

// rarely returns nil but for one time in five.
func rarely[T any](a *awkward, from ...T) *T {
	return pick(a, nil, nil, nil, nil, new(pick(a, from...)))
}

func (a *awkward) number() float64 { return pick(a, a.numbers...) }
func (a *awkward) count() uint64   { return pick[uint64](a, 0, 1, 4, 7, 7, 7, 8, math.MaxUint64) }

// program returns the handler of a provider with handles, plain instruments, a producer and two
// gatherers, all awkward. Beside them are the gauges sound_own and sound_gathered, at 1.
func (a *awkward) program(t testing.TB) http.Handler {
	gathered := func(families ...*dto.MetricFamily) otelmetrics.Option {
		return otelmetrics.WithPrometheusGatherer(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return families, nil }))
	}
	sound := &dto.MetricFamily{Name: new("sound_gathered"), Type: dto.MetricType_GAUGE.Enum(), Metric: []*dto.Metric{{Gauge: &dto.Gauge{Value: new(1.0)}}}}
	opts := []otelmetrics.Option{
		otelmetrics.WithoutEnvironment(), otelmetrics.WithoutRuntimeMetrics(), otelmetrics.WithCallbackTimeout(time.Minute),
		otelmetrics.WithPrometheusTranslation(pick(a, otlptranslator.UnderscoreEscapingWithSuffixes, otlptranslator.UnderscoreEscapingWithoutSuffixes,
			otlptranslator.NoUTF8EscapingWithSuffixes, otlptranslator.NoTranslation)),
		// What the view filters out goes to the exemplars.
		otelmetrics.WithView(sdkmetric.NewView(sdkmetric.Instrument{Name: "*"}, sdkmetric.Stream{AttributeFilter: func(kv attribute.KeyValue) bool { return len(kv.Key)%2 == 1 }})),
		otelmetrics.WithProducer(producer(some(a, 4, a.produced))),
		gathered(append(some(a, 12, a.family), sound)...), gathered(some(a, 3, a.family)...),
	}
	p := must(otelmetrics.New(t.Context(), append(opts, pick(a, nil, []otelmetrics.Option{otelmetrics.WithoutPrometheusScopeLabels()})...)...))
	t.Cleanup(func() { _ = p.Shutdown(context.Background()) })

	ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled,
	}))
	scope := instrument.NewScope("shop", instrument.WithMeterProvider(p))
	scope.Gauge(semconv.Metric{Name: "sound_own"}).Set(1)
	meter := p.Meter(pick(a, a.texts...), metric.WithInstrumentationAttributes(pick(a, nil, nil, a.attributes())...))
	for range 3 {
		def := semconv.Metric{
			Name: pick(a, a.names...), Unit: pick(a, a.units...), Description: pick(a, a.texts...),
			Attributes: []semconv.Attribute{{Key: attribute.Key(pick(a, a.keys...))}},
		}
		unit, text, attributes := metric.WithUnit(def.Unit), pick(a, a.texts...), metric.WithAttributes(a.attributes()...)
		// The SDK returns an error for an odd name, and an instrument that works.
		switch a.IntN(5) {
		case 0:
			scope.CounterVec(def).With(text).Inc()
		case 1:
			def.Buckets, def.Exponential = pick(a, nil, []float64{-1, 1}), a.IntN(2) == 0
			scope.HistogramVec(def).With(text).RecordContext(ctx, a.number())
		case 2:
			counter, _ := meter.Float64Counter(def.Name, unit)
			counter.Add(ctx, a.number(), attributes)
		case 3:
			gauge, _ := meter.Float64Gauge(def.Name, unit)
			gauge.Record(ctx, a.number(), attributes)
		default:
			histogram, _ := meter.Float64Histogram(def.Name, unit)
			histogram.Record(ctx, a.number(), attributes)
		}
	}
	return p.Handler()
}

func (a *awkward) attributes() []attribute.KeyValue {
	return some(a, 3, func() attribute.KeyValue { return attribute.String(pick(a, a.keys...), pick(a, a.texts...)) })
}

type producer []metricdata.Metrics

func (p producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	return []metricdata.ScopeMetrics{{Metrics: p}}, nil
}

func (a *awkward) produced() metricdata.Metrics {
	set, counts := attribute.NewSet(a.attributes()...), func() []uint64 { return pick(a, nil, []uint64{7}, some(a, 3, a.count)) }
	exemplars := some(a, 3, func() metricdata.Exemplar[float64] {
		return metricdata.Exemplar[float64]{FilteredAttributes: a.attributes(), Value: a.number(), TraceID: make([]byte, pick(a, 0, 16, 100))}
	})
	return metricdata.Metrics{Name: pick(a, a.names...), Unit: pick(a, a.units...), Description: pick(a, a.texts...), Data: pick[metricdata.Aggregation](a,
		metricdata.Sum[float64]{IsMonotonic: true, DataPoints: []metricdata.DataPoint[float64]{{Attributes: set, Value: a.number(), Exemplars: exemplars}}},
		metricdata.Histogram[float64]{DataPoints: []metricdata.HistogramDataPoint[float64]{{
			Attributes: set, Count: a.count(), Sum: a.number(), Bounds: some(a, 2, a.number), BucketCounts: counts(), Exemplars: exemplars,
		}}},
		metricdata.ExponentialHistogram[float64]{DataPoints: []metricdata.ExponentialHistogramDataPoint[float64]{{
			Attributes: set, Count: a.count(), Sum: a.number(), Scale: a.scale(), ZeroThreshold: a.number(), Exemplars: exemplars,
			PositiveBucket: metricdata.ExponentialBucket{Offset: a.offset(), Counts: counts()},
		}}},
	)}
}

func (a *awkward) scale() int32 { return pick[int32](a, 0, 0, 3, 3, 8, -4, -5, 20, -53, 99) }
func (a *awkward) offset() int32 {
	return pick[int32](a, 0, 0, 0, 2, 2, -3, math.MaxInt32, math.MinInt32)
}

func (a *awkward) pairs() []*dto.LabelPair {
	return some(a, 2, func() *dto.LabelPair {
		return &dto.LabelPair{Name: new(pick(a, a.keys...)), Value: new(pick(a, "v", pick(a, a.texts...)))}
	})
}

func (a *awkward) exemplar() *dto.Exemplar {
	return pick(a, nil, &dto.Exemplar{Label: a.pairs(), Value: new(a.number()), Timestamp: pick(a, nil, timestamppb.Now(), &timestamppb.Timestamp{Seconds: math.MaxInt64, Nanos: -1})})
}

func (a *awkward) family() *dto.MetricFamily {
	typ := dto.MetricType(pick[int32](a, 0, 0, 1, 2, 3, 4, 4, 4, 5, 9))
	return &dto.MetricFamily{
		Name: new(pick(a, a.names...)), Help: rarely(a, a.texts...), Unit: rarely(a, a.units...), Type: &typ,
		Metric: some(a, 4, func() *dto.Metric {
			m := &dto.Metric{Label: a.pairs(), TimestampMs: rarely(a, -1, time.Now().UnixMilli(), math.MaxInt64)}
			switch pick(a, typ, typ, typ, typ, dto.MetricType_GAUGE) {
			case dto.MetricType_COUNTER:
				m.Counter = &dto.Counter{Value: new(a.number()), Exemplar: a.exemplar()}
			case dto.MetricType_GAUGE:
				m.Gauge = &dto.Gauge{Value: new(a.number())}
			case dto.MetricType_UNTYPED:
				m.Untyped = &dto.Untyped{Value: new(a.number())}
			case dto.MetricType_SUMMARY:
				m.Summary = &dto.Summary{SampleCount: new(a.count()), SampleSum: new(a.number()), Quantile: some(a, 2, func() *dto.Quantile {
					return &dto.Quantile{Quantile: new(a.number()), Value: new(a.number())}
				})}
			case dto.MetricType_HISTOGRAM, dto.MetricType_GAUGE_HISTOGRAM:
				m.Histogram = a.histogram()
			default:
				return nil
			}
			return m
		}),
	}
}

func (a *awkward) histogram() *dto.Histogram {
	h := &dto.Histogram{SampleCount: new(a.count()), SampleSum: new(a.number()), Bucket: some(a, 3, func() *dto.Bucket {
		return &dto.Bucket{UpperBound: new(a.number()), CumulativeCount: new(a.count()), Exemplar: a.exemplar()}
	})}
	if a.IntN(2) == 0 {
		h.Schema, h.ZeroCount, h.ZeroThreshold, h.Exemplars = new(a.scale()), rarely(a, a.count()), rarely(a, a.numbers...), some(a, 2, a.exemplar)
		h.PositiveDelta = pick(a, nil, []int64{7}, []int64{3, 1}, []int64{3, 1}, []int64{8, -9}, []int64{math.MaxInt64, 1})
		for range len(h.PositiveDelta) + pick(a, 0, 0, 0, 1) {
			h.PositiveSpan = append(h.PositiveSpan, &dto.BucketSpan{Offset: new(a.offset()), Length: new(pick[uint32](a, 1, 1, 1, 1, 0))})
		}
	}
	if a.IntN(5) == 0 {
		h.SampleCountFloat, h.ZeroCountFloat = new(a.number()), rarely(a, a.numbers...)
		for range h.PositiveDelta {
			h.PositiveCount = append(h.PositiveCount, a.number())
		}
		for _, b := range h.Bucket {
			b.CumulativeCountFloat = rarely(a, a.numbers...)
		}
	}
	return h
}
