package exposition

import (
	"errors"
	"fmt"
	"slices"
	"strings"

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
	return escapeName(name, n.escaping), err
}

// escapeName leaves a legacy name alone under every scheme, as expfmt does.
func escapeName(name string, escaping model.EscapingScheme) string {
	if model.LegacyValidation.IsValidMetricName(name) {
		return name
	}
	return model.EscapeName(name, escaping)
}

func isReserved(labelName string) bool {
	return strings.HasPrefix(labelName, model.ReservedLabelPrefix)
}

// labelName fails for a key that gives no name, or one that Prometheus reserves.
func (n *namer) labelName(prefix string, key attribute.Key) (string, error) {
	translated := string(key)
	if !n.labels.UTF8Allowed {
		var err error
		if translated, err = n.labels.Build(translated); err != nil {
			return "", err
		}
	}
	translated = prefix + translated
	name := translated
	if n.escaping != model.NoEscaping {
		// Escaping keeps colons, which only a metric's name may have.
		name = strings.ReplaceAll(escapeName(name, n.escaping), ":", "_")
	}
	if isReserved(translated) || name == model.MetricNameLabel {
		return "", fmt.Errorf("attribute %q gives the label name %q, which is reserved", key, name)
	}
	return name, nil
}

// labelsOf returns the labels of a set, sorted by name, in the memory of room if they fit. The
// values of keys that give the same name are joined, as the OpenTelemetry specification asks.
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
	sortLabels(labels)
	joined := labels[:0]
	for _, l := range labels {
		if last := len(joined) - 1; last >= 0 && joined[last].name == l.name {
			joined[last].value += ";" + l.value
		} else {
			joined = append(joined, l)
		}
	}
	return joined, nil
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
