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

// Options are settings made in code. Each one that is set wins over its variable.
type Options struct {
	Env      env.Source
	Endpoint env.Setting
	Protocol env.Setting
	Headers  map[string]string // added to those of the variable
	TLS      *tls.Config

	HeadersFunc HeadersFunc // its headers win over the others
	Limit       Size        // a zero field is not set
}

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
	if c.Limit = o.Limit; c.Limit.Points == 0 {
		c.Limit.Points, limitErr = MaxBatchSize(o.Env)
	}
	c.Limit.Bytes = cmp.Or(c.Limit.Bytes, MaxRequestBytes)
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

// minRequestBytes is the smallest limit of size that can be set.
const minRequestBytes = 4 << 10

// CheckMaxRequestBytes refuses a value of WithOTLPMaxRequestBytes that leaves no room for points.
func CheckMaxRequestBytes(n int) error {
	if n < minRequestBytes {
		return fmt.Errorf("WithOTLPMaxRequestBytes(%d): the size must be at least %d", n, minRequestBytes)
	}
	return nil
}

// CheckMaxRequestPoints refuses a value of WithOTLPMaxRequestPoints that is not positive.
func CheckMaxRequestPoints(n int) error {
	if n < 1 {
		return fmt.Errorf("WithOTLPMaxRequestPoints(%d): the number must be at least 1", n)
	}
	return nil
}

// MaxBatchSize reads the limit on points that the environment sets, or 0.
func MaxBatchSize(source env.Source) (int, error) {
	return source.First("OTEL_METRIC_EXPORT_MAX_BATCH_SIZE").Count()
}

// Preferences reads the temporality and the histogram aggregation that the environment asks for.
func Preferences(source env.Source) (sdkmetric.TemporalitySelector, sdkmetric.AggregationSelector, error) {
	preference, temporalityErr := source.First(metricsPrefix+"TEMPORALITY_PREFERENCE").Choice("cumulative", "delta", "lowmemory")
	temporality := sdkmetric.CumulativeTemporalitySelector
	switch preference {
	case "delta":
		temporality = sdkmetric.DeltaTemporalitySelector
	case "lowmemory":
		temporality = sdkmetric.LowMemoryTemporalitySelector
	}
	const exponential = "base2_exponential_bucket_histogram"
	histogram, aggregationErr := source.First(metricsPrefix+"DEFAULT_HISTOGRAM_AGGREGATION").Choice("explicit_bucket_histogram", exponential)
	aggregation := func(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
		if kind == sdkmetric.InstrumentKindHistogram && histogram == exponential {
			return sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}
		}
		return sdkmetric.DefaultAggregationSelector(kind)
	}
	return temporality, aggregation, errors.Join(temporalityErr, aggregationErr)
}
