package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/processor"
	"github.com/weir/weir/otelmetrics/queue"
)

const defaultListen = "127.0.0.1:9465"

const processUsage = `Usage: weir process [flags]

Reads a queue and writes it to storage, until SIGINT or SIGTERM. Instances with
the same topic and writers' names share the work and take over from each other.
A writer's name is the key of its position in the queue.

  weir process -nats nats://nats:4222 -prometheus http://prometheus:9090
  weir process -nats tls://nats:4222 -nats-creds weir.creds -otlp a=collector-a:4317 -otlp b=collector-b:4317
  weir process -file /var/lib/shop/metrics -otlp localhost:4317

OTLP writers follow the OTEL_EXPORTER_OTLP_* variables, for headers and TLS too.
It serves /ping, /readyz, /status and /metrics, and no action, on -listen.
`

type processCommand struct {
	source
	to destinations
	opening
	listen, tlsCert, tlsKey string
	shutdownTimeout         time.Duration
}

func (c *processCommand) define(flags *flag.FlagSet) string {
	c.source.define(flags)
	c.to.define(flags)
	flags.IntVar(&c.shape.Partitions, "partitions", 0, "the `number` of partitions, which cannot change (default what the topic has, or 4)")
	flags.IntVar(&c.replicas, "replicas", 0, "the `number` of NATS servers that keep the topic (default what it has, or 3, or as many as there are servers)")
	flags.Func("max-bytes", "the `size` at which the oldest messages go (default what the topic has, or 256MiB)", func(text string) (err error) {
		if c.shape.MaxBytes, err = parseBytes(text); err != nil {
			return err
		}
		return broker.CheckMaxBytes(c.shape.MaxBytes)
	})
	flags.DurationVar(&c.ackWait, "ack-wait", 0, "the `duration` after which a dead instance's message goes to another (default 10s)")
	flags.StringVar(&c.listen, "listen", defaultListen, "the `host:port` of the status and metrics; empty for none")
	flags.StringVar(&c.tlsCert, "tls-cert", "", "a PEM `file` with the certificate for -listen")
	flags.StringVar(&c.tlsKey, "tls-key", "", "a PEM `file` with that certificate's key")
	flags.DurationVar(&c.shutdownTimeout, "shutdown-timeout", 20*time.Second, "the `duration` that writes under way get to finish")
	return processUsage
}

func (c *processCommand) check(args []string) error {
	switch {
	case len(args) > 0:
		return errArguments
	case c.shape.Partitions != 0 && broker.CheckPartitions(c.shape.Partitions) != nil:
		return badUsage("-partitions must be from 1 to 64")
	case c.replicas < 0 || c.replicas > 5:
		return badUsage("-replicas must be from 1 to 5")
	case c.ackWait != 0 && c.ackWait < time.Second:
		return badUsage("-ack-wait must be at least 1s")
	case c.file != "" && (c.replicas != 0 || c.ackWait != 0):
		return badUsage("-replicas and -ack-wait do not go with -file")
	case c.shutdownTimeout <= 0:
		return badUsage("-shutdown-timeout must be positive")
	case c.listen == "" && c.tlsCert+c.tlsKey != "":
		return badUsage("-tls-cert and -tls-key need -listen")
	}
	return c.source.check()
}

func (c *processCommand) run(ctx context.Context, args []string, _, stderr io.Writer) error {
	if err := c.check(args); err != nil {
		return err
	}
	writers, err := c.to.writers()
	if err != nil {
		return err
	}
	defer closeAll(writers)
	listener, err := c.openListener(ctx)
	if err != nil {
		return err
	}
	if listener != nil {
		defer listener.Close()
	}
	log := slog.New(slog.NewTextHandler(stderr, nil))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn(err.Error()) }))
	// Its own metrics are only scraped: a push would fail just when they matter.
	provider, err := otelmetrics.New(ctx, otelmetrics.WithServiceName("weir"), otelmetrics.WithoutEnvironment())
	if err != nil {
		return err
	}
	running, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	defer fail(nil)
	c.create, c.meters, c.connection = true, provider, watchConnection(log, fail)

	err = c.with(ctx, c.opening, func(q queue.Queue) error {
		manager, err := processor.New(ctx, q, writers, processor.WithMeterProvider(provider))
		if err != nil {
			return err
		}
		if listener != nil {
			defer serve(listener, manager, provider, log, fail).Close()
		}
		log.Info("processing", "topic", broker.DriverOf(q).Topic(), "partitions", broker.DriverOf(q).Partitions(), "writers", slices.Sorted(maps.Keys(writers)))
		select {
		case <-ctx.Done():
		case <-running.Done():
		}
		log.Info("shutting down")
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.shutdownTimeout)
		defer cancel()
		return errors.Join(context.Cause(running), manager.Shutdown(stopping))
	})
	return errors.Join(err, provider.Shutdown(ctx))
}

func closeAll(writers map[string]processor.Writer) {
	for _, writer := range writers {
		if closer, ok := writer.(io.Closer); ok {
			_ = closer.Close() // only drops connections
		}
	}
}

func watchConnection(log *slog.Logger, fail func(error)) []nats.Option {
	return []nats.Option{
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("disconnected from NATS", "error", err) }),
		nats.ReconnectHandler(func(conn *nats.Conn) { log.Info("reconnected to NATS", "server", conn.ConnectedAddr()) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn(err.Error()) }),
		// The client gives up only if its credentials are refused. A restart reads them afresh.
		nats.ClosedHandler(func(conn *nats.Conn) {
			fail(fmt.Errorf("the connection to NATS has ended: %w", cmp.Or(conn.LastError(), nats.ErrConnectionClosed)))
		}),
	}
}

// openListener returns nil if nothing is to be served.
func (c *processCommand) openListener(ctx context.Context) (net.Listener, error) {
	pair, err := openKeyPair("-tls", c.tlsCert, c.tlsKey)
	if err != nil || c.listen == "" {
		return nil, err
	}
	if _, _, err := net.SplitHostPort(c.listen); err != nil {
		return nil, usageError{fmt.Errorf("-listen must be host:port: %w", err)}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.listen)
	if err != nil {
		return nil, fmt.Errorf("-listen: %w", err)
	}
	if pair != nil {
		listener = tls.NewListener(listener, &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.Current(), nil },
		})
	}
	return listener, nil
}

func serve(listener net.Listener, manager *processor.Manager, provider *otelmetrics.Provider, log *slog.Logger, fail func(error)) *http.Server {
	mux := http.NewServeMux()
	mux.Handle("/", manager.Handler())
	mux.Handle("GET /metrics", provider.Handler())
	server := &http.Server{
		Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	log.Info("serving the status", "address", listener.Addr().String())
	go func() { fail(fmt.Errorf("serving the status: %w", server.Serve(listener))) }()
	return server
}
