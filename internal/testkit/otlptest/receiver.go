// Package otlptest runs a real OTLP receiver on loopback for tests.
package otlptest

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	_ "google.golang.org/grpc/encoding/gzip" // lets the server read compressed requests
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// The protocols, as OTEL_EXPORTER_OTLP_PROTOCOL spells them.
const (
	GRPC = "grpc"
	HTTP = "http/protobuf"
)

const maxRequestBytes = 4 << 20 // gRPC's default

// Request is one export that was accepted.
type Request struct {
	*collectorpb.ExportMetricsServiceRequest
	Header http.Header
	Path   string
	Gzip   bool
}

// Answer decides a request. A gRPC status error refuses it, over either protocol.
type Answer func(context.Context, Request) (*collectorpb.ExportMetricsPartialSuccess, error)

// Receiver takes OTLP over one protocol.
type Receiver struct {
	collectorpb.UnimplementedMetricsServiceServer
	// Addr is host:port. It stays the same across Stop and Start.
	Addr string

	t        testing.TB
	protocol string
	unix     bool
	tls      *tls.Config
	stop     func()

	mu       sync.Mutex
	answer   Answer
	attempts int
	requests []Request
}

// Start returns a running receiver, with TLS unless the config is nil.
func Start(t testing.TB, protocol string, tlsConfig *tls.Config) *Receiver {
	t.Helper()
	r := &Receiver{Addr: "127.0.0.1:0", t: t, protocol: protocol, tls: tlsConfig}
	r.Start()
	t.Cleanup(r.Stop)
	return r
}

// StartUnix returns a running receiver whose Addr is the path of a Unix socket.
func StartUnix(t testing.TB, protocol string) *Receiver {
	t.Helper()
	dir, err := os.MkdirTemp("", "otlp") // the path of t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	r := &Receiver{Addr: filepath.Join(dir, "otel.sock"), t: t, protocol: protocol, unix: true}
	r.Start()
	t.Cleanup(r.Stop)
	return r
}

// EachProtocol runs the test against a gRPC and an HTTP receiver.
func EachProtocol(t *testing.T, test func(t *testing.T, r *Receiver)) {
	for _, protocol := range []string{GRPC, HTTP} {
		t.Run(protocol[:4], func(t *testing.T) { test(t, Start(t, protocol, nil)) })
	}
}

// Protocol returns GRPC or HTTP.
func (r *Receiver) Protocol() string { return r.protocol }

