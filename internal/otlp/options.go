package otlp

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/env"
)

// Options are settings made in code. Each one that is set wins over its variable.
type Options struct {
	Env      env.Source
	Endpoint env.Setting
	Protocol env.Setting
	Headers  map[string]string // added to those of the variable
	TLS      *tls.Config

	HeadersFunc HeadersFunc // its headers win over the others
	Limit       Size        // a zero field is not set
	Temporality sdkmetric.TemporalitySelector
}

// Option is the one implementation of a WithOTLP… option. The provider, the spool,
// the queue and the processor each wrap it in an option type of their own.
type Option func(*Options) error

func set(change func(*Options), invalid error) Option {
	return func(o *Options) error {
		change(o)
		return invalid
	}
}

// Protocol is WithOTLPProtocol.
func Protocol(protocol string) Option {
	return set(func(o *Options) { o.Protocol = env.Option("WithOTLPProtocol", protocol) }, nil)
}

// Headers is WithOTLPHeaders.
func Headers(headers map[string]string) Option {
	headers = maps.Clone(headers)
	return set(func(o *Options) {
		if o.Headers == nil {
			o.Headers = map[string]string{}
		}
		maps.Copy(o.Headers, headers)
	}, nil)
}

// HeadersFrom is WithOTLPHeadersFunc.
func HeadersFrom(f HeadersFunc) Option {
	var invalid error
	if f == nil {
		invalid = errors.New("WithOTLPHeadersFunc: the function is nil")
	}
	return set(func(o *Options) { o.HeadersFunc = f }, invalid)
}

// TLS is WithOTLPTLS.
func TLS(config *tls.Config) Option { return set(func(o *Options) { o.TLS = config }, nil) }

// MinRequestBytes is the lowest limit that can be set. Less would leave no room for points.
const MinRequestBytes = 4 << 10

// RequestBytes is WithOTLPMaxRequestBytes.
func RequestBytes(n int) Option {
	var invalid error
	if n < MinRequestBytes {
		invalid = fmt.Errorf("WithOTLPMaxRequestBytes(%d): the size must be at least %d", n, MinRequestBytes)
	}
	return set(func(o *Options) { o.Limit.Bytes = n }, invalid)
}

// RequestPoints is WithOTLPMaxRequestPoints.
func RequestPoints(n int) Option {
	var invalid error
	if n < 1 {
		invalid = fmt.Errorf("WithOTLPMaxRequestPoints(%d): the number must be at least 1", n)
	}
	return set(func(o *Options) { o.Limit.Points = n }, invalid)
}

// Temporality is WithOTLPTemporality.
func Temporality(selector sdkmetric.TemporalitySelector) Option {
	return set(func(o *Options) { o.Temporality = selector }, nil)
}
