// Package alerts_test holds the rules of examples/deploy to promtool and to a real Prometheus.
package alerts_test

import (
	"fmt"
	"maps"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/scenarios"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/semconv"
)

// transport is how series look in Prometheus.
type transport struct {
	name   string
	step   time.Duration
	labels string
	ended  string // what follows a series' last sample
	names  servers.Names
	job    string
	length time.Duration
	// native, if set, writes a histogram with these bounds and measurements as one sample.
	native func(bounds []float64, counts map[float64]float64) string
}

var (
	scraped = transport{
		name: "scraped", step: 15 * time.Second, labels: `otel_scope_name="weir",otel_scope_version="1",`, ended: "stale", job: "shop", length: scenarios.Length,
	}
	pushed      = transport{name: "pushed", step: time.Minute, ended: "_", job: "shop", length: scenarios.Length}
	transports  = []transport{scraped, pushed}
	custom      = pushed.asNative("native with custom buckets", customBuckets)
	exponential = pushed.asNative("native", exponentialBuckets)
)

func (tr transport) asNative(name string, native func([]float64, map[float64]float64) string) transport {
	tr.name, tr.native = name, native
	return tr
}

func nativeSample(layout string, bounds []float64, counts map[float64]float64) string {
	buckets, count := make([]int, len(bounds)+1), 0
	for each, n := range counts {
		i, _ := slices.BinarySearch(bounds, each)
		buckets[i], count = buckets[i]+int(n), count+int(n)
	}
	return fmt.Sprintf("{{%s count:%d buckets:%v}}", layout, count, buckets)
}

func customBuckets(bounds []float64, counts map[float64]float64) string {
	return nativeSample(fmt.Sprint("schema:-53 custom_values:", bounds), bounds, counts)
}

func exponentialBuckets(_ []float64, counts map[float64]float64) string {
	return nativeSample("schema:-2 offset:0", []float64{1, 16}, counts)
}

type testGroup struct {
	Name     string
	Interval string
	Series   []inputSeries `yaml:"input_series"`
	Checks   []check       `yaml:"promql_expr_test,omitempty"`
	Alerts   []alertCheck  `yaml:"alert_rule_test,omitempty"`
}

type inputSeries struct{ Series, Values string }

type check struct {
	Expr string
	At   string   `yaml:"eval_time"`
	Want []sample `yaml:"exp_samples"`
}

type sample struct {
	Labels string
	Value  float64
}

type alertCheck struct {
	Alertname string
	At        string      `yaml:"eval_time"`
	Want      []wantAlert `yaml:"exp_alerts"`
}

type wantAlert struct {
	Labels      map[string]string `yaml:"exp_labels"`
	Annotations map[string]string `yaml:"exp_annotations"`
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), servers.Find(t, "promtool"), args...).CombinedOutput(); err != nil {
		t.Fatalf("promtool %s: %v\n%.6000s", args[0], err, out)
	}
}

func testRules(t *testing.T, rules string, every time.Duration, groups ...testGroup) {
	t.Helper()
	text, err := yaml.Marshal(struct {
		Files []string `yaml:"rule_files"`
		Every string   `yaml:"evaluation_interval"`
		Tests []testGroup
	}{[]string{rules}, model.Duration(every).String(), groups})
	if err != nil {
		t.Fatal(err)
	}
	promtool(t, "test", "rules", servers.WriteFile(t, "tests.yaml", string(text)))
}

// values writes the samples of a series, which is absent where sample gives "".
func (tr transport) values(sample func(minute float64) string) string {
	var values []string
	gap := "_"
	for at := time.Duration(0); at <= tr.length; at += tr.step {
		if v := sample(at.Minutes()); v == "" {
			values, gap = append(values, gap), "_"
		} else {
			values, gap = append(values, v), tr.ended
		}
	}
	return strings.Join(values, " ")
}

