package health

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

// Query computes a number from any metric, in the process and in Prometheus.
// Use it in a [Rule], in an [Objective] or with [WithChart].
//
// A query finds its metric by Name, in every scope, whichever library records
// it. Prometheus's name for the metric also depends on its Unit.
//
// The arguments called where choose the series. A key that is repeated may have
// any of its values. Values are compared as text, as in Prometheus: the number 500
// equals "500", and "" matches a series without the attribute. If the definition
// lists an attribute's Values, any other is an error. The chosen series are added
// up, unless [Query.By] divides them.
type Query struct{ query query.Query }

// Value is the current value of a gauge or an up-down counter.
func Value(m semconv.Metric, where ...attribute.KeyValue) Query {
	matchers, err := matchersOf(where)
	return Query{query.Value(m, matchers...).Refused(err)}
}

// Rate is how much a counter rises in a second, or how many measurements a histogram
// gets. It is the mean over the window, or over as much of it as the monitor has seen.
func Rate(m semconv.Metric, where ...attribute.KeyValue) Query {
	matchers, err := matchersOf(where)
	return Query{query.Rate(m, matchers...).Refused(err)}
}

// Failures is the [Rate] of the series that have an error.type other than "canceled".
//
// For OpenTelemetry's HTTP and gRPC metrics it is what the status page counts, also on
// the data of otelhttp and otelgrpc. A 5xx status is a failure, and a 4xx is not. A gRPC
// server fails with UNKNOWN, DEADLINE_EXCEEDED, UNIMPLEMENTED, INTERNAL, UNAVAILABLE
// or DATA_LOSS, and a client with any status but OK and CANCELLED.
func Failures(m semconv.Metric, where ...attribute.KeyValue) Query {
	matchers, err := matchersOf(where)
	return Query{query.Failures(m, matchers...).Refused(err)}
}

// Above is the [Rate] of a histogram's measurements that are over x. It is exact, so
// x must be one of the definition's Buckets, or of the default ones for its unit.
// HTTP upgrades (status 101) are left out, since they last as long as their connection.
func Above(x float64, m semconv.Metric, where ...attribute.KeyValue) Query {
	matchers, err := matchersOf(where)
	return Query{query.Above(x, m, matchers...).Refused(err)}
}

// Quantile estimates a quantile of a histogram's measurements in the window: q is 0.99
// for the p99. The buckets tell only between which two bounds it lies, so prefer [Above]
// for a threshold. Past the last bound it is over any threshold, and without
// measurements it has no value. Like Above, it leaves out HTTP upgrades.
func Quantile(q float64, m semconv.Metric, where ...attribute.KeyValue) Query {
	matchers, err := matchersOf(where)
	return Query{query.Quantile(q, m, matchers...).Refused(err)}
}

// Ratio is part ÷ whole, such as the share of requests that fail. A part that is
// absent counts as 0, 0 ÷ 0 has no value, and any other part ÷ 0 is infinite. If the part
// is divided by more keys than the whole, each of its results is a share of the whole
// that it belongs to. Nested ratios may read up to 8 metrics.
func Ratio(part, whole Query) Query { return Query{query.Ratio(part.query, whole.query)} }

// By returns a query with one result, and so one alert, for each combination of
// the attributes' values. On a ratio it divides both the part and the whole.
func (q Query) By(keys ...attribute.Key) Query { return Query{q.query.By(keys...)} }

// Within returns a query whose rates and quantiles look back over window, of up to
// 3 days, in place of [Thresholds.Window]. A long window takes no more memory, about 1 KB for
// each result of a rate, since the monitor knows its start only to a thirtieth of its length.
func (q Query) Within(window time.Duration) Query {
	var err error
	switch {
	case window < time.Millisecond || window > query.MaxWindow:
		err = fmt.Errorf("the window of Within is %v, and must be from 1ms to 3 days, such as 30*time.Minute", window)
	case q.query.Op == query.OpValue:
		err = errors.New("a Value has no window for Within to set: to wait before an alert fires, set the rule's For")
	}
	return Query{q.query.Within(window).Refused(err)}
}

var scalarTypes = []attribute.Type{attribute.STRING, attribute.INT64, attribute.FLOAT64, attribute.BOOL}

func matchersOf(where []attribute.KeyValue) (matchers []query.Matcher, err error) {
	var keys []attribute.Key
	values := map[attribute.Key][]string{}
	for _, kv := range where {
		if !slices.Contains(scalarTypes, kv.Value.Type()) {
			err = fmt.Errorf("the value of %q must be a string, a number or a boolean", kv.Key)
		}
		if values[kv.Key] == nil {
			keys = append(keys, kv.Key)
		}
		values[kv.Key] = append(values[kv.Key], kv.Value.String())
	}
	for _, key := range keys {
		matchers = append(matchers, query.OneOf(key, values[key]...))
	}
	return matchers, err
}

// Condition is a query and a threshold. Where the query has no value, it does not hold.
type Condition struct{ query query.Query }

// Over holds where the query is greater than x, which is in the metric's unit. A ratio of 5% is 0.05.
func (q Query) Over(x float64) Condition { return Condition{q.query.Over(x)} }

// Under holds where the query is less than x. A rate that has only just begun is not
// taken to be low: the monitor waits until it can tell, and Prometheus for one window.
func (q Query) Under(x float64) Condition { return Condition{q.query.Under(x)} }

// And holds where both conditions do, with the value of c. If other is divided by fewer
// keys than c, each result of c goes by the one of other that it belongs to.
func (c Condition) And(other Condition) Condition { return Condition{c.query.And(other.query)} }
