package otlp_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc/codes"

	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/otelmetrics/spool"
	"github.com/weir/weir/semconv"
)

// These tests have receivers with the limits and habits of real backends.

func totals(t *testing.T, metrics, series int) []byte {
	return sums(t, metricdata.CumulativeTemporality, time.Now(), metrics, series)
}

// insist makes attempts until nothing is left, as a spool does.
func (r rig) insist(request []byte) (all otlp.Outcome, attempts, requests int) {
	r.Helper()
	before := r.Attempts()
	for all.Unsent = request; all.Unsent != nil; attempts++ {
		outcome, err := r.policy.Deliver(r.Context(), all.Unsent)
		if all.Add(outcome); attempts == 50 {
			r.Fatalf("it is still not delivered: %v", err)
		}
	}
	return all, attempts, r.Attempts() - before
}

func TestASpellOverQuotaSplitsNoLaterRequest(t *testing.T) {
	eachProtocol(t, func(r rig) {
		for spell := 1; spell <= 12; spell++ {
			end := r.Attempts() + spell
			r.SetAnswer(func(ctx context.Context, request otlptest.Request) (*collectorpb.ExportMetricsPartialSuccess, error) {
				if r.Attempts() > end {
					return nil, nil
				}
				return otlptest.OverQuota(ctx, request)
			})
			if got, _, _ := r.insist(totals(t, 4, 300)); got.Accepted != 1200 {
				r.Errorf("after %d refusals %d points arrived: %v", spell, got.Accepted, got.Refused)
			}
			if _, _, requests := r.insist(totals(t, 4, 300)); requests != 1 {
				r.Errorf("after %d refusals the next export took %d requests", spell, requests)
			}
		}
	})
}

func TestALimitThatIsNotNamedSplitsOnlyTheRequestAtHand(t *testing.T) {
	eachProtocol(t, func(r rig) {
		r.SetAnswer(otlptest.LimitPoints(200, codes.InvalidArgument))
		if got := r.deliver(counters(t, time.Now(), 2, 2000)); got.Accepted != 4000 || got.refusals > 14 {
			r.Errorf("%d points arrived after %d refusals: %v", got.Accepted, got.refusals, got.err)
		}
		r.SetAnswer(nil)
		if got := r.deliver(counters(t, time.Now(), 2, 2000)); got.requests != 1 {
			r.Errorf("the next export took %d requests", got.requests)
		}
	})
}

func TestARequestOverTheLimitOnABurstIsSplitAfterAFewTries(t *testing.T) {
	for pause, wantAttempts := range map[time.Duration][]int{0: {3, 1}, time.Second: {5, 3}} {
		eachProtocol(t, func(r rig) {
			r.SetAnswer(otlptest.LimitBurst(1000, pause))
			for _, want := range wantAttempts {
				if got, attempts, requests := r.insist(counters(t, time.Now(), 5, 1000)); got.Accepted != 5000 || attempts != want || requests > 25 {
					r.Errorf("with a pause of %v, %d points arrived in %d attempts and %d requests", pause, got.Accepted, attempts, requests)
				}
			}
			r.SetAnswer(nil)
			if got := r.deliver(counters(t, time.Now(), 5, 1000)); got.requests != 1 || r.Total("m") != 15_000 {
				r.Errorf("without the limit an export took %d requests, and %d points have arrived", got.requests, r.Total("m"))
			}
		})
	}
}

func TestAPushAndASpoolGetUnderALimitOnABurst(t *testing.T) {
	testkit.CaptureErrors(t)
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		receiver.SetAnswer(otlptest.LimitBurst(100, 0))
		stored, err := spool.New(t.Context(), t.TempDir(), receiver.Addr, spool.WithOTLPProtocol(receiver.Protocol()))
		must(t, err)
		for name, destination := range map[string]otelmetrics.Option{"spooled": otelmetrics.WithExporter(stored), "pushed": otelmetrics.WithOTLP(receiver.Addr)} {
			p := metrictest.New(t, destination, otelmetrics.WithOTLPProtocol(receiver.Protocol()), otelmetrics.WithInterval(time.Hour))
			wide := instrument.NewScope("test", instrument.WithMeterProvider(p)).CounterVec(semconv.Metric{Name: name, Attributes: []semconv.Attribute{{Key: "k"}}})
			for i := range 300 {
				wide.With(fmt.Sprint(i)).Add(1)
			}
			must(t, p.ForceFlush(t.Context()))
			for try := 0; try < 10 && stored.Stats().Delivery.Backlog > 0; try++ {
				must(t, stored.ForceFlush(t.Context()))
			}
			if got := len(receiver.Totals(name)); got != 300 {
				t.Errorf("%d of 300 series were %s", got, name)
			}
		}
	})
}

