package otelmetrics_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics"
)

func wantFailure(t *testing.T, err error, texts ...string) {
	t.Helper()
	if err == nil {
		t.Fatal("the push succeeded")
	}
	assertContains(t, err.Error(), texts...)
}

func TestUndeliveredDeltasAreKeptAndSentFirst(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		p := pushingTo(t, receiver, delta)
		counter := scopeOn(p).Counter(plain("kept"))
		for i, code := range []codes.Code{codes.Unavailable, codes.Internal, codes.InvalidArgument, codes.Unauthenticated} {
			receiver.SetAnswer(otlptest.RefuseAll(code))
			counter.Add(int64(1 + i))
			wantFailure(t, p.ForceFlush(t.Context()), receiver.Addr)
		}
		receiver.SetAnswer(nil)
		counter.Add(5)
		check(t, p.ForceFlush(t.Context()))
		var arrived []int64
		for _, m := range receiver.Metrics("kept") {
			arrived = append(arrived, m.GetSum().GetDataPoints()[0].GetAsInt())
		}
		if !slices.Equal(arrived, []int64{1, 2, 3, 4, 5}) {
			t.Errorf("%v arrived", arrived)
		}
		p.AssertCounter("weir.export.failures", 4)
		p.AssertGauge("weir.export.backlog.size", 0)
	})
}

func TestAFailedCumulativePushIsNotKept(t *testing.T) {
	receiver := otlptest.Start(t, otlptest.HTTP, nil)
	p := pushingTo(t, receiver)
	receiver.SetAnswer(otlptest.RefuseAll(codes.Internal))
	wantFailure(t, p.ForceFlush(t.Context()), "500")
	receiver.SetAnswer(nil)
	if check(t, p.ForceFlush(t.Context())); len(receiver.Requests()) != 1 {
		t.Errorf("%d requests arrived", len(receiver.Requests()))
	}
}

func TestPastItsBoundTheBacklogDropsItsOldestAndCountsThem(t *testing.T) {
	receiver := otlptest.Start(t, otlptest.HTTP, nil)
	reported, p := testkit.CaptureErrors(t), pushingTo(t, receiver, delta, otelmetrics.WithMaxValueBytes(4<<20))
	receiver.SetAnswer(otlptest.RefuseAll(codes.Unauthenticated))
	large := scopeOn(p).CounterVec(keyed("large")).With(strings.Repeat("x", 3<<20))
	for i := range 7 {
		large.Add(1 << i)
		wantFailure(t, p.ForceFlush(t.Context()))
	}
	if size := p.Series("weir.export.backlog.size")[0].Value; size < 15<<20 || size > 16<<20 {
		t.Errorf("the backlog holds %v bytes", size)
	}
	receiver.SetAnswer(nil)
	check(t, p.ForceFlush(t.Context()))
	dropped := p.Series("weir.export.dropped_points")[0].Value
	if got := receiver.Total("large"); got != 0b1111100 || dropped < 2 || len(reported.Containing("16 MiB")) != 1 {
		t.Errorf("the exports %b arrived, %v points were dropped, and these errors reported: %.300q", got, dropped, reported.Containing(""))
	}
}

func TestShutdownOutlastsABlipForDeltasAndSaysWhatItLoses(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		receiver.SetAnswer(otlptest.RefuseIf(codes.Internal, func(otlptest.Request) bool { return receiver.Attempts() <= 12 }))
		p := pushingTo(t, receiver, delta)
		scopeOn(p).Counter(plain("last")).Add(100)
		if check(t, p.Shutdown(deadline(t, time.Minute))); receiver.Total("last") != 100 {
			t.Errorf("%d of 100 arrived", receiver.Total("last"))
		}

		receiver.SetAnswer(throttle(time.Hour))
		wantFailure(t, pushingTo(t, receiver, delta).Shutdown(deadline(t, time.Minute)), "are lost")
	})
}

func TestShutdownOutlastsABlipForTheLastTotals(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		receiver.SetAnswer(otlptest.RefuseIf(codes.Unavailable, func(otlptest.Request) bool { return receiver.Attempts() <= 6 }))
		p := pushingTo(t, receiver, otelmetrics.WithInterval(time.Second/2)) // which shortens the pauses
		scopeOn(p).Counter(plain("last")).Add(100)
		if check(t, p.Shutdown(deadline(t, time.Minute))); receiver.Total("last") != 100 {
			t.Errorf("%d of 100 arrived", receiver.Total("last"))
		}
	})
}

func throttle(pause time.Duration) otlptest.Answer {
	return func(context.Context, otlptest.Request) (*partial, error) {
		return nil, must(status.New(codes.Unavailable, "later").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(pause)})).Err()
	}
}

