package routers_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"go.opentelemetry.io/otel"

	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

type middleware = func(http.Handler) http.Handler

// chiWith has one route in a subrouter, and gives each of the two routers its middleware.
func chiWith(outer, inner []middleware) http.Handler {
	router := chi.NewRouter()
	router.Use(outer...)
	router.Route("/api", func(api chi.Router) {
		api.Use(inner...)
		api.Get("/orders/{id}", func(http.ResponseWriter, *http.Request) {})
	})
	return router
}

func TestEachWayOntoChiGivesTheRouteOrSaysSo(t *testing.T) {
	reports := make(chan error, 100)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { reports <- err }))
	t.Cleanup(func() { otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {})) })

	copying := chimiddleware.RequestID // it copies the request, which hides the pattern
	around := func(m middleware) http.Handler { return m(chiWith(nil, nil)) }
	first := func(m middleware) http.Handler { return chiWith([]middleware{m, copying}, nil) }
	last := func(m middleware) http.Handler { return chiWith([]middleware{copying, m}, nil) }
	inSubrouter := func(m middleware) http.Handler { return chiWith(nil, []middleware{m, copying}) }
	aroundMux := func(m middleware) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/", chiWith(nil, nil))
		return m(mux)
	}
	withRoute := httpmetrics.WithRoute(func(r *http.Request) string { return chi.RouteContext(r.Context()).RoutePattern() })

	for name, c := range map[string]struct {
		place  func(middleware) http.Handler
		option httpmetrics.Option
		routed bool
	}{
		"around the router":                    {around, nil, false},
		"around the router, with WithRoute":    {around, withRoute, false},
		"around a ServeMux that mounts it":     {aroundMux, nil, false},
		"first in Use":                         {first, nil, false},
		"first in Use, with WithRoute":         {first, withRoute, true},
		"last in Use":                          {last, nil, true},
		"in a subrouter's Use":                 {inSubrouter, nil, false},
		"in a subrouter's Use, with WithRoute": {inSubrouter, withRoute, true},
	} {
		t.Run(name, func(t *testing.T) {
			const requests = 250
			p := metrictest.New(t)
			handler := c.place(func(next http.Handler) http.Handler {
				return httpmetrics.Handler(next, c.option, httpmetrics.WithMeterProvider(p))
			})
			for range requests {
				handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/api/orders/1", nil))
			}
			duration := semconv.HTTPServerRequestDuration.Name
			p.AssertHistogramCount(duration, requests)
			if c.routed {
				p.AssertHistogramCount(duration, requests, semconv.HTTPRouteKey.String("/api/orders/{id}"))
			} else {
				select {
				case err := <-reports:
					if !strings.Contains(err.Error(), "lines for chi") {
						t.Errorf("reported %q, want the remedy", err)
					}
				case <-time.After(10 * time.Second):
					t.Error("the lack of routes was not reported")
				}
			}
			if len(reports) > 0 {
				t.Errorf("also reported %q", <-reports)
			}
		})
	}
}
