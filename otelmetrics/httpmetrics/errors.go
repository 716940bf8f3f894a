package httpmetrics

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weir/weir/otelmetrics/internal/integration"
)

// The values of error.type that are no status. Alerts and dashboards are written against them.
const (
	errorPanic    = "panic"
	errorTimeout  = "timeout"
	errorCanceled = "canceled"
	errorRefused  = "connection_refused"
	errorDNS      = "dns_error"
	errorTLS      = "tls_error"
	errorDropped  = "connection_dropped"
)

// errorTypeOf names the cause of a transport's error.
func errorTypeOf(ctx context.Context, err error) string {
	// The context comes first, because its end shows as many different errors.
	// Client.Timeout may even cancel the request before the context has noticed its deadline.
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return errorTimeout
	}
	_, isDNS := errors.AsType[*net.DNSError](err)
	netErr, isNet := errors.AsType[net.Error](err)
	switch {
	case isDNS && ctx.Err() == nil:
		return errorDNS
	case isNet && netErr.Timeout(), errors.Is(err, context.DeadlineExceeded):
		return errorTimeout
	case ctx.Err() != nil, errors.Is(err, context.Canceled):
		return errorCanceled
	case errors.Is(err, syscall.ECONNREFUSED):
		return errorRefused
	case mentions(err, "tls: ", "x509: "):
		return errorTLS
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, net.ErrClosed),
		errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE),
		mentions(err, "stream error: ", "GOAWAY", "connection lost", "server closed idle connection"):
		return errorDropped
	}
	return integration.Other
}

// mentions is for the errors of TLS and HTTP/2, most of which have no exported type.
func mentions(err error, phrases ...string) bool {
	text := err.Error()
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
