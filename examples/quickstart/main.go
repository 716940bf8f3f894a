// Quickstart is an instrumented service. To push as well, set OTEL_EXPORTER_OTLP_ENDPOINT.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "where to listen")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	provider, err := otelmetrics.Setup(ctx, otelmetrics.WithServiceName("quickstart"))
	if err != nil {
		log.Fatal(err)
	}
	monitor, err := health.New(provider)
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/metrics", provider.Handler())
	http.Handle("/status", monitor.Handler())
	type greeting struct{ Language string } // each field is an attribute
	greetings := instrument.CounterBy[greeting](instrument.NewScope("quickstart"), semconv.Metric{Name: "quickstart.greetings", Description: "Greetings given."})
	http.HandleFunc("/hello", func(w http.ResponseWriter, _ *http.Request) {
		greetings.With(greeting{Language: "en"}).Inc()
		_, _ = w.Write([]byte("hello\n"))
	})
	server, stopped := &http.Server{Addr: *addr, Handler: httpmetrics.Handler(http.DefaultServeMux), ReadHeaderTimeout: 5 * time.Second}, make(chan error)
	context.AfterFunc(ctx, func() { stop(); stopped <- errors.Join(server.Shutdown(context.Background()), provider.Shutdown(ctx)) })
	log.Printf("open http://%s/hello, then /metrics and /status", *addr)
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	} else if err := <-stopped; err != nil { // the server has drained, and the provider has pushed a last time
		log.Fatal(err)
	}
}
