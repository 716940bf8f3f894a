package health_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit/scenarios"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// firing returns "alert instance" for each alert, sorted.
func firing(monitors map[string]*health.Monitor) (all []string) {
	for instance, m := range monitors {
		for _, name := range names(m.Alerts()) {
			all = append(all, name+" "+instance)
		}
	}
	slices.Sort(all)
	return all
}

// The end-to-end tests hold Prometheus to the same scenarios.
func TestScenariosFireTheirAlertsAndNoOthers(t *testing.T) {
	rules, own := scenarios.Own()
	for _, scenario := range append(scenarios.All(), own...) {
		t.Run(scenario.Name, func(t *testing.T) {
			t.Parallel()
			var opts []health.Option
			if strings.HasPrefix(scenario.Name, "own/") {
				opts = append(opts, health.WithRules(rules...))
			}
			synctest.Test(t, func(t *testing.T) {
				monitors := map[string]*health.Monitor{}
				for instance, series := range scenario.Instances {
					monitors[instance] = watch(t, scenarios.Replay(series), opts...)
				}
				for at := interval; at <= scenarios.Length; at += interval {
					pass(interval)
					got := firing(monitors)
					if want, sure := scenario.Want(at, interval); sure && !slices.Equal(got, want) {
						t.Fatalf("at %v: %v, want %v", at, got, want)
					}
				}
			})
		})
	}
}

func TestAnAlertNamesItsComponentAndValueAfterExactlyItsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		for tenant, ready := range map[string]float64{"sick": 1500, "well": 900} {
			newScope(t, p, semconv.UploaderNameKey.String("logs"), attribute.String("tenant", tenant)).
				GaugeVec(semconv.UploadQueueSize).With("ready").Set(ready)
		}
		m := watch(t, p)
		pass(5*time.Minute - time.Second)
		assertFiring(t, m)
		pass(time.Second)
		want := []health.Alert{{
			Name: "WeirUploadBacklog", Severity: health.Warning, Component: "logs", Value: 1500, Since: time.Now(),
			Attributes:  map[string]string{"uploader.name": "logs", "tenant": "sick"},
			Summary:     "Items wait for an upload worker.",
			Description: `Uploader "logs" has 1500 items ready, and has had over 1000 for 6m.`,
			Action:      "If uploads are slow or being retried, repair the sink first. Otherwise raise uploader.WithWorkers, or make the batches larger.",
			RunbookURL:  "https://github.com/weir/weir/blob/main/docs/alerts.md#weiruploadbacklog",
		}}
		pass(time.Minute)
		m.Alerts()[0].Attributes["tenant"] = "changed by a caller"
		if diff := cmp.Diff(want, m.Alerts()); diff != "" {
			t.Error(diff)
		}
	})
}

func TestFailuresJustBeforeTheMonitorCountAndOldOnesDoNot(t *testing.T) {
	for age, want := range map[time.Duration][]string{time.Second: {"WeirQueueDropping"}, time.Hour: nil} {
		synctest.Test(t, func(t *testing.T) {
			p := metrictest.New(t)
			newScope(t, p, semconv.WeirQueueTopicKey.String("metrics")).Counter(semconv.WeirQueueDropped).Add(1)
			pass(age)
			assertFiring(t, watch(t, p), want...)
		})
	}
}

func TestLatencyOfAnExponentialHistogramSurvivesItsRescaling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t, otelmetrics.WithView(sdkmetric.NewView(sdkmetric.Instrument{Name: semconv.UploadDuration.Name},
			sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}})))
		duration := newScope(t, p, semconv.UploaderNameKey.String("logs")).HistogramVec(semconv.UploadDuration).With("")
		m := watch(t, p)
		duration.Record(40)
		pass(interval)
		assertFiring(t, m, "WeirUploadLatencyHigh")
		if got := m.Alerts()[0].Value; math.Abs(got-40) > 0.1 {
			t.Errorf("p99 is %v, want 40", got)
		}
		pass(6 * time.Minute)
		duration.Record(0.001) // widens the buckets, which must not pass for a reset
		pass(interval)
		assertFiring(t, m)
	})
}

func TestAStockSDKReaderIsASourceInEitherTemporality(t *testing.T) {
	for _, temporality := range []sdkmetric.TemporalitySelector{sdkmetric.CumulativeTemporalitySelector, sdkmetric.DeltaTemporalitySelector} {
		synctest.Test(t, func(t *testing.T) {
			reader := sdkmetric.NewManualReader(sdkmetric.WithTemporalitySelector(temporality))
			scope := newScope(t, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), semconv.WeirQueueTopicKey.String("metrics"))
			dropped := scope.Counter(semconv.WeirQueueDropped)
			m := watch(t, sourceFunc(func(ctx context.Context) (rm metricdata.ResourceMetrics, err error) {
				err = reader.Collect(ctx, &rm)
				return rm, err
			}))
			for range 3 {
				dropped.Add(2)
				pass(interval)
			}
			assertFiring(t, m, "WeirQueueDropping")
			if got := m.Alerts()[0].Value; got != 6 {
				t.Errorf("%v dropped, want 6", got)
			}
		})
	}
}

func TestAComponentThatMissesACollectionIsNotCountedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := watch(t, scenarios.Replay([]scenarios.Series{{Metric: semconv.WeirQueueDropped, Value: func(minute float64) float64 {
			if minute == 1 {
				return math.NaN()
			}
			return 9
		}}}))
		pass(2 * time.Minute)
		assertFiring(t, m)
	})
}

func TestTheProvidersOwnOverflowFiresWithTheMetricsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t, otelmetrics.WithSeriesLimit(1))
		m := watch(t, p)
		orders := newScope(t, p).CounterVec(semconv.Metric{Name: "shop.orders", Attributes: []semconv.Attribute{{Key: "user"}}})
		orders.With("a").Add(1)
		orders.With("b").Add(1)
		pass(interval)
		assertFiring(t, m, "WeirSeriesOverLimit")
		if got := m.Alerts()[0].Component; got != "shop.orders" {
			t.Errorf("the alert is for %q", got)
		}
	})
}

func TestFasterShortensEveryWait(t *testing.T) {
	fast := health.DefaultThresholds().Faster(30)
	if fast.Window != 10*time.Second || fast.UploadLatency != time.Second || fast.UploadFailureRatio != 0.05 {
		t.Errorf("%+v", fast)
	}
	rules, err := health.Rules(health.WithThresholds(fast))
	if err != nil {
		t.Fatal(err)
	}
	for _, slow := range []string{"5m", "10m", "1h"} {
		if strings.Contains(string(rules), slow) {
			t.Errorf("the rules still have %s", slow)
		}
	}
}

func TestTheLongestDurationsNeverFire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const never = math.MaxInt64
		m := watch(t, scenarios.Replay([]scenarios.Series{
			{Metric: semconv.TieringFailures, Value: math.Floor},
			{Metric: semconv.StatestoreUp, Value: func(float64) float64 { return 0 }},
		}), health.WithThresholds(health.Thresholds{Window: never, TieringFailureWindow: never, StateStoreDownFor: never}))
		pass(time.Hour)
		assertFiring(t, m)
	})
}
