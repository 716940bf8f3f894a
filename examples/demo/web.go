package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/semconv"
)

const visitEvery = 40 * time.Millisecond

// ownRules shows how a service adds its objectives, alerts and charts to the status page.
func ownRules() []health.Option {
	return []health.Option{
		health.WithObjectives(health.Objective{
			Name: "Availability", Target: 0.999, Bad: health.Failures(semconv.HTTPServerRequestDuration),
			Period: 24 * time.Hour, // a month's budget would take minutes to burn enough
		}, health.Objective{
			Name: "Latency", Target: 0.99, Bad: health.Above(0.25, semconv.HTTPServerRequestDuration),
		}),
		health.WithRules(health.Rule{
			Name:    "FilesUnreadable",
			When:    health.Rate(filesRead.Metric(), attribute.String("outcome", "unreadable")).Over(10),
			Summary: "Many files cannot be read.",
			Action:  "Check the permissions of the folder.",
		}),
		health.WithChart("Files by outcome", health.Rate(filesRead.Metric()).By("outcome")),
	}
}

// startWeb serves a small API on a loopback port of its own, and keeps calling it until the pipeline closes.
func (p *pipeline) startWeb(ctx context.Context) error {
	checkBackend, err := p.startBackend(ctx)
	if err != nil {
		return err
	}
	listener, err := listenOnLoopback(ctx)
	if err != nil {
		return err
	}
	p.serveHTTP(listener, httpmetrics.Handler(p.api(checkBackend)))

	client := &http.Client{Transport: httpmetrics.Transport(&http.Transport{}), Timeout: 10 * time.Second}
	p.onClose(func() error { client.CloseIdleConnections(); return nil })
	p.repeat(ctx, func(ctx context.Context) {
		if err := visit(ctx, client, listener.Addr()); err != nil && ctx.Err() == nil {
			otel.Handle(err)
		}
	})
	return nil
}

// repeat calls step at a steady pace until the pipeline closes.
func (p *pipeline) repeat(ctx context.Context, step func(context.Context)) {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for pace := time.Tick(visitEvery); ctx.Err() == nil; <-pace {
			step(ctx)
		}
	})
	p.onClose(func() error {
		stop()
		running.Wait()
		return nil
	})
}

func (p *pipeline) api(checkBackend func(context.Context) error) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /tables", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, tableNames) })
	mux.HandleFunc("GET /limiter", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintf(w, "%+v\n", p.reads.Stats()) })
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, r *http.Request) {
		err := checkBackend(r.Context())
		if p.has(httpErrors) {
			err = errors.New("the configuration is missing")
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	return mux
}

func visit(ctx context.Context, client *http.Client, server net.Addr) error {
	paths := []string{"/tables", "/tables", "/tables", "/limiter", "/limiter", "/ready", "/ready", "/ready", "/nowhere"}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+server.String()+paths[rand.IntN(len(paths))], nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	return errors.Join(err, response.Body.Close())
}
