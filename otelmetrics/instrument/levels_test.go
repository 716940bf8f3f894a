package instrument_test

import (
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

func TestUpDownCountersFuncFollowsItsFunctionAlsoPastTheLimit(t *testing.T) {
	t.Parallel()
	p := metrictest.New(t)
	queued := semconv.Metric{Name: "queued", Attributes: []semconv.Attribute{{Key: "queue"}}}
	var lengths map[string]float64
	instrument.NewScope("test", instrument.WithMeterProvider(p), instrument.WithSeriesLimit(2)).UpDownCountersFunc(func(o *instrument.Observer) {
		for queue, length := range lengths {
			o.Set(queued, length, queue)
		}
	}, queued)
	for _, lengths = range []map[string]float64{
		{"a": 0}, {"a": 5, "b": -2}, {"a": 3, "b": 1, "c": 10, "d": 20}, {"a": 3, "d": 7}, {"a": 1, "d": 7}, {"a": 1, "b": 4},
	} {
		var sum float64
		for _, length := range lengths {
			sum += length
		}
		p.AssertCounter("queued", sum)
		p.AssertCounter("queued", lengths["a"], attribute.String("queue", "a"))
	}
}
