package health_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

func TestTheHandlerServesThePageOrJSONUnderAnyPath(t *testing.T) {
	m := watch(t, metrictest.New(t))
	for _, c := range []struct{ target, accept, want string }{
		{"/", "", "text/html"},
		{"/deep/down/", "text/html,application/json", "text/html"},
		{"/status?format=json", "text/html", "application/json"},
		{"/status.json", "", "application/json"},
		{"/status", "application/json", "application/json"},
		{"/status?format=dashboard", "text/html", "application/json"},
		{"/status?format=xml", "", "text/plain"},
	} {
		if got := get(m, c.target, "Accept", c.accept).Header().Get("Content-Type"); !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v gave %s", c, got)
		}
	}
	response := httptest.NewRecorder()
	m.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/", nil))
	if response.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST gave %d", response.Code)
	}
}

func TestTheHandlerServesTheRulesAndTheDashboardOfItsOptions(t *testing.T) {
	opts := []health.Option{
		health.WithInterval(time.Minute), health.WithSelector(`env="prod"`), health.WithPrometheusNames("shop", ""),
		health.WithObjectives(health.Objective{Name: "Up", Target: 0.99, Bad: health.Failures(semconv.HTTPServerRequestDuration)}),
		health.WithChart("Requests", health.Rate(semconv.HTTPServerRequestDuration)),
	}
	m := watch(t, metrictest.New(t), opts...)
	for format, want := range map[string][]byte{"rules": must(health.Rules(opts...)), "dashboard": must(health.Dashboard(opts...))} {
		got := get(m, "/?format="+format).Body.String()
		if assertContains(t, got, "shop_http_server_request", "prod", "weir:objective_bad"); got != string(want) {
			t.Errorf("?format=%s differs from the function's result", format)
		}
	}
}

// stalledClient takes no byte of its answer until the write deadline.
type stalledClient struct {
	httptest.ResponseRecorder
	deadline time.Time
}

func (c *stalledClient) SetWriteDeadline(deadline time.Time) error {
	c.deadline = deadline
	return nil
}

func (c *stalledClient) Write([]byte) (int, error) {
	if c.deadline.IsZero() {
		select {}
	}
	time.Sleep(time.Until(c.deadline))
	return 0, os.ErrDeadlineExceeded
}

func TestClientsThatStopReadingAreLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, start := watch(t, metrictest.New(t)).Handler(), time.Now()
		served := context.WithValue(t.Context(), http.ServerContextKey, &http.Server{ReadHeaderTimeout: time.Second})
		var clients sync.WaitGroup
		for range 50 {
			clients.Go(func() {
				handler.ServeHTTP(&stalledClient{}, httptest.NewRequestWithContext(served, http.MethodGet, "/", nil))
			})
		}
		if clients.Wait(); time.Since(start) != 30*time.Second {
			t.Errorf("they were let go after %v", time.Since(start))
		}
	})
}

func TestANameIsNeverMarkup(t *testing.T) {
	const name = `</script><img src=x>{value}`
	p := metrictest.New(t)
	newScope(t, p, semconv.TieringNameKey.String(name)).Gauge(semconv.TieringStaleness).Set(4)
	m := watch(t, p)
	if page := get(m, "/").Body.String(); strings.Contains(page, "<img") || !strings.Contains(page, "WeirTieringBehind") {
		t.Error("the page has the name as markup, or lacks the alert")
	}
	if s := statusOf(t, m); s.Components[0].Name != name || !strings.Contains(s.Alerts[0].Description, name) {
		t.Errorf("the name was changed: %+v", s.Alerts)
	}
}

