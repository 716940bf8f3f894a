package semconv

import "go.opentelemetry.io/otel/attribute"

// Attributes of HTTP requests.
const (
	HTTPRequestMethodKey      attribute.Key = "http.request.method"
	HTTPResponseStatusCodeKey attribute.Key = "http.response.status_code"
	HTTPRouteKey              attribute.Key = "http.route"
)

var (
	httpMethod = Attribute{
		Key:         HTTPRequestMethodKey,
		Description: "The method: a standard one, or _OTHER.",
	}
	httpStatusCode = Attribute{
		Key: HTTPResponseStatusCodeKey, Type: attribute.INT64,
		Description: "The status of the response, as a number. It is absent if there was no response.",
	}
	httpScheme          = Attribute{Key: "url.scheme", Description: "Whether the connection has TLS.", Values: []string{"http", "https"}}
	httpProtocolName    = Attribute{Key: "network.protocol.name", Description: "The protocol, which is http."}
	httpProtocolVersion = Attribute{
		Key:         "network.protocol.version",
		Description: "The version of HTTP, such as 1.1 or 2.0. On a client it is absent if there was no response.",
	}

	httpServerAttributes = []Attribute{
		httpMethod,
		{Key: HTTPRouteKey, Description: "The route that matched, such as /orders/{id}, or _OTHER past 1,000 routes. It is absent if none did."},
		httpStatusCode,
		{Key: ErrorTypeKey, Description: "The status if it is 500 or more, panic, timeout, or canceled if the client left before it had an answer."},
		httpScheme,
		httpProtocolName,
		httpProtocolVersion,
	}
	httpClientAttributes = []Attribute{
		httpMethod,
		{Key: ServerAddressKey, Description: "The host that the request is for, or _OTHER past 1,000 servers."},
		{Key: "server.port", Type: attribute.INT64, Description: "The port that the request is for, as a number."},
		httpStatusCode,
		{
			Key: ErrorTypeKey,
			Description: "The status if it is 400 or more, timeout, canceled, connection_refused, dns_error, tls_error, " +
				"connection_dropped, panic or _OTHER.",
		},
		httpProtocolName,
		httpProtocolVersion,
	}

	// The conventions advise these bounds.
	httpDurationBuckets = []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10}
)

// Metrics of HTTP servers and clients, as OpenTelemetry's conventions define
// them. Package httpmetrics records them, and so does contrib's otelhttp.
var (
	HTTPServerRequestDuration = Metric{
		Name: "http.server.request.duration", Kind: KindHistogram, Unit: "s", Buckets: httpDurationBuckets,
		Description: "Duration of HTTP server requests.", Attributes: httpServerAttributes,
	}
	HTTPServerActiveRequests = Metric{
		Name: "http.server.active_requests", Kind: KindUpDownCounter, Unit: "{request}",
		Description: "Number of active HTTP server requests.", Attributes: []Attribute{httpMethod, httpScheme},
	}
	HTTPServerRequestBodySize = Metric{
		Name: "http.server.request.body.size", Kind: KindHistogram, Unit: "By",
		Description: "Size of HTTP server request bodies.", Attributes: httpServerAttributes,
	}
	HTTPServerResponseBodySize = Metric{
		Name: "http.server.response.body.size", Kind: KindHistogram, Unit: "By",
		Description: "Size of HTTP server response bodies.", Attributes: httpServerAttributes,
	}
	HTTPClientRequestDuration = Metric{
		Name: "http.client.request.duration", Kind: KindHistogram, Unit: "s", Buckets: httpDurationBuckets,
		Description: "Duration of HTTP client requests.", Attributes: httpClientAttributes,
	}
	HTTPClientRequestBodySize = Metric{
		Name: "http.client.request.body.size", Kind: KindHistogram, Unit: "By",
		Description: "Size of HTTP client request bodies.", Attributes: httpClientAttributes,
	}
)

var httpMetrics = []Metric{
	HTTPServerRequestDuration, HTTPServerActiveRequests, HTTPServerRequestBodySize, HTTPServerResponseBodySize,
	HTTPClientRequestDuration, HTTPClientRequestBodySize,
}
