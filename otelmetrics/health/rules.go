package health

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

type ruleFile struct {
	Groups []ruleGroup `yaml:"groups"`
}

type ruleGroup struct {
	Name     string        `yaml:"name"`
	Interval string        `yaml:"interval,omitempty"`
	Rules    []writtenRule `yaml:"rules"`
}

type writtenRule struct {
	Record        string            `yaml:"record,omitempty"`
	Alert         string            `yaml:"alert,omitempty"`
	Expr          string            `yaml:"expr"`
	For           string            `yaml:"for,omitempty"`
	KeepFiringFor string            `yaml:"keep_firing_for,omitempty"`
	Labels        map[string]string `yaml:"labels"`
	Annotations   map[string]string `yaml:"annotations,omitempty"`
}

type prometheusRule struct {
	APIVersion string           `yaml:"apiVersion"`
	Kind       string           `yaml:"kind"`
	Metadata   resourceMetadata `yaml:"metadata"`
	Spec       ruleFile         `yaml:"spec"`
}

type resourceMetadata struct {
	Name      string            `yaml:"name"`
	Namespace string            `yaml:"namespace,omitempty"`
	Labels    map[string]string `yaml:"labels,omitempty"`
}

// Rules returns Weir's alerts, and those of [WithRules] and [WithObjectives], as a Prometheus
// rule file in YAML. They work on scraped and on pushed series, and on classic and native
// histograms. Each objective also has two recording rules, which its alerts add up.
func Rules(opts ...Option) ([]byte, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	return c.ruleFile()
}

func (c *config) ruleFile() (_ []byte, err error) {
	if t := c.thresholds; t.ForgetAfter <= t.SilentFor {
		return nil, fmt.Errorf("health: WithThresholds: ForgetAfter is %v, and must be longer than SilentFor, %v", t.ForgetAfter, t.SilentFor)
	}
	alerts, objectives := ruleGroup{Name: "weir"}, ruleGroup{Name: "weir-objectives", Interval: query.Duration(c.writer().RecordInterval())}
	for _, o := range c.objectives {
		objectives.Rules = append(objectives.Rules, o.recordingRules(c)...)
	}
	for _, r := range rulesOf(c) {
		if r.origin == fromObjective {
			objectives.Rules = append(objectives.Rules, r.forPrometheus(c))
		} else {
			alerts.Rules = append(alerts.Rules, r.forPrometheus(c))
		}
	}
	file := ruleFile{slices.DeleteFunc([]ruleGroup{alerts, objectives}, func(g ruleGroup) bool { return g.Rules == nil })}

	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if c.resource == nil {
		err = encoder.Encode(file)
	} else {
		err = encoder.Encode(prometheusRule{"monitoring.coreos.com/v1", "PrometheusRule", *c.resource, file})
	}
	if err = errors.Join(err, encoder.Close()); err != nil {
		return nil, fmt.Errorf("health: writing the rules: %w", err)
	}
	return out.Bytes(), nil
}

// selectorLabel keeps apart the records of rule files that have the same objectives for different series.
const selectorLabel = "weir_selector"

// writer writes PromQL whose results have the labels, besides the keys of their query.
func (c *config) writer(labels ...string) query.Writer {
	return query.Writer{
		Names: c.names, Selector: c.selector, Labels: labels, Window: c.thresholds.Window, StaleAfter: c.thresholds.StaleAfter,
		Records: query.Selector{selectorLabel + "=" + strconv.Quote(strings.Join(c.selector, ","))},
	}
}

// jobLabels tell one job from another: production's must not be added to staging's.
// Where the metric has such an attribute of its own, that would divide the job.
func jobLabels(q query.Query) []string {
	return slices.DeleteFunc([]string{"job", "cluster", "namespace"}, func(label string) bool {
		return slices.Contains(q.Keys(), attribute.Key(label)) || slices.ContainsFunc(q.Reads(), func(read query.Query) bool {
			return slices.ContainsFunc(read.Metric.Attributes, func(a semconv.Attribute) bool { return label != "job" && string(a.Key) == label })
		})
	})
}

