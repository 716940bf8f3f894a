package query

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/common/model"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/semconv"
)

var metricTypes = map[semconv.Kind]otlptranslator.MetricType{
	semconv.KindCounter:       otlptranslator.MetricTypeMonotonicCounter,
	semconv.KindUpDownCounter: otlptranslator.MetricTypeNonMonotonicCounter,
	semconv.KindGauge:         otlptranslator.MetricTypeGauge,
	semconv.KindHistogram:     otlptranslator.MetricTypeHistogram,
}

var errNotUTF8 = errors.New("it is not valid UTF-8")

// The default comes first.
var strategies = []otlptranslator.TranslationStrategyOption{
	otlptranslator.UnderscoreEscapingWithSuffixes, otlptranslator.UnderscoreEscapingWithoutSuffixes,
	otlptranslator.NoUTF8EscapingWithSuffixes, otlptranslator.NoTranslation,
}

// Names says what Prometheus calls metrics and attributes. The zero value gives its default names.
type Names struct {
	namespace string
	strategy  otlptranslator.TranslationStrategyOption
}

// NewNames returns the names that OpenTelemetry's Prometheus exporter gives with these settings.
func NewNames(namespace string, strategy otlptranslator.TranslationStrategyOption) (Names, error) {
	if strategy != "" && !slices.Contains(strategies, strategy) {
		return Names{}, fmt.Errorf("the translation %q is none of %s", strategy, strategies)
	}
	n := Names{strategy: strategy}
	if namespace == "" {
		return n, nil
	}
	var err error
	if n.namespace, err = n.label(attribute.Key(namespace)); err != nil {
		return Names{}, fmt.Errorf("the namespace %q cannot start a metric's name: %w", namespace, err)
	}
	return n, nil
}

func (n Names) translation() otlptranslator.TranslationStrategyOption {
	return cmp.Or(n.strategy, strategies[0])
}

func (n Names) metric(m semconv.Metric) (string, error) {
	if !utf8.ValidString(m.Name + m.Unit) {
		return "", errNotUTF8
	}
	namer := otlptranslator.NewMetricNamer(n.namespace, n.translation())
	return namer.Build(otlptranslator.Metric{Name: m.Name, Unit: m.Unit, Type: metricTypes[m.Kind]})
}

func (n Names) label(key attribute.Key) (string, error) {
	if !utf8.ValidString(string(key)) {
		return "", errNotUTF8
	}
	return (&otlptranslator.LabelNamer{UTF8Allowed: !n.translation().ShouldEscape()}).Build(string(key))
}

// Metric returns the name of a metric of semconv, or of one in a query that [Query.Check] has accepted.
func (n Names) Metric(m semconv.Metric) string {
	name, _ := n.metric(m)
	return name
}

// Label returns the name of such a metric's attribute.
func (n Names) Label(key attribute.Key) string {
	label, _ := n.label(key)
	return label
}

var plainName = regexp.MustCompile(`^[a-zA-Z_]\w*$`)

// labelInQuery is Label, in quotes where PromQL would not read it as a name.
func (n Names) labelInQuery(key attribute.Key) string {
	label := n.Label(key)
	if !plainName.MatchString(label) {
		return strconv.Quote(label)
	}
	return label
}

func (n Names) labelsInQuery(keys []attribute.Key) (labels []string) {
	for _, key := range keys {
		labels = append(labels, n.labelInQuery(key))
	}
	return labels
}

// LabelInTemplate returns the action of an alert's template that prints the attribute's value.
func (n Names) LabelInTemplate(key attribute.Key) string {
	if label := n.Label(key); !plainName.MatchString(label) {
		return fmt.Sprintf("{{ index $labels %q }}", label)
	}
	return "{{ $labels." + n.Label(key) + " }}"
}

// mayBeKeyword matches PromQL's keywords, which are one word but for these few.
var mayBeKeyword = regexp.MustCompile(`(?i)^([a-z0-9]+|(group|fill)_(left|right)|count_values|limit_ratio|(min|max)_of)$`)

// vector writes the series of a name that meet the matchers.
func vector(name string, matchers []string) string {
	if !plainName.MatchString(name) || mayBeKeyword.MatchString(name) {
		name, matchers = "", append([]string{"__name__=" + strconv.Quote(name)}, matchers...)
	}
	if len(matchers) == 0 {
		return name
	}
	return name + "{" + strings.Join(matchers, ", ") + "}"
}

// Number writes x for PromQL.
func Number(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// Duration writes d as Prometheus does, to the millisecond.
func Duration(d time.Duration) string { return model.Duration(d).String() }
