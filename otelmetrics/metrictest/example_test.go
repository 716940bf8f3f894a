package metrictest_test

import (
	"fmt"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

func Example() {
	var t testing.TB = printingT{} // in a test, its *testing.T
	metrics := metrictest.New(t)

	scope := instrument.NewScope("shop", instrument.WithMeterProvider(metrics))
	type Order struct{ Outcome string }
	orders := instrument.CounterBy[Order](scope, semconv.Metric{Name: "shop.orders"})
	orders.With(Order{Outcome: "paid"}).Add(2)

	metrics.AssertCounter("shop.orders", 2, attribute.String("outcome", "paid"))
	metrics.AssertCounter("shop.orders", 1, attribute.String("outcome", "declined"))
	// Output:
	// shop.orders{outcome=declined} is absent, want a counter
	// series of shop.orders:
	// 	{outcome=paid} 2
}

type printingT struct{ testing.TB }

func (printingT) Helper()                           {}
func (printingT) Cleanup(func())                    {}
func (printingT) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
