package exposition_test

import (
	"cmp"
	"net/http"
	"os"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/internal/scrape/exposition"
)

func TestMain(m *testing.M) {
	// The stock SDK would add these to the resource.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	m.Run()
}

// handler serves whatever scopes and gathered hold at the time.
type handler struct {
	exposer *exposition.Exposer
	scopes  []metricdata.ScopeMetrics
	// handles makes the metrics pass for those of handles.
	handles bool
}

func newHandler(t testing.TB, config exposition.Config, scopes ...metricdata.ScopeMetrics) *handler {
	t.Helper()
	h := &handler{scopes: scopes}
	config.Translation = cmp.Or(config.Translation, otlptranslator.UnderscoreEscapingWithSuffixes)
	if config.Collect == nil {
		config.Collect = func() exposition.Reader {
			return func(use func([]exposition.Metric)) {
				metrics := exposition.FromSDK(h.scopes)
				for i := range metrics {
					metrics[i].Handle = h.handles
				}
				use(metrics)
			}
		}
	}
	var err error
	if h.exposer, err = exposition.NewExposer(config); err != nil {
		t.Fatal(err)
	}
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.exposer.Serve(w, r, func() []*dto.MetricFamily { return nil })
}
