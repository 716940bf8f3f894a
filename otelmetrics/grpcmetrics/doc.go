// Package grpcmetrics records the duration and status of gRPC calls, unary and
// streaming, by OpenTelemetry's conventions.
//
//	server := grpc.NewServer(grpc.StatsHandler(grpcmetrics.ServerHandler()))
//	conn, err := grpc.NewClient(target, credentials, grpc.WithStatsHandler(grpcmetrics.ClientHandler()))
//
// It starts no spans. If another stats handler, such as otelgrpc's, gives a call
// a sampled span, that span becomes an exemplar.
//
// The metrics are [semconv.RPCServerCallDuration] and [semconv.RPCClientCallDuration].
package grpcmetrics
