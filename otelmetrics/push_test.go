package otelmetrics_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc/codes"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
)

type partial = collectorpb.ExportMetricsPartialSuccess

var delta = otelmetrics.WithOTLPTemporality(sdkmetric.DeltaTemporalitySelector)

func TestFinalTotalsArriveAfterCloseAndACancelledContext(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		p := pushingTo(t, receiver)
		scope := scopeOn(p)
		scope.Counter(plain("final.counter")).Add(4)
		scope.CounterFunc(plain("final.owned"), func() int64 { return 20 })
		scope.Histogram(plain("final.histogram")).Record(1)
		signalled, cancel := context.WithCancel(t.Context())
		cancel()
		check(t, errors.Join(scope.Close(), p.Shutdown(signalled), p.Shutdown(signalled)))
		if got := receiver.Total("final."); got != 25 {
			t.Errorf("%d of 25 arrived", got)
		}
		if err := p.ForceFlush(t.Context()); !errors.Is(err, sdkmetric.ErrReaderShutdown) {
			t.Errorf("a flush after Shutdown gave %v", err)
		}
	})
}

func TestAJobThatTimedOutStillPushesItsTotals(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		p := pushingTo(t, receiver)
		scopeOn(p).Counter(plain("final")).Add(4)
		if check(t, p.Shutdown(deadline(t, -time.Second))); receiver.Total("final") != 4 {
			t.Errorf("%d of 4 arrived", receiver.Total("final"))
		}
	})
}

func TestALargePushIsSplitByBytes(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		metrics, series := 10, 10_000
		if testkit.Race {
			series = 200 // the long values below still force a split
		}
		p := pushingTo(t, receiver, delta, otelmetrics.WithMaxValueBytes(8<<20)) // the first push may come before Shutdown
		scope := scopeOn(p)
		for m := range metrics {
			vec := scope.CounterVec(keyed(fmt.Sprint("many.", m)))
			for i := range series {
				vec.With(fmt.Sprint("table-with-a-usual-name-", i)).Add(1)
			}
		}
		long := scope.CounterVec(keyed("many.long"))
		for _, megabytes := range []int{1, 2, 3, 5} {
			long.With(strings.Repeat("x", megabytes<<20)).Add(1)
		}
		check(t, p.Shutdown(deadline(t, time.Minute)))
		if got, want := receiver.Total("many."), int64(metrics*series+3); got != want {
			t.Errorf("%d of %d points arrived, in %d requests", got, want, len(receiver.Requests()))
		}
		p.AssertCounter("weir.export.rejected_points", 1)
	})
}

func deadline(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func TestShutdownNamesTheEndpointThatIsDownOrSilent(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		receiver.SetAnswer(func(ctx context.Context, _ otlptest.Request) (*partial, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		for range 2 {
			err := pushingTo(t, receiver).Shutdown(deadline(t, 100*time.Millisecond))
			if err == nil || !strings.Contains(err.Error(), receiver.Addr) {
				t.Errorf("Shutdown gave %v", err)
			}
			receiver.Stop()
		}
	})
}

func TestShutdownKeepsItsDeadlineWhateverTheExporterDoes(t *testing.T) {
	cancelled := func(ctx context.Context) context.Context {
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		return ctx
	}
	for i, c := range []struct {
		want time.Duration
		ctx  func(*testing.T) context.Context
	}{
		{5 * time.Second, func(*testing.T) context.Context { return context.Background() }},
		{5 * time.Second, func(t *testing.T) context.Context { return cancelled(t.Context()) }},
		{time.Second, func(t *testing.T) context.Context { return cancelled(deadline(t, time.Second)) }},
		{time.Minute, func(t *testing.T) context.Context { return deadline(t, time.Minute) }},
		{5 * time.Second, func(t *testing.T) context.Context { return deadline(t, 0) }},
	} {
		synctest.Test(t, func(t *testing.T) {
			release := make(chan struct{})
			defer close(release)
			deaf, healthy := &testkit.Exporter{Before: func(context.Context) error { <-release; return nil }}, new(testkit.Exporter)
			p := metrictest.New(t, otelmetrics.WithExporter(deaf), otelmetrics.WithExporter(healthy), otelmetrics.WithInterval(time.Hour))
			start := time.Now()
			if err := p.Shutdown(c.ctx(t)); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != c.want {
				t.Errorf("case %d: %v after %v, want a timeout after %v", i, err, time.Since(start), c.want)
			}
			if len(healthy.Take()) != 1 {
				t.Errorf("case %d: the healthy exporter got no last push", i)
			}
		})
	}
}

func TestAnHoursOutageIsCountedAndLoggedSparingly(t *testing.T) {
	reported := testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(time.Hour + time.Second)
		pushed := &testkit.Exporter{Before: func(context.Context) error {
			if time.Now().Before(back) {
				panic("down")
			}
			return nil
		}}
		p := metrictest.New(t, otelmetrics.WithExporter(pushed))
		time.Sleep(time.Until(back))
		p.AssertAbsent("weir.export.last_success.timestamp")
		time.Sleep(time.Minute)
		p.AssertCounter("weir.export.failures", 60, errorType("_OTHER"))
		p.AssertCounter("weir.export.requests", 61)
		p.AssertGauge("weir.export.last_success.timestamp", float64(time.Now().Unix()-1))
		testkit.AssertEmitsExactly(t, p, otelmetrics.ScopeName, "weir.export.", "weir.callback.", "weir.measurement.", "weir.series.")
	})
	if got := reported.Containing("down"); len(got) != 6 {
		t.Errorf("reported: %q", got)
	}
}

