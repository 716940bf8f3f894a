package dashboard_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/e2e/dashboard"
	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// recordEverything keeps every metric of the dashboard moving until the test ends.
func recordEverything(t *testing.T, p metric.MeterProvider) {
	var steps []func()
	for _, m := range semconv.All() {
		var identity []attribute.KeyValue
		for _, a := range m.Identity {
			identity = append(identity, a.Key.String("main"))
		}
		if identity == nil && strings.HasPrefix(m.Name, "weir.") {
			continue // the provider records these
		}
		var values []string
		for _, a := range m.Attributes {
			values = append(values, append(a.Values, "200")[0])
		}
		scope := instrument.NewScope("test", instrument.WithMeterProvider(p), instrument.WithAttributes(identity...))
		switch m.Kind {
		case semconv.KindGauge:
			scope.GaugeVec(m).With(values...).Set(2)
		case semconv.KindUpDownCounter:
			scope.UpDownCounterVec(m).With(values...).Add(2)
		case semconv.KindHistogram:
			histogram := scope.HistogramVec(m).With(values...)
			steps = append(steps, func() { histogram.Record(2) })
		default:
			counter := scope.CounterVec(m).With(values...)
			steps = append(steps, func() { counter.Add(1) })
		}
	}
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			for _, step := range steps {
				step()
			}
		}
	})
}

func TestEveryQueryHasDataScrapedPushedAndNative(t *testing.T) {
	scraped := servers.FreeAddr(t)
	prometheus, collector := servers.StartDeploy(t, scraped)
	exponential := otelmetrics.WithView(sdkmetric.NewView(sdkmetric.Instrument{Name: "*", Kind: sdkmetric.InstrumentKindHistogram},
		sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}}))
	jobs := map[string][]otelmetrics.Option{
		"weir":   {otelmetrics.WithPrometheusAddr(scraped)},
		"pushed": {otelmetrics.WithOTLP(collector.GRPC)},
		"native": {otelmetrics.WithOTLP(collector.HTTP), otelmetrics.WithOTLPProtocol("http/protobuf"), exponential},
	}
	for job, opts := range jobs {
		recordEverything(t, metrictest.New(t, append(opts, otelmetrics.WithServiceName(job), otelmetrics.WithInterval(time.Second))...))
	}
	for _, job := range []string{"weir", "pushed", "native", ".+"} {
		queries := dashboard.Queries(t, job)
		if len(queries) < 40 {
			t.Fatalf("only %d queries were found", len(queries))
		}
		servers.Eventually(t, time.Minute, func() error { return dashboard.Check(prometheus, queries) })
	}
	// The example configuration has loaded the example rules.
	prometheus.WaitValue(`count(ALERTS{alertname="WeirQueueDropping", alertstate="firing"})`, float64(len(jobs)))

	// Only the list of jobs and the line of no alerts are there for a job that is not.
	for _, q := range dashboard.Queries(t, "nobody")[2:] {
		if got, err := prometheus.Query(q.PromQL); err != nil || len(got) > 0 {
			t.Errorf("%s ignores the job: %v %v", q.Title, got, err)
		}
	}
}
