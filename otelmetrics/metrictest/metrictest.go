// Package metrictest checks instrumentation in one line.
//
//	func TestCheckout(t *testing.T) {
//		metrics := metrictest.New(t)
//		shop := NewShop(metrics) // it is a metric.MeterProvider
//		shop.Checkout()
//		metrics.AssertCounter("shop.orders", 1, attribute.String("outcome", "paid"))
//	}
//
// Every call collects afresh. A series matches if it has the attributes given,
// whatever others it has, and counters and histograms that match are added up.
// A failure lists the series that were there. It all works inside a
// testing/synctest bubble, and for the plain OpenTelemetry API as for handles.
//
// # Mistakes
//
// When the test ends, it fails for each invalid measurement, unlisted value and bad
// definition of package instrument on its provider. A test that makes them on purpose
// says so by looking up weir.measurement.invalid, with an assertion or [Provider.Series].
//
// [Provider.AssertCatalog] also catches a renamed or changed metric.
package metrictest

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/internal/binding"
	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// Provider is a provider that lasts as long as one test.
type Provider struct {
	*otelmetrics.Provider
	t               testing.TB
	registry        *cells.Registry
	defined         *definitions
	global          bool
	expectsMistakes atomic.Bool
}

// New returns a provider that is shut down when the test ends. It ignores the
// environment, has no runtime metrics, and is not the global provider, so tests
// that use it may run in parallel.
func New(t testing.TB, opts ...otelmetrics.Option) *Provider {
	t.Helper()
	defined := &definitions{byName: map[metricID][]entry{}}
	opts = append([]otelmetrics.Option{otelmetrics.WithoutEnvironment(), otelmetrics.WithoutRuntimeMetrics()}, opts...)
	opts = append(opts, otelmetrics.WithView(defined.view)) // last, since errors number the views
	provider, err := otelmetrics.New(context.Background(), opts...)
	if err != nil {
		t.Fatalf("metrictest: %v", err)
	}
	p := &Provider{Provider: provider, t: t, registry: binding.RegistryOf(provider), defined: defined}
	p.registry.WatchDeclarations(defined.declare)
	t.Cleanup(func() {
		t.Helper()
		if err := provider.Shutdown(context.Background()); err != nil {
			t.Errorf("metrictest: %v", err)
		}
		p.failOnMistakes()
	})
	return p
}

// Global is [New], and makes the provider the global one for this test. Use it
// for code whose handles are package-level variables. They move to this provider
// and start from zero: a gauge is unset, and a Vec keeps only the series that its
// definition lists or that a variable holds. A bad definition or a wrong handle among
// those variables fails each test that uses Global.
//
// Tests that use it cannot run in parallel. Instruments of the plain API that were
// made on the global provider earlier do not follow, since OpenTelemetry hands
// them on only once.
func Global(t testing.TB, opts ...otelmetrics.Option) *Provider {
	t.Helper()
	p, name := New(t, opts...), t.Name()
	outer := globalTest.Swap(&name)
	if outer != nil && !strings.HasPrefix(name+"/", *outer+"/") {
		globalTest.CompareAndSwap(&name, outer)
		t.Fatalf("metrictest: %s has the global provider: tests that use Global cannot run in parallel", *outer)
	}
	restore := binding.SetGlobalForTest(p.Provider)
	p.global = true
	p.registry.WatchDeclarations(p.defined.declare) // for the scopes that have just moved
	p.defined.shareHandedOver(binding.EarlyRegistry())
	t.Cleanup(func() {
		restore()
		globalTest.Store(outer)
	})
	return p
}

// globalTest is the name of the test that has called Global.
var globalTest atomic.Pointer[string]

// AssertCounter fails the test unless the matching counters or up-down counters
// exist and add up to want.
func (p *Provider) AssertCounter(name string, want float64, attrs ...attribute.KeyValue) {
	p.t.Helper()
	q := p.query(name, attrs)
	if q.found(semconv.KindCounter, semconv.KindUpDownCounter) {
		if _, got := q.totals(); !near(got, want) {
			q.fail("is %s, want %s", number(got), number(want))
		}
	}
}

// AssertGauge fails the test unless exactly one gauge matches, and it is want.
func (p *Provider) AssertGauge(name string, want float64, attrs ...attribute.KeyValue) {
	p.t.Helper()
	switch q := p.query(name, attrs); {
	case !q.found(semconv.KindGauge):
	case len(q.matches) > 1:
		q.fail("matches %d series, want one: give more attributes", len(q.matches))
	case !near(q.matches[0].Value, want):
		q.fail("is %s, want %s", number(q.matches[0].Value), number(want))
	}
}

// AssertHistogram fails the test unless the matching histograms hold count
// measurements that add up to sum. A gatherer's summary counts as a histogram.
func (p *Provider) AssertHistogram(name string, count uint64, sum float64, attrs ...attribute.KeyValue) {
	p.t.Helper()
	q := p.query(name, attrs)
	if q.found(semconv.KindHistogram) {
		if gotCount, gotSum := q.totals(); gotCount != count || !near(gotSum, sum) {
			q.fail("has count %d and sum %s, want count %d and sum %s", gotCount, number(gotSum), count, number(sum))
		}
	}
}

// AssertHistogramCount is [Provider.AssertHistogram] where the sum cannot be
// known, as with durations on a real clock.
func (p *Provider) AssertHistogramCount(name string, count uint64, attrs ...attribute.KeyValue) {
	p.t.Helper()
	q := p.query(name, attrs)
	if q.found(semconv.KindHistogram) {
		if got, _ := q.totals(); got != count {
			q.fail("has count %d, want %d", got, count)
		}
	}
}

// AssertAbsent fails the test if any series matches.
func (p *Provider) AssertAbsent(name string, attrs ...attribute.KeyValue) {
	p.t.Helper()
	if q := p.query(name, attrs); len(q.matches) > 0 {
		q.fail("is present, want it absent")
	}
}

// Series returns the matching series, for checks of your own.
func (p *Provider) Series(name string, attrs ...attribute.KeyValue) []Series {
	p.t.Helper()
	return slices.Clip(p.query(name, attrs).matches)
}

// near allows for the rounding of float sums. Whole numbers must be equal.
func near(got, want float64) bool {
	if got == math.Trunc(got) && want == math.Trunc(want) {
		return got == want
	}
	return math.Abs(got-want) <= 1e-12*min(math.Abs(got), math.Abs(want)) || math.IsNaN(got) && math.IsNaN(want)
}
