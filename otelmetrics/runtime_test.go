package otelmetrics_test

import (
	"context"
	"math"
	goruntime "runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/contrib/instrumentation/runtime"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/semconv"
)

func withRuntime(t *testing.T, opts ...otelmetrics.Option) *otelmetrics.Provider {
	t.Helper()
	return fromEnv(t, nil, append(opts, otelmetrics.WithInterval(time.Hour))...)
}

// kindAndTotal adds up the points of a sum or a gauge, or the counts of a histogram.
func kindAndTotal[N int64 | float64](data metricdata.Aggregation) (kind semconv.Kind, total float64) {
	var points []metricdata.DataPoint[N]
	switch data := data.(type) {
	case metricdata.Sum[N]:
		if kind, points = semconv.KindUpDownCounter, data.DataPoints; data.IsMonotonic {
			kind = semconv.KindCounter
		}
	case metricdata.Gauge[N]:
		kind, points = semconv.KindGauge, data.DataPoints
	case metricdata.Histogram[N]:
		return semconv.KindHistogram, float64(data.DataPoints[0].Count)
	}
	for _, point := range points {
		total += float64(point.Value)
	}
	return kind, total
}

// totalOf fails the test unless the provider exports m once, and as it is defined.
func totalOf(t *testing.T, p *otelmetrics.Provider, m semconv.Metric) float64 {
	t.Helper()
	found := exportsOf(must(p.Collect(t.Context())), m.Name)
	if len(found) != 1 {
		t.Fatalf("%s is exported %d times", m.Name, len(found))
	}
	kind, total := kindAndTotal[int64](found[0].Data)
	if kind == 0 {
		kind, total = kindAndTotal[float64](found[0].Data)
	}
	if kind != m.Kind || found[0].Unit != m.Unit {
		t.Errorf("%s is a %s in %q, but defined as a %s in %q", m.Name, kind, found[0].Unit, m.Kind, m.Unit)
	}
	return total
}

func exportsOf(rm metricdata.ResourceMetrics, name string) (found []metricdata.Metrics) {
	for _, scope := range rm.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name == name {
				found = append(found, m)
			}
		}
	}
	return found
}

// runtimeDefinitions returns those that this platform has, and makes sure that each has a value.
func runtimeDefinitions(t *testing.T) []semconv.Metric {
	usual := debug.SetMemoryLimit(1 << 40)
	t.Cleanup(func() { debug.SetMemoryLimit(usual) })
	goruntime.GC()
	return slices.DeleteFunc(semconv.All(), func(m semconv.Metric) bool {
		return strings.HasPrefix(m.Name, "process.cgroup.") || !strings.HasPrefix(m.Name, "go.") && (!strings.HasPrefix(m.Name, "process.") || goruntime.GOOS != "linux")
	})
}

func TestTheProcessAndTheRuntimeAreExportedByDefault(t *testing.T) {
	definitions := runtimeDefinitions(t)
	p, without := withRuntime(t), must(withRuntime(t, otelmetrics.WithoutRuntimeMetrics()).Collect(t.Context()))
	for _, m := range definitions {
		// The runtime samples the scheduler's waits, so that metric may take a moment.
		eventually(t, m.Name+" is over 0", func() bool { return totalOf(t, p, m) > 0 })
		if exportsOf(without, m.Name) != nil {
			t.Errorf("%s is exported under WithoutRuntimeMetrics", m.Name)
		}
	}
}

func TestEachRuntimeMetricIsExportedOnceBesideContribs(t *testing.T) {
	for _, optIn := range []string{"", "go.cpu.time", "go.memory.gc.cycles,go.cpu.time,go.memory.gc.pause.duration"} {
		t.Run("opting in to "+optIn, func(t *testing.T) {
			t.Setenv("OTEL_GO_X_RUNTIME_METRICS_OPTIN", optIn)
			definitions := runtimeDefinitions(t)
			started := withRuntime(t)
			must(started.Collect(t.Context()))
			check(t, runtime.Start(runtime.WithMeterProvider(started)))
			pushed := new(testkit.Exporter)
			produced := withRuntime(t, otelmetrics.WithProducer(runtime.NewProducer()), otelmetrics.WithExporter(pushed))
			check(t, produced.ForceFlush(t.Context()))
			first := pushed.Take()[0]

			for _, p := range []*otelmetrics.Provider{withRuntime(t), started, produced} {
				for _, m := range definitions {
					totalOf(t, p, m)
					if n := len(exportsOf(first, m.Name)); n != 1 {
						t.Errorf("the first push has %s %d times", m.Name, n)
					}
				}
				if got := testkit.Sums([]metricdata.ResourceMetrics{must(p.Collect(t.Context()))}, "go.processor.limit")[0]; got != int64(goruntime.GOMAXPROCS(0)) {
					t.Errorf("go.processor.limit is %d", got)
				}
			}
		})
	}
}

