// Package httpmetrics measures the requests of HTTP servers and clients, by
// OpenTelemetry's stable conventions for HTTP.
//
//	server := &http.Server{Handler: httpmetrics.Handler(mux)}
//	client := &http.Client{Transport: httpmetrics.Transport(nil)}
//
// It records the metrics that contrib's otelhttp does, on the handles of package
// instrument, so a request costs a small part of what it does there. It starts
// no spans. If the request's context has a sampled span, the duration becomes
// an exemplar, so put [Handler] inside the middleware that traces.
//
// [Handler] finds the routes of a [net/http.ServeMux] by itself. For another router,
// see [SetRoute] and [WithRoute].
//
// A server's clients cannot make new series: neither the path nor the Host header is an
// attribute, and a method is _OTHER unless it is one of the nine of net/http or QUERY.
// The variable OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS, such as "GET,POST,PROPFIND",
// replaces that list. Methods are case-sensitive.
//
// The metrics are defined in package semconv, as
// [semconv.HTTPServerRequestDuration] and those beside it.
package httpmetrics
