package grpcmetrics_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/grpcmetrics"
)

func Example() {
	ctx := context.Background()
	provider, err := otelmetrics.New(ctx, otelmetrics.WithoutEnvironment())
	if err != nil {
		log.Fatal(err)
	}
	onProvider := grpcmetrics.WithMeterProvider(provider) // not needed after otelmetrics.Setup

	server := grpc.NewServer(grpc.StatsHandler(grpcmetrics.ServerHandler(onProvider)))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()

	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStatsHandler(grpcmetrics.ClientHandler(onProvider)))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	_, _ = grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: "missing"})
	server.GracefulStop()

	page := httptest.NewRecorder()
	provider.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, found := range regexp.MustCompile(`(rpc_\w+_count).*(rpc_status_code="\w+").* (\d+)`).FindAllStringSubmatch(page.Body.String(), -1) {
		fmt.Println(found[1], found[2], found[3])
	}
	// Unordered output:
	// rpc_client_call_duration_seconds_count rpc_status_code="NOT_FOUND" 1
	// rpc_server_call_duration_seconds_count rpc_status_code="NOT_FOUND" 1
}
