package peers_test

import (
	"strconv"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

// BenchmarkFamily looks a counter up by a string and a number. client_golang is given the number as text already.
func BenchmarkFamily(b *testing.B) {
	type request struct {
		Route  string
		Status int
	}
	weir := func(numbers [4]int) func(*testing.B) {
		return func(b *testing.B) {
			c := instrument.CounterBy[request](weirScope(b), semconv.Metric{Name: "requests"})
			parallel(b, func(pb *testing.PB) {
				for i := 0; pb.Next(); i++ {
					c.With(request{Route: routes[i%8], Status: numbers[i/8%4]}).Inc()
				}
			})
		}
	}
	var codes [4]int
	for i := range codes {
		codes[i] = must(strconv.Atoi(statuses[i]))
	}
	b.Run("weir", weir(codes))
	b.Run("weir_large_numbers", weir([4]int{8080, 50051, -1, 1 << 30}))
	b.Run("client_golang", func(b *testing.B) {
		c := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "requests"}, labelNames)
		parallel(b, func(pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				c.WithLabelValues(routes[i%8], statuses[i/8%4]).Inc()
			}
		})
	})
}