func (tr transport) input(instance string, all []scenarios.Series) (input []inputSeries) {
	byLabels := map[[2]string][]scenarios.Series{}
	for _, s := range all {
		labels := fmt.Sprintf(`%sjob=%q,instance=%q`, tr.labels, tr.job, instance)
		for _, kv := range s.Attributes() {
			if value := kv.Value.String(); value != "" {
				labels += fmt.Sprintf(",%q=%q", tr.names.Label(kv.Key), value)
			}
		}
		key := [2]string{tr.names.Metric(s.Metric), labels}
		byLabels[key] = append(byLabels[key], s)
	}
	for key, parts := range byLabels {
		add := func(suffix, le string, write func(counts map[float64]float64) string) {
			input = append(input, inputSeries{fmt.Sprintf("{%q,%s%s}", key[0]+suffix, key[1], le), tr.values(func(minute float64) string {
				counts := map[float64]float64{}
				for _, s := range parts {
					if counts[s.Each] += s.Value(minute); math.IsNaN(counts[s.Each]) {
						return ""
					}
				}
				return write(counts)
			})})
		}
		switch m := parts[0].Metric; {
		case m.Kind != semconv.KindHistogram:
			add("", "", upTo(math.Inf(1)))
		case tr.native != nil:
			add("", "", func(counts map[float64]float64) string { return tr.native(m.Buckets, counts) })
		default:
			add("_count", "", upTo(math.Inf(1)))
			for _, bound := range append(slices.Clone(m.Buckets), math.Inf(1)) {
				le := fmt.Sprint(bound)
				if tr.name == scraped.name && !strings.ContainsAny(le, ".eI") {
					le += ".0"
				}
				add("_bucket", fmt.Sprintf(",le=%q", le), upTo(bound))
			}
		}
	}
	return input
}

func upTo(bound float64) func(map[float64]float64) string {
	return func(counts map[float64]float64) string {
		var sum float64
		for each, n := range counts {
			if each <= bound {
				sum += n
			}
		}
		return strconv.FormatFloat(sum, 'f', -1, 64)
	}
}

// firingCheck takes "alert value" for each value of the label. A count of 1 shows that partitions and tables share an alert.
func firingCheck(at time.Duration, label string, firing []string) check {
	c := check{Expr: fmt.Sprintf(`count by (alertname, %s) (ALERTS{alertstate="firing"})`, label), At: model.Duration(at).String()}
	for _, f := range firing {
		alert, value, _ := strings.Cut(f, " ")
		labels := fmt.Sprintf("{alertname=%q,%s=%q}", alert, label, value)
		c.Want = append(c.Want, sample{strings.Replace(labels, ","+label+`=""`, "", 1), 1})
	}
	return c
}

// group checks all alerts at every step.
func (tr transport) group(s scenarios.Scenario) testGroup {
	group := testGroup{Name: s.Name + ", " + tr.name, Interval: model.Duration(tr.step).String()}
	for instance, series := range s.Instances {
		group.Series = append(group.Series, tr.input(instance, series)...)
	}
	for at := tr.step; at <= tr.length; at += tr.step {
		if firing, sure := s.Want(at, tr.step); sure {
			group.Checks = append(group.Checks, firingCheck(at, "instance", firing))
		}
	}
	return group
}

// Package health holds the in-process monitor to the same scenarios.
func TestScenariosFireTheirAlertsAndNoOthers(t *testing.T) {
	t.Parallel()
	// A rule that reads none of a scenario's metrics cannot fire, and evaluating it would take most of the time.
	rules, byIdleRules := parseRules(t), map[string][]scenarios.Scenario{}
	for _, s := range scenarios.All() {
		idle := slices.Clone(rules)
		for _, series := range slices.Concat(slices.Collect(maps.Values(s.Instances))...) {
			idle = slices.DeleteFunc(idle, func(r writtenRule) bool { return strings.Contains(r.Expr, servers.Names{}.Metric(series.Metric)) })
		}
		var names string
		for _, r := range idle {
			names += r.Alert + " "
		}
		byIdleRules[names] = append(byIdleRules[names], s)
	}
	for _, tr := range transports {
		t.Run(tr.name, func(t *testing.T) {
			t.Parallel()
			for idle, alike := range byIdleRules {
				var groups []testGroup
				for _, s := range alike {
					groups = append(groups, tr.group(s))
				}
				testRules(t, writeRules(t, health.WithoutAlerts(strings.Fields(idle)...)), tr.step, groups...)
			}
		})
	}
}

