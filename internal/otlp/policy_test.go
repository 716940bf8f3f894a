package otlp_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/grpc/codes"

	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/internal/testkit/otlptest"
)

// counters returns a request with deltas of 1 for the metrics m0, m1 and so on, each a millisecond older than the one before.
func counters(t *testing.T, at time.Time, metrics, series int) []byte {
	return sums(t, metricdata.DeltaTemporality, at, metrics, series)
}

func sums(t *testing.T, temporality metricdata.Temporality, at time.Time, metrics, series int) []byte {
	var scope metricdata.ScopeMetrics
	for m := range metrics {
		sum := metricdata.Sum[int64]{Temporality: temporality, IsMonotonic: true}
		for s := range series {
			sum.DataPoints = append(sum.DataPoints, metricdata.DataPoint[int64]{
				Attributes: attribute.NewSet(attribute.String("k", fmt.Sprint(s))), Time: at.Add(-time.Duration(m) * time.Millisecond), Value: 1,
			})
		}
		scope.Metrics = append(scope.Metrics, metricdata.Metrics{Name: fmt.Sprint("m", m), Data: sum})
	}
	request, err := otlp.Encode(&metricdata.ResourceMetrics{
		Resource: resource.NewSchemaless(attribute.String("service.name", "shop")), ScopeMetrics: []metricdata.ScopeMetrics{scope},
	})
	must(t, err)
	return request
}

// rig is a policy and its receiver.
type rig struct {
	*testing.T
	*otlptest.Receiver
	policy *otlp.Policy
}

func eachProtocol(t *testing.T, test func(r rig)) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		test(rig{t, receiver, newSender(t, variables{"ENDPOINT": receiver.Addr, "PROTOCOL": receiver.Protocol()}).NewPolicy()})
	})
}

// result is a delivery as the receiver saw it.
type result struct {
	otlp.Outcome
	err                error
	requests, refusals int
}

// deliver checks that every point arrived once, or is refused or unsent.
func (r rig) deliver(request []byte) result {
	r.Helper()
	attempts, accepted, total := r.Attempts(), len(r.Requests()), r.Total("m")
	outcome, err := r.policy.Deliver(r.Context(), request)
	points := r.count(outcome.Unsent) + outcome.Accepted
	if outcome.Refused != nil {
		points += r.count(outcome.Refused.Request)
	}
	if arrived := int(r.Total("m") - total); points != r.count(request) || arrived != outcome.Accepted {
		r.Fatalf("%d of %d points are accounted for, and %d of the %d accepted ones arrived", points, r.count(request), arrived, outcome.Accepted)
	}
	requests := r.Attempts() - attempts
	return result{Outcome: outcome, err: err, requests: requests, refusals: requests - (len(r.Requests()) - accepted)}
}

func (r rig) count(request []byte) int {
	n, err := otlp.CountPoints(request)
	must(r, err)
	return n
}

func (r rig) wantRefused(got result, points int, subject string) {
	r.Helper()
	if got.err != nil || got.Refused == nil || got.Refused.Points != points || !strings.Contains(got.Refused.Error(), subject) {
		r.Fatalf("got %v and %v, want %d points of %s refused", got.err, got.Refused, points, subject)
	}
}

func TestARefusalOfEverythingIsAnOutage(t *testing.T) {
	eachProtocol(t, func(r rig) {
		for _, code := range []codes.Code{codes.InvalidArgument, codes.Internal, codes.ResourceExhausted} {
			// As with a Collector whose exporter is broken, an empty request is taken.
			r.SetAnswer(otlptest.LimitPoints(0, code))
			if got := r.deliver(counters(t, time.Now(), 20, 200)); got.err == nil || r.count(got.Unsent) != 4000 || got.requests > 8 {
				r.Errorf("%v: %v, with %d points unsent after %d requests", code, got.err, r.count(got.Unsent), got.requests)
			}
		}
		r.SetAnswer(nil)
		if got := r.deliver(counters(t, time.Now(), 20, 200)); got.requests != 1 {
			r.Errorf("after the outage an export took %d requests", got.requests)
		}
	})
}

