package alerts_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/scenarios"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/semconv"
)

var namings = []servers.Names{
	{},
	{Namespace: "acme", Translation: otlptranslator.UnderscoreEscapingWithoutSuffixes},
	{Namespace: "acme", Translation: otlptranslator.NoUTF8EscapingWithSuffixes},
	{Translation: otlptranslator.NoTranslation},
}

type writtenRule struct{ Alert, Expr string }

// ownRules returns a file with the user's rules alone, and those rules.
func ownRules(t *testing.T, opts ...health.Option) (string, []writtenRule) {
	t.Helper()
	opts = append(opts, health.WithoutAlerts())
	return writeRules(t, opts...), parseRules(t, opts...)
}

func parseRules(t *testing.T, opts ...health.Option) []writtenRule {
	t.Helper()
	var file struct {
		Groups []struct{ Rules []writtenRule }
	}
	text, err := health.Rules(opts...)
	if err == nil {
		err = yaml.Unmarshal(text, &file)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file.Groups[0].Rules
}

// The monitor's results go to promtool as further series, which each rule's PromQL must match.
func TestEveryFormOfQueryHasTheMonitorsResultsInPromtool(t *testing.T) {
	t.Parallel()
	// One time is before the counters' reset, and one is a window after it.
	times := []time.Duration{8 * time.Minute, 20 * time.Minute}
	results := map[time.Duration][]health.Alert{}
	rules := health.WithRules(scenarios.FormRules()...)
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		monitor, err := health.New(scenarios.Replay(scenarios.Shop()), rules)
		if err != nil {
			t.Fatal(err)
		}
		defer monitor.Close()
		for _, at := range times {
			time.Sleep(time.Until(start.Add(at)))
			synctest.Wait()
			if results[at] = monitor.Alerts(); len(results[at]) < len(scenarios.Forms()) {
				t.Fatalf("only %d results", len(results[at]))
			}
		}
	})
	for i, tr := range []transport{scraped, pushed, custom} {
		for _, tr.names = range []servers.Names{namings[0], namings[i+1]} {
			file, written := ownRules(t, rules, health.WithPrometheusNames(tr.names.Namespace, tr.names.Translation))
			group := testGroup{Name: fmt.Sprint(tr.name, tr.names), Interval: model.Duration(tr.step).String(), Series: tr.input("a", scenarios.Shop())}
			for _, at := range times {
				for _, a := range results[at] {
					labels := fmt.Sprintf(`rule="%s %v",job="shop",instance="a"`, a.Name, at)
					for key, value := range a.Attributes {
						labels += fmt.Sprintf(",%q=%q", tr.names.Label(attribute.Key(key)), value)
					}
					if strings.Contains(a.Description, "bounds are too small") {
						a.Value = math.Inf(1) // the monitor gives the last bound
					}
					group.Series = append(group.Series, inputSeries{"monitor{" + labels + "}", strings.Repeat(fmt.Sprint(a.Value, " "), 100)})
				}
				for _, r := range written {
					differences := fmt.Sprintf("abs(%[1]s - ignoring (rule) %[2]s) > 1e-9 or (%[1]s unless ignoring (rule) %[2]s) or (%[2]s unless ignoring (rule) %[1]s)",
						"("+r.Expr+")", fmt.Sprintf(`monitor{rule="%s %v"}`, r.Alert, at))
					group.Checks = append(group.Checks, check{Expr: differences, At: model.Duration(at).String()})
				}
			}
			testRules(t, file, 4*time.Minute, group)
		}
	}
}

// Package health holds the monitor to the same scenarios.
func TestOwnRulesStartAndStopFiringWhenTheMonitorsDo(t *testing.T) {
	t.Parallel()
	rules, all := scenarios.Own()
	file, _ := ownRules(t, health.WithRules(rules...))
	for _, tr := range []transport{scraped, pushed, custom} {
		var groups []testGroup
		for _, s := range all {
			groups = append(groups, tr.group(s))
		}
		testRules(t, file, tr.step, groups...)
	}
}

func TestAUsersTextsStayTextInPrometheus(t *testing.T) {
	const text = `{{ query "up" }} {{{ $labels.job }} "\` + "`\n{"
	stock := semconv.Metric{Name: "shop.stock", Kind: semconv.KindGauge}
	rule := health.Rule{
		Name: "StockLow", Severity: health.Critical, Summary: text, Action: text + " now",
		When: health.Value(stock, attribute.String("shelf.name", text)).By("shelf.name").Under(5),
	}
	tr := pushed
	for _, tr.names = range []servers.Names{namings[0], namings[3]} {
		group := testGroup{Name: "texts", Interval: "1m", Series: tr.input("a", []scenarios.Series{
			{Metric: stock, With: []attribute.KeyValue{attribute.String("shelf.name", text)}, Value: func(float64) float64 { return 2.5 }},
		})}
		labels := map[string]string{"severity": "critical", "job": "shop", "instance": "a", tr.names.Label("shelf.name"): text}
		group.Alerts = []alertCheck{{"StockLow", "2m", []wantAlert{{labels, map[string]string{
			"summary": text, "action": text + " now",
			"description": "The value of shop.stock (shelf.name=" + text + `) is 2.5 for shelf.name "` + text + `", under the threshold of 5. Job shop, instance a.`,
		}}}}}
		testRules(t, writeRules(t, health.WithRules(rule), health.WithPrometheusNames("", tr.names.Translation)), tr.step, group)
	}
}