func (o objective) recordingRules(c *config) (rules []writtenRule) {
	share := o.badShare(burnWindow)
	for _, count := range share.Args {
		r := writtenRule{Labels: map[string]string{query.ObjectiveLabel: o.Name}}
		if r.Record, r.Expr = c.writer(jobLabels(share)...).Record(count); c.selector != nil {
			r.Labels[selectorLabel] = strings.Join(c.selector, ",")
		}
		rules = append(rules, r)
	}
	return rules
}

func (r rule) forPrometheus(c *config) writtenRule {
	labels, whose := []string{"job", "instance"}, " Job {{ $labels.job }}, instance {{ $labels.instance }}."
	switch r.origin {
	case fromWeir:
		// Alerts are often routed by these. On a user's metric they could be attributes, which would divide the sum.
		labels = append(labels, "cluster", "namespace")
	case fromObjective:
		labels, whose = jobLabels(r.when), " Job {{ $labels.job }}."
	case fromRule:
	}
	out := writtenRule{
		Alert: r.name, Expr: c.writer(labels...).PromQL(r.when), Labels: map[string]string{"severity": string(r.severity)},
		Annotations: map[string]string{
			"summary": asTemplate(r.summary), "description": r.description, "action": asTemplate(r.action), "runbook_url": r.runbook(c.runbookURL),
		},
	}
	if r.when.Op != query.OpSilent {
		out.Annotations["description"] = r.template(c.names) + whose
	}
	maps.DeleteFunc(out.Annotations, func(_, text string) bool { return text == "" })
	for name, value := range r.labels {
		out.Labels[name] = asTemplate(value)
	}
	if r.wait > 0 {
		out.For = query.Duration(r.wait)
	}
	if r.linger > 0 {
		out.KeepFiringFor = query.Duration(r.linger)
	}
	return out
}

// template is the description for Prometheus.
func (r rule) template(names query.Names) string {
	templates := func(keys []attribute.Key) (all []string) {
		for _, key := range keys {
			all = append(all, names.LabelInTemplate(key))
		}
		return all
	}
	name, value, precision := r.forValues(templates(r.when.Keys()), asTemplate), r.unit.template(), ""
	if r.kind != 0 {
		name = quoted(strings.Join(templates(r.kind.nameKeys()), "/"))
	}
	if r.when.First().Args[0].Op == query.OpQuantile {
		const isInfinite = "{{ if gt $value 1e308 }}"
		value = isInfinite + "past the last bound{{ else }}about " + value + "{{ end }}"
		precision = isInfinite + " " + boundsTooSmall + "{{ end }}"
	}
	return r.describe(name, value, "at least "+span(r.least), asTemplate) + precision
}

// asTemplate returns the template that prints the text, whatever follows it.
func asTemplate(text string) string {
	if strings.Contains(text, "{") {
		return fmt.Sprintf("{{ %q }}", text)
	}
	return text
}

// Kubernetes's forms of names.
const (
	dnsLabel  = `[a-z0-9]([-a-z0-9]*[a-z0-9])?`
	dnsName   = dnsLabel + `(\.` + dnsLabel + `)*`
	labelWord = `[a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?`
)

func (m *resourceMetadata) validate() error {
	var errs []error
	check := func(what, text, pattern string, length int, form string) {
		if len(text) > length || !regexp.MustCompile("^"+pattern+"$").MatchString(text) {
			errs = append(errs, fmt.Errorf("Kubernetes refuses the %s %q: use %s, with a letter or digit at each end", what, text, form)) //nolint:staticcheck // a proper name
		}
	}
	check("name", m.Name, dnsName, 253, "1 to 253 lower-case letters, digits, - and .")
	check("namespace", m.Namespace, "("+dnsLabel+")?", 63, "up to 63 lower-case letters, digits and -")
	for _, key := range slices.Sorted(maps.Keys(m.Labels)) {
		check("label", key, "("+dnsName+"/)?"+labelWord, 253+1+63, "an optional domain/ and 1 to 63 letters, digits, -, _ and .")
		check("label value", m.Labels[key], "("+labelWord+")?", 63, "up to 63 letters, digits, -, _ and .")
	}
	return errors.Join(errs...)
}