func TestAPauseIsCappedAndOutlastsItsExportButNotShutdown(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		p := pushingTo(t, receiver, delta)
		scopeOn(p).Counter(plain("paused")).Add(3)
		receiver.SetAnswer(throttle(time.Duration(time.Now().Unix()) * time.Second))
		wantFailure(t, p.ForceFlush(t.Context()))
		receiver.SetAnswer(nil)
		if wantFailure(t, p.ForceFlush(t.Context()), "a pause of 5m0s"); receiver.Attempts() != 1 {
			t.Errorf("%d requests were made", receiver.Attempts())
		}
		p.AssertCounter("weir.export.failures", 2, errorType("unavailable"))
		if check(t, p.Shutdown(t.Context())); receiver.Total("paused") != 3 {
			t.Errorf("%d of 3 arrived", receiver.Total("paused"))
		}
	})
}

func TestARefusedMetricIsNamedAndCountedAndThePushStillSucceeds(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		reported, p := testkit.CaptureErrors(t), pushingTo(t, receiver, delta)
		receiver.SetAnswer(otlptest.RefuseMetrics(codes.Internal, "odd"))
		good, odd := scopeOn(p).Counter(plain("good")), scopeOn(p).Counter(plain("odd"))
		for range 2 {
			good.Add(1)
			odd.Add(1)
			wantFailure(t, p.ForceFlush(t.Context()), `metric "odd"`, "not this one")
		}
		if receiver.Total("good") != 2 || len(reported.Containing(`"odd"`)) != 1 {
			t.Errorf("%d of 2 arrived, and these errors were reported: %q", receiver.Total("good"), reported.Containing(""))
		}
		p.AssertCounter("weir.export.rejected_points", 2)
		p.AssertCounter("weir.export.failures", 0)
		receiver.SetAnswer(nil)
		odd.Add(1)
		if check(t, p.ForceFlush(t.Context())); receiver.Total("odd") != 1 {
			t.Error("the metric is held back although the receiver now takes it")
		}
	})
}

func TestShutdownFinishesASearchAmongManyRefusedMetrics(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		testkit.CaptureErrors(t)
		p := pushingTo(t, receiver)
		var odd []string
		for i := range 50 {
			odd = append(odd, fmt.Sprint("m", i, ".odd"))
			scopeOn(p).Counter(plain(odd[i])).Add(1)
			scopeOn(p).Counter(plain(fmt.Sprint("m", i, ".good"))).Add(1)
		}
		receiver.SetAnswer(otlptest.RefuseMetrics(codes.Internal, odd...))
		wantFailure(t, p.Shutdown(deadline(t, time.Minute)), "and 45 more")
		if got := len(receiver.Totals("m")); got != 50 {
			t.Errorf("%d of the 50 other metrics arrived", got)
		}
	})
}

func TestMaxRequestPointsCutsThePush(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		receiver.SetAnswer(otlptest.LimitPoints(20, codes.InvalidArgument))
		p := pushingTo(t, receiver, otelmetrics.WithOTLPMaxRequestPoints(20))
		vec := scopeOn(p).CounterVec(keyed("many"))
		for i := range 100 {
			vec.With(fmt.Sprint(i)).Add(1)
		}
		if check(t, p.ForceFlush(t.Context())); receiver.Total("many") != 100 || receiver.Attempts() != len(receiver.Requests()) {
			t.Errorf("%d points arrived, in %d of %d requests", receiver.Total("many"), len(receiver.Requests()), receiver.Attempts())
		}
	})
}

func TestHeadersOfAFunctionAreFreshAndSecretAndItsFailureIsAnOutage(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		var calls atomic.Int64
		p := pushingTo(t, receiver, delta, otelmetrics.WithOTLPHeaders(map[string]string{"authorization": "fixed", "x-tenant": "shop"}),
			otelmetrics.WithOTLPHeadersFunc(func(context.Context) (map[string]string, error) {
				n := calls.Add(1)
				switch n {
				case 2:
					return nil, errors.New("hunter1 has expired")
				case 3:
					panic("no vault")
				case 4:
					return map[string]string{"Authorization": "hunter\r\nEvil: 1"}, nil
				}
				return map[string]string{"Authorization": fmt.Sprint("Bearer hunter", n)}, nil
			}))
		receiver.SetAnswer(func(_ context.Context, r otlptest.Request) (*partial, error) {
			return nil, status.Error(codes.Unauthenticated, "refused "+r.Header.Get("Authorization")[7:])
		})
		counter := scopeOn(p).Counter(plain("guarded"))
		for _, want := range []string{"refused [redacted]", "WithOTLPHeadersFunc: [redacted] has expired", "panic: no vault", "printable ASCII"} {
			counter.Add(1)
			err := p.ForceFlush(t.Context())
			if wantFailure(t, err, want); strings.Contains(err.Error(), "hunter") {
				t.Errorf("a token is in: %v", err)
			}
		}
		receiver.SetAnswer(nil)
		check(t, p.ForceFlush(t.Context()))
		for i, r := range receiver.Requests() {
			if got := fmt.Sprint(r.Header["Authorization"], r.Header["X-Tenant"]); got != fmt.Sprintf("[Bearer hunter%d] [shop]", 5+i) {
				t.Errorf("request %d had %s", i, got)
			}
		}
		if p.AssertCounter("weir.export.failures", 4, errorType("unauthenticated")); receiver.Total("guarded") != 4 {
			t.Errorf("%d of 4 arrived", receiver.Total("guarded"))
		}
	})
}
