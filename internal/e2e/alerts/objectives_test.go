package alerts_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/scenarios"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/semconv"
)

// Package health holds the monitor to the same scenarios. Here each of them is a job, in
// each form that a histogram may have, and all jobs are in one Prometheus.
func TestObjectivesBurnForTheWholeJob(t *testing.T) {
	t.Parallel()
	rules := writeRules(t, health.WithObjectives(scenarios.Objectives()...), health.WithoutAlerts())
	for every, burns := range map[time.Duration]scenarios.Burns{time.Minute: scenarios.Incidents(), 15 * time.Minute: scenarios.Trickle()} {
		t.Run(burns.All[0].Name, func(t *testing.T) {
			t.Parallel()
			group := testGroup{Name: "objectives", Interval: "1m"}
			var jobs scenarios.Scenario
			for _, tr := range []transport{scraped, pushed, exponential} {
				for _, burn := range burns.All {
					tr.job, tr.step, tr.length = burn.Name+", "+tr.name, time.Minute, burns.Length
					for instance, series := range burn.Instances {
						group.Series = append(group.Series, tr.input(instance, series)...)
					}
					for _, f := range burn.Job {
						f.Instance = tr.job
						jobs.Fires = append(jobs.Fires, f)
					}
				}
			}
			for at := every; at <= burns.Length; at += every {
				if firing, sure := jobs.Want(at, burns.Slack); sure {
					group.Checks = append(group.Checks, firingCheck(at, "job", firing))
				}
			}
			testRules(t, rules, every, group)
		})
	}
}

func perMinute(n float64) scenarios.Course { return func(minute float64) float64 { return n * minute } }

// With honorLabels, a series' own namespace takes the place of the pod's.
func TestAnAttributeNamedLikeAPodsLabelDividesNoJobAndFiresItsRule(t *testing.T) {
	t.Parallel()
	in := func(namespace string, more ...attribute.KeyValue) []attribute.KeyValue {
		return append(more, attribute.String("namespace", namespace))
	}
	failed, hurry := semconv.ErrorTypeKey.String("timeout"), map[string]string{"team": "{{ shop }}"}
	syncs := semconv.Metric{Name: "syncs", Kind: semconv.KindCounter, Attributes: []semconv.Attribute{{Key: "namespace"}, {Key: failed.Key}}}
	rules := writeRules(t,
		health.WithRules(health.Rule{Name: "SyncsFail", When: health.Failures(syncs).By("namespace").Over(0), Labels: hurry}),
		health.WithObjectives(
			health.Objective{Name: "Whole", Target: 0.99, Bad: health.Failures(syncs)},
			health.Objective{Name: "Each", Target: 0.99, Bad: health.Failures(syncs).By("namespace"), Labels: hurry}))
	group := testGroup{Name: "honorLabels", Interval: "1m", Series: pushed.input("a", []scenarios.Series{
		{Metric: semconv.WeirCallbackFailures, With: in("prod"), Value: perMinute(0)},
		{Metric: syncs, With: in("large"), Value: perMinute(6000)},
		{Metric: syncs, With: in("small", failed), Value: perMinute(6)},
		{Metric: semconv.UploadRequests, With: in("closed"), Value: func(minute float64) float64 { return math.Sqrt(3 - minute) }},
	})}
	group.Checks = []check{{`count by (alertname, namespace, team) (ALERTS)`, "20m", []sample{
		{`{alertname="SyncsFail", namespace="small", team="{{ shop }}"}`, 1},
		{`{alertname="EachFastBurn", namespace="small", team="{{ shop }}"}`, 1},
		{`{alertname="EachSlowBurn", namespace="small", team="{{ shop }}"}`, 1},
	}}}
	testRules(t, rules, time.Minute, group)
}

func TestTwoRuleFilesWithOneObjectiveKeepTheirCountsApart(t *testing.T) {
	t.Parallel()
	requests := semconv.HTTPServerRequestDuration
	var text string
	for _, instance := range []string{"a", "b"} {
		rules, err := health.Rules(health.WithoutAlerts(), health.WithSelector("instance="+instance), health.WithObjectives(
			health.Objective{Name: "Up", Target: 0.99, Bad: health.Failures(requests), Labels: map[string]string{"side": instance}}))
		if err != nil {
			t.Fatal(err)
		}
		text += strings.Replace(strings.TrimPrefix(string(rules), "groups:\n"), "weir-objectives", instance, 1)
	}
	testRules(t, servers.WriteFile(t, "rules.yaml", "groups:\n"+text), time.Minute, testGroup{
		Name: "selectors", Interval: "1m",
		Series: slices.Concat(
			pushed.input("a", []scenarios.Series{{Metric: requests, Value: perMinute(60), With: []attribute.KeyValue{semconv.ErrorTypeKey.String("panic")}}}),
			pushed.input("b", []scenarios.Series{{Metric: requests, Value: perMinute(60)}})),
		Checks: []check{{`count by (side) (ALERTS)`, "20m", []sample{{`{side="a"}`, 2}}}},
	})
}

func TestTheRunbooksQueryFindsWhatTheAlertCounts(t *testing.T) {
	t.Parallel()
	runbook, err := os.ReadFile(filepath.Join(servers.RepoRoot(t), "docs", "alerts.md"))
	if err != nil {
		t.Fatal(err)
	}
	byRoute := regexp.MustCompile("(?s)### WeirHTTPErrorRateHigh.*?```promql(.*?)```").FindSubmatch(runbook)[1]
	var series []scenarios.Series
	for route, outcome := range map[string][2]string{
		"ok": {"200", ""}, "missing": {"404", ""}, "left": {"", "canceled"},
		"otelhttp": {"500", ""}, "failed": {"503", "503"}, "panicked": {"", "panic"}, "cut": {"200", "timeout"},
	} {
		series = append(series, scenarios.Series{Metric: semconv.HTTPServerRequestDuration, Value: perMinute(60), With: []attribute.KeyValue{
			semconv.HTTPRouteKey.String(route), semconv.HTTPResponseStatusCodeKey.String(outcome[0]), semconv.ErrorTypeKey.String(outcome[1]),
		}})
	}
	at := model.Duration(10 * time.Minute).String()
	routes := check{Expr: fmt.Sprintf("round(%s, 0.5)", byRoute), At: at}
	for _, route := range []string{"otelhttp", "failed", "panicked", "cut"} {
		routes.Want = append(routes.Want, sample{fmt.Sprintf("{http_route=%q}", route), 1})
	}
	file, written := ownRules(t, health.WithRules(health.Rule{Name: "Failures", When: health.Failures(semconv.HTTPServerRequestDuration).By(semconv.HTTPRouteKey).Over(0)}))
	counted := routes
	counted.Expr = "round(sum by (http_route) (" + written[0].Expr + "), 0.5)"
	testRules(t, file, 5*time.Minute, testGroup{Name: "runbook", Interval: "1m", Series: pushed.input("a", series), Checks: []check{routes, counted}})
}