// hiddenProducer hides what kind of producer it is.
type hiddenProducer struct{ sdkmetric.Producer }

func TestAMetricThatTheProgramExportsItselfReplacesOurs(t *testing.T) {
	p := withRuntime(t, otelmetrics.WithProducer(hiddenProducer{runtime.NewProducer()}))
	must(p.Meter("host").Float64ObservableCounter(semconv.ProcessCPUTime.Name, metric.WithUnit("s"),
		metric.WithFloat64Callback(func(_ context.Context, o metric.Float64Observer) error {
			o.Observe(12345)
			return nil
		})))
	scopeOn(p).Gauge(semconv.ProcessUptime).Set(-7)
	scopeOn(p).Histogram(semconv.GoMemoryGCPauseDuration).Record(1)
	must(p.Meter("host").Int64UpDownCounter(semconv.ProcessThreadCount.Name, metric.WithUnit("{thread}"))).Add(t.Context(), 1)

	if cpu, uptime, pauses := totalOf(t, p, semconv.ProcessCPUTime), totalOf(t, p, semconv.ProcessUptime),
		totalOf(t, p, semconv.GoMemoryGCPauseDuration); cpu != 12345 || uptime != -7 || pauses != 1 {
		t.Errorf("got %v, %v and %v, which are not the program's values", cpu, uptime, pauses)
	}
	totalOf(t, p, semconv.GoScheduleDuration)
	totalOf(t, p, semconv.ProcessThreadCount)
	totalOf(t, p, semconv.GoCPUTime)
	if text := scrape(t, p.Handler()).Body.String(); strings.Count(text, "\ngo_memory_gc_pause_duration_seconds_count") != 1 {
		t.Errorf("want the pauses once in:\n%s", text)
	}
}

func TestOursDoesNotComeBackWhenTheProgramsHasNoPoint(t *testing.T) {
	delta := &testkit.Exporter{Select: sdkmetric.DeltaTemporalitySelector}
	p := withRuntime(t, otelmetrics.WithExporter(delta))
	scopeOn(p).Histogram(semconv.GoMemoryGCPauseDuration).Record(1)
	for range 2 {
		goruntime.GC()
		check(t, p.ForceFlush(t.Context()))
	}
	if got := testkit.Sums(delta.Take(), semconv.GoMemoryGCPauseDuration.Name); !slices.Equal(got, []int64{1, 0}) {
		t.Errorf("the pushes counted %v", got)
	}
}

func TestAClientGolangMetricWithOneOfOurPrometheusNamesReplacesOurs(t *testing.T) {
	for name, option := range map[string]func(*prometheus.Registry) otelmetrics.Option{
		"gatherer":   func(r *prometheus.Registry) otelmetrics.Option { return otelmetrics.WithPrometheusGatherer(r) },
		"registerer": func(r *prometheus.Registry) otelmetrics.Option { return otelmetrics.WithPrometheusRegisterer(r) },
	} {
		registry := prometheus.NewRegistry()
		promauto.With(registry).NewGauge(prometheus.GaugeOpts{Name: "process_uptime_seconds"}).Set(-7)
		p := withRuntime(t, option(registry))
		if text := scrape(t, p.Handler()).Body.String(); strings.Count(text, "\nprocess_uptime_seconds") != 1 || !strings.Contains(text, "\nprocess_uptime_seconds -7") {
			t.Errorf("with the %s, want the program's uptime alone in:\n%s", name, text)
		}
		if _, err := registry.Gather(); err != nil {
			t.Errorf("with the %s: %v", name, err)
		}
		if collected := must(p.Collect(t.Context())); name == "gatherer" && exportsOf(collected, semconv.ProcessUptime.Name) != nil {
			t.Error("a push would have both")
		}
	}
}

// runtimePauses counts the runtime's own GC pauses up to each of the bounds, and then all.
func runtimePauses(t *testing.T, bounds []float64) []uint64 {
	sample := []metrics.Sample{{Name: "/sched/pauses/total/gc:seconds"}}
	metrics.Read(sample)
	histogram, counts := sample[0].Value.Float64Histogram(), make([]uint64, len(bounds)+1)
	for _, bound := range bounds {
		if !slices.Contains(histogram.Buckets, bound) {
			t.Errorf("%v is not a bound of the runtime's, so the counts are not exact", bound)
		}
	}
	for i, count := range histogram.Counts {
		bucket, _ := slices.BinarySearch(bounds, histogram.Buckets[i+1])
		counts[bucket] += count
	}
	return counts
}