func TestALimitThatIsNamedIsFoundAndRemembered(t *testing.T) {
	for name, limit := range map[string]otlptest.Answer{
		"bytes": otlptest.LimitBytes(50_000), "few bytes": otlptest.LimitBytes(3000),
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(r rig) {
				r.SetAnswer(limit)
				if got := r.deliver(counters(t, time.Now(), 2, 2000)); got.Accepted != 4000 || got.refusals > 14 {
					r.Errorf("%d points arrived after %d refusals: %v", got.Accepted, got.refusals, got.err)
				}
				if got := r.deliver(counters(t, time.Now(), 40, 100)); got.Accepted != 4000 || got.refusals > 0 || got.requests > 100 {
					r.Errorf("the next time %d points arrived, with %d refusals in %d requests", got.Accepted, got.refusals, got.requests)
				}
			})
		})
	}
}

func TestARefusalIsNarrowedDownOnceAndEndsWhenTheMetricIsTaken(t *testing.T) {
	eachProtocol(t, func(r rig) {
		r.SetAnswer(otlptest.RefuseMetrics(codes.Internal, "m17"))
		got := r.deliver(counters(t, time.Now(), 100, 20))
		if r.wantRefused(got, 20, `metric "m17"`); got.requests > 35 {
			r.Errorf("narrowing down took %d requests", got.requests)
		}
		letter := got.Refused.Request
		got = r.deliver(counters(t, time.Now(), 100, 20))
		if r.wantRefused(got, 20, `metric "m17"`); got.requests > 5 {
			r.Errorf("the next export took %d requests", got.requests)
		}
		r.SetAnswer(otlptest.RefuseAll(codes.Internal))
		if got = r.deliver(letter); got.Refused != nil {
			r.Errorf("an outage was taken for %v", got.Refused)
		}
		r.SetAnswer(nil)
		for _, requests := range []int{3, 1} {
			if got = r.deliver(counters(t, time.Now(), 100, 20)); got.Accepted != 2000 || got.requests != requests {
				r.Errorf("once mended, %d points arrived in %d requests", got.Accepted, got.requests)
			}
		}
	})
}

// A firewall answers 403 to a request whose content it dislikes, and a backend to a metric that the token may not write.
func TestAForbiddenMetricHoldsUpNoOther(t *testing.T) {
	eachProtocol(t, func(r rig) {
		r.SetAnswer(otlptest.RefuseAll(codes.PermissionDenied))
		got := r.deliver(counters(t, time.Now(), 8, 3))
		if failure, ok := errors.AsType[*otlp.Error](got.err); !ok || failure.Class != otlp.Unauthenticated || r.count(got.Unsent) != 24 {
			r.Errorf("with everything forbidden, %d points are unsent: %v", r.count(got.Unsent), got.err)
		}
		if got = r.deliver(nil); got.err == nil {
			r.Error("a forbidden request without points counts as delivered")
		}
		r.SetAnswer(otlptest.RefuseMetrics(codes.PermissionDenied, "m3"))
		r.wantRefused(r.deliver(counters(t, time.Now(), 8, 3)), 3, `metric "m3"`)
	})
}

func TestAMetricThatWasOnceRefusedIsNotGivenUpWhenAnOutageBegins(t *testing.T) {
	eachProtocol(t, func(r rig) {
		r.SetAnswer(otlptest.RefuseMetrics(codes.Internal, "m0"))
		r.wantRefused(r.deliver(counters(t, time.Now(), 2, 3)), 3, `"m0"`)
		r.policy.Limit.Points = 3
		lastToWork := r.Attempts() + 1
		r.SetAnswer(otlptest.RefuseIf(codes.Internal, func(otlptest.Request) bool { return r.Attempts() > lastToWork }))
		if got := r.deliver(counters(t, time.Now(), 2, 3)); got.Refused != nil || r.count(got.Unsent) != 3 {
			r.Errorf("%d points are unsent: %v", r.count(got.Unsent), got.Refused)
		}
	})
}

