package otelmetrics_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

// For every reader, whatever the others do: each measurement is counted exactly once,
// a total falls only with a new start time, and a start time never goes back.
// WEIR_LEDGER_SEEDS sets the number of runs.
func TestEveryReaderCountsEachMeasurementOnce(t *testing.T) {
	t.Parallel()
	inFreshProcess(t, func() {
		synctest.Test(t, func(t *testing.T) {
			for seed := range must(strconv.ParseUint(cmp.Or(os.Getenv("WEIR_LEDGER_SEEDS"), "6"), 10, 64)) {
				newLedger(t, seed).run()
			}
		})
	})
}

// backend adds up the points that one reader gets.
type backend struct {
	name string

	mu     sync.Mutex
	last   map[string]sample
	totals map[string]int64
	faults []string
	down   bool
	hung   chan struct{} // closed when the hang ends
}

func newBackend(name string) *backend {
	return &backend{name: name, last: map[string]sample{}, totals: map[string]int64{}}
}

type sample struct {
	start time.Time
	value int64
}

func (b *backend) take(metric, series string, now sample, isDelta bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	last := b.last[metric+series]
	b.last[metric+series] = now
	b.totals[metric] += now.value
	switch {
	case now.start.Before(last.start):
		b.faults = append(b.faults, fmt.Sprintf("the start of %s{%s} went back by %v", metric, series, last.start.Sub(now.start)))
	case isDelta || now.start.After(last.start):
	case now.value < last.value:
		b.faults = append(b.faults, fmt.Sprintf("%s{%s} fell from %d to %d with the same start", metric, series, last.value, now.value))
		fallthrough
	default:
		b.totals[metric] -= last.value
	}
}

func (b *backend) setState(down, hung bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hung != nil {
		close(b.hung)
	}
	if b.down, b.hung = down, nil; hung {
		b.hung = make(chan struct{})
	}
}

// backendExporter pushes the metrics of one scope to a backend.
type backendExporter struct {
	testkit.Exporter
	backend *backend
	scope   string
}

func (e *backendExporter) Export(_ context.Context, rm *metricdata.ResourceMetrics) (err error) {
	b, isDelta := e.backend, e.Select != nil
	b.mu.Lock()
	down, hung := b.down, b.hung
	b.mu.Unlock()
	if down || hung != nil {
		err = errors.New("down")
	}
	// An exporter of deltas must keep those that fail, as the OTLP push and the spool do.
	for _, sm := range rm.ScopeMetrics {
		for i := 0; sm.Scope.Name == e.scope && (err == nil || isDelta) && i < len(sm.Metrics); i++ {
			take := func(set attribute.Set, s sample) {
				b.take(sm.Metrics[i].Name, set.Encoded(attribute.DefaultEncoder()), s, isDelta)
			}
			switch data := sm.Metrics[i].Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					take(p.Attributes, sample{p.StartTime, p.Value})
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					take(p.Attributes, sample{p.StartTime, int64(p.Sum)})
				}
			}
		}
	}
	if hung != nil {
		<-hung
	}
	return err
}

// ledger does random things to handles on the global provider, and notes what it records.
type ledger struct {
	t        *testing.T
	random   *rand.Rand
	scope    string
	provider *otelmetrics.Provider
	scraper  *backend
	pushed   []*backend // the first takes deltas
	books    [2]*book   // the series of the second expire
	recorded int64
}

// book is one scope, with a handle that is kept.
type book struct {
	scope     *instrument.Scope
	counter   *instrument.CounterVec
	histogram *instrument.HistogramVec
	kept      func(int64)
}

func newLedger(t *testing.T, seed uint64) *ledger {
	return &ledger{
		t: t, random: rand.New(rand.NewPCG(seed, 1)), scope: fmt.Sprint("seed", seed), scraper: newBackend("scrape"),
		pushed: []*backend{newBackend("delta push"), newBackend("first cumulative push"), newBackend("second cumulative push")},
	}
}

func (l *ledger) setup() {
	options := []otelmetrics.Option{otelmetrics.WithoutRuntimeMetrics(), otelmetrics.WithSeriesLimit(2 + l.random.IntN(5))}
	for i, b := range l.pushed {
		exporter := &backendExporter{backend: b, scope: l.scope}
		if i == 0 {
			exporter.Select = sdkmetric.DeltaTemporalitySelector
		}
		options = append(options, otelmetrics.WithExporter(exporter))
	}
	switch l.random.IntN(4) {
	case 0:
		options = append(options, otelmetrics.WithView(named("ledger*", sdkmetric.Stream{AttributeFilter: attribute.NewDenyKeysFilter("user")})))
	case 1:
		options = append(options, otelmetrics.WithView(
			named("ledgercounter", sdkmetric.Stream{AttributeFilter: attribute.NewDenyKeysFilter("region")}),
			named("ledgerhistogram", sdkmetric.Stream{Aggregation: sdkmetric.AggregationExplicitBucketHistogram{Boundaries: []float64{3}}})))
	}
	l.provider = must(otelmetrics.Setup(l.t.Context(), options...))
}

