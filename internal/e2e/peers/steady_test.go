package peers_test

import (
	"testing"

	victoria "github.com/VictoriaMetrics/metrics"
	"github.com/prometheus/client_golang/prometheus"
)

// steadyLatencies repeat and rise slowly, in the first buckets, where a linear search is at its best.
var steadyLatencies = func() (all [1 << 14]float64) {
	for i := range all {
		all[i] = 0.001 * float64(1+i/512)
	}
	return all
}()

func BenchmarkSteadyHistogram(b *testing.B) {
	b.Run("weir", func(b *testing.B) {
		h := weirScope(b).HistogramVec(durationMetric).With("/", "200")
		parallel(b, func(pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				h.Record(steadyLatencies[i%len(steadyLatencies)])
			}
		})
	})
	b.Run("victoria", func(b *testing.B) {
		h := victoria.NewSet().NewPrometheusHistogramExt(`duration{route="/",status="200"}`, bounds)
		parallel(b, func(pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				h.Update(steadyLatencies[i%len(steadyLatencies)])
			}
		})
	})
	b.Run("client_golang", func(b *testing.B) {
		h := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "duration", Buckets: bounds}, labelNames).WithLabelValues("/", "200")
		parallel(b, func(pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				h.Observe(steadyLatencies[i%len(steadyLatencies)])
			}
		})
	})
}
