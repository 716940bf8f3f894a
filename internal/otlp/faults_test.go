package otlp_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/otelmetrics/spool"
	"github.com/weir/weir/semconv"
)

var seeds = flag.Uint64("seeds", 2, "how many seeds each case of the fault test gets")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Each seed gives eight cases. For more: go test ./internal/otlp -run AllButTheRefusedMetric -seeds 15
func TestAllButTheRefusedMetricArrivesWhateverTheReceiverDoes(t *testing.T) {
	testkit.CaptureErrors(t)
	var cases uint64
	for range *seeds {
		for _, route := range []string{"push", "spool"} {
			for _, protocol := range []string{otlptest.GRPC, otlptest.HTTP} {
				for _, temporality := range []string{"cumulative", "delta"} {
					cases++
					seed := cases
					t.Run(fmt.Sprint(route, "/", protocol[:4], "/", temporality, "/", seed), func(t *testing.T) {
						t.Parallel()
						runFaults(t, route, protocol, temporality, seed)
					})
				}
			}
		}
	}
}

func runFaults(t *testing.T, route, protocol, temporality string, seed uint64) {
	receiver := otlptest.StartFaulty(t, protocol, seed, "odd")
	selector := sdkmetric.CumulativeTemporalitySelector
	if temporality == "delta" {
		selector = sdkmetric.DeltaTemporalitySelector
	}
	var (
		p      *metrictest.Provider
		stored *spool.Exporter
	)
	if route == "push" {
		// The interval is short so that the pauses between retries are.
		p = metrictest.New(t, otelmetrics.WithOTLP(receiver.Addr), otelmetrics.WithOTLPProtocol(protocol),
			otelmetrics.WithOTLPTemporality(selector), otelmetrics.WithInterval(50*time.Millisecond))
	} else {
		var err error
		stored, err = spool.New(t.Context(), t.TempDir(), receiver.Addr, spool.WithOTLPProtocol(protocol), spool.WithOTLPTemporality(selector))
		must(t, err)
		p = metrictest.New(t, otelmetrics.WithExporter(stored), otelmetrics.WithInterval(time.Hour))
	}

	scope := instrument.NewScope("test", instrument.WithMeterProvider(p))
	define := func(name string) semconv.Metric {
		return semconv.Metric{Name: name, Attributes: []semconv.Attribute{{Key: "k"}}}
	}
	odd, waits := scope.CounterVec(define("odd")), scope.HistogramVec(define("good.waits"))
	var counters [5]*instrument.CounterVec
	for i := range counters {
		counters[i] = scope.CounterVec(define(fmt.Sprint("good.", i)))
	}
	plain, err := p.Meter("library").Int64Counter("good.plain")
	must(t, err)

	random, want := rand.New(rand.NewPCG(seed, 1)), map[string]int64{}
	const rounds = 30
	for round := range rounds {
		for range 150 {
			i, value, n := random.IntN(len(counters)), strconv.Itoa(random.IntN(30)), 1+random.Int64N(9)
			counters[i].With(value).Add(n)
			want[fmt.Sprint("good.", i, " ", value)] += n
			waits.With(value).Record(float64(n))
			want["good.waits "+value]++
			odd.With(fmt.Sprint(value, "/", round/10)).Add(n)
		}
		plain.Add(t.Context(), 1)
		want["good.plain"]++
		// A series that ends has only one export in which its value can arrive.
		short := instrument.NewScope("short", instrument.WithMeterProvider(p))
		short.CounterVec(define("good.short")).With(strconv.Itoa(round)).Add(7)
		want[fmt.Sprint("good.short ", round)] = 7
		must(t, short.Close())
		_ = p.ForceFlush(t.Context()) // it may well fail
	}

	receiver.Heal()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for p.ForceFlush(ctx) != nil || stored != nil && stored.Stats().Delivery.Backlog > 0 {
		must(t, ctx.Err())
	}
	must(t, p.Shutdown(ctx))
	if diff := cmp.Diff(want, receiver.Totals("good.")); diff != "" {
		t.Errorf("the totals differ (-recorded +arrived):\n%s", diff)
	}
	if stored != nil && temporality == "cumulative" {
		// A later total would hide a lost export, so each is looked for.
		exports := map[int64]bool{}
		for _, request := range receiver.Requests() {
			for _, point := range request.Points() {
				if point.Metric == "good.plain" {
					exports[point.Value] = true
				}
			}
		}
		if len(exports) != rounds {
			t.Errorf("%d of %d exports arrived", len(exports), rounds)
		}
	}
	t.Log(receiver.Faults())
}