func TestOneOfSeveralRefusedMetricsCanBeMended(t *testing.T) {
	eachProtocol(t, func(r rig) {
		r.SetAnswer(otlptest.RefuseMetrics(codes.InvalidArgument, "m1", "m5"))
		r.wantRefused(r.deliver(counters(t, time.Now(), 8, 3)), 6, `"m1"`)
		r.SetAnswer(otlptest.RefuseMetrics(codes.InvalidArgument, "m5"))
		for i := 0; r.deliver(counters(t, time.Now(), 8, 3)).Refused.Points != 3; i++ {
			if i == 50 {
				r.Fatal("the mended metric is still held back")
			}
		}
	})
}

func TestNarrowingDownIsBoundedAndGoesOnAtTheNextAttempt(t *testing.T) {
	eachProtocol(t, func(r rig) {
		var odd []string
		for m := 0; m < 120; m += 2 {
			odd = append(odd, fmt.Sprint("m", m))
		}
		r.SetAnswer(otlptest.RefuseMetrics(codes.Internal, odd...))
		all := otlp.Outcome{Unsent: counters(t, time.Now(), 120, 2)}
		attempts := 0
		for ; all.Unsent != nil; attempts++ {
			got := r.deliver(all.Unsent)
			if all.Add(got.Outcome); got.requests > 300 || got.err != nil && !errors.Is(got.err, otlp.ErrUnfinished) {
				r.Fatalf("%v after %d requests", got.err, got.requests)
			}
		}
		if all.Accepted != 120 || r.count(all.Refused.Request) != 120 || attempts < 2 || !strings.Contains(all.Refused.Error(), "and 55 more") {
			r.Errorf("%d points arrived in %d attempts: %v", all.Accepted, attempts, all.Refused)
		}
	})
}

func TestALostAnswerIsNotNarrowedDown(t *testing.T) {
	eachProtocol(t, func(r rig) {
		r.SetAnswer(otlptest.RefuseMetrics(codes.Unavailable, "m3"))
		if got := r.deliver(counters(t, time.Now(), 8, 3)); got.err == nil || got.requests != 1 {
			r.Errorf("%v after %d requests", got.err, got.requests)
		}
	})
}

func TestABrokenServerBehindALoadBalancerCostsNoData(t *testing.T) {
	eachProtocol(t, func(r rig) {
		for servers := 2; servers <= 4; servers++ {
			r.SetAnswer(otlptest.RefuseIf(codes.Internal, func(otlptest.Request) bool { return r.Attempts()%servers == 0 }))
			for range 30 {
				if got := r.deliver(counters(t, time.Now(), 1, 1)); got.Refused != nil {
					r.Fatalf("with %d servers: %v", servers, got.Refused)
				}
			}
		}
	})
}

func TestARefusedResourceIsNamed(t *testing.T) {
	eachProtocol(t, func(r rig) {
		r.SetAnswer(otlptest.RefuseIf(codes.Internal, func(request otlptest.Request) bool {
			return strings.Contains(request.GetResourceMetrics()[0].GetResource().String(), "shop")
		}))
		r.wantRefused(r.deliver(counters(t, time.Now(), 50, 2)), 100, "this resource")
		r.policy.KeepRefusedResource = true
		got := r.deliver(counters(t, time.Now(), 50, 2))
		if got.err == nil || !strings.Contains(got.err.Error(), "refuses this resource") || r.count(got.Unsent) != 100 || got.requests > 10 {
			r.Errorf("%v after %d requests", got.err, got.requests)
		}
	})
}