func TestGCMetricsAreExactAndFollowEachPushsTemporality(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	goruntime.GC()
	cumulative, delta := new(testkit.Exporter), &testkit.Exporter{Select: sdkmetric.DeltaTemporalitySelector}
	p := withRuntime(t, otelmetrics.WithExporter(cumulative), otelmetrics.WithExporter(delta))
	for _, cycles := range []int{0, 3, 1} {
		for range cycles {
			goruntime.GC()
			scrape(t, p.Handler())
		}
		check(t, p.ForceFlush(t.Context()))
	}

	totals, deltas := cumulative.Take(), delta.Take()
	if got := testkit.Sums(deltas, semconv.GoMemoryGCCycles.Name); got[1] != 3 || got[2] != 1 {
		t.Errorf("the deltas of the cycles are %v", got)
	}
	for _, name := range []string{semconv.GoMemoryGCCycles.Name, semconv.GoMemoryGCPauseDuration.Name} {
		if d, want := testkit.Sums(deltas, name), testkit.Sums(totals, name)[2]; d[0]+d[1]+d[2] != want || d[2] == 0 {
			t.Errorf("%s has the deltas %v, and the total %d", name, d, want)
		}
	}
	schedule := testkit.Find(deltas[0], semconv.GoScheduleDuration.Name).(metricdata.Histogram[float64])
	cpu := testkit.Find(deltas[0], semconv.ProcessCPUTime.Name).(metricdata.Sum[float64])
	if schedule.Temporality != metricdata.DeltaTemporality || cpu.Temporality != metricdata.DeltaTemporality {
		t.Errorf("a delta push got %v and %v", schedule.Temporality, cpu.Temporality)
	}
	pauses := testkit.Find(totals[2], semconv.GoMemoryGCPauseDuration.Name).(metricdata.Histogram[float64]).DataPoints[0]
	if want := runtimePauses(t, pauses.Bounds); !slices.Equal(pauses.BucketCounts, want) {
		t.Errorf("the pauses are counted as %v, and by the runtime as %v", pauses.BucketCounts, want)
	}
}

func TestARuntimeHistogramGoesOnWhenAViewDropsAllElse(t *testing.T) {
	p := withRuntime(t, otelmetrics.WithView(func(i sdkmetric.Instrument) (sdkmetric.Stream, bool) {
		return sdkmetric.Stream{Aggregation: sdkmetric.AggregationDrop{}}, i.Name != semconv.GoMemoryGCPauseDuration.Name
	}))
	goruntime.GC()
	before := totalOf(t, p, semconv.GoMemoryGCPauseDuration)
	goruntime.GC()
	if after := totalOf(t, p, semconv.GoMemoryGCPauseDuration); after <= before {
		t.Errorf("%v pauses before a collection, and %v after", before, after)
	}
}

func TestMemoryKeepsItsClassesBesideContribAndClientGolang(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.MetricsAll)))
	p := withRuntime(t, otelmetrics.WithPrometheusGatherer(registry))
	check(t, runtime.Start(runtime.WithMeterProvider(p)))
	text := scrape(t, p.Handler()).Body.String()
	assertContains(t, text, `go_memory_used_bytes{go_memory_detailed_type="heap/stacks",go_memory_type="stack",`)

	want := map[string]int{"go_goroutines ": 1, "go_goroutine_count{": 1, "go_config_gogc_percent{": 1, "go_memory_allocations_total{": 1} //nolint:gocritic // a space ends the name
	for _, m := range metrics.All() {
		if class, ok := strings.CutPrefix(m.Name, "/memory/classes/"); ok && class != "total:bytes" && class != "heap/released:bytes" {
			want[`go_memory_used_bytes{go_memory_detailed_type="`+strings.TrimSuffix(class, ":bytes")+`"`]++
			want["go_memory_used_bytes{"]++
		}
	}
	for start, n := range want {
		if got := strings.Count(text, "\n"+start); got != n {
			t.Errorf("%d lines start with %s, want %d", got, start, n)
		}
	}
}

func TestTheRuntimeIsReadAtEachCollectionAndWhatIsOffHasNoPoint(t *testing.T) {
	p := withRuntime(t)
	defer debug.SetGCPercent(debug.SetGCPercent(150))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 40))
	if gogc, limit := totalOf(t, p, semconv.GoConfigGogc), totalOf(t, p, semconv.GoMemoryLimit); gogc != 150 || limit != 1<<40 {
		t.Errorf("GOGC is %v, and the limit %v", gogc, limit)
	}
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(math.MaxInt64)
	for _, m := range []semconv.Metric{semconv.GoConfigGogc, semconv.GoMemoryLimit, semconv.GoMemoryGCGoal} {
		if found := exportsOf(must(p.Collect(t.Context())), m.Name); found != nil {
			t.Errorf("with no collector and no limit, got %v", found)
		}
	}
}
