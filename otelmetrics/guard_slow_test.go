package otelmetrics_test

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
)

type produces func() []metricdata.Metrics

func (f produces) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	return []metricdata.ScopeMetrics{{Metrics: f()}}, nil
}

// gaugeSources has each way in which the user's code gives the gauge "level".
var gaugeSources = map[string]func(t *testing.T, read func() float64) *metrictest.Provider{
	"function": func(t *testing.T, read func() float64) *metrictest.Provider {
		p := metrictest.New(t)
		scopeOn(p).GaugeFunc(plain("level"), read)
		return p
	},
	"callback": func(t *testing.T, read func() float64) *metrictest.Provider {
		p := metrictest.New(t)
		must(p.Meter("library").Float64ObservableGauge("level", metric.WithFloat64Callback(func(ctx context.Context, o metric.Float64Observer) error {
			if value := read(); ctx.Err() == nil {
				o.Observe(value)
			}
			return ctx.Err()
		})))
		return p
	},
	"producer": func(t *testing.T, read func() float64) *metrictest.Provider {
		return metrictest.New(t, otelmetrics.WithProducer(produces(func() []metricdata.Metrics {
			return []metricdata.Metrics{{Name: "level", Data: metricdata.Gauge[float64]{DataPoints: []metricdata.DataPoint[float64]{{Value: read()}}}}}
		})))
	},
	"collector": func(t *testing.T, read func() float64) *metrictest.Provider {
		registry := prometheus.NewRegistry()
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "level"}, read))
		return metrictest.New(t, otelmetrics.WithPrometheusGatherer(registry))
	},
}

func TestASlowSourceGivesItsLatestResultAndOneThatHangsLeaves(t *testing.T) {
	for name, newProvider := range gaugeSources {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reported, release := testkit.CaptureErrors(t), make(chan struct{})
				var calls atomic.Int64
				p := newProvider(t, func() float64 {
					n := calls.Add(1)
					if n < 3 {
						time.Sleep(2500 * time.Millisecond)
					} else {
						<-release
					}
					return float64(n)
				})
				p.AssertAbsent("level")
				assertReports(t, reported, "did not return within 2s", 1)
				time.Sleep(time.Hour) // however rare collections are
				p.AssertGauge("level", 1)
				assertScraped(t, p.Handler(), "level", values{"{}": 1})
				for range 3 {
					time.Sleep(time.Minute)
					p.AssertGauge("level", 2)
				}
				time.Sleep(time.Minute)
				assertScraped(t, p.Handler(), "level", values{})
				assertReports(t, reported, "has hung", 1)
				close(release)
				synctest.Wait()
				p.AssertGauge("level", 4)
			})
		})
	}
}

func TestALateProducersDeltasAreNotPushedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pushed, turns := new(testkit.Exporter), make(chan struct{}, 1)
		defer close(turns)
		p := metrictest.New(t, otelmetrics.WithExporter(pushed), otelmetrics.WithProducer(produces(func() []metricdata.Metrics {
			<-turns
			five := []metricdata.DataPoint[int64]{{Value: 5}}
			return []metricdata.Metrics{
				{Name: "delta", Data: metricdata.Sum[int64]{Temporality: metricdata.DeltaTemporality, DataPoints: five}},
				{Name: "total", Data: metricdata.Sum[int64]{Temporality: metricdata.CumulativeTemporality, DataPoints: five}},
			}
		})))
		turns <- struct{}{}
		check(t, p.ForceFlush(t.Context()))
		check(t, p.ForceFlush(t.Context()))
		if got := pushed.Take(); testkit.Find(got[0], "delta") == nil || testkit.Find(got[1], "delta") != nil || !slices.Equal(testkit.Sums(got, "total"), []int64{5, 5}) {
			t.Errorf("pushed %+v", got)
		}
	})
}

func TestShutdownEndsTheContextOfALateCallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		var ended atomic.Bool
		misbehave := func(ctx context.Context, _ metric.Int64Observer) error {
			<-ctx.Done()
			ended.Store(true)
			return ctx.Err()
		}
		must(p.Meter("library").Int64ObservableGauge("level", metric.WithInt64Callback(misbehave)))
		p.AssertAbsent("level")
		check(t, p.Shutdown(t.Context()))
		if synctest.Wait(); !ended.Load() {
			t.Error("the callback still waits")
		}
	})
}

func TestOneProviderGathersAnotherWhoseCallbackIsBlocked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry, release := prometheus.NewRegistry(), make(chan struct{})
		defer close(release)
		first := metrictest.New(t, otelmetrics.WithPrometheusRegisterer(registry))
		second := metrictest.New(t, otelmetrics.WithPrometheusGatherer(registry))
		scopeOn(first).Counter(plain("orders")).Add(3)
		scopeOn(first).GaugeFunc(plain("stuck"), func() float64 { <-release; return 0 })
		first.AssertAbsent("stuck")
		second.AssertCounter("orders_total", 3)
		assertScraped(t, second.Handler(), "orders_total", values{"{}": 3})
	})
}

// countingRegisterer counts the collectors that were accepted.
type countingRegisterer struct {
	prometheus.Registerer
	collectors int
}

func (r *countingRegisterer) Register(c prometheus.Collector) error {
	err := r.Registerer.Register(c)
	if err == nil {
		r.collectors++
	}
	return err
}

func TestARegistryKeepsNothingOfAProviderThatIsShutDown(t *testing.T) {
	registry := prometheus.NewRegistry()
	registerer := &countingRegisterer{Registerer: prometheus.WrapRegistererWithPrefix("shop_", registry)}
	var providers []weak.Pointer[otelmetrics.Provider]
	for range 5 {
		p := must(otelmetrics.New(t.Context(), otelmetrics.WithPrometheusRegisterer(registerer)))
		if providers = append(providers, weak.Make(p)); len(must(registry.Gather())) == 0 {
			t.Error("the registry lacks its provider")
		}
		check(t, p.Shutdown(t.Context()))
	}
	eventually(t, "the providers are freed", func() bool {
		runtime.GC()
		return !slices.ContainsFunc(providers, func(p weak.Pointer[otelmetrics.Provider]) bool { return p.Value() != nil })
	})
	if families := must(registry.Gather()); len(families) != 0 || registerer.collectors != 2 {
		t.Errorf("%d families and %d collectors stay", len(families), registerer.collectors)
	}
}
