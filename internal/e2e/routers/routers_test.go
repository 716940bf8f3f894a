// Package routers_test runs the recipes of docs/http.md on the real routers.
package routers_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

const (
	timeout        = time.Second
	middlewareTime = 20 * time.Millisecond
)

func slowMiddleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(middlewareTime)
		next.ServeHTTP(w, r)
	})
}

// A service has orders at /api/v1/orders/ and an id, two subrouters deep, and the scrape at /metrics.
type service func(on httpmetrics.Option, orders, scrape http.Handler) http.Handler

func onChi(on httpmetrics.Option, orders, scrape http.Handler) http.Handler {
	router := chi.NewRouter()
	route := httpmetrics.WithRoute(func(r *http.Request) string { return chi.RouteContext(r.Context()).RoutePattern() })
	router.Use(func(next http.Handler) http.Handler { return httpmetrics.Handler(next, route, on) })

	router.Use(chimiddleware.RequestID, chimiddleware.Recoverer, chimiddleware.Timeout(timeout), slowMiddleware)
	router.Handle("/metrics", scrape)
	v1 := chi.NewRouter()
	v1.Method(http.MethodGet, "/orders/{id}", orders)
	router.Route("/api", func(api chi.Router) { api.Mount("/v1", v1) })
	return router
}

func onGin(on httpmetrics.Option, orders, scrape http.Handler) http.Handler {
	engine := gin.New()
	engine.Use(func(c *gin.Context) { httpmetrics.SetRoute(c.Request, c.FullPath()) })

	engine.Use(gin.RecoveryWithWriter(io.Discard), func(*gin.Context) { time.Sleep(middlewareTime) })
	engine.GET("/metrics", gin.WrapH(scrape))
	engine.Group("/api").Group("/v1").GET("/orders/:id", gin.WrapH(orders))
	return httpmetrics.Handler(http.TimeoutHandler(engine, timeout, ""), on) // gin has no timeout of its own
}

func onEcho(on httpmetrics.Option, orders, scrape http.Handler) http.Handler {
	e := echo.New()
	route := func(c echo.Context) { httpmetrics.SetRoute(c.Request(), c.Path()) }
	e.Use(func(h echo.HandlerFunc) echo.HandlerFunc { return func(c echo.Context) error { route(c); return h(c) } })

	e.Logger.SetOutput(io.Discard)
	e.Use(echomiddleware.Recover(), echomiddleware.ContextTimeout(timeout), echo.WrapMiddleware(slowMiddleware))
	e.GET("/metrics", echo.WrapHandler(scrape))
	e.Group("/api").Group("/v1").GET("/orders/:id", func(c echo.Context) error {
		orders.ServeHTTP(c.Response(), c.Request())
		return c.Request().Context().Err()
	})
	return httpmetrics.Handler(e, on)
}

func onServeMux(on httpmetrics.Option, orders, scrape http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", scrape)
	mux.Handle("GET /api/v1/orders/{id}", orders)
	return httpmetrics.Handler(http.TimeoutHandler(slowMiddleware(mux), timeout, ""), on, httpmetrics.WithRoute(func(r *http.Request) string {
		_, pattern := mux.Handler(r)
		if i := strings.Index(pattern, "/"); i >= 0 && r.Method != http.MethodConnect {
			return pattern[i:]
		}
		return ""
	}))
}

func TestEachRecipeGivesTheRouteTheStatusAndTheMiddlewaresTime(t *testing.T) {
	gin.SetMode(gin.ReleaseMode)
	var tests sync.WaitGroup // they only wait, so all run at once
	defer tests.Wait()
	for name, c := range map[string]struct {
		service
		route               string
		onPanic, onTimedOut string
	}{
		"chi":      {onChi, "/api/v1/orders/{id}", "500", "504"},
		"gin":      {onGin, "/api/v1/orders/:id", "500", "503"},
		"echo":     {onEcho, "/api/v1/orders/:id", "500", "503"},
		"ServeMux": {onServeMux, "/api/v1/orders/{id}", "panic", "503"},
	} {
		for _, version := range []string{"1.1", "2.0"} {
			tests.Go(func() {
				t.Run(name+" over HTTP "+version, func(t *testing.T) {
					p := visit(t, c.service, version)
					duration, errorType := semconv.HTTPServerRequestDuration.Name, semconv.ErrorTypeKey.String
					route, status := semconv.HTTPRouteKey.String(c.route), semconv.HTTPResponseStatusCodeKey.Int

					p.AssertHistogramCount(duration, 7, attribute.String("network.protocol.version", version))
					p.AssertHistogramCount(duration, 2, route, status(200))
					p.AssertHistogramCount(duration, 1, route, errorType(c.onPanic))
					p.AssertHistogramCount(duration, 1, route, errorType(c.onTimedOut))
					p.AssertHistogramCount(duration, 1, route, errorType("canceled"))
					if missing := p.Series(duration, status(404)); len(missing) != 1 || missing[0].Attributes.HasValue(semconv.HTTPRouteKey) {
						t.Errorf("want one series of 404s with no route, got %v", missing)
					}
					for _, series := range p.Series(duration) {
						if series.Value < float64(series.Count)*middlewareTime.Seconds() {
							t.Errorf("%v lacks the middleware's time", series)
						}
					}
				})
			})
		}
	}
}

// visit sends two good requests, two for no route, a scrape, and one each that panics, times out and is given up.
func visit(t *testing.T, s service, version string) *metrictest.Provider {
	p := metrictest.New(t)
	leaving, leave := context.WithCancel(t.Context())
	defer leave()
	server := httptest.NewUnstartedServer(nil)
	handler := s(httpmetrics.WithMeterProvider(p), http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		switch strings.TrimPrefix(r.URL.Path, "/api/v1/orders/") {
		case "panic":
			panic("out of stock")
		case "leave":
			leave()
			fallthrough
		case "slow":
			<-r.Context().Done()
		}
	}), p.Handler())
	var running sync.WaitGroup
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		running.Add(1)
		defer running.Done()
		defer func() { _ = recover() }() // a ServeMux has no recovery
		handler.ServeHTTP(w, r)
	})
	server.EnableHTTP2 = version == "2.0"
	server.StartTLS()
	defer running.Wait()
	defer server.Close()

	get := func(ctx context.Context, path string) {
		r, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+path, nil)
		if response, err := server.Client().Do(r); err == nil {
			_ = response.Body.Close()
		} else if ctx.Err() == nil {
			t.Error(err)
		}
	}
	for _, path := range strings.Fields("/api/v1/orders/1 /api/v1/orders/2 /none/1 /none/2 /metrics /api/v1/orders/panic /api/v1/orders/slow") {
		get(t.Context(), path)
	}
	get(leaving, "/api/v1/orders/leave")
	return p
}
