package health_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/testkit/scenarios"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// The end-to-end tests hold Prometheus to the same scenarios.
func TestObjectivesBurnInTheirScenarios(t *testing.T) {
	for _, burns := range []scenarios.Burns{scenarios.Incidents(), scenarios.Trickle()} {
		step := max(burns.Slack/2, time.Minute)
		for _, burn := range burns.All {
			t.Run(burn.Name, func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					sources, monitors := map[string]scenarios.Source{}, map[string]*health.Monitor{}
					for instance, series := range burn.Instances {
						sources[instance] = scenarios.Replay(series)
					}
					for at := time.Duration(0); at <= burns.Length; at += step {
						for instance, series := range burn.Instances {
							if monitors[instance] == nil && !math.IsNaN(series[0].Value(at.Minutes())) {
								monitors[instance] = watch(t, sources[instance],
									health.WithObjectives(scenarios.Objectives()...), health.WithoutAlerts(), health.WithInterval(step))
							}
						}
						if want, sure := burn.Want(at, burns.Slack); sure && !slices.Equal(firing(monitors), want) {
							t.Fatalf("at minute %v: %v, want %v", at.Minutes(), firing(monitors), want)
						}
						pass(step)
					}
				})
			})
		}
	}
}

// failing is a server with 600 requests a minute, of which a share fails from a minute on.
func failing(share, from float64) health.Source {
	bad := func(minute float64) float64 { return math.Round(600 * share * max(minute-from, 0)) }
	return scenarios.Replay([]scenarios.Series{
		{Metric: semconv.HTTPServerRequestDuration, Value: func(minute float64) float64 { return math.Round(600*minute) - bad(minute) }},
		{Metric: semconv.HTTPServerRequestDuration, Value: bad, With: []attribute.KeyValue{semconv.ErrorTypeKey.String("panic")}},
	})
}

func availability(target float64, period time.Duration) health.Option {
	return health.WithObjectives(health.Objective{
		Name: "Up", Target: target, Period: period, Bad: health.Failures(semconv.HTTPServerRequestDuration),
		Labels: map[string]string{"team": "shop"},
	})
}

func TestWhenAnObjectiveFirstPages(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		target, share float64
		period, by    time.Duration
		pages         bool
	}{
		"a total outage, at a low target":           {0.5, 1, 0, time.Hour, true},
		"a total outage, with a year's budget":      {0.9, 1, 365 * day, time.Hour, true},
		"a third fails, with a day's budget":        {0.999, 1.0 / 3, day, 15 * time.Second, true},
		"slower than a short period's budget lasts": {0.99, 0.009, day, 7 * time.Hour, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := watch(t, failing(c.share, 0), availability(c.target, c.period), health.WithoutAlerts(), health.WithInterval(min(c.by, 5*time.Minute)))
				pass(c.by)
				if got := names(m.Alerts()); slices.Contains(got, "UpFastBurn") != c.pages || !c.pages && got != nil {
					t.Errorf("firing: %v", got)
				}
			})
		})
	}
}

func objectivesOf(t *testing.T, m *health.Monitor) []map[string]any {
	t.Helper()
	var s struct{ Objectives []map[string]any }
	if err := json.Unmarshal(get(m, "/?format=json").Body.Bytes(), &s); err != nil {
		t.Fatal(err)
	}
	return s.Objectives
}

func TestTheJSONSaysHowAnObjectiveStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := watch(t, failing(0.1, 90), availability(0.999, 0), health.WithoutAlerts(), health.WithInterval(time.Minute))
		if got := objectivesOf(t, m)[0]; got["good"] != nil || got["budget_left"] != nil || got["burn_rate"] != nil {
			t.Errorf("before any request: %v", got)
		}
		pass(2 * time.Hour)
		// The budget is a thousandth of 600 requests a minute for 30 days.
		want := []map[string]any{{
			"name": "Up", "attributes": map[string]any{}, "card": "objective Up", "severity": "critical", "target": 0.999,
			"period": 30 * 86400.0, "seen": 7200.0, "events": 72000.0, "bad": 1800.0, "good": 0.975,
			"budget_left": 1 - 1800.0/25920, "burn_rate": 100.0, "burn_rate_1h": 50.0,
		}}
		if diff := cmp.Diff(want, objectivesOf(t, m), cmpopts.EquateApprox(1e-6, 0)); diff != "" {
			t.Error(diff)
		}
		assertFiring(t, m, "UpFastBurn")
		a := m.Alerts()[0]
		if assertContains(t, a.Description, "10% bad events", "99.9% allows 0.1%"); a.Labels["team"] != "shop" || a.Severity != health.Critical {
			t.Errorf("%+v", a)
		}
	})
}

func TestAnObjectiveByAKeyStandsAndFiresForEachValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		m := watch(t, p, health.WithObjectives(health.Objective{Name: "Pay", Target: 0.999, Bad: health.Above(1, payment).By("user")}))
		durations := newScope(t, p).HistogramVec(payment)
		for range 8 {
			durations.With("ann").Record(1)
			durations.With("bob").Record(1.01)
			pass(interval)
		}
		all := objectivesOf(t, m)
		if len(all) != 2 || all[0]["good"] != 0.0 || all[1]["good"] != 1.0 || all[1]["budget_left"] != 1.0 || all[1]["severity"] != nil {
			t.Errorf("%v", all)
		}
		if assertFiring(t, m, "PayFastBurn"); m.Alerts()[0].Component != "bob" {
			t.Errorf("%+v", m.Alerts())
		}
	})
}

func TestAnObjectiveThatCannotBeRightSaysWhatToWrite(t *testing.T) {
	requests := semconv.HTTPServerRequestDuration
	for want, change := range map[string]func(*health.Objective){
		"for 99.9% write 0.999":            func(o *health.Objective) { o.Target = 99.9 },
		"for 95% write 0.95":               func(o *health.Objective) { o.Target = 95 },
		"the target is 0,":                 func(o *health.Objective) { o.Target = 0 },
		"so that there is a budget":        func(o *health.Objective) { o.Target = 1 },
		"the target is NaN":                func(o *health.Objective) { o.Target = math.NaN() },
		"write 30*24*time.Hour":            func(o *health.Objective) { o.Period = 30 },
		"such as Checkout":                 func(o *health.Objective) { o.Name = "my shop" },
		"must be a Rate, Failures or":      func(o *health.Objective) { o.Bad = health.Query{} },
		"for a latency write Above":        func(o *health.Objective) { o.Bad = health.Quantile(0.99, requests) },
		"it needs All":                     func(o *health.Objective) { o.Bad = health.Rate(orders) },
		"every event would be bad":         func(o *health.Objective) { o.Bad, o.All = health.Rate(requests), o.Bad },
		"call By on Bad":                   func(o *health.Objective) { o.All = health.Rate(requests).By("http.route") },
		"remove Within":                    func(o *health.Objective) { o.Bad = o.Bad.Within(time.Hour) },
		"no attribute error.type":          func(o *health.Objective) { o.Bad = health.Failures(orders) },
		"use 0.25 or 0.5, or add it with ": func(o *health.Objective) { o.Bad = health.Above(0.3, requests) },
		`the label "severity" already`:     func(o *health.Objective) { o.Labels = map[string]string{"severity": "page"} },
		"the name TakenFastBurn":           func(o *health.Objective) { o.Name = "Taken" },
	} {
		o := health.Objective{Name: "Up", Target: 0.999, Bad: health.Failures(requests)}
		change(&o)
		opts := []health.Option{health.WithRules(health.Rule{Name: "TakenFastBurn", When: health.Rate(orders).Over(1)}), health.WithObjectives(o)}
		_, fromNew := health.New(metrictest.New(t), opts...)
		_, fromRules := health.Rules(opts...)
		for _, err := range []error{fromNew, fromRules} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%v, want %q", err, want)
			}
		}
	}
}
