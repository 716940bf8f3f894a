package main

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/metrictest"
)

// After a change to a metric, run WEIR_UPDATE_CATALOG=1 go test, and review the file's diff.
func TestTheCatalogListsTheMetrics(t *testing.T) {
	metrictest.Global(t).AssertCatalog("metrics.md")
}

func TestTheObjectivesAreSound(t *testing.T) {
	if _, err := health.Rules(health.WithObjectives(objectives...)); err != nil {
		t.Fatal(err)
	}
}

func TestEachCheckoutCountsByItsOutcome(t *testing.T) {
	metrics := metrictest.Global(t)
	orders, err := openStore(t.Context(), filepath.Join(t.TempDir(), "shop.db"))
	if err != nil {
		t.Fatal(err)
	}
	handler := newAPI(orders)
	post := func(body string, want int) {
		t.Helper()
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(body)))
		if response.Code != want {
			t.Errorf("%s got %d, want %d", body, response.Code, want)
		}
	}

	post(`{"item": "tea", "cents": 450}`, http.StatusCreated)
	post(`{"item": "tea"}`, http.StatusBadRequest)
	if err := orders.db.Close(); err != nil {
		t.Fatal(err)
	}
	post(`{"item": "tea", "cents": 450}`, http.StatusInternalServerError)

	for _, each := range []outcome{placed, invalid, failed} {
		metrics.AssertCounter("shop.checkouts", 1, attribute.String("outcome", string(each)))
	}
	metrics.AssertHistogram("shop.order.value", 1, 450)
	metrics.AssertHistogramCount("http.server.request.duration", 3, attribute.String("http.route", "/orders"))
}
