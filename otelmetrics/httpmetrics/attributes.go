package httpmetrics

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/internal/integration"
)

// knownMethods are the methods that are recorded by name.
type knownMethods []string

var (
	standardMethods = knownMethods{
		http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete, http.MethodPatch,
		http.MethodHead, http.MethodOptions, http.MethodConnect, http.MethodTrace, "QUERY",
	}
	methodReports report.Throttle
)

func readKnownMethods() knownMethods {
	const variable = "OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS"
	list := env.Clean(os.Getenv(variable))
	if list != strings.ToUpper(list) {
		methodReports.Report(variable, fmt.Errorf("httpmetrics: %s has lower-case letters, and methods are case-sensitive: get does not match GET", variable))
	}
	if methods := strings.FieldsFunc(list, func(c rune) bool { return strings.ContainsRune(", \t\r\n\"'", c) }); len(methods) > 0 {
		return methods
	}
	return standardMethods
}

func (known knownMethods) of(r *http.Request) string {
	method := r.Method
	if method == "" { // as package http reads it
		method = http.MethodGet
	}
	if slices.Contains(known, method) {
		return method
	}
	return integration.Other
}

func schemeOf(r *http.Request) string {
	if r.TLS != nil {
		return "https"
	}
	return "http"
}

// protocolVersion returns one of a fixed set of versions. A server accepts
// "HTTP/1.7" and serves it as 1.1, so the text that the client sent will not do.
func protocolVersion(major, minor int) string {
	switch {
	case major == 1 && minor == 0:
		return "1.0"
	case major == 1:
		return "1.1"
	case major == 2:
		return "2.0"
	case major == 3:
		return "3.0"
	}
	return ""
}

// statusTexts saves the allocation that formatting a status would cost each request.
var statusTexts = func() (texts [600]string) {
	for status := 1; status < len(texts); status++ {
		texts[status] = strconv.Itoa(status)
	}
	return texts
}()

// statusText returns "" for 0, which stands for no response.
func statusText(status int) string {
	if status >= 0 && status < len(statusTexts) {
		return statusTexts[status]
	}
	return strconv.Itoa(status)
}

// patternPath returns the path of a ServeMux pattern, which may start with a method and a host.
func patternPath(r *http.Request) string {
	if i := strings.IndexByte(r.Pattern, '/'); i >= 0 {
		return r.Pattern[i:]
	}
	return ""
}

// isRedirectedConnect reports whether a ServeMux redirected a CONNECT to its path
// plus a slash. It then sets Pattern to that path, which the client chose.
func isRedirectedConnect(r *http.Request) bool {
	return r.Method == http.MethodConnect && r.URL != nil &&
		strings.HasSuffix(r.Pattern, "/") && !strings.HasSuffix(r.URL.EscapedPath(), "/") &&
		path.Clean(r.Pattern) == path.Clean("/"+r.URL.Path)
}

// targetOf returns the scheme and the host that an outgoing request is for.
func targetOf(r *http.Request) (target url.URL) {
	if r.URL != nil {
		target.Scheme, target.Host = r.URL.Scheme, r.URL.Host
	}
	// The conventions prefer the Host header. But a request that has a RequestURI
	// is being forwarded by a proxy, and the proxy's own client chose that header.
	if r.Host != "" && r.RequestURI == "" {
		target.Host = r.Host
	}
	return target
}

func hostAndPort(target *url.URL) (host, port string) {
	host, port = target.Hostname(), target.Port()
	switch {
	case port != "":
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			port = ""
		}
	case target.Scheme == "http":
		port = "80"
	case target.Scheme == "https":
		port = "443"
	}
	return host, port
}
