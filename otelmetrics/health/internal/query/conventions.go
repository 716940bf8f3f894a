package query

import (
	"errors"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/semconv"
)

func isHTTP(m semconv.Metric) bool {
	return strings.HasPrefix(m.Name, "http.server.") || strings.HasPrefix(m.Name, "http.client.")
}

// failuresOf returns the filters of which a failure meets at least one. HTTP and gRPC go by the
// status too, since otelhttp and older versions of otelgrpc do not always set error.type.
func failuresOf(m semconv.Metric) ([]Filter, error) {
	// The second key is that of otelgrpc before v0.73.
	rpc := func(status func(attribute.Key) Matcher) []Filter {
		return []Filter{{status("rpc.status_code")}, {status("rpc.response.status_code")}}
	}
	switch {
	case isHTTP(m):
		// A client's 4xx has an error.type, and is no failure of the server that it calls.
		return []Filter{{like(semconv.HTTPResponseStatusCodeKey, "5..")}, {Not(like(semconv.ErrorTypeKey, "|canceled|4.."))}}, nil
	case m.Name == "rpc.server.call.duration":
		// OpenTelemetry's conventions put the other codes down to the caller.
		return rpc(func(key attribute.Key) Matcher {
			return OneOf(key, "UNKNOWN", "DEADLINE_EXCEEDED", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS")
		}), nil
	case m.Name == "rpc.client.call.duration":
		return rpc(func(key attribute.Key) Matcher { return Not(OneOf(key, "", "OK", "CANCELLED")) }), nil
	}
	var err error
	if _, defined := attributeOf(m, semconv.ErrorTypeKey); !defined && len(m.Attributes) > 0 {
		err = errors.New("it has no attribute error.type for Failures to go by: add that, or choose the failures with Rate and where")
	}
	return []Filter{{Not(OneOf(semconv.ErrorTypeKey, "", "canceled"))}}, err
}

// withoutUpgrades leaves out HTTP's status 101, unless a status is asked for. Its duration is that of a connection.
func withoutUpgrades(m semconv.Metric, where Filter) Filter {
	if !isHTTP(m) || slices.ContainsFunc(where, func(m Matcher) bool { return m.key == semconv.HTTPResponseStatusCodeKey }) {
		return where
	}
	upgrades := Not(OneOf(semconv.HTTPResponseStatusCodeKey, "101"))
	upgrades.implied = true
	return append(slices.Clip(where), upgrades)
}

func attributeOf(m semconv.Metric, key attribute.Key) (semconv.Attribute, bool) {
	for _, a := range slices.Concat(m.Attributes, m.Identity) {
		if a.Key == key {
			return a, true
		}
	}
	return semconv.Attribute{}, false
}

// addedUp returns the attributes that a query for each component does not keep.
func (q Query) addedUp() (keys []attribute.Key) {
	for _, a := range q.Metric.Attributes {
		// Each pool is a component, and for the alert on series so is each metric.
		if a.Key != semconv.DBClientConnectionPoolNameKey && a.Key != semconv.WeirMetricNameKey {
			keys = append(keys, a.Key)
		}
	}
	if _, defined := attributeOf(*q.Metric, semconv.WeirQueuePartitionKey); defined {
		keys = append(keys, semconv.WeirQueuePartitionKey)
	}
	return without(keys, q.by)
}

func without(keys, others []attribute.Key) []attribute.Key {
	return slices.DeleteFunc(slices.Clone(keys), func(key attribute.Key) bool { return slices.Contains(others, key) })
}
