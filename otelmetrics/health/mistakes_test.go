package health_test

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/scenarios"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// sales has no Kind, as a user would write it.
var sales = semconv.Metric{Name: "shop.sales", Attributes: []semconv.Attribute{{Key: "outcome", Values: []string{"paid", "declined"}}, {Key: "user"}}}

func notesOf(t *testing.T, m *health.Monitor) string {
	t.Helper()
	return strings.Join(statusOf(t, m).Components[0].Notes, " ")
}

// watchers returns a rule and an objective on the share of bad in all sales.
func watchers(bad health.Query) map[string]health.Option {
	return map[string]health.Option{
		`Rule "Own"`:      when(health.Ratio(bad, health.Rate(sales)).Over(0.1)),
		`Objective "Own"`: health.WithObjectives(health.Objective{Name: "Own", Target: 0.99, Bad: bad, All: health.Rate(sales)}),
	}
}

func TestAValueThatTheDefinitionDoesNotListIsRefused(t *testing.T) {
	typo := health.Rate(sales, attribute.String("outcome", "declind"))
	opts := watchers(typo)
	opts["chart"], opts["second condition"] = health.WithChart("Own", typo), when(health.Rate(sales).Over(1).And(typo.Over(1)))
	for name, opt := range opts {
		if _, err := health.New(metrictest.New(t), opt); err == nil || !strings.Contains(err.Error(), `"declind" is not a value of "outcome", whose definition lists ["paid" "declined"]`) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAKeyThatNoSeriesHasIsAdvisedAndNoted(t *testing.T) {
	for _, bad := range []health.Query{
		health.Rate(sales, attribute.String("outcome", "declined")).By("regoin"), health.Rate(sales, attribute.String("regoin", "eu")),
	} {
		for subject, opt := range watchers(bad) {
			p := metrictest.New(t)
			newScope(t, p, attribute.String("region", "eu")).CounterVec(sales).With("declined", "ann").Add(1)
			m := watch(t, p, opt)
			assertAdvice(t, m, findings{health.NotWatched: 0}, subject, `"regoin"`)
			assertContains(t, notesOf(t, m), `No series of metric "shop.sales" has the attribute "regoin".`)
		}
	}
	p := metrictest.New(t)
	newScope(t, p, attribute.String("region", "eu")).CounterVec(sales).With("paid", "ann").Add(1)
	if m := watch(t, p, when(health.Rate(sales).By("region").Over(1))); len(m.Advice()) > 0 {
		t.Errorf("an attribute of the scope gives %+v", m.Advice())
	}
}

func TestAQuantileSaysWhatItsBucketsCanTell(t *testing.T) {
	for _, c := range []struct {
		each, over float64
		want       []string
	}{
		{40, 15, []string{"more than 10s", "bounds are too small"}},
		{0.26, 0.3, []string{"between 250ms and 500ms", "health.Above"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			requests := semconv.HTTPServerRequestDuration
			m := watch(t, scenarios.Replay([]scenarios.Series{{Metric: requests, Each: c.each, Value: math.Ceil}}), when(health.Quantile(0.99, requests).Over(c.over)))
			pass(interval)
			assertFiring(t, m, "Own")
			assertContains(t, m.Alerts()[0].Description, c.want...)
			assertContains(t, notesOf(t, m), c.want...)
		})
	}
}

func TestUploadsPastTheLastBoundAreOverAnyThreshold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := watch(t, scenarios.Replay([]scenarios.Series{{Metric: semconv.UploadDuration, Each: 4000, Value: math.Ceil}}),
			health.WithThresholds(health.Thresholds{UploadLatency: time.Hour}))
		pass(interval)
		assertFiring(t, m, "WeirUploadLatencyHigh")
		assertContains(t, m.Alerts()[0].Description, "bounds are too small")
	})
}

func TestASteadyRateIsTrueFromTheStart(t *testing.T) {
	for _, every := range []time.Duration{time.Second, interval} {
		synctest.Test(t, func(t *testing.T) {
			p := metrictest.New(t)
			counter := newScope(t, p).CounterVec(sales).With("paid", "ann")
			m := watch(t, p, when(health.Rate(sales).Under(5)), health.WithInterval(every))
			for at := every; at <= 2*time.Minute; at += every {
				counter.Add(int64(10 * every.Seconds()))
				pass(every)
				assertFiring(t, m)
				if got := statusOf(t, m).latest(0)["The rate of shop.sales/value"]; got != 10 {
					t.Fatalf("after %v the chart shows %v", at, got)
				}
			}
			pass(3 * time.Minute)
			assertFiring(t, m, "Own")
		})
	}
}

func TestWhatOverflowsIsNamedAsNotWatched(t *testing.T) {
	testkit.CaptureErrors(t)
	for subject, opt := range watchers(health.Rate(sales, attribute.String("outcome", "declined"))) {
		synctest.Test(t, func(t *testing.T) {
			p := metrictest.New(t, otelmetrics.WithSeriesLimit(10))
			m := watch(t, p, opt)
			counters := newScope(t, p).CounterVec(sales)
			for i := range 40 {
				counters.With(sales.Attributes[0].Values[i/20], strconv.Itoa(i)).Add(1)
			}
			pass(interval)
			assertAdvice(t, m, findings{health.NotWatched: 0}, subject, "series limit")
			assertContains(t, notesOf(t, m), "over its series limit")
			assertFiring(t, m, "WeirSeriesOverLimit")
			assertContains(t, m.Alerts()[0].Description, `attribute "user"`, "not watched by "+subject)
		})
	}
}

func TestAQueryThatDoublesItselfIsRefusedAtOnce(t *testing.T) {
	ratio, both := health.Rate(orders), health.Rate(orders).Over(1)
	for range 100 {
		ratio, both = health.Ratio(ratio, ratio).By("user").Within(time.Hour), both.And(both)
	}
	for _, opt := range []health.Option{
		when(ratio.Over(1)), when(both), health.WithChart("Own", ratio), health.WithObjectives(health.Objective{Name: "Own", Target: 0.9, Bad: ratio}),
	} {
		if _, err := health.New(metrictest.New(t), opt); err == nil || len(err.Error()) > 200 {
			t.Errorf("%.300v", err)
		}
	}
}
