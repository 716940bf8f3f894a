package health_test

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit/scenarios"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

var (
	byUser  = []semconv.Attribute{{Key: "user"}}
	orders  = semconv.Metric{Name: "shop.orders", Kind: semconv.KindCounter, Attributes: byUser}
	stock   = semconv.Metric{Name: "shop.stock", Kind: semconv.KindGauge, Attributes: byUser}
	payment = semconv.Metric{Name: "shop.payment", Unit: "s", Kind: semconv.KindHistogram, Attributes: byUser}
)

func when(c health.Condition) health.Option {
	return health.WithRules(health.Rule{Name: "Own", When: c})
}

func assertValue(t *testing.T, m *health.Monitor, want float64) {
	t.Helper()
	if alerts := m.Alerts(); len(alerts) != 1 || math.Abs(alerts[0].Value-want) > 0.01*math.Abs(want) {
		t.Errorf("%+v, want one alert with the value %v", alerts, want)
	}
}

// The end-to-end tests hold Prometheus to the monitor's results.
func TestEveryFormOfQueryHasItsResultsAtAnyInterval(t *testing.T) {
	for _, every := range []time.Duration{2 * time.Second, interval, 2 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			m := watch(t, scenarios.Replay(scenarios.Shop()), health.WithRules(scenarios.FormRules()...), health.WithInterval(every))
			pass(8 * time.Minute)
			got := map[string]map[string]float64{}
			for _, a := range m.Alerts() {
				if got[a.Name] == nil {
					got[a.Name] = map[string]float64{}
				}
				got[a.Name][a.Component] = a.Value
			}
			for name, form := range scenarios.Forms() {
				if diff := cmp.Diff(form.Want, got[name], cmpopts.EquateApprox(1e-9, 0), cmpopts.EquateEmpty()); diff != "" {
					t.Errorf("%s, every %v: %s", name, every, diff)
				}
			}
		})
	}
}

