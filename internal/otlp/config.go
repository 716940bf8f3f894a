package otlp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/internal/report"
)

// Config says where and how to send. Print it only with String: it holds secrets.
type Config struct {
	HTTP        bool
	Address     string      // host:port
	Socket      string      // the path of a Unix socket to connect to instead, or ""
	Path, Query string      // escaped, for HTTP
	TLS         *tls.Config // nil for plain text
	Headers     map[string]string
	Gzip        bool
	Timeout     time.Duration // of one request; 0 is none
	Limit       Size

	password    string
	headersFunc HeadersFunc
	authorities env.Setting // the file that TLS.RootCAs came from, if any
}

// String returns the endpoint without its secrets.
func (c Config) String() string {
	if c.Socket != "" {
		return "unix://" + c.Socket
	}
	return c.url()
}

// Protocol names the protocol as OTEL_EXPORTER_OTLP_PROTOCOL does.
func (c Config) Protocol() string {
	if c.HTTP {
		return "http/protobuf"
	}
	return "grpc"
}

func (c Config) url() string {
	if c.TLS == nil {
		return "http://" + c.authority() + c.Path
	}
	return "https://" + c.authority() + c.Path
}

// authority escapes the % before an IPv6 zone.
func (c Config) authority() string { return strings.Replace(c.Address, "%", "%25", 1) }

const (
	generalPrefix = "OTEL_EXPORTER_OTLP_"
	metricsPrefix = generalPrefix + "METRICS_"
)

// Variable returns the OTLP variable for metrics, or else the one for all signals.
func Variable(source env.Source, suffix string) env.Setting {
	return source.First(metricsPrefix+suffix, generalPrefix+suffix)
}

// Load resolves the options and the environment. With no endpoint it is localhost.
func Load(o Options) (Config, error) {
	setting := cmp.Or(o.Endpoint, Variable(o.Env, "ENDPOINT"), env.Setting{Name: "the default", Value: "localhost"})
	setting.Value = env.Clean(setting.Value)
	e, err := parseEndpoint(setting)
	if err != nil {
		return Config{}, err
	}
	c := Config{Socket: e.socket, headersFunc: o.HeadersFunc}
	if c.HTTP, err = overHTTP(o, e, setting.Name); err != nil {
		return Config{}, err
	}
	if c.Address = e.address(c.HTTP); c.HTTP {
		c.Path, c.Query = e.requestPath(setting.Name == metricsPrefix+"ENDPOINT"), e.query
	}
	c.password, _ = e.user.Password()

	var tlsErr, headersErr, timeoutErr, limitErr error
	if c.TLS, tlsErr = security(o, e, setting.Name); o.TLS == nil {
		c.authorities = Variable(o.Env, "CERTIFICATE")
	}
	c.Limit, limitErr = o.RequestLimit()
	c.Headers, headersErr = fixedHeaders(o, e, c.HTTP)
	c.Timeout, timeoutErr = Variable(o.Env, "TIMEOUT").Duration(10 * time.Second)
	compression, compressionErr := Variable(o.Env, "COMPRESSION").Choice("gzip", "none")
	c.Gzip = compression == "gzip"
	return c, errors.Join(tlsErr, headersErr, timeoutErr, limitErr, compressionErr)
}

func overHTTP(o Options, e endpoint, endpointName string) (bool, error) {
	setting := cmp.Or(o.Protocol, Variable(o.Env, "PROTOCOL"))
	setting.Value = env.Clean(setting.Value)
	protocol, err := setting.Choice("grpc", "http/protobuf", "http", "http/json")
	switch {
	case err != nil:
		return false, err
	case protocol == "":
		return e.wantsHTTP(), nil
	case protocol == "http/json":
		report.Handle(fmt.Errorf("%s is http/json, but metrics are sent as http/protobuf, which receivers take on the same port", setting.Name))
	case protocol == "grpc" && (e.path != "" || e.query != ""):
		return false, fmt.Errorf("%s: the endpoint has a path, which gRPC cannot use: remove it, or set %s to http/protobuf",
			endpointName, setting.Name)
	}
	return protocol != "grpc", nil
}

// RequestLimit returns the size at which a request is split.
func (o Options) RequestLimit() (limit Size, err error) {
	if limit.Points = o.Limit.Points; limit.Points == 0 {
		limit.Points, err = o.Env.First("OTEL_METRIC_EXPORT_MAX_BATCH_SIZE").Count()
	}
	limit.Bytes = cmp.Or(o.Limit.Bytes, MaxRequestBytes)
	return limit, err
}

// Preferences returns the temporality and the histogram aggregation that are asked for.
func (o Options) Preferences() (sdkmetric.TemporalitySelector, sdkmetric.AggregationSelector, error) {
	preference, temporalityErr := o.Env.First(metricsPrefix+"TEMPORALITY_PREFERENCE").Choice("cumulative", "delta", "lowmemory")
	temporality := sdkmetric.CumulativeTemporalitySelector
	switch {
	case o.Temporality != nil:
		temporality = o.Temporality
	case preference == "delta":
		temporality = sdkmetric.DeltaTemporalitySelector
	case preference == "lowmemory":
		temporality = sdkmetric.LowMemoryTemporalitySelector
	}
	const exponential = "base2_exponential_bucket_histogram"
	histogram, aggregationErr := o.Env.First(metricsPrefix+"DEFAULT_HISTOGRAM_AGGREGATION").Choice("explicit_bucket_histogram", exponential)
	aggregation := func(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
		if kind == sdkmetric.InstrumentKindHistogram && histogram == exponential {
			return sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}
		}
		return sdkmetric.DefaultAggregationSelector(kind)
	}
	return temporality, aggregation, errors.Join(temporalityErr, aggregationErr)
}
