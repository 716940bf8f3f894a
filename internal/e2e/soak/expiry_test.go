package soak_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/spool"
	"github.com/weir/weir/semconv"
)

// An expired series starts again from zero, so only deltas can be audited against
// a ledger. The receivers keep all that they accept, so the heap is not measured here.
func TestExpiringSeriesReachAFaultyBackendOnceAsDeltas(t *testing.T) {
	direct, spooled := otlptest.StartFaulty(t, otlptest.GRPC, 1, "refused"), otlptest.StartFaulty(t, otlptest.HTTP, 2, "refused")
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "300ms")
	t.Setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta")
	onDisk, err := spool.New(t.Context(), t.TempDir(), "http://"+spooled.Addr+"/v1/metrics")
	must(t, err)
	provider, err := otelmetrics.New(t.Context(), otelmetrics.WithInterval(max(100*time.Millisecond, *duration/600)), otelmetrics.WithoutRuntimeMetrics(),
		otelmetrics.WithOTLP(direct.Addr), otelmetrics.WithExporter(onDisk), otelmetrics.WithPrometheusAddr("127.0.0.1:0"),
		otelmetrics.WithView(sdkmetric.NewView(sdkmetric.Instrument{Name: "tenant.*"}, sdkmetric.Stream{AttributeFilter: attribute.NewDenyKeysFilter("user")})))
	must(t, err)
	defer provider.Shutdown(context.Background()) //nolint:errcheck // The audit has ended by then.

	scope := instrument.NewScope("tenants", instrument.WithMeterProvider(provider), instrument.WithExpiry(200*time.Millisecond))
	attributes := []semconv.Attribute{{Key: "tenant"}, {Key: "user"}}
	requests := scope.CounterVec(semconv.Metric{Name: "tenant.requests", Attributes: attributes})
	latency := scope.HistogramVec(semconv.Metric{Name: "tenant.latency", Unit: "s", Attributes: attributes})
	refused := scope.Counter(semconv.Metric{Name: "refused"})

	var mu sync.Mutex
	want, end := map[string]int64{}, time.Now().Add(*duration/2)
	inParallel(func() {
		kept := requests.With("kept", "")
		for i := 0; time.Now().Before(end); i++ {
			tenant, user := strconv.Itoa(rand.N(200)), strconv.Itoa(rand.N(3))
			requests.With(tenant, user).Add(2)
			latency.With(tenant, user).Record(rand.Float64())
			refused.Inc()
			mu.Lock()
			want["tenant.requests "+tenant] += 2
			want["tenant.latency "+tenant]++
			if i%100 == 0 { // so seldom that it has expired
				kept.Inc()
				want["tenant.requests kept"]++
			}
			mu.Unlock()
			if time.Sleep(10 * time.Millisecond); i%20 == 0 {
				if _, err := servers.Get(t.Context(), "http://"+provider.PrometheusAddr()+"/metrics"); err != nil {
					t.Error(err)
				}
			}
		}
	})

	for name, backend := range map[string]*otlptest.Faulty{"pushed": direct, "spooled": spooled} {
		backend.Heal()
		servers.Eventually(t, 6*time.Minute, func() error { // a Retry-After may hold for five
			if got := backend.Totals("tenant."); !maps.Equal(got, want) {
				return fmt.Errorf("%s: %v, and in the ledger %v", name, got, want)
			}
			return nil
		})
		t.Logf("%s: %d series equal the ledger after the faults %v", name, len(want), backend.Faults())
	}
	servers.Eventually(t, time.Minute, func() error {
		_, err := servers.Get(t.Context(), "http://"+provider.PrometheusAddr()+"/metrics") // the scraper is waited for too
		must(t, err)
		collection, err := provider.Collect(t.Context())
		if left := testkit.Find(collection, "tenant.requests"); err == nil && left != nil {
			err = fmt.Errorf("idle series are still exported: %+v", left)
		}
		return err
	})
}
