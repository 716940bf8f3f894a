package metrictest_test

import (
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// failureOf runs a test to the end of its clean-up, and returns what it failed with.
func failureOf(t *testing.T, test func(testing.TB)) string {
	s := &spy{}
	t.Run("", func(t *testing.T) {
		s.TB = t
		test(s)
	})
	return s.failure
}

func scopeOn(p *metrictest.Provider, opts ...instrument.Option) *instrument.Scope {
	return instrument.NewScope("shop", append(opts, instrument.WithMeterProvider(p))...)
}

func TestAMistakeFailsItsOwnTestUnlessThatExpectsIt(t *testing.T) {
	t.Parallel()
	m := semconv.Metric{Name: "sales"}
	for want, mistake := range map[string]func(*instrument.Scope){
		"dropped a negative": func(s *instrument.Scope) { s.Counter(m).Add(-1) },
		"dropped NaN":        func(s *instrument.Scope) { s.Histogram(m).Record(math.NaN()) },
		"the wrong number":   func(s *instrument.Scope) { s.CounterVec(m).With("eu").Inc() },
		`the value "west"`:   func(s *instrument.Scope) { s.GaugeVec(byRegion("sales", "north")).With("west").Set(1) },
		"field Price":        func(s *instrument.Scope) { instrument.CounterBy[struct{ Price float64 }](s, m) },
		"already in use":     func(s *instrument.Scope) { s.Counter(m); s.Gauge(m); _ = s.Close() },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			bystander := metrictest.New(t)
			scopeOn(bystander).Counter(m).Inc()
			failure := failureOf(t, func(t testing.TB) { mistake(scopeOn(metrictest.New(t))) })
			if !strings.Contains(failure, want) || !strings.Contains(failure, `metric "sales"`) {
				t.Errorf("the failure is %q", failure)
			}
			expecting := metrictest.New(t)
			mistake(scopeOn(expecting))
			expecting.Series("weir.measurement.invalid")
		})
	}
}

func TestAMistakeOnAPackageLevelHandleFailsEachTestThatMakesIt(t *testing.T) {
	for range 2 {
		failure := failureOf(t, func(t testing.TB) {
			metrictest.Global(t)
			visits.Add(-1)
			listed.With("west").Inc()
		})
		if !strings.Contains(failure, `"visits"`) || !strings.Contains(failure, `"listed"`) {
			t.Errorf("the failure is %q", failure)
		}
		if failure := failureOf(t, func(t testing.TB) { metrictest.Global(t) }); failure != "" {
			t.Errorf("the next test fails with %q", failure)
		}
	}
}

// A bad package-level definition would fail the other tests, so it is made in a process of its own.
var hasBadDefinition = os.Getenv("METRICTEST_BAD_DEFINITION") != "" && packageScope.Counter(semconv.Metric{Name: "no spaces"}) != nil

func TestABadPackageLevelDefinitionFailsATestOnTheGlobalProvider(t *testing.T) {
	if hasBadDefinition {
		metrictest.Global(t)
		return
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.count=2", "-test.run="+t.Name()) //nolint:gosec // this test's own program
	cmd.Env = append(os.Environ(), "METRICTEST_BAD_DEFINITION=1")
	out, _ := cmd.CombinedOutput()
	if strings.Count(string(out), `package-level variable: instrument: scope package: metric "no spaces"`) != 2 {
		t.Errorf("the output is:\n%s", out)
	}
}
