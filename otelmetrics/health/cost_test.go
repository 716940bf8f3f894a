package health

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/semconv"
)

// BenchmarkObjectives sets 50 objectives beside 50 rules on the same queries, each with 30 days behind it.
// It is here and not with the other peers, since only an evaluator can be given the time.
func BenchmarkObjectives(b *testing.B) {
	var objectives []Objective
	var rules []Rule
	var collected []metricdata.Metrics
	var points [][]metricdata.DataPoint[int64]
	for i := range 50 {
		name, m := fmt.Sprint("Own", i), semconv.Metric{Name: fmt.Sprint("calls", i), Kind: semconv.KindCounter}
		objectives = append(objectives, Objective{Name: name, Target: 0.999, Bad: Failures(m)})
		rules = append(rules, Rule{Name: name, When: Ratio(Failures(m), Rate(m)).Over(0.001)})
		points = append(points, []metricdata.DataPoint[int64]{{}, {Attributes: attribute.NewSet(semconv.ErrorTypeKey.String("timeout"))}})
		collected = append(collected, metricdata.Metrics{Name: m.Name, Data: metricdata.Sum[int64]{IsMonotonic: true, DataPoints: points[i]}})
	}
	collection := metricdata.ResourceMetrics{ScopeMetrics: []metricdata.ScopeMetrics{{Metrics: collected}}}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	run := func(b *testing.B, opt Option) {
		before := heap()
		c, err := newConfig([]Option{opt})
		if err != nil {
			b.Fatal(err)
		}
		e, start, age := newEvaluator(c), time.Now(), time.Duration(0)
		advance := func(step time.Duration) time.Time {
			age += step
			for _, p := range points {
				p[0].Value, p[1].Value = int64(100*age.Seconds()), int64(age.Minutes())
			}
			return start.Add(age)
		}
		// The past comes in longer steps, which are still far shorter than those that the history keeps.
		for age < 30*day-chartSpan {
			e.binder.Add(advance(max((30*day-age)/200, c.interval)), collection)
		}
		var s *status
		for age < 30*day {
			s, _ = e.evaluate(advance(c.interval), collection, nil)
		}
		held := heap() - before
		if len(s.Components) != 50 || len(s.Alerts) > 0 {
			b.Fatalf("%d cards and %d alerts", len(s.Components), len(s.Alerts))
		}
		for b.Loop() {
			e.evaluate(advance(c.interval), collection, nil)
		}
		b.ReportMetric(held/1e6, "heap-MB")
	}
	b.Run("weir", func(b *testing.B) { run(b, WithObjectives(objectives...)) })
	b.Run("rules", func(b *testing.B) { run(b, WithRules(rules...)) })
}
