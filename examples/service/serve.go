package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc"
)

// drainTimeout and the last push together fit in Kubernetes' default grace period of 30 s.
const drainTimeout = 20 * time.Second

// serveHTTP returns once ctx has ended and the requests under way have been answered.
func serveHTTP(ctx context.Context, addr string, handler http.Handler) error {
	server := &http.Server{Addr: addr, Handler: handler, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: 15 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	return server.Shutdown(draining)
}

// serveGRPC returns once ctx has ended and the calls under way have been answered.
func serveGRPC(ctx context.Context, addr string, server *grpc.Server) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	impatience := time.AfterFunc(drainTimeout, server.Stop)
	if server.GracefulStop(); !impatience.Stop() {
		return errors.New("gRPC calls were cut off at the stop")
	}
	return nil
}
