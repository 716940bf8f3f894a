package httpmetrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/semconv"
)

func ExampleHandler() {
	provider := newProvider()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", func(http.ResponseWriter, *http.Request) {})
	handler := httpmetrics.Handler(mux, httpmetrics.WithMeterProvider(provider))

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/orders/1", nil))
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/orders/2", nil))
	printRequests(provider)
	// Output: 2 × http.server.request.duration GET /orders/{id} 200
}

func ExampleTransport() {
	provider := newProvider()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	client := &http.Client{Transport: httpmetrics.Transport(nil, httpmetrics.WithMeterProvider(provider))}
	response, err := client.Head(server.URL)
	if err != nil {
		log.Print(err)
		return
	}
	defer response.Body.Close()
	printRequests(provider)
	// Output: 1 × http.client.request.duration HEAD 404
}

func ExampleSetRoute() {
	provider := newProvider()
	router := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/users/") {
			httpmetrics.SetRoute(r, "/users/{name}")
		}
	})
	handler := httpmetrics.Handler(http.TimeoutHandler(router, time.Minute, ""), httpmetrics.WithMeterProvider(provider))

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, "/users/ada", nil))
	printRequests(provider)
	// Output: 1 × http.server.request.duration PUT /users/{name} 200
}

func newProvider() *otelmetrics.Provider {
	provider, err := otelmetrics.New(context.Background(), otelmetrics.WithoutEnvironment())
	if err != nil {
		log.Fatal(err)
	}
	return provider
}

func printRequests(provider *otelmetrics.Provider) {
	collected, err := provider.Collect(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			if histogram, ok := m.Data.(metricdata.Histogram[float64]); ok && scope.Scope.Name == httpmetrics.ScopeName {
				point := histogram.DataPoints[0]
				method, _ := point.Attributes.Value(semconv.HTTPRequestMethodKey)
				route, _ := point.Attributes.Value(semconv.HTTPRouteKey)
				status, _ := point.Attributes.Value(semconv.HTTPResponseStatusCodeKey)
				fmt.Println(point.Count, "×", m.Name, strings.TrimSpace(method.AsString()+" "+route.AsString()), status.String())
			}
		}
	}
}
