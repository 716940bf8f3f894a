package main

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	grpchealth "google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/weir/weir/otelmetrics/grpcmetrics"
)

// startBackend serves gRPC's health service, and returns the call of it that the API makes.
func (p *pipeline) startBackend(ctx context.Context) (check func(context.Context) error, err error) {
	listener, err := listenOnLoopback(ctx)
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer(grpc.StatsHandler(grpcmetrics.ServerHandler()))
	grpc_health_v1.RegisterHealthServer(server, grpchealth.NewServer())
	go func() {
		if err := server.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			otel.Handle(err)
		}
	}()
	p.onClose(func() error { server.Stop(); return nil })

	conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStatsHandler(grpcmetrics.ClientHandler()))
	if err != nil {
		return nil, err
	}
	p.onClose(conn.Close)
	return func(ctx context.Context) error {
		_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
		return err
	}, nil
}
