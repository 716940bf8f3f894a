package main

import (
	"flag"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
)

func printedRules(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if code := runRules(args, &stdout, &stderr); code != 0 || stderr.Len() > 0 {
		t.Fatalf("%v: exit code %d: %s", args, code, &stderr)
	}
	return stdout.String()
}

func TestRulesPrintsTheExampleFile(t *testing.T) {
	want, err := os.ReadFile("../../../examples/deploy/alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), printedRules(t)); diff != "" {
		t.Errorf("run go generate ./...\n%s", diff)
	}
}

func TestRulesHasAFlagForEachThresholdThatChangesItsAlert(t *testing.T) {
	byAlert := func(args ...string) map[string]string {
		rules := map[string]string{}
		for _, rule := range strings.Split(printedRules(t, args...), "- alert: ")[1:] {
			name, text, _ := strings.Cut(rule, "\n")
			rules[name] = text
		}
		return rules
	}
	docs, err := os.ReadFile("../../../docs/alerts.md")
	if err != nil {
		t.Fatal(err)
	}
	usual := byAlert()
	new(rulesSettings).flagSet().VisitAll(func(f *flag.Flag) {
		if !strings.Contains(string(docs), "`-"+f.Name) {
			t.Errorf("docs/alerts.md lacks -%s", f.Name)
		}
		var value, want string
		switch f.Value.(type) {
		case *ruleDuration:
			value, want = "17m", "17m"
		case *ruleRatio:
			value, want = "1.1%", "> 0.011\n"
		case *ruleAmount:
			value, want = "17", " 17\n"
		default:
			return
		}
		alerts, _, namesSome := strings.Cut(f.Usage, ": ")
		var found bool
		for name, text := range byAlert("-"+f.Name, value) {
			found = found || strings.Contains(text, want)
			if namesSome && slices.Contains(strings.Split(alerts, ", "), name) != (text != usual[name]) {
				t.Errorf("-%s is for %s, but %s is:\n%s", f.Name, alerts, name, text)
			}
		}
		if !found {
			t.Errorf("-%s %s gave no %q", f.Name, value, want)
		}
	})
}

func TestRulesJoinsSelectors(t *testing.T) {
	rules := printedRules(t, "-selector", `{job="shop",}`, "-selector", "", "--selector=env=~prod|stage")
	if want := `statestore_up{job="shop", env=~"prod|stage"}[2m]`; !strings.Contains(rules, want) {
		t.Errorf("the rules lack %s", want)
	}
}

func TestRulesTakesTheScrapesNames(t *testing.T) {
	rules := printedRules(t, "-prometheus-namespace", "shop", "-prometheus-translation", "NoTranslation")
	if want := `{__name__="shop_upload.queue.size", "upload.queue.state"="ready"}`; !strings.Contains(rules, want) {
		t.Errorf("the rules lack %s", want)
	}
}

func TestRulesWrapsTheSameGroupsForTheOperator(t *testing.T) {
	var plain, resource map[string]any
	for text, into := range map[string]*map[string]any{
		printedRules(t): &plain,
		printedRules(t, "-format", "PrometheusRule", "-namespace", "shop", "-label", "release=true", "-label", "a.io/b=c"): &resource,
	} {
		if err := yaml.Unmarshal([]byte(text), into); err != nil {
			t.Fatal(err)
		}
	}
	want := map[string]any{
		"apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule", "spec": plain,
		"metadata": map[string]any{"name": "weir", "namespace": "shop", "labels": map[string]any{"release": "true", "a.io/b": "c"}},
	}
	if diff := cmp.Diff(want, resource); diff != "" {
		t.Error(diff)
	}
}

func TestRulesRefusesBadUsageByNameAndPrintsNoRules(t *testing.T) {
	for args, want := range map[string]string{
		"-window 5":                      "-window: give a duration",
		"-window 0s":                     "-window: give a duration",
		"-upload-failure-ratio 5":        "0.05 or 5%",
		"-tiering-staleness NaN":         "-tiering-staleness: give a number",
		"-selector job":                  `-selector: "job" is not a label matcher`,
		"-format xml":                    "-format is prometheus or prometheusrule",
		"-namespace shop":                "-namespace needs -format prometheusrule",
		"-label release":                 "key=value",
		"-format prometheusrule -name A": `name "A"`,
		"-runbook-url wiki":              "-runbook-url: the URL must",
		"-silent-for 1d":                 "-forget-after (1h) must be longer than -silent-for (1d)",
		"-prometheus-translation none":   `-prometheus-translation "none" is none of [UnderscoreEscapingWithSuffixes`,
		"-prometheus-namespace ...":      `-prometheus-namespace "..." cannot`,
		"alerts.yaml":                    "standard output",
		"-nope":                          "-nope",
	} {
		var stdout, stderr strings.Builder
		if code := runRules(strings.Fields(args), &stdout, &stderr); code != 2 || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: exit code %d, %d bytes, and %q; want %q", args, code, stdout.Len(), &stderr, want)
		}
	}
}

func TestRulesHelpGivesTheDefaults(t *testing.T) {
	if help := printedRules(t, "-h"); !strings.Contains(help, "weir rules > alerts.yaml") || !strings.Contains(help, "(default 2m)") {
		t.Error(help)
	}
}

func TestRulesFailsIfItCannotWrite(t *testing.T) {
	reader, writer := io.Pipe()
	_ = reader.Close()
	if code := runRules(nil, writer, io.Discard); code != 1 {
		t.Errorf("exit code %d", code)
	}
}