func (l *ledger) open(i int) {
	scope := instrument.NewScope(l.scope, instrument.WithExpiry(time.Duration(i)*30*time.Second))
	attributes := []semconv.Attribute{{Key: "user"}, {Key: "region"}}
	l.books[i] = &book{
		scope:     scope,
		counter:   scope.CounterVec(semconv.Metric{Name: "ledgercounter", Attributes: attributes}),
		histogram: scope.HistogramVec(semconv.Metric{Name: "ledgerhistogram", Attributes: attributes}),
	}
}

// handle returns a function that records to the series of both metrics.
func (l *ledger) handle(b *book, values ...string) func(int64) {
	counter, histogram := b.counter.With(values...), b.histogram.With(values...)
	return func(n int64) {
		counter.Add(n)
		histogram.Record(float64(n))
		l.recorded += n
	}
}

func (l *ledger) act() {
	i := l.random.IntN(len(l.books))
	b, user, region, n := l.books[i], strconv.Itoa(l.random.IntN(6)), strconv.Itoa(l.random.IntN(3)), 1+l.random.Int64N(9)
	end := func(end func()) {
		if end(); b.kept != nil {
			b.kept(n) // a measurement that was under way
		}
		b.kept = nil
	}
	switch choice := l.random.IntN(40); {
	case choice < 15:
		l.handle(b, user, region)(n)
	case choice < 19:
		b.kept = l.handle(b, user, region)
	case choice < 27 && b.kept != nil:
		b.kept(n)
	case choice < 33:
		end(func() { b.counter.Delete(user, region); b.histogram.Delete(user, region) })
	case choice < 36:
		end(func() { b.counter.Reset(); b.histogram.Reset() })
	case choice < 38:
		end(func() { check(l.t, b.scope.Close()) })
		l.open(i)
	default: // a few of these fill the room for ended series
		end(func() { b.counter.Reset(); b.histogram.Reset() })
		for range 45 {
			user := strconv.Itoa(l.random.IntN(1000))
			l.handle(b, user, region)(n)
			b.counter.Delete(user, region)
			b.histogram.Delete(user, region)
		}
	}
}

func (l *ledger) reload() {
	old := l.provider
	steps := []func(){func() { _ = old.Shutdown(context.Background()) }, l.setup} // its last pushes may fail
	if l.random.IntN(2) == 0 {
		steps[0], steps[1] = steps[1], steps[0]
	}
	steps[0]()
	for range l.random.IntN(4) {
		l.act()
	}
	steps[1]()
}

func (l *ledger) scrape() {
	format := expfmt.NewFormat(expfmt.TypeProtoDelim)
	decoder := expfmt.NewDecoder(scrape(l.t, l.provider.Handler(), "Accept", string(format)).Body, format)
	for {
		var family dto.MetricFamily
		err := decoder.Decode(&family)
		if errors.Is(err, io.EOF) {
			return
		}
		check(l.t, err)
		for _, m := range family.GetMetric() {
			var labels strings.Builder
			for _, label := range m.GetLabel() {
				labels.WriteString(label.GetName() + "=" + label.GetValue() + ",")
			}
			s := sample{m.GetCounter().GetCreatedTimestamp().AsTime(), int64(m.GetCounter().GetValue())}
			if h := m.GetHistogram(); h != nil {
				s = sample{h.GetCreatedTimestamp().AsTime(), int64(h.GetSampleSum())}
			}
			if strings.Contains(labels.String(), "="+l.scope+",") {
				l.scraper.take(strings.TrimSuffix(family.GetName(), "_total"), labels.String(), s, false)
			}
		}
	}
}

func (l *ledger) run() {
	l.setup()
	l.open(0)
	l.open(1)
	l.scrape()
	for step := range 80 {
		for range l.random.IntN(12) {
			l.act()
		}
		if l.random.IntN(8) == 0 {
			state := l.random.IntN(4)
			l.pushed[l.random.IntN(len(l.pushed))].setState(state == 0, state == 1)
		}
		if l.random.IntN(12) == 0 {
			l.reload()
		}
		time.Sleep(time.Duration(l.random.IntN(50)) * time.Second)
		if synctest.Wait(); step%4 == 0 { // a scrape is waited for five minutes at most
			l.scrape()
		}
	}
	for i, b := range l.pushed {
		b.setState(false, false)
		check(l.t, l.books[i%len(l.books)].scope.Close())
	}
	synctest.Wait()
	l.scrape()
	check(l.t, l.provider.Shutdown(context.Background()))
	for _, b := range append(l.pushed, l.scraper) {
		if c, h := b.totals["ledgercounter"], b.totals["ledgerhistogram"]; c != l.recorded || h != l.recorded || len(b.faults) > 0 {
			l.t.Errorf("%s, %s: of %d, the counter has %d and the histogram %d; %q", l.scope, b.name, l.recorded, c, h, b.faults[:min(len(b.faults), 2)])
		}
	}
}
