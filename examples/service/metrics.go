package main

import (
	"net/http"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

type outcome string

const (
	placed  outcome = "placed"
	invalid outcome = "invalid"
	failed  outcome = "failed"
)

// checkout has the attributes of an attempt to order. The item is not one of
// them: customers choose it, so it could make any number of series.
type checkout struct {
	Outcome outcome `values:"placed,invalid,failed"`
}

// metrics.md lists these, and a test keeps it true.
var (
	scope     = instrument.NewScope("shop")
	checkouts = instrument.CounterBy[checkout](scope, semconv.Metric{
		Name: "shop.checkouts", Unit: "{checkout}", Description: "Attempts to place an order.",
	})
	orderValue = scope.Histogram(semconv.Metric{
		Name: "shop.order.value", Unit: "{cent}", Description: "The value of each order placed.",
		Buckets: []float64{500, 2_000, 10_000, 50_000},
	})
)

var objectives = []health.Objective{{
	Name:   "Availability",
	Target: 0.999,
	Bad:    health.Failures(semconv.HTTPServerRequestDuration),
	Labels: map[string]string{"team": "shop"},
	Action: "Look in the log for the database's errors.",
}, {
	Name:   "CheckoutLatency",
	Target: 0.99,
	Bad:    health.Above(0.25, semconv.HTTPServerRequestDuration, attribute.String("http.route", "/orders")),
	Labels: map[string]string{"team": "shop"},
	Action: "See on the status page whether requests wait for the connection pool.",
}}

// newAdmin serves what is for operators, on a port that customers cannot reach.
func newAdmin(provider *otelmetrics.Provider, monitor *health.Monitor) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", provider.Handler())
	mux.Handle("/status", monitor.Handler())
	return mux
}
