package exposition

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
)

const scopePrefix = "otel_scope_"

// namer gives the names that go on the wire: translated by the strategy, and
// then escaped as the scraper asked.
type namer struct {
	metrics  otlptranslator.MetricNamer
	labels   otlptranslator.LabelNamer
	escaping model.EscapingScheme
	// withoutColons replaces the colons of label names even if nothing is escaped.
	withoutColons bool
	// found is told of each change that goes beyond the translation and the escaping.
	found *problems
}

var translatorTypes = map[Kind]otlptranslator.MetricType{
	Histogram:     otlptranslator.MetricTypeHistogram,
	Counter:       otlptranslator.MetricTypeMonotonicCounter,
	UpDownCounter: otlptranslator.MetricTypeNonMonotonicCounter,
	Gauge:         otlptranslator.MetricTypeGauge,
}

func (n *namer) metricName(m *Metric) (string, error) {
	name, err := n.metrics.Build(otlptranslator.Metric{Name: m.Name, Unit: m.Unit, Type: translatorTypes[m.Kind]})
	if err == nil && name == "" {
		err = errors.New("it has no name")
	}
	return n.escape(name), err
}

func (n *namer) escape(name string) string {
	return n.withoutNUL(escapeName(name, n.escaping), "the name", name)
}

// withoutNUL is for names and exemplars. Prometheus's text parsers take a NUL only in a label value or a description.
func (n *namer) withoutNUL(text, kind, name string) string {
	if !strings.Contains(text, "\x00") {
		return text
	}
	n.found.add("NUL in "+kind, name, "a NUL in %s %q is replaced by U+FFFD", kind, name)
	return strings.ReplaceAll(text, "\x00", "\uFFFD")
}

// escapeName leaves a legacy name alone under every scheme, as expfmt does.
func escapeName(name string, escaping model.EscapingScheme) string {
	if model.LegacyValidation.IsValidMetricName(name) {
		return name
	}
	return model.EscapeName(name, escaping)
}

// labelName fails for a key that gives no name, or one that Prometheus reserves. In that case it still returns the name.
func (n *namer) labelName(prefix string, key attribute.Key) (string, error) {
	translated := string(key)
	if !n.labels.UTF8Allowed {
		var err error
		if translated, err = n.labels.Build(translated); err != nil {
			return "", err
		}
	}
	translated = prefix + translated
	name := n.escape(translated)
	// Escaping keeps colons, which only a metric's name may have.
	if (n.escaping != model.NoEscaping || n.withoutColons) && strings.Contains(name, ":") {
		name = strings.ReplaceAll(name, ":", "_")
		n.found.add("colon", translated, "label %q is renamed %s, because a colon needs quotes that the scrape cannot have", translated, name)
	}
	if strings.HasPrefix(translated, model.ReservedLabelPrefix) || name == model.MetricNameLabel {
		return name, fmt.Errorf("attribute %q gives the label name %q, which is reserved", key, name)
	}
	return name, nil
}

// labelsOf returns the labels of a set, sorted and joined, in the memory of room if they fit.
func (n *namer) labelsOf(room []label, prefix string, set *attribute.Set) ([]label, error) {
	labels := room[:0]
	for all := set.Iter(); all.Next(); {
		kv := all.Attribute()
		name, err := n.labelName(prefix, kv.Key)
		if err != nil {
			return nil, err
		}
		labels = append(labels, label{name, kv.Value.String()})
	}
	return joinLabels(labels), nil
}

// joinLabels sorts labels in place, and joins the values of one name, as the OpenTelemetry specification asks.
func joinLabels(labels []label) []label {
	sortLabels(labels)
	joined := labels[:0]
	for _, l := range labels {
		if last := len(joined) - 1; last >= 0 && joined[last].name == l.name {
			joined[last].value += ";" + l.value
		} else {
			joined = append(joined, l)
		}
	}
	return joined
}

// addLabels appends own to fixed, and sorts them. A name that stands twice would make the
// whole scrape unreadable, so one of own that is taken gains the prefix that Prometheus
// gives such labels. The buckets of a histogram take "le".
func (n *namer) addLabels(fixed, own []label, typ dto.MetricType) []label {
	hasBuckets := typ == dto.MetricType_HISTOGRAM || typ == dto.MetricType_GAUGE_HISTOGRAM
	all := append(fixed, own...) //nolint:gocritic // fixed is still needed at its old length.
	for i := len(fixed); i < len(all); i++ {
		if name := all[i].name; hasLabel(fixed, name) || hasBuckets && name == model.BucketLabel {
			for hasLabel(all, name) {
				name = model.ExportedLabelPrefix + name
			}
			n.found.add("taken", all[i].name, "label %q is renamed %s where the scope, the resource or a histogram's buckets have that name", all[i].name, name)
			all[i].name = name
		}
	}
	sortLabels(all)
	return all
}

// checkLabels refuses the one series that would stand in for Prometheus's own verdict on the scrape.
func (k familyKey) checkLabels(labels []label) error {
	if k.name == "up" && !slices.ContainsFunc(labels, func(l label) bool { return l.value != "" }) {
		return errors.New("up without a label is Prometheus's own series")
	}
	return nil
}

// openMetricsName is the name by which OpenMetrics declares a family: a counter's lacks the suffix of its samples.
func (k familyKey) openMetricsName() (_ string, cut bool) {
	if base, ok := strings.CutSuffix(k.name, "_total"); ok && base != "" && k.typ == dto.MetricType_COUNTER {
		return base, true
	}
	return k.name, false
}

// scopeLabels leaves out a scope's attributes that are named like its own fields.
func (n *namer) scopeLabels(scope *instrumentation.Scope) ([]label, error) {
	fields := []label{
		{scopePrefix + "name", scope.Name},
		{scopePrefix + "schema_url", scope.SchemaURL},
		{scopePrefix + "version", scope.Version},
	}
	labels, err := n.labelsOf(nil, scopePrefix, &scope.Attributes)
	labels = append(slices.DeleteFunc(labels, func(l label) bool { return hasLabel(fields, l.name) }), fields...)
	sortLabels(labels)
	return labels, err
}
