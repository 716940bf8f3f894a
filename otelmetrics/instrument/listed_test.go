package instrument_test

import (
	"strconv"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

func TestAnUnlistedValueIsKeptAndReportedOnceForItsMetric(t *testing.T) {
	errs, metrics := testkit.CaptureErrors(t), metrictest.New(t)
	scope := instrument.NewScope("shop", instrument.WithMeterProvider(metrics))
	type reply struct {
		Outcome string `values:"paid"`
		Status  int    `values:"0200"`
	}
	family := instrument.CounterBy[reply](scope, semconv.Metric{Name: "replies"})
	family.With(reply{Status: 200}).Inc()
	scope.CounterVec(family.Metric()).With("paid", "+200").Inc()
	if got := errs.Containing(""); len(got) > 0 {
		t.Fatalf("an empty value and another spelling give %q", got)
	}

	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() { family.With(reply{Outcome: "lost" + strconv.Itoa(i), Status: 200}).Inc() })
	}
	wg.Wait()
	observed := semconv.Metric{Name: "observed", Attributes: family.Metric().Attributes}
	scope.GaugesFunc(func(o *instrument.Observer) { o.Set(observed, 1, "paid", "500") }, observed)

	metrics.AssertCounter("replies", 10)
	metrics.AssertCounter("replies", 1, attribute.String("outcome", "lost7"))
	metrics.AssertGauge("observed", 1, attribute.Int("status", 500))
	metrics.AssertCounter("weir.measurement.invalid", 0)
	for _, want := range []string{`"replies": attribute "outcome" has the value "lost`, `"observed": attribute "status" has the value "500"`} {
		if len(errs.Containing(want)) != 1 {
			t.Errorf("want %s once in %q", want, errs.Containing(""))
		}
	}
}
