package health_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/limiter"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/otelmetrics/sqlmetrics"
	"github.com/weir/weir/semconv"
)

func TestAServerThatFailsFiresAndShowsItsRoutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, mux := metrictest.New(t), http.NewServeMux()
		mux.HandleFunc("GET /ok/{id}", func(http.ResponseWriter, *http.Request) {})
		mux.HandleFunc("GET /broken", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
		handler := httpmetrics.Handler(mux, httpmetrics.WithMeterProvider(p))
		request := func(path string, times int) {
			for range times {
				handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
			}
		}
		m := watch(t, p)
		request("/ok/1", 30)
		request("/missing", 15)
		pass(interval)
		if s := statusOf(t, m); s.State != "no_alerts" || len(m.Advice()) > 0 || fmt.Sprint(s.latest(0)["Requests/all"], s.latest(0)["Requests/failed"]) != "3 0" {
			t.Errorf("the state is %s, with %v and %+v", s.State, s.latest(0), m.Advice())
		}
		request("/broken", 5)
		pass(interval)
		assertFiring(t, m, "WeirHTTPErrorRateHigh")
		s := statusOf(t, m)
		card := s.Components[0]
		if got, want := fmt.Sprint(card.Failing, card.Busiest), "[{GET /broken 5 5}] [{GET /ok/{id} 30 0} {GET (no route) 15 0} {GET /broken 5 5}]"; got != want {
			t.Errorf("the routes are %s, want %s", got, want)
		}
		if a := s.Alerts[0]; a.Value != 0.1 || a.Card != card.ID || s.latest(0)["Failures/failed"] != 0.1 {
			t.Errorf("%+v, beside %v", a, s.latest(0))
		}
		pass(5 * time.Minute)
		assertFiring(t, m)
	})
}

func TestTheRuntimeAndTheProcessHaveCardsAndDoNotEndNoData(t *testing.T) {
	p := must(otelmetrics.New(t.Context(), otelmetrics.WithoutEnvironment()))
	defer p.Shutdown(t.Context()) //nolint:errcheck // nothing is pushed
	m := watch(t, p)
	s := statusOf(t, m)
	if s.State != "no_data" || !slices.Equal(s.kinds()[:2], []string{"runtime", "process"}) || s.latest(0)["Goroutines/live"] < 1 {
		t.Fatalf("the state is %s, and the cards are %v", s.State, s.kinds())
	}
	if a := m.Advice(); len(a) != 1 || strings.Contains(a[0].Action, "provider") || !strings.Contains(a[0].Action, "httpmetrics") {
		t.Errorf("a service that is wired rightly is told %+v", a)
	}
}

func TestAPoolTheDatabaseAndTheContainerHaveCards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		for name, stats := range map[string]sql.DBStats{"main": {MaxOpenConnections: 4, InUse: 3, Idle: 1}, "reports": {InUse: 7}} {
			defer must(sqlmetrics.Watch(name, func() sql.DBStats { return stats }, sqlmetrics.WithMeterProvider(p))).Close()
		}
		scope := newScope(t, p)
		scope.Gauge(semconv.ProcessCgroupMemoryWorkingSet).Set(300)
		scope.Gauge(semconv.ProcessCgroupMemoryLimit).Set(1000)
		m := watch(t, p)
		must(p.Meter("otelsql").Float64Histogram("db.client.operation.duration", metric.WithUnit("s"))).
			Record(t.Context(), 0.2, metric.WithAttributes(attribute.String("db.operation.name", "SELECT"), semconv.ErrorTypeKey.String("42P01")))
		pass(interval)
		s := statusOf(t, m)
		if want := []string{"db_client", "db_pool", "db_pool", "container"}; !slices.Equal(s.kinds(), want) {
			t.Fatalf("the cards are %v, want %v", s.kinds(), want)
		}
		got := fmt.Sprintln(s.Components[0].Failing, s.Components[1].Name, s.latest(1)["Connections/used"], s.latest(1)["Connections/limit"],
			s.Components[2].Name, s.latest(2)["Connections/used"], s.latest(3))
		if want := "[{SELECT 1 1}] main 3 4 reports 7 map[Memory/limit:1000 Memory/working set:300]\n"; got != want {
			t.Errorf("they show %swant %s", got, want)
		}
	})
}

func TestTheSeriesPanelListsTheLargestMetricsAfterThoseOverTheirLimit(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t, otelmetrics.WithSeriesLimit(100))
		m := watch(t, p)
		fill := func(scope *instrument.Scope, name string, series int) {
			counters := scope.CounterVec(semconv.Metric{Name: name, Attributes: []semconv.Attribute{{Key: "region"}, {Key: "user"}}})
			for i := range series {
				counters.With(strconv.Itoa(i%2), strconv.Itoa(i)).Add(1)
			}
		}
		for i := range 20 {
			fill(newScope(t, p), fmt.Sprint("large", i), 50+i)
		}
		fill(instrument.NewScope("strict", instrument.WithMeterProvider(p), instrument.WithSeriesLimit(3)), "small", 9)
		pass(interval)
		s := statusOf(t, m)
		if got, want := fmt.Sprint(s.Series.Metrics[:2]), "[{small user 3 3 3 true} {large19 user 69 100 69 false}]"; got != want || len(s.Series.Metrics) != 11 {
			t.Errorf("%d metrics, from %s, want 11 from %s", len(s.Series.Metrics), got, want)
		}
		if len(s.Alerts) != 1 || s.Alerts[0].Card != "series" || s.Series.Total < 1194 {
			t.Errorf("%d series, and %+v", s.Series.Total, s.Alerts)
		}
	})
}

func TestALimiterPastTheSeriesLimitIsNamedAsNotWatched(t *testing.T) {
	testkit.CaptureErrors(t)
	synctest.Test(t, func(t *testing.T) {
		// Each limiter has two series of inflight.read.usage, and five of its rejections, which no alert reads.
		p := metrictest.New(t, otelmetrics.WithSeriesLimit(300))
		var last *limiter.Limiter
		for i := range 151 {
			last = must(limiter.New(fmt.Sprintf("l%03d", i), 100, limiter.WithMeterProvider(p)))
			defer last.Close()
		}
		must(last.Acquire(t.Context(), 100))
		m := watch(t, p)
		pass(interval)
		assertAdvice(t, m, findings{health.NotWatched: 1}, `"l150"`, "inflight.read.usage", "WithSeriesLimit")
		if card := statusOf(t, m).Components[0]; card.Name != "l150" || len(card.Notes) != 1 {
			t.Errorf("the first card is %s, with the notes %q", card.Name, card.Notes)
		}
	})
}

func TestCardsWithAlertsComeFirst(t *testing.T) {
	p := metrictest.New(t)
	newScope(t, p, semconv.LimiterNameKey.String("well")).Gauge(semconv.InflightReadLimit).Set(1)
	newScope(t, p, semconv.TieringNameKey.String("behind")).Gauge(semconv.TieringStaleness).Set(4)
	newScope(t, p, semconv.WeirQueueTopicKey.String("full")).Counter(semconv.WeirQueueDropped).Add(1)
	if got := statusOf(t, watch(t, p)).kinds(); !slices.Equal(got, []string{"queue", "tiering", "limiter"}) {
		t.Errorf("the cards are %v", got)
	}
}