func TestOnlyAWholeSilentJobHasStoppedReporting(t *testing.T) {
	reports := func(from, until float64) []scenarios.Series {
		course := func(minute float64) float64 {
			if minute < from || minute > until {
				return math.NaN()
			}
			return 0
		}
		return []scenarios.Series{{Metric: semconv.WeirCallbackFailures, Value: course}, {Metric: semconv.UploadRequests, Value: course}}
	}
	silent := func(from, until float64) []scenarios.Firing {
		return []scenarios.Firing{{Alert: "WeirStoppedReporting", From: from, Until: until}}
	}
	type instances = map[string][]scenarios.Series
	for _, tr := range transports {
		var groups []testGroup
		for _, s := range []scenarios.Scenario{
			{Name: "silent", Instances: instances{"a": reports(0, 8), "b": reports(0, 10)}, Fires: silent(15, 99)},
			{Name: "back again", Instances: instances{"a": reports(0, 5), "b": reports(18, 99)}, Fires: silent(10, 18)},
			{Name: "just short", Instances: instances{"a": reports(0, 5), "b": reports(10, 99)}},
			{Name: "rolling deploy", Instances: instances{"a": reports(0, 6), "b": reports(0, 8), "c": reports(6, 99), "d": reports(8, 99)}},
			{Name: "one of two is silent", Instances: instances{"a": reports(0, 5), "b": reports(0, 99)}},
			{Name: "never reported"},
		} {
			group := tr.group(s)
			group.Series = append(group.Series, inputSeries{`weir_callback_failures_total{job="other",instance="x"}`, "0x200"})
			groups = append(groups, group)
		}
		testRules(t, servers.DeployFile(t, "alerts.yaml"), tr.step, groups...)
	}
}

func writeRules(t *testing.T, opts ...health.Option) string {
	t.Helper()
	rules, err := health.Rules(opts...)
	if err != nil {
		t.Fatal(err)
	}
	return servers.WriteFile(t, "alerts.yaml", string(rules))
}

func leak(t *testing.T) scenarios.Scenario {
	t.Helper()
	all := scenarios.All()
	return all[slices.IndexFunc(all, func(s scenarios.Scenario) bool { return s.Name == "WeirPermitLeak/firing" })]
}

func TestAnAlertHasTheSameLabelsAndTextsScrapedOrPushed(t *testing.T) {
	for _, tr := range transports {
		group := tr.group(leak(t))
		group.Alerts = []alertCheck{{"WeirPermitLeak", "10m", []wantAlert{{
			map[string]string{"severity": "critical", "job": "shop", "instance": "a", "limiter_name": "main", "tenant": "acme"},
			map[string]string{
				"summary":     "A limiter is blocked and nothing is released.",
				"description": `Limiter "main" holds 100B and has released nothing for at least 5m, so reads cannot go on. Job shop, instance a.`,
				"action": "Take a goroutine dump. If the holders of the permits are in it, see what they wait for. If they are not, " +
					"some path returns without Release: use defer permit.Release(). A restart frees the bytes.",
				"runbook_url": "https://github.com/weir/weir/blob/main/docs/alerts.md#weirpermitleak",
			},
		}}}}
		testRules(t, servers.DeployFile(t, "alerts.yaml"), tr.step, group)
	}
}

func TestASelectorLeavesOtherSeriesAlone(t *testing.T) {
	s, tr := leak(t), pushed
	s.Instances["b"] = s.Instances["a"]
	testRules(t, writeRules(t, health.WithSelector(`instance=~'a|c', note!="a\"}\n{{"`)), tr.step, tr.group(s))
}

func TestPromtoolAcceptsTheFilesAndExtremeThresholds(t *testing.T) {
	promtool(t, "check", "config", "--lint=all", "--lint-fatal", servers.DeployFile(t, "prometheus.yaml"))
	promtool(t, "check", "rules", writeRules(t, health.WithThresholds(health.Thresholds{
		Window: math.MaxInt64, TieringFailureWindow: math.MaxInt64, PermitLeakAfter: time.Millisecond,
		UploadBacklogItems: math.MaxFloat64, UploadFailureRatio: 1e-12,
	})))
}
