package health_test

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

type findings map[health.Finding]float64

func assertAdvice(t *testing.T, m *health.Monitor, want findings, texts ...string) {
	t.Helper()
	got, all := findings{}, ""
	for _, a := range m.Advice() {
		got[a.Finding], all = a.Value, all+a.Message+" "+a.Action+"\n"
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0.001, 0), cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
	for _, text := range texts {
		if !strings.Contains(all, text) {
			t.Errorf("the advice lacks %q:\n%s", text, all)
		}
	}
}

func TestUploadersGetEveryFindingThatApplies(t *testing.T) {
	for name, c := range map[string]struct {
		batches, failed int
		seconds, items  float64
		want            findings
		texts           []string
	}{
		"at every threshold": {batches: 100, failed: 5, seconds: 10, items: 5},
		"past every threshold": {batches: 100, failed: 6, seconds: 15, items: 4,
			want:  findings{health.UploadsFail: 0.06, health.UploadsSlow: 19.9, health.BatchesSmall: 4},
			texts: []string{"6%", "between 10s and 20s", "WithMaxAttempts", "WithAttemptTimeout", "WithWorkers", "WithMaxInFlightBytes", "WithMaxDelay"}},
		"too few": {batches: 9, failed: 9, seconds: 15, items: 1, want: findings{health.TooLittleData: 9}, texts: []string{"too little data"}},
		"idle":    {want: findings{health.TooLittleData: 0}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := metrictest.New(t)
				scope := newScope(t, p, semconv.UploaderNameKey.String("logs"))
				m := watch(t, p)
				scope.Counter(semconv.UploadRequests).Add(int64(c.batches))
				scope.CounterVec(semconv.UploadFailures).With("timeout").Add(int64(c.failed))
				for range c.batches {
					scope.HistogramVec(semconv.UploadDuration).With("").Record(c.seconds)
					scope.HistogramVec(semconv.UploadBatchSize).With("").Record(c.items)
				}
				pass(interval)
				assertAdvice(t, m, c.want, c.texts...)
				pass(5 * time.Minute)
				assertAdvice(t, m, findings{health.TooLittleData: 0})
			})
		})
	}
}

func TestTieringAdviceFollowsTheBacklogsTrend(t *testing.T) {
	for name, c := range map[string]struct {
		backlog   func(second float64) float64
		staleness float64
		want      findings
		text      string
	}{
		"growing":   {func(s float64) float64 { return 1e6 + 2*s }, 1, findings{health.BacklogGrowing: 2}, "in the last 5m: it is not catching up. Run more workers (tiering.WithWorkers"},
		"shrinking": {func(s float64) float64 { return 4200 - 10*s }, 1, findings{health.BacklogShrinking: -10}, "in the last 5m: it is catching up"},
		"sawtooth":  {func(s float64) float64 { return 100 * math.Mod(s+15, 120) }, 1, nil, ""},
		"level":     {func(float64) float64 { return 500 }, 1, nil, ""},
		"stuck":     {func(float64) float64 { return 500 }, 4, findings{health.BacklogStuck: 500}, "no trend in the last 5m, and a table is behind"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, start := metrictest.New(t), time.Now()
				scope := newScope(t, p, semconv.TieringNameKey.String("lake"))
				scope.Gauge(semconv.TieringStaleness).Set(c.staleness)
				scope.GaugeFunc(semconv.TieringBacklog, func() float64 { return c.backlog(time.Since(start).Seconds()) })
				m := watch(t, p)
				pass(time.Minute)
				assertAdvice(t, m, findings{health.TooLittleData: 5})
				pass(4 * time.Minute)
				assertAdvice(t, m, c.want, c.text)
			})
		})
	}
}

func TestWorkersAreAdvisedOnlyIfTablesWaitForThem(t *testing.T) {
	for name, c := range map[string]struct {
		pendingTables, worstWaits, worstLag float64
		want                                string
	}{
		"a table is stuck":           {0, 0, 600, `Look at table "clicks": it is 10m behind and is not waiting`},
		"and it holds the others up": {3, 0, 600, "Other tables wait"},
		"tables wait":                {3, 500, 600, "Run more workers"},
		"rounds move too little":     {0, 0, 50, "look at the rounds"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, start := metrictest.New(t), time.Now()
				scope := newScope(t, p, semconv.TieringNameKey.String("lake"))
				scope.GaugeFunc(semconv.TieringBacklog, func() float64 { return time.Since(start).Seconds() })
				scope.GaugeVec(semconv.TieringTables).With("pending").Set(c.pendingTables)
				scope.GaugeVec(semconv.TieringTableLag).With("clicks").Set(c.worstLag)
				scope.GaugeVec(semconv.TieringTableFreshnessTarget).With("clicks").Set(60)
				scope.GaugeVec(semconv.TieringTablePendingTime).With("clicks").Set(c.worstWaits)
				m := watch(t, p)
				pass(5 * time.Minute)
				assertAdvice(t, m, findings{health.BacklogGrowing: 1}, c.want)
				if action := m.Advice()[0].Action; strings.Contains(action, "more workers") != (c.worstWaits > 0) {
					t.Error(action)
				}
			})
		})
	}
}

func TestAStoreThatOnlyGrowsGetsAdvice(t *testing.T) {
	rising := func(minute float64) float64 { return 1000 + 60*minute }
	for name, c := range map[string]struct {
		entries func(minute float64) float64
		want    findings
		text    string
	}{
		"growing":         {rising, findings{health.StoreGrowing: 1}, `"sessions" has only grown for 1h 15m, from 1000 to 5500 entries`},
		"no longer swept": {func(m float64) float64 { return rising(m) - 500*min(math.Floor(m/10), 1) }, findings{health.StoreGrowing: 1}, "for 1h 5m"},
		"swept":           {func(m float64) float64 { return rising(math.Mod(m, 30)) }, nil, ""},
		"levelled off":    {func(m float64) float64 { return rising(min(m, 70)) }, nil, ""},
		"one step up":     {func(m float64) float64 { return 1000 * math.Ceil(m/74) }, nil, ""},
		"hardly growing":  {func(m float64) float64 { return 1e6 + m }, nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, start := metrictest.New(t), time.Now()
				newScope(t, p, semconv.StatestoreNameKey.String("sessions")).
					GaugeFunc(semconv.StatestoreClusterEntries, func() float64 { return c.entries(time.Since(start).Minutes()) })
				m := watch(t, p)
				pass(4 * time.Minute)
				assertAdvice(t, m, nil)
				pass(71 * time.Minute)
				assertAdvice(t, m, c.want, c.text)
			})
		})
	}
}

func TestNoComponentsIsNotHealthy(t *testing.T) {
	m := watch(t, metrictest.New(t))
	assertAdvice(t, m, findings{health.TooLittleData: 0}, "no component has reported")
	if got := statusOf(t, m).State; got != "no_data" {
		t.Errorf("the state is %s", got)
	}
}