func TestChartsHoldFifteenMinutesOfRatesAndQuantilesAtAnyInterval(t *testing.T) {
	for every, points := range map[time.Duration]int{time.Second: 181, interval: 61} {
		synctest.Test(t, func(t *testing.T) {
			p := metrictest.New(t)
			scope := newScope(t, p, semconv.UploaderNameKey.String("logs"))
			requests, duration := scope.Counter(semconv.UploadRequests), scope.HistogramVec(semconv.UploadDuration).With("")
			m := watch(t, p, health.WithInterval(every))
			for range 17 * time.Minute / every {
				requests.Add(3 * int64(every.Seconds()))
				duration.Record(0.7)
				pass(every)
			}
			card := statusOf(t, m).Components[0]
			if n := len(card.Times); n != points || card.Times[n-1]-card.Times[0] != 15*60*1000 {
				t.Fatalf("%d points over %d ms, want %d over 15 min", n, card.Times[n-1]-card.Times[0], points)
			}
			got := map[string]string{}
			for _, chart := range card.Charts {
				for _, line := range chart.Lines {
					if v := line.Values[points-1]; v != nil {
						got[line.Name] = fmt.Sprint(*v)
					}
				}
			}
			if want := "map[p50:0.75 p99:0.995 started:3]"; fmt.Sprint(got) != want {
				t.Errorf("%v, want %s", got, want)
			}
		})
	}
}

func manyTables(t testing.TB, n int) *metrictest.Provider {
	p := metrictest.New(t)
	scope := newScope(t, p, semconv.TieringNameKey.String("lake"))
	lag, target := scope.GaugeVec(semconv.TieringTableLag), scope.GaugeVec(semconv.TieringTableFreshnessTarget)
	for i := range n {
		lag.With(fmt.Sprint("t", i)).Set(float64(i))
		target.With(fmt.Sprint("t", i)).Set(60)
	}
	target.With("t100").Set(0.1)
	scope.Gauge(semconv.TieringStaleness).Set(1000)
	return p
}

func TestTenThousandTablesGiveOneAlertAndASmallPage(t *testing.T) {
	m := watch(t, manyTables(t, 10000))
	assertFiring(t, m, "WeirTieringBehind")
	want := "[{t100} {t9999} {t9998} {t9997} {t9996} {t9995} {t9994} {t9993} {t9992} {t9991}]"
	if got := fmt.Sprint(statusOf(t, m).Components[0].Tables); got != want {
		t.Errorf("the tables are %s, want %s", got, want)
	}
	if size := get(m, "/?format=json").Body.Len(); size > 5000 {
		t.Errorf("the JSON has %d bytes", size)
	}
}

func TestPastTheLimitOfCardsSickComponentsComeFirst(t *testing.T) {
	p := metrictest.New(t)
	for i := range 130 {
		newScope(t, p, semconv.TieringNameKey.String(fmt.Sprintf("m%03d", i))).Gauge(semconv.TieringStaleness).Set(float64(i / 129 * 4))
	}
	if s := statusOf(t, watch(t, p)); len(s.Components) != 100 || s.Omitted != 30 || s.Components[0].Name != "m129" {
		t.Errorf("%d cards from %s, and %d omitted", len(s.Components), s.Components[0].Name, s.Omitted)
	}
}

func TestAClosedComponentStopsFiringAndThenLeavesThePage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		scope := newScope(t, p, semconv.TieringNameKey.String("lake"))
		scope.Gauge(semconv.TieringStaleness).Set(4)
		scope.CounterVec(semconv.TieringFailures)
		m := watch(t, p)
		_ = scope.Close()
		pass(interval)
		if s := statusOf(t, m); len(s.Alerts) != 0 || !s.Components[0].Closed {
			t.Errorf("just after Close: %+v", s)
		}
		pass(6 * time.Minute)
		if s := statusOf(t, m); len(s.Components) != 0 {
			t.Errorf("long after Close: %+v", s)
		}
	})
}

// BenchmarkTenThousandTables sets an evaluation beside the collection that it includes.
func BenchmarkTenThousandTables(b *testing.B) {
	p := manyTables(b, 10000)
	b.Run("collect", func(b *testing.B) {
		for b.Loop() {
			if _, err := p.Collect(b.Context()); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("collect and evaluate", func(b *testing.B) {
		for b.Loop() {
			_ = watch(b, p).Close()
		}
	})
}