func TestARuleThatCannotBeRightIsRefusedByNewAndRules(t *testing.T) {
	rate, valid := health.Rate(orders), health.Rate(orders).Over(1)
	deep := rate
	for range 4 {
		deep = health.Ratio(deep, deep)
	}
	for want, opt := range map[string]health.Option{
		`rule "": the name`:                             health.WithRules(health.Rule{When: valid}),
		`rule "Orders fail": the name`:                  health.WithRules(health.Rule{Name: "Orders fail", When: valid}),
		`"WeirPermitLeak": another alert`:               health.WithRules(health.Rule{Name: "WeirPermitLeak", When: valid}),
		`"Twice": another alert`:                        health.WithRules(slices.Repeat([]health.Rule{{Name: "Twice", When: valid}}, 2)...),
		`the severity is "page"`:                        health.WithRules(health.Rule{Name: "Own", When: valid, Severity: "page"}),
		"For is 300ns":                                  health.WithRules(health.Rule{Name: "Own", When: valid, For: 300}),
		"For is -1s":                                    health.WithRules(health.Rule{Name: "Own", When: valid, For: -time.Second}),
		"must be valid UTF-8":                           health.WithRules(health.Rule{Name: "Own", When: valid, Action: "\xff"}),
		"at most 500":                                   health.WithRules(make([]health.Rule, 501)...),
		"it has no condition":                           when(health.Condition{}),
		"the query is empty":                            when(health.Ratio(rate, health.Query{}).By("user").Over(1)),
		"the threshold is NaN":                          when(rate.Under(math.NaN())),
		"Kind is counter, and Quantile takes histogram": when(health.Quantile(0.9, orders).Over(1)),
		"Rate takes counter or histogram":               when(health.Rate(stock).Over(1)),
		"Value takes gauge or updowncounter":            when(health.Value(payment).Over(1)),
		"the quantile is 99":                            when(health.Quantile(99, payment).Over(1)),
		`metric "": the name`:                           when(health.Value(semconv.Metric{Unit: "s"}).Over(1)),
		`metric "a b\"}": the name`:                     when(health.Value(semconv.Metric{Name: `a b"}`}).Over(1)),
		`the value of "user" must be`:                   when(health.Rate(orders, attribute.StringSlice("user", []string{"a"})).Over(1)),
		`the value of "user": it is not valid UTF-8`:    when(health.Rate(orders, attribute.String("user", "\xff")).Over(1)),
		`the attribute "" cannot be a label`:            when(rate.By("").Over(1)),
		`"job" has the name of one of Prometheus's`:     when(rate.By("job").Over(1)),
		`"le" has the name of one of Prometheus's`:      when(health.Quantile(0.5, payment).By("le").Over(1)),
		`"a.b" and "a_b" are one label`:                 when(rate.By("a.b", "a_b").Over(1)),
		`divided by "severity"`:                         when(rate.By("severity").Over(1)),
		`cannot group by "without"`:                     when(rate.By("without").Over(1)),
		`whole is divided by "user"`:                    when(health.Ratio(rate, rate.By("user")).Over(1)),
		"from 1ms to 3 days":                            when(rate.Within(73 * time.Hour).Over(1)),
		"the window of Within is 30ns":                  when(rate.Within(30).Over(1)),
		"a Value has no window":                         when(health.Value(stock).Within(time.Hour).Over(1)),
		`after And is divided by "user"`:                when(valid.And(rate.By("user").Over(1))),
		`the label "my team"`:                           health.WithRules(health.Rule{Name: "Own", When: valid, Labels: map[string]string{"my team": "a"}}),
		`has the label "user" already`:                  health.WithRules(health.Rule{Name: "Own", When: rate.By("user").Over(1), Labels: map[string]string{"user": "a"}}),
		"reads 16 metrics":                              when(deep.Over(1)),
	} {
		_, fromNew := health.New(metrictest.New(t), opt)
		_, fromRules := health.Rules(opt)
		for _, err := range []error{fromNew, fromRules} {
			if err == nil || !strings.HasPrefix(err.Error(), "health: WithRules: ") || !strings.Contains(err.Error(), want) {
				t.Errorf("%v, want %q", err, want)
			}
		}
	}
	for want, opt := range map[string]health.Option{
		"the title is empty":   health.WithChart(" ", rate),
		"two charts have":      health.WithChart("First", rate),
		`chart "Bad": metric `: health.WithChart("Bad", health.Value(orders)),
	} {
		if _, err := health.New(metrictest.New(t), health.WithChart("First", rate), opt); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
}

func TestAnOwnAlertHasItsTextsAndLeadsToItsChart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		levels := newScope(t, p).GaugeVec(stock)
		for i := range 30 {
			levels.With(fmt.Sprintf("u%02d", i)).Set(float64(4 + 10*i))
		}
		m := watch(t, p, health.WithChart("Stock", health.Value(stock)), health.WithRules(health.Rule{
			Name: "StockLow", Severity: health.Critical, When: health.Value(stock).By("user").Under(4.125), Summary: "{value}", Action: "{{ . }}",
		}))
		want := []health.Alert{{
			Name: "StockLow", Severity: health.Critical, Component: "u00", Attributes: map[string]string{"user": "u00"}, Value: 4, Since: time.Now(),
			Summary: "{value}", Action: "{{ . }}", Description: `The value of shop.stock is 4 for user "u00", under the threshold of 4.125.`,
		}}
		if diff := cmp.Diff(want, m.Alerts()); diff != "" {
			t.Error(diff)
		}
		levels.With("u09").Set(5)
		pass(interval)
		s := statusOf(t, m)
		const title = "The value of shop.stock/"
		lowest := map[string]float64{title + "u00": 4, title + "u09": 5, title + "u01": 14, title + "u02": 24, title + "u03": 34, title + "threshold": 4.125}
		if diff := cmp.Diff(lowest, s.latest(0)); diff != "" || s.Alerts[0].Card != s.Components[0].ID {
			t.Errorf("the alert leads to %q, and its chart has: %s", s.Alerts[0].Card, diff)
		}
		if past := s.Components[0].Charts[0].Lines[4].Values[0]; past == nil || *past != 94 {
			t.Errorf("a line that moved up has the past %v", past)
		}
		if got := s.latest(1)[title+"value"]; got != 4381 || s.Components[1].Name != "Stock" {
			t.Errorf("the chart %q shows %v", s.Components[1].Name, got)
		}
	})
}

func TestARuleWithoutDataIsShownAsSuch(t *testing.T) {
	inMilliseconds, asCounter := stock, stock
	inMilliseconds.Unit, asCounter.Kind = "ms", semconv.KindCounter
	for _, c := range []struct {
		query  health.Query
		noData bool
		note   string
	}{
		{health.Rate(orders), true, `Metric "shop.orders" has no data.`},
		{health.Value(stock, attribute.String("user", "b")), true, "no data that matches (user=b)"},
		{health.Rate(asCounter), true, "is gauge, and the query expects counter"},
		{health.Value(inMilliseconds), false, `the query has "ms"`},
		{health.Ratio(health.Rate(orders), health.Value(stock)), false, `Metric "shop.orders" has no data.`},
	} {
		p := metrictest.New(t)
		newScope(t, p).GaugeVec(stock).With("a").Set(1)
		m := watch(t, p, when(c.query.Under(-1)))
		s := statusOf(t, m)
		if card := s.Components[0]; card.NoData != c.noData || (s.State == "no_data") != c.noData || (len(m.Advice()) > 0) != c.noData {
			t.Errorf("%s: the state is %s, with %+v and %+v", c.note, s.State, card, m.Advice())
		}
		assertContains(t, strings.Join(s.Components[0].Notes, " "), c.note)
	}
}

