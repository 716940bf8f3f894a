package query

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/health/internal/history"
	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// metricName allows OpenTelemetry's names, and those of client_golang's metrics.
var metricName = regexp.MustCompile(`^[a-zA-Z_:][\w./:-]*$`)

// Check returns why a user's query cannot be right, in the process or in Prometheus.
func (q Query) Check() error {
	switch {
	case q.Op == 0:
		return errors.New("the query is empty: make it with Value, Rate, Failures, Above, Quantile or Ratio")
	case q.Op < OpRatio:
		if err := errors.Join(q.err, q.checkMetric(), q.checkAttributes(), q.checkValues()); err != nil {
			return fmt.Errorf("metric %q: %w", q.Metric.Name, err)
		}
		return nil
	case q.err != nil:
		return q.err
	case math.IsNaN(q.X) || math.IsInf(q.X, 0):
		return fmt.Errorf("the threshold is %v, and must be a finite number", q.X)
	}
	for _, arg := range q.Args {
		if err := arg.Check(); err != nil {
			return err
		}
		if more := without(arg.Keys(), q.Keys()); len(more) > 0 {
			if q.Op == OpRatio {
				return fmt.Errorf("the ratio's whole is divided by %q, and its part is not: call By on the ratio", more[0])
			}
			return fmt.Errorf("a condition after And is divided by %q, and the first is not: divide that too, or put it last", more[0])
		}
	}
	return nil
}

func (q Query) checkMetric() error {
	m := *q.Metric
	if _, err := (Names{}).metric(m); err != nil || !metricName.MatchString(m.Name) {
		return errors.New("the name must be letters, digits and _ . - / :, with no digit first")
	}
	function := map[Op]string{OpValue: "Value", OpRate: "Rate", OpQuantile: "Quantile"}[q.Op]
	if q.Measure == history.Above {
		function = "Above"
	} else if q.failed != nil {
		function = "Failures"
	}
	switch {
	case m.Kind != 0 && !slices.Contains(q.takes(), m.Kind):
		return fmt.Errorf("its Kind is %v, and %s takes %s", m.Kind, function, either(q.takes()))
	case q.Op == OpQuantile && !(q.X > 0 && q.X <= 1):
		return fmt.Errorf("the quantile is %v, and must be over 0 and at most 1 (0.99 is the p99)", q.X)
	case q.Measure == history.Above:
		return checkBound(q.X, m)
	}
	return nil
}

func either(kinds []semconv.Kind) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(kinds), "[]"), " ", " or ")
}

func checkBound(x float64, m semconv.Metric) error {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return fmt.Errorf("the bound of Above is %v, and must be a finite number", x)
	}
	bounds := slices.DeleteFunc(slices.Sorted(slices.Values(m.Buckets)), func(b float64) bool { return math.IsInf(b, 0) })
	if len(bounds) == 0 {
		bounds = cells.DefaultBounds(m.Name, m.Unit)
	}
	i, found := slices.BinarySearch(bounds, x)
	if found {
		return nil
	}
	var nearest []string
	first := max(min(i-1, len(bounds)-2), 0)
	for _, bound := range bounds[first:min(first+2, len(bounds))] {
		nearest = append(nearest, Number(bound))
	}
	how := "add it to the definition's Buckets"
	if helper, _, _ := strings.Cut(m.Name, "."); isHTTP(m) || helper == "rpc" {
		helper = strings.Replace(helper, "rpc", "grpc", 1)
		how = "add it with " + helper + "metrics.WithBuckets, and pass a copy of the definition that has those Buckets"
	}
	return fmt.Errorf("%s is not one of its bounds, so Above cannot count exactly: use %s, or %s", Number(x), strings.Join(nearest, " or "), how)
}

// checkValues finds a typing error, which would otherwise look like a healthy 0.
func (q Query) checkValues() error {
	for _, m := range q.where {
		a, _ := attributeOf(*q.Metric, m.key)
		for _, value := range m.values {
			if len(a.Values) > 0 && !slices.Contains(a.Values, value) && value != "" && value != "_OTHER" {
				return fmt.Errorf("%q is not a value of %q, whose definition lists %q", value, m.key, a.Values)
			}
		}
	}
	return nil
}

func (q Query) checkAttributes() error {
	keys := slices.Clone(q.by)
	for _, m := range q.where {
		if keys = append(keys, m.key); !utf8.ValidString(m.text) {
			return fmt.Errorf("the value of %q: %w", m.key, errNotUTF8)
		}
	}
	byLabel := map[string]attribute.Key{}
	for _, key := range keys {
		label, err := (Names{}).label(key)
		switch {
		case err != nil:
			return fmt.Errorf("the attribute %q cannot be a label in Prometheus: %w", key, err)
		case label == "job", label == "instance", label == "le" && slices.Contains(q.kinds(), semconv.KindHistogram), strings.HasPrefix(string(key), "__"):
			return fmt.Errorf("the attribute %q has the name of one of Prometheus's own labels", key)
		case slices.Contains(q.by, key) && slices.Contains([]string{"inf", "nan", "without"}, strings.ToLower(label)):
			return fmt.Errorf("PromQL cannot group by %q, which is one of its keywords", key)
		case byLabel[label] != "" && byLabel[label] != key:
			return fmt.Errorf("the attributes %q and %q are one label in Prometheus", byLabel[label], key)
		}
		byLabel[label] = key
	}
	return nil
}

// Includes reports whether the rate q counts all that the rate other does, by their definitions alone.
func (q Query) Includes(other Query) bool {
	if q.Metric.Name != other.Metric.Name || len(q.where.asked()) > 0 && q.where.String() != other.where.String() {
		return false
	}
	return q.failed == nil && q.Measure == history.Plain || q.series() == other.series()
}
