package semconv

import "go.opentelemetry.io/otel/attribute"

// Attributes of gRPC calls.
const (
	RPCMethodKey     attribute.Key = "rpc.method"
	RPCStatusCodeKey attribute.Key = "rpc.status_code"
)

var (
	rpcSystem = Attribute{Key: "rpc.system.name", Description: "The RPC system, which is grpc."}
	rpcMethod = Attribute{
		Key:         RPCMethodKey,
		Description: "The service and method, such as shop.Orders/Get, or _OTHER.",
	}
	rpcStatusCode = Attribute{Key: RPCStatusCodeKey, Description: "The status, such as OK or DEADLINE_EXCEEDED."}

	// The conventions advise these bounds.
	rpcDurationBuckets = []float64{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}
)

// Metrics of gRPC servers and clients, as OpenTelemetry's conventions define
// them. Package grpcmetrics records them, and so does contrib's otelgrpc.
var (
	RPCServerCallDuration = Metric{
		Name: "rpc.server.call.duration", Kind: KindHistogram, Unit: "s", Buckets: rpcDurationBuckets,
		Description: "Duration of incoming gRPC calls.",
		Attributes: []Attribute{
			rpcSystem, rpcMethod, rpcStatusCode,
			{Key: ErrorTypeKey, Description: "The status if it is UNKNOWN, DEADLINE_EXCEEDED, UNIMPLEMENTED, INTERNAL, UNAVAILABLE or DATA_LOSS."},
		},
	}
	RPCClientCallDuration = Metric{
		Name: "rpc.client.call.duration", Kind: KindHistogram, Unit: "s", Buckets: rpcDurationBuckets,
		Description: "Duration of outgoing gRPC calls.",
		Attributes: []Attribute{
			rpcSystem, rpcMethod, rpcStatusCode,
			{Key: ErrorTypeKey, Description: "The status if it is not OK."},
			{Key: ServerAddressKey, Description: "The host that the call is for. It is absent if the call got no connection."},
			{Key: "server.port", Type: attribute.INT64, Description: "The port that the call is for, as a number."},
		},
	}
)

var rpcMetrics = []Metric{RPCServerCallDuration, RPCClientCallDuration}