// Start listens again after Stop.
func (r *Receiver) Start() {
	r.t.Helper()
	network := "tcp"
	if r.unix {
		network = "unix"
	}
	listener, err := net.Listen(network, r.Addr)
	if err != nil {
		r.t.Fatal(err)
	}
	r.Addr = listener.Addr().String()
	served := make(chan error, 1)
	if r.protocol == GRPC {
		var options []grpc.ServerOption
		if r.tls != nil {
			options = append(options, grpc.Creds(credentials.NewTLS(r.tls)))
		}
		server := grpc.NewServer(options...)
		collectorpb.RegisterMetricsServiceServer(server, r)
		go func() { served <- server.Serve(listener) }()
		r.stop = func() { server.Stop(); <-served }
		return
	}
	if r.tls != nil {
		listener = tls.NewListener(listener, r.tls)
	}
	server := &http.Server{Handler: r, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { served <- server.Serve(listener) }()
	r.stop = func() { _ = server.Close(); <-served }
}

// Stop closes the port and every connection.
func (r *Receiver) Stop() {
	if r.stop != nil {
		r.stop()
		r.stop = nil
	}
}

// SetAnswer decides later requests. With nil, all are accepted.
func (r *Receiver) SetAnswer(answer Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func (r *Receiver) receive(ctx context.Context, request Request) (*collectorpb.ExportMetricsServiceResponse, error) {
	r.mu.Lock()
	answer := r.answer
	r.attempts++
	r.mu.Unlock()
	response := new(collectorpb.ExportMetricsServiceResponse)
	if answer != nil {
		var err error
		if response.PartialSuccess, err = answer(ctx, request); err != nil {
			return nil, err
		}
	}
	r.store(request)
	return response, nil
}

func (r *Receiver) store(request Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, request)
}

// Export serves gRPC.
func (r *Receiver) Export(ctx context.Context, body *collectorpb.ExportMetricsServiceRequest) (*collectorpb.ExportMetricsServiceResponse, error) {
	request := Request{ExportMetricsServiceRequest: body, Header: http.Header{}}
	sent, _ := metadata.FromIncomingContext(ctx)
	for name, values := range sent {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	if stream, ok := grpc.ServerTransportStreamFromContext(ctx).(interface{ RecvCompress() string }); ok {
		request.Gzip = stream.RecvCompress() == "gzip"
	}
	return r.receive(ctx, request)
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, hr *http.Request) {
	request := Request{
		ExportMetricsServiceRequest: new(collectorpb.ExportMetricsServiceRequest),
		Header:                      hr.Header, Path: hr.URL.Path, Gzip: hr.Header.Get("Content-Encoding") == "gzip",
	}
	if err := decode(hr.Body, request); err != nil || !strings.Contains(hr.Header.Get("Content-Type"), "protobuf") {
		http.Error(w, "not OTLP within the size limit", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/x-protobuf")
	var reply proto.Message
	reply, err := r.receive(hr.Context(), request)
	if err != nil {
		statuses := map[codes.Code]int{
			codes.Unauthenticated: http.StatusUnauthorized, codes.PermissionDenied: http.StatusForbidden, codes.InvalidArgument: http.StatusBadRequest,
			codes.ResourceExhausted: http.StatusTooManyRequests, codes.Internal: http.StatusInternalServerError,
		}
		code, ok := statuses[status.Code(err)]
		if !ok {
			code = http.StatusServiceUnavailable
		} else if strings.Contains(err.Error(), tooLarge) {
			code = http.StatusRequestEntityTooLarge
		}
		for _, detail := range status.Convert(err).Details() {
			if info, ok := detail.(*errdetails.RetryInfo); ok {
				w.Header().Set("Retry-After", strconv.FormatInt(info.GetRetryDelay().GetSeconds(), 10))
			}
		}
		w.WriteHeader(code)
		reply = status.Convert(err).Proto()
	}
	if body, err := proto.Marshal(reply); err == nil {
		_, _ = w.Write(body) //nolint:gosec // Protobuf, not a page; and the client may be gone.
	}
}

func decode(body io.Reader, into Request) (err error) {
	if into.Gzip {
		if body, err = gzip.NewReader(body); err != nil {
			return err
		}
	}
	data, err := io.ReadAll(http.MaxBytesReader(nil, io.NopCloser(body), maxRequestBytes))
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, into.ExportMetricsServiceRequest)
}

// Requests returns those accepted so far.
func (r *Receiver) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// Attempts returns the number of requests so far, accepted or not.
func (r *Receiver) Attempts() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.attempts
}

// Metrics returns every metric whose name has the prefix, in the order of arrival.
func (r *Receiver) Metrics(prefix string) (found []*metricspb.Metric) {
	for _, request := range r.Requests() {
		for _, resource := range request.GetResourceMetrics() {
			for _, scope := range resource.GetScopeMetrics() {
				for _, m := range scope.GetMetrics() {
					if strings.HasPrefix(m.GetName(), prefix) {
						found = append(found, m)
					}
				}
			}
		}
	}
	return found
}

// Total adds up every point of the integer counters and histograms with the
// prefix, counting a histogram's measurements.
func (r *Receiver) Total(prefix string) (total int64) {
	for _, m := range r.Metrics(prefix) {
		for _, p := range m.GetSum().GetDataPoints() {
			total += p.GetAsInt()
		}
		for _, p := range m.GetHistogram().GetDataPoints() {
			total += int64(p.GetCount()) //nolint:gosec // Tests count far less.
		}
	}
	return total
}
