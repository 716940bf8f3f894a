package httpmetrics

import (
	"context"
	"net/http"
	"time"

	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/internal/integration"
	"github.com/weir/weir/semconv"
)

// ScopeName is the instrumentation scope of this package's metrics.
const ScopeName = "github.com/weir/weir/otelmetrics/httpmetrics"

// hostExpiry is how long a client's series stay without a request.
const hostExpiry = time.Hour

// metrics are those of one handler or one transport.
type metrics struct {
	duration                  *instrument.HistogramVec
	requestSize, responseSize *instrument.HistogramVec     // nil without WithBodySizes
	active                    *instrument.UpDownCounterVec // nil on a client
	names                     *integration.Names           // routes or hosts
	methods                   knownMethods
}

func newServerMetrics(c config) metrics {
	shared := integration.Open(ScopeName, semconv.HTTPServerRequestDuration, 0, c.Settings)
	m := metrics{duration: shared.Duration, names: shared.Names, methods: readKnownMethods()}
	m.active = shared.Scope.UpDownCounterVec(semconv.HTTPServerActiveRequests)
	if c.bodySizes {
		m.requestSize = shared.Scope.HistogramVec(semconv.HTTPServerRequestBodySize)
		m.responseSize = shared.Scope.HistogramVec(semconv.HTTPServerResponseBodySize)
	}
	return m
}

func newClientMetrics(c config) metrics {
	shared := integration.Open(ScopeName, semconv.HTTPClientRequestDuration, hostExpiry, c.Settings)
	m := metrics{duration: shared.Duration, names: shared.Names, methods: readKnownMethods()}
	if c.bodySizes {
		m.requestSize = shared.Scope.HistogramVec(semconv.HTTPClientRequestBodySize)
	}
	return m
}

// attributeValues are in the order of the definitions in package semconv.
type attributeValues [7]string

func (m *metrics) serverValues(r *http.Request, start time.Time, method, route string, status int, errorType string) attributeValues {
	if route != "" && !m.names.Admit(route, start) {
		route = integration.Other
	}
	return attributeValues{method, route, statusText(status), errorType, schemeOf(r), "http", protocolVersion(r.ProtoMajor, r.ProtoMinor)}
}

// clientValues takes the status and the protocol's version from the response, if there is one.
func (m *metrics) clientValues(r *http.Request, start time.Time, response *http.Response, errorType string) attributeValues {
	status, version := 0, ""
	if response != nil {
		status, version = response.StatusCode, protocolVersion(response.ProtoMajor, response.ProtoMinor)
	}
	host, port := integration.Other, ""
	if target := targetOf(r); m.names.Admit(target.Host, start) {
		host, port = hostAndPort(&target)
	}
	return attributeValues{m.methods.of(r), host, port, statusText(status), errorType, "http", version}
}

// startRequest counts a request as active, and returns the series that it is in.
func (m *metrics) startRequest(r *http.Request, method string) *instrument.UpDownCounter {
	active := m.active.With(method, schemeOf(r))
	active.Inc()
	return active
}

func (m *metrics) recordDuration(ctx context.Context, values *attributeValues, d time.Duration) {
	m.duration.With(values[:]...).RecordContext(ctx, d.Seconds())
}

func (m *metrics) recordRequestSize(ctx context.Context, values *attributeValues, bytes int64) {
	m.requestSize.With(values[:]...).RecordContext(ctx, float64(bytes))
}

func (m *metrics) recordResponseSize(ctx context.Context, values *attributeValues, bytes int64) {
	m.responseSize.With(values[:]...).RecordContext(ctx, float64(bytes))
}
