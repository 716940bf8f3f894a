package health_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/testkit/scenarios"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

type rule struct {
	Alert, Expr         string
	Labels, Annotations map[string]string
}

func rulesOf(t *testing.T, opts ...health.Option) []rule {
	t.Helper()
	text, err := health.Rules(opts...)
	if err != nil {
		t.Fatal(err)
	}
	var file struct{ Groups []struct{ Rules []rule } }
	if err := yaml.Unmarshal(text, &file); err != nil {
		t.Fatal(err)
	}
	return file.Groups[0].Rules
}

func TestEveryRuleHasItsTextsARunbookSectionAndScenarios(t *testing.T) {
	runbook, err := os.ReadFile("../../docs/alerts.md")
	if err != nil {
		t.Fatal(err)
	}
	fired := map[string]bool{"WeirStoppedReporting": true} // the end-to-end tests have its scenarios
	for _, s := range scenarios.All() {
		for _, f := range s.Fires {
			fired[f.Alert] = true
		}
	}
	rules := rulesOf(t)
	if len(rules) != len(fired) {
		t.Errorf("%d rules, and scenarios for %d", len(rules), len(fired))
	}
	for _, r := range rules {
		if !fired[r.Alert] || r.Annotations["summary"] == "" || r.Annotations["action"] == "" || !strings.Contains(r.Annotations["description"], "$labels") ||
			!strings.HasSuffix(r.Annotations["runbook_url"], "docs/alerts.md#"+strings.ToLower(r.Alert)) {
			t.Errorf("incomplete: %+v", r)
		}
		section := "### " + r.Alert + "\n\n**" + r.Labels["severity"] + "** when"
		if !strings.Contains(strings.ToLower(string(runbook)), strings.ToLower(section)) {
			t.Errorf("docs/alerts.md lacks %q", section)
		}
	}
}

func TestTheSelectorIsOnEverySeries(t *testing.T) {
	series := regexp.MustCompile(`\b(http|process|inflight|upload|tiering|statestore|weir)_\w+(\{[^}]*\})?`)
	notSeries := regexp.MustCompile(`without \([^)]*\)|__name__=~"[^"]*"`)
	for _, r := range rulesOf(t, health.WithSelector(`env="prod"`)) {
		if !strings.Contains(r.Expr, `env="prod"`) {
			t.Errorf("%s lacks the selector", r.Alert)
		}
		for _, found := range series.FindAllString(notSeries.ReplaceAllString(r.Expr, ""), -1) {
			if !strings.HasSuffix(found, `env="prod"}`) {
				t.Errorf("%s reads %s", r.Alert, found)
			}
		}
	}
}

func TestWithoutAlertsLeavesOutWeirsOwn(t *testing.T) {
	const dropping = "WeirQueueDropping"
	own := when(health.Rate(orders).Over(1))
	if got := rulesOf(t, own, health.WithoutAlerts()); len(got) != 1 || got[0].Alert != "Own" {
		t.Errorf("without any of Weir's: %+v", got)
	}
	fewer := rulesOf(t, health.WithoutAlerts(dropping), health.WithoutAlerts("WeirDeadLetters"))
	if len(fewer) != len(rulesOf(t))-2 || slices.ContainsFunc(fewer, func(r rule) bool { return r.Alert == dropping }) {
		t.Errorf("without two: %+v", fewer)
	}
	p := metrictest.New(t)
	newScope(t, p, semconv.WeirQueueTopicKey.String("full")).Counter(semconv.WeirQueueDropped).Add(1)
	assertFiring(t, watch(t, p, health.WithoutAlerts("WeirDeadLetters")), dropping)
	assertFiring(t, watch(t, p, health.WithoutAlerts(dropping)))
}

func TestRulesNamesTheBadSetting(t *testing.T) {
	for want, opt := range map[string]health.Option{
		`"WeirLeak" is none of`: health.WithoutAlerts("WeirLeak"),
		"WithSelector":          health.WithSelector(`job="a"} or vector(1)`),
		`name "Weir"`:           health.WithPrometheusRule("Weir", "", nil),
		`namespace "a.b"`:       health.WithPrometheusRule("weir", "a.b", nil),
		`label value "a b"`:     health.WithPrometheusRule("weir", "", map[string]string{"team": "a b"}),
		`translation "utf8"`:    health.WithPrometheusNames("", "utf8"),
		`namespace "..."`:       health.WithPrometheusNames("...", ""),
		"ForgetAfter is 1h0m0s": health.WithThresholds(health.Thresholds{SilentFor: 2 * time.Hour}),
	} {
		if _, err := health.Rules(opt); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
}
