package processor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/internal/otlp"
)

const prometheusOTLPPath = "/api/v1/otlp/v1/metrics"

// PrometheusWriter is a [Writer] and [Deleter] for Prometheus 3. The server needs
// --web.enable-otlp-receiver, out_of_order_time_window in its configuration to
// take late and repeated samples, and --web.enable-admin-api to delete.
type PrometheusWriter struct {
	sender *otlp.Sender
	policy *otlp.Policy
	api    otlp.Config // with the path that the API's paths are added to
	client *http.Client
}

var _ Deleter = (*PrometheusWriter)(nil)

// NewPrometheusWriter takes the server's URL, such as http://localhost:9090, with
// any route prefix, user and password. It reads no OTEL_* variable, so that
// credentials meant for another backend do not reach this one.
func NewPrometheusWriter(serverURL string, opts ...WriterOption) (*PrometheusWriter, error) {
	o, err := writerOptions(serverURL, opts)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(o.Endpoint.Value, "://") {
		return nil, errors.New("processor: the Prometheus URL must start with http:// or https://")
	}
	if o.Protocol.IsSet() {
		return nil, errors.New("processor: WithOTLPProtocol does not apply to Prometheus, which takes only HTTP")
	}
	o.Endpoint.Name, o.Protocol = "the Prometheus URL", env.Option("the protocol", "http/protobuf")
	api, err := otlp.Load(o)
	if err != nil {
		return nil, fmt.Errorf("processor: %w", err)
	}
	api.Path = strings.TrimSuffix(strings.TrimSuffix(api.Path, "/v1/metrics"), "/api/v1/otlp")
	receiver := api
	receiver.Path, receiver.Timeout = api.Path+prometheusOTLPPath, 0 // the manager has one
	sender := otlp.NewSender(receiver)
	return &PrometheusWriter{sender: sender, policy: sender.NewPolicy(), api: api, client: api.HTTPClient()}, nil
}

// Write makes one attempt to deliver the request, as [OTLPWriter.Write] does.
func (w *PrometheusWriter) Write(ctx context.Context, request []byte) error {
	return deliver(ctx, w.policy, request)
}

// Close drops the connections. Call it after [Manager.Shutdown].
func (w *PrometheusWriter) Close() error {
	w.sender.Close()
	w.client.CloseIdleConnections()
	return nil
}

func (w *PrometheusWriter) probe(ctx context.Context) error { return sendNothing(ctx, w.sender) }