func TestDataThatIsTooOldIsRefusedWhole(t *testing.T) {
	tooOld := func(request otlptest.Request) bool {
		limit := uint64(time.Now().Add(-time.Hour).UnixNano()) //nolint:gosec // It is after 1970.
		return slices.ContainsFunc(request.Points(), func(p otlptest.Point) bool { return p.Time < limit })
	}
	eachProtocol(t, func(r rig) {
		for _, answer := range []func(otlptest.Request) bool{tooOld, func(request otlptest.Request) bool {
			// This receiver also demands an attribute, and so refuses the bare blank.
			return tooOld(request) || !strings.Contains(request.GetResourceMetrics()[0].GetResource().String(), "shop")
		}} {
			r.SetAnswer(otlptest.RefuseIf(codes.InvalidArgument, answer))
			got := r.deliver(counters(t, time.Now().Add(-2*time.Hour), 50, 2))
			if r.wantRefused(got, 100, "any point of 20"); got.requests > 20 {
				r.Errorf("it took %d requests", got.requests)
			}
		}
	})
}

// inOrder also refuses what goes back in time, as Prometheus does by default.
func (r rig) inOrder(refused ...string) otlptest.Answer {
	return otlptest.RefuseIf(codes.Internal, func(request otlptest.Request) bool {
		var newest uint64
		for _, earlier := range r.Requests() {
			for _, p := range earlier.Points() {
				newest = max(newest, p.Time)
			}
		}
		return slices.ContainsFunc(request.Points(), func(p otlptest.Point) bool { return p.Time < newest || slices.Contains(refused, p.Metric) })
	})
}

func TestAMendedMetricReturnsToAReceiverThatTakesNothingOutOfOrder(t *testing.T) {
	eachProtocol(t, func(r rig) {
		at := time.Now()
		export := func() result {
			at = at.Add(time.Second)
			return r.deliver(counters(t, at, 8, 3))
		}
		r.SetAnswer(r.inOrder("m2"))
		r.wantRefused(export(), 3, `"m2"`)
		r.SetAnswer(r.inOrder("m5"))
		r.wantRefused(export(), 3, `"m5"`)

		r.SetAnswer(r.inOrder("m5", "m0", "m7"))
		r.wantRefused(export(), 9, `"m7"`)
		r.SetAnswer(r.inOrder("m0", "m7"))
		for i := 0; export().Refused.Points != 6; i++ {
			if i == 60 {
				r.Fatal("the mended metric is still held back")
			}
		}
		for range 10 {
			if got := export(); got.Accepted != 18 || got.requests > 7 || strings.Contains(got.Refused.Error(), "any point") {
				r.Fatalf("%d points arrived in %d requests: %v", got.Accepted, got.requests, got.Refused)
			}
		}
	})
}

func TestARefusalIsNotHeldAgainstAMetricOfTheSameNameElsewhere(t *testing.T) {
	eachProtocol(t, func(r rig) {
		r.SetAnswer(otlptest.RefuseMetrics(codes.Internal, "m1", "m2", "m3", "m4"))
		r.wantRefused(r.deliver(counters(t, time.Now(), 8, 3)), 12, `"m1"`)
		r.SetAnswer(otlptest.RefuseMetrics(codes.Internal, "m1"))
		otherService := bytes.Replace(counters(t, time.Now(), 8, 3), []byte("shop"), []byte("bank"), 1)
		r.wantRefused(r.deliver(otherService), 3, `"m1"`)
	})
}

// Prometheus writes target_info at the times of a request's points, and by default takes none out of order.
func TestPartsAndControlsNeverGoBackInTime(t *testing.T) {
	eachProtocol(t, func(r rig) {
		r.SetAnswer(otlptest.RefuseMetrics(codes.Internal, "m7"))
		r.policy.Limit.Points = 25
		r.wantRefused(r.deliver(counters(t, time.Now(), 20, 3)), 3, `"m7"`)
		var newest uint64
		for i, request := range r.Requests() {
			var times []uint64
			for _, p := range request.Points() {
				times = append(times, p.Time)
			}
			if slices.Min(times) < newest {
				r.Fatalf("request %d goes back in time", i)
			}
			newest = slices.Max(times)
		}
	})
}
