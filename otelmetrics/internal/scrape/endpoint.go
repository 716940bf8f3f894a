// Package scrape serves collections to Prometheus, together with what client_golang registries hold.
package scrape

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/internal/clients"
	"github.com/weir/weir/otelmetrics/internal/guard"
	"github.com/weir/weir/otelmetrics/internal/integration"
	"github.com/weir/weir/otelmetrics/internal/scrape/exposition"
)

// Settings say what an endpoint serves, and where.
type Settings struct {
	exposition.Config
	Listen     env.Setting
	Registerer prometheus.Registerer
	Gatherers  []prometheus.Gatherer
	// Disabled keeps the endpoint out of the Registerer. It still serves the Gatherers.
	Disabled bool

	Guard *guard.Guard
	// Gathered, if not nil, is told the name of each gathered family before the provider is collected.
	Gathered func(family string)
}

// Endpoint is a provider's handler, and its listener if it has one.
type Endpoint struct {
	exposer *exposition.Exposer
	// served is the gatherers of a scrape, and pushed those of every other collection.
	served, pushed gatherers
	handler        http.Handler
	disabled       bool

	seat *seat // in the user's registry, if there is one
	// registered is whether the registry gets the provider's metrics.
	registered atomic.Bool
	// learnNames gathers once, before the registry first gets them.
	learnNames func()

	listener net.Listener
	server   *http.Server
	stopped  chan struct{}
}

// New opens the listener and joins the registry, but serves nothing until Start.
func New(ctx context.Context, settings Settings) (_ *Endpoint, err error) {
	s := &Endpoint{disabled: settings.Disabled}
	if s.exposer, err = exposition.NewExposer(settings.Config); err != nil {
		return nil, err
	}
	s.served, s.pushed = newGatherers(settings, s.exposer)
	s.handler = clients.Limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.exposer.Serve(w, r, s.served.start(context.WithoutCancel(r.Context())))
	}))
	s.learnNames = sync.OnceFunc(func() {
		// A runtime metric of ours yields to the registry's of that name, which would otherwise fail the user's handler.
		if settings.Gathered != nil {
			s.served.start(context.Background())()
		}
	})
	if listen := settings.Listen; listen.IsSet() {
		if s.listener, err = new(net.ListenConfig).Listen(context.WithoutCancel(ctx), "tcp", listen.Value); err != nil {
			return nil, fmt.Errorf("%s: cannot serve Prometheus on %q (the form is host:port): %w", listen.Name, listen.Value, err)
		}
	}
	if registerer := settings.Registerer; registerer != nil {
		settings.Guard.Callers = new(guard.Callers)
		if s.seat, err = takeSeat(registerer, s); err != nil {
			if s.listener != nil {
				err = errors.Join(err, s.listener.Close())
			}
			return nil, fmt.Errorf("WithPrometheusRegisterer: %w", err)
		}
	}
	return s, nil
}

func (s *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	integration.SkipRequest(r.Context())
	s.handler.ServeHTTP(w, r)
}

// Addr returns the host:port of the listener, or "".
func (s *Endpoint) Addr() string {
	if s.listener == nil {
		return ""
	}
	return s.listener.Addr().String()
}

// Start starts to serve on the listener and in the registry.
func (s *Endpoint) Start() {
	s.registered.Store(!s.disabled)
	if s.listener == nil {
		return
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", s)
	s.server = &http.Server{
		Handler: mux, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	s.stopped = make(chan struct{})
	go func() {
		defer close(s.stopped)
		if err := s.server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			report.Handle(fmt.Errorf("otelmetrics: the Prometheus listener stopped: %w", err))
		}
	}()
}

// Stop gives scrapes under way a second, so that a slow client cannot hold up a shutdown.
func (s *Endpoint) Stop(ctx context.Context) {
	if s.seat != nil {
		defer s.seat.holder.CompareAndSwap(s, nil)
	}
	if s.server == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		_ = s.server.Close() // its only error is the listener's, which is closed by now
	}
	<-s.stopped
}