func TestAtALimitOnSeriesOnlyTheNewOnesAreLost(t *testing.T) {
	isKnown := func(series string) bool {
		var metric, k int
		_, err := fmt.Sscanf(series, "m%d %d", &metric, &k)
		return err == nil && k < 30
	}
	for name, c := range map[string]struct {
		earlier, added int
		storesKnown    bool
	}{
		"one new series":               {earlier: 30, added: 1, storesKnown: true},
		"a flood":                      {earlier: 30, added: 500, storesKnown: true},
		"all or nothing":               {earlier: 30, added: 50},
		"right after a start":          {added: 1, storesKnown: true},
		"all or nothing after a start": {added: 1},
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(r rig) {
				r.SetAnswer(otlptest.RefuseIf(codes.InvalidArgument, func(request otlptest.Request) bool {
					return slices.ContainsFunc(request.Points(), func(p otlptest.Point) bool { return !isKnown(p.Series) })
				}))
				if c.storesKnown {
					r.SetAnswer(r.LimitSeries(isKnown))
				}
				r.insist(totals(t, 3, c.earlier))
				for export := range 3 {
					got, _, requests := r.insist(totals(t, 3, 30+c.added))
					if got.Accepted != 90 || got.Refused.Points != 3*c.added || export > 0 && requests > 7 {
						r.Errorf("export %d: %d points arrived in %d requests, and %d did not", export, got.Accepted, requests, got.Refused.Points)
					}
					if !strings.Contains(got.Refused.Error(), `new series of metric "m`) {
						r.Errorf("export %d: %v", export, got.Refused)
					}
				}
			})
		})
	}
}

func TestASearchAddsNothingToTheBackend(t *testing.T) {
	eachProtocol(t, func(r rig) {
		for _, odd := range []string{"m7", "m3"} { // the oldest with no history, and then another
			r.SetAnswer(otlptest.RefuseMetrics(codes.Internal, odd))
			if got, _, _ := r.insist(totals(t, 8, 3)); got.Accepted != 21 {
				r.Errorf("%d points arrived: %v", got.Accepted, got.Refused)
			}
		}
		if others := len(r.Metrics("")) - len(r.Metrics("m")); others > 0 {
			r.Errorf("%d metrics arrived that were not in the data", others)
		}

		// With no real point to compare, the control has no value.
		r.SetAnswer(otlptest.RefuseIf(codes.InvalidArgument, func(request otlptest.Request) bool {
			return strings.HasPrefix(request.Points()[0].Metric, "m")
		}))
		r.wantRefused(r.deliver(counters(t, time.Now(), 1, 1)), 1, `"m0"`)
		for _, m := range r.Metrics("weir.") {
			if p := m.GetGauge().GetDataPoints()[0]; p.GetValue() != nil || p.GetFlags() != 1 {
				r.Fatalf("the control is %v", m)
			}
		}
	})
}

// Prometheus with otlp-deltatocumulative drops the deltas that it has seen before it looks at the rest.
func TestDeltasArriveAtAReceiverThatTakesAnyRepeat(t *testing.T) {
	eachProtocol(t, func(r rig) {
		seen, stored := map[otlptest.Point]bool{}, map[string]bool{}
		r.SetAnswer(otlptest.RefuseIf(codes.Internal, func(request otlptest.Request) bool {
			fresh := slices.DeleteFunc(request.Points(), func(p otlptest.Point) bool { return !p.Delta || seen[p] })
			refused := slices.ContainsFunc(fresh, func(p otlptest.Point) bool { return p.Metric == "m17" })
			for _, p := range fresh {
				if seen[p] = true; !refused {
					stored[p.Series] = true
				}
			}
			return refused
		}))
		for export, want := range []struct{ stored, rejected, requests int }{{0, 0, 2}, {196, 0, 51}, {198, 2, 5}, {198, 2, 4}} {
			clear(stored)
			got := r.deliver(counters(t, time.Now(), 100, 2))
			if len(stored) != want.stored || got.Partial.RejectedPoints != int64(want.rejected) || got.requests != want.requests ||
				!strings.Contains(got.Partial.Message, "not this one") || want.rejected > 0 && !strings.Contains(got.Partial.Message, `"m17"`) {
				r.Errorf("export %d: %d series were stored in %d requests: %+v", export, len(stored), got.requests, got.Partial)
			}
		}
	})
}
