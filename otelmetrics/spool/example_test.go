package spool_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/spool"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	ctx := context.Background()
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer collector.Close()
	dir, err := os.MkdirTemp("", "spool")
	check(err)
	defer os.RemoveAll(dir)

	exporter, err := spool.New(ctx, dir, collector.URL+"/v1/metrics")
	check(err)
	provider, err := otelmetrics.New(ctx, otelmetrics.WithExporter(exporter), otelmetrics.WithoutEnvironment())
	check(err)
	check(provider.Shutdown(ctx))

	stats := exporter.Stats()
	fmt.Println("stored:", stats.Queue.Published, "delivered:", stats.Delivery.Messages)
	// Output: stored: 1 delivered: 1
}