func TestTheFirstPushAfterAnOutageArrives(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		p := pushingTo(t, receiver)
		check(t, p.ForceFlush(t.Context()))
		receiver.Stop()
		if err := p.ForceFlush(t.Context()); err == nil {
			t.Error("a flush to a closed port succeeded")
		}
		assertContains(t, scrape(t, p.Handler()).Body.String(), `weir_export_failures_total{error_type="unavailable"`)
		p.AssertCounter("weir.export.failures", 1, errorType("unavailable"))
		receiver.Start()
		check(t, p.ForceFlush(t.Context()))
	})
}

func TestRejectedPointsAreCounted(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		reported, p := testkit.CaptureErrors(t), pushingTo(t, receiver)
		receiver.SetAnswer(func(context.Context, otlptest.Request) (*partial, error) {
			return &partial{RejectedDataPoints: 3, ErrorMessage: "too old"}, nil
		})
		check(t, errors.Join(p.ForceFlush(t.Context()), p.ForceFlush(t.Context())))
		p.AssertCounter("weir.export.rejected_points", 6)
		if got := reported.Containing("too old"); len(got) != 1 || len(receiver.Requests()) != 2 {
			t.Errorf("reported %q after %d requests", got, len(receiver.Requests()))
		}
	})
}

func TestABlipIsRetriedWithinTheExport(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		p := pushingTo(t, receiver, delta)
		receiver.SetAnswer(otlptest.RefuseIf(codes.Unavailable, func(otlptest.Request) bool { return receiver.Attempts() == 1 }))
		scopeOn(p).Counter(plain("counter")).Add(5)
		if err := p.ForceFlush(t.Context()); err != nil || receiver.Attempts() != 2 || receiver.Total("counter") != 5 {
			t.Errorf("%v after %d attempts, with a total of %d", err, receiver.Attempts(), receiver.Total("counter"))
		}
	})
}

func TestDeltasAreExactWhenShutdownMeetsAnExportUnderWay(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		p := pushingTo(t, receiver, delta, otelmetrics.WithInterval(2*time.Millisecond))
		handle, histogram := scopeOn(p).Counter(plain("exact.handle")), scopeOn(p).Histogram(plain("exact.histogram"))
		stock := must(p.Meter("library").Int64Counter("exact.stock"))
		record := func() { handle.Add(1); histogram.Record(1); stock.Add(t.Context(), 1) }
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				for i := range 20 {
					record()
					// A flush that its caller gives up on must lose nothing either.
					_ = p.ForceFlush(deadline(t, time.Duration(i)*100*time.Microsecond))
				}
			})
		}
		wg.Wait()

		underWay, release := make(chan struct{}, 1000), make(chan struct{})
		receiver.SetAnswer(func(ctx context.Context, _ otlptest.Request) (*partial, error) {
			underWay <- struct{}{}
			<-release
			return nil, ctx.Err()
		})
		record()
		<-underWay
		record()
		wg.Go(func() {
			// Once a flush is refused, Shutdown has begun.
			for !errors.Is(p.ForceFlush(deadline(t, time.Millisecond)), sdkmetric.ErrReaderShutdown) {
				continue
			}
			close(release)
		})
		check(t, p.Shutdown(deadline(t, time.Minute)))
		if wg.Wait(); receiver.Total("exact.") != 3*62 {
			t.Errorf("the deltas add up to %d, want %d", receiver.Total("exact."), 3*62)
		}
	})
}

func TestAnExporterThatNeverReturnsFailsAtItsTimeoutAndAtEveryInterval(t *testing.T) {
	reported := testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		release := make(chan struct{})
		deaf := &testkit.Exporter{Before: func(context.Context) error { calls.Add(1); <-release; return nil }}
		p := metrictest.New(t, otelmetrics.WithExporter(deaf))
		time.Sleep(91 * time.Second)
		p.AssertCounter("weir.export.failures", 1, errorType("timeout"))
		time.Sleep(10 * time.Minute)
		p.AssertCounter("weir.export.failures", 11, errorType("timeout"))
		if calls.Load() != 1 || len(reported.Containing("not returned")) == 0 {
			t.Errorf("%d exports were begun, and these errors reported: %q", calls.Load(), reported.Containing(""))
		}
		close(release)
		synctest.Wait()
		check(t, p.ForceFlush(t.Context()))
	})
}

func TestAStuckCumulativeExportMakesWayForTheLastOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		pushed := &testkit.Exporter{Before: func(ctx context.Context) error {
			if calls.Add(1) == 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		}}
		p := metrictest.New(t, otelmetrics.WithExporter(pushed))
		time.Sleep(61 * time.Second)
		if check(t, p.Shutdown(t.Context())); len(pushed.Take()) != 1 {
			t.Error("the last push did not arrive")
		}
	})
}
