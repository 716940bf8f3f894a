// Service is a shop to copy from: a router, gRPC, a database, typed metrics,
// two objectives and a clean stop. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/sqlmetrics"
)

type config struct {
	httpAddr, grpcAddr, adminAddr string
	database                      string
}

func main() {
	var c config
	flag.StringVar(&c.httpAddr, "http", "localhost:8080", "where the HTTP API listens")
	flag.StringVar(&c.grpcAddr, "grpc", "localhost:8081", "where the gRPC API listens")
	flag.StringVar(&c.adminAddr, "admin", "localhost:9464", "where /metrics and /status listen; they have no authentication")
	flag.StringVar(&c.database, "db", "shop.db", "the SQLite file")
	flag.Parse()

	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil))) // Weir's errors go here too
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once
	if err := run(ctx, c); err != nil {
		slog.Error("the shop failed", "error", err)
		os.Exit(1)
	}
}

// run serves until ctx ends or a server fails.
func run(ctx context.Context, c config) (err error) {
	provider, err := otelmetrics.Setup(ctx, otelmetrics.WithServiceName("shop"))
	if err != nil {
		return err
	}
	// The servers have drained by the time this runs, so the last push has every
	// request. It gets 5 s although ctx has ended.
	defer func() { err = errors.Join(err, provider.Shutdown(ctx)) }()

	orders, err := openStore(ctx, c.database)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, orders.db.Close()) }()
	pool, err := sqlmetrics.Watch("orders", orders.db.Stats)
	if err != nil {
		return err
	}
	defer pool.Close()

	monitor, err := health.New(provider, health.WithObjectives(objectives...), health.WithInterval(5*time.Second))
	if err != nil {
		return err
	}
	defer monitor.Close()

	slog.Info("starting", "api", "http://"+c.httpAddr+"/orders", "grpc", c.grpcAddr, "status", "http://"+c.adminAddr+"/status")
	servers, serving := errgroup.WithContext(ctx)
	servers.Go(func() error { return serveHTTP(serving, c.httpAddr, newAPI(orders)) })
	servers.Go(func() error { return serveGRPC(serving, c.grpcAddr, newRPC(orders)) })
	servers.Go(func() error { return serveHTTP(serving, c.adminAddr, newAdmin(provider, monitor)) })
	return servers.Wait()
}