func TestSeriesThatComeAndGoLeaveARateTrue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		m := watch(t, p, when(health.Rate(orders).Over(0)))
		for i := range 60 {
			// Each series outlives its scope for a while, and then takes its total with it.
			scope := newScope(t, p)
			scope.CounterVec(orders).With(strconv.Itoa(i % 25)).Add(30)
			pass(interval)
			_ = scope.Close()
		}
		assertValue(t, m, 2)
	})
}

func TestWithinRemembersForItsWindowAndNoLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const window = 72 * time.Hour
		p := metrictest.New(t)
		counter := newScope(t, p).CounterVec(orders).With("a")
		m := watch(t, p, when(health.Rate(orders).Within(window).Over(0)), health.WithInterval(20*time.Minute))
		pass(time.Hour)
		counter.Add(int64(window.Seconds()))
		pass(window - 3*time.Hour)
		assertValue(t, m, 72.0/70) // the mean of the time seen
		pass(6 * time.Hour)
		assertFiring(t, m)
	})
}

func counterOf(points func() []metricdata.DataPoint[int64]) health.Source {
	return sourceFunc(func(context.Context) (metricdata.ResourceMetrics, error) {
		data := metricdata.Sum[int64]{IsMonotonic: true, DataPoints: points()}
		return metricdata.ResourceMetrics{ScopeMetrics: []metricdata.ScopeMetrics{{Metrics: []metricdata.Metrics{{Name: orders.Name, Data: data}}}}}, nil
	})
}

func TestANewStartTimeIsAResetEvenIfTheTotalIsHigher(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := watch(t, counterOf(func() []metricdata.DataPoint[int64] {
			return []metricdata.DataPoint[int64]{{StartTime: time.Now().Add(-time.Second), Value: 30}}
		}), when(health.Rate(orders).Over(0)))
		pass(6 * time.Minute)
		assertValue(t, m, 2)
	})
}

func TestAMonitorThatStartsLateHasTheRateAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		counter := newScope(t, p).CounterVec(orders).With("a")
		counter.Add(1e6)
		pass(time.Hour)
		m := watch(t, p, when(health.Rate(orders).Over(-1)))
		assertFiring(t, m)
		counter.Add(30)
		pass(interval)
		assertValue(t, m, 2)
	})
}

func TestAnInfiniteRatioFiresAndStillEncodes(t *testing.T) {
	p := metrictest.New(t)
	levels := newScope(t, p).GaugeVec(stock)
	levels.With("a").Set(3)
	levels.With("b").Set(0)
	m := watch(t, p, when(health.Ratio(health.Value(stock), health.Value(stock, attribute.String("user", "b"))).Over(1)))
	if a := statusOf(t, m).Alerts; len(a) != 1 || a[0].Value != math.MaxFloat64 || !strings.Contains(a[0].Description, "is infinite") {
		t.Errorf("%+v", a)
	}
}

func TestAQuantileOfAnExponentialHandleIsClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, exponential := metrictest.New(t), payment
		exponential.Exponential = true
		m := watch(t, p, when(health.Quantile(0.9, exponential).Over(0)))
		histogram := newScope(t, p).HistogramVec(exponential).With("a")
		for i := range 1000 {
			histogram.Record(1000 + float64(i))
		}
		pass(interval)
		assertValue(t, m, 1900)
	})
}

func TestHistoryIsBoundedWhateverTheCardinalityAndSaysWhatItMisses(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc) //nolint:gosec // it is far smaller
	}
	synctest.Test(t, func(t *testing.T) {
		var user int
		m := watch(t, counterOf(func() (points []metricdata.DataPoint[int64]) {
			for range 3000 { // none of which was there before
				user++
				points = append(points, metricdata.DataPoint[int64]{Attributes: attribute.NewSet(attribute.Int("user", user)), Value: 1})
			}
			return points
		}), when(health.Rate(orders).By("user").Over(1)))
		pass(2 * time.Minute)
		early := heap()
		pass(10 * time.Minute)
		if grown := heap() - early; grown > 2<<20 {
			t.Errorf("%d more series took %d more bytes", 40*3000, grown)
		}
		assertAdvice(t, m, findings{health.NotWatched: 10000}, `Rule "Own"`)
	})
}

// BenchmarkRuleOnTenThousandSeries sets an evaluation beside the collection that it includes.
func BenchmarkRuleOnTenThousandSeries(b *testing.B) {
	p := metrictest.New(b)
	counters := newScope(b, p).CounterVec(orders)
	for i := range 10000 {
		counters.With(strconv.Itoa(i)).Add(1)
	}
	b.Run("collect", func(b *testing.B) {
		for b.Loop() {
			if _, err := p.Collect(b.Context()); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("collect and evaluate", func(b *testing.B) {
		for b.Loop() {
			_ = watch(b, p, when(health.Rate(orders).By("user").Over(1))).Close()
		}
	})
}
