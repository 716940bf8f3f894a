package scrape

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	prombridge "go.opentelemetry.io/contrib/bridges/prometheus"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/otelmetrics/internal/guard"
	"github.com/weir/weir/otelmetrics/internal/scrape/exposition"
)

// bridgeScope is the scope of all that contrib's Prometheus bridge produces.
const bridgeScope = "go.opentelemetry.io/contrib/bridges/prometheus"

// gatherers runs client_golang gatherers under the guard.
type gatherers struct {
	guard *guard.Guard
	tasks []*guard.Task[[]*dto.MetricFamily]
}

// newGatherers returns those of the options, and for scrapes also the user's registry.
func newGatherers(settings Settings, exposer *exposition.Exposer) (served, pushed gatherers) {
	served.guard = settings.Guard
	var added []prometheus.Gatherer
	add := func(g prometheus.Gatherer) {
		if !reflect.ValueOf(g).Comparable() || !slices.Contains(added, g) {
			added, served.tasks = append(added, g), append(served.tasks, gatherTask(g, exposer, settings.Gathered))
		}
	}
	for _, g := range settings.Gatherers {
		add(g)
	}
	pushed = served
	if registry, ok := settings.Registerer.(prometheus.Gatherer); ok {
		add(registry)
	}
	return served, pushed
}

func gatherTask(g prometheus.Gatherer, exposer *exposition.Exposer, gathered func(family string)) *guard.Task[[]*dto.MetricFamily] {
	return &guard.Task[[]*dto.MetricFamily]{
		Name: fmt.Sprintf("gatherer %T", g),
		Work: func(_ context.Context, result *[]*dto.MetricFamily) error {
			families, err := g.Gather()
			families = slices.DeleteFunc(exposer.Mend(families), func(family *dto.MetricFamily) bool { return family.GetHelp() == placeholderHelp })
			if _, checked := g.(*prometheus.Registry); !checked {
				var invalid error
				families, invalid = mergeFamilies(families)
				err = errors.Join(firstError(err), invalid)
			}
			if *result = families; gathered != nil {
				for _, family := range families {
					gathered(family.GetName())
				}
			}
			return firstError(err)
		},
	}
}

// start starts to gather. The function that it returns must be called, and waits up to the callback timeout.
func (g gatherers) start(ctx context.Context) func() []*dto.MetricFamily {
	if len(g.tasks) == 0 {
		return func() []*dto.MetricFamily { return nil }
	}
	wait := guard.Start(g.guard.Begin(ctx), g.tasks...)
	return func() []*dto.MetricFamily {
		results := wait()
		if len(results) == 1 {
			return results[0]
		}
		families, err := mergeFamilies(slices.Concat(results...))
		if err != nil {
			g.guard.Log.Report("gatherers", fmt.Errorf("otelmetrics: two gatherers clash, and the earlier wins: %w", err))
		}
		return families
	}
}

// mergeFamilies returns the series that can stand in one scrape, each once, and an error for the others.
func mergeFamilies(families []*dto.MetricFamily) ([]*dto.MetricFamily, error) {
	units := map[string]*string{} // which Gatherers forgets
	for _, family := range families {
		units[family.GetName()] = cmp.Or(units[family.GetName()], family.Unit)
	}
	merged, err := prometheus.Gatherers{fixedGatherer(families)}.Gather()
	for _, family := range merged {
		family.Unit = units[family.GetName()]
	}
	return merged, firstError(err)
}

type fixedGatherer []*dto.MetricFamily

func (f fixedGatherer) Gather() ([]*dto.MetricFamily, error) { return f, nil }

// firstError shortens a gatherer's list of errors, which has one for each bad series.
func firstError(err error) error {
	if many, ok := err.(prometheus.MultiError); ok && len(many) > 1 { //nolint:errorlint // A wrapped list would lose its wrapper's words.
		return fmt.Errorf("%w (the first of %d)", many[0], len(many))
	}
	return err
}

// StartProducing starts to gather for a collection that is not a scrape. The function
// that it returns adds the gathered metrics to what the producers gave.
func (s *Endpoint) StartProducing(ctx context.Context) func(products [][]metricdata.ScopeMetrics) [][]metricdata.ScopeMetrics {
	g := s.pushed
	wait := g.start(ctx)
	return func(products [][]metricdata.ScopeMetrics) [][]metricdata.ScopeMetrics {
		var metrics []metricdata.Metrics
		bridged := bridgedNames(products)
		for _, family := range wait() {
			if bridged[family.GetName()] {
				g.guard.Log.Report("bridged twice", fmt.Errorf("otelmetrics: gathered metric %q is not pushed, because contrib's Prometheus bridge "+
					"gives it too; give each registry to WithPrometheusGatherer alone", family.GetName()))
				continue
			}
			produced, err := bridge(ctx, family)
			if err != nil {
				g.guard.Log.Report("bridge "+family.GetName(), fmt.Errorf("otelmetrics: series of gathered metric %q are scraped but not pushed: %w", family.GetName(), err))
			}
			for _, scope := range produced {
				metrics = append(metrics, scope.Metrics...)
			}
		}
		if metrics == nil {
			return products
		}
		return append(products, []metricdata.ScopeMetrics{{Scope: instrumentation.Scope{Name: bridgeScope}, Metrics: metrics}})
	}
}

// bridgedNames returns the names of the metrics that producers took from a registry.
func bridgedNames(products [][]metricdata.ScopeMetrics) map[string]bool {
	names := map[string]bool{}
	for _, scope := range slices.Concat(products...) {
		if scope.Scope.Name == bridgeScope {
			for _, m := range scope.Metrics {
				names[m.Name] = true
			}
		}
	}
	return names
}

// maxPushedBuckets bounds the range of a native histogram, since OTLP has a count for each empty bucket too.
// All of float64 is 16,800 buckets at client_golang's usual factor of 1.1.
const maxPushedBuckets = 1 << 15

// bridge converts the series of a mended family that OTLP can hold, and returns an error for the others.
func bridge(ctx context.Context, family *dto.MetricFamily) ([]metricdata.ScopeMetrics, error) {
	// The bridge converts a whole family as it does the first series. It skips a family that has none.
	native := &dto.MetricFamily{Name: family.Name, Help: family.Help, Type: family.Type, Unit: family.Unit}
	others := proto.CloneOf(native)
	var refused error
	for _, m := range family.GetMetric() {
		switch h := m.GetHistogram(); {
		case family.GetType() == dto.MetricType_GAUGE_HISTOGRAM || exposition.HasFloatCounts(h):
			refused = errors.New("OTLP has no gauge histograms, and none with fractional counts")
		case max(width(h.GetPositiveSpan()), width(h.GetNegativeSpan())) > maxPushedBuckets:
			refused = fmt.Errorf("their native buckets range over more than %d", maxPushedBuckets)
		case exposition.IsNative(h):
			native.Metric = append(native.Metric, m)
		default:
			others.Metric = append(others.Metric, m)
		}
	}
	produced, err := prombridge.NewMetricProducer(prombridge.WithGatherer(fixedGatherer{native, others})).Produce(ctx)
	return produced, errors.Join(refused, err)
}

// width returns the number of buckets from the first of the spans to the last.
func width(spans []*dto.BucketSpan) (buckets int64) {
	for i, span := range spans {
		if buckets += int64(span.GetLength()); i > 0 {
			buckets += int64(span.GetOffset())
		}
	}
	return buckets
}

// WithoutBridged leaves out what a producer took from a client_golang registry, as
// exporters/prometheus does. Translated a second time, it would stand beside its original.
func (s *Endpoint) WithoutBridged(scopes []metricdata.ScopeMetrics) []metricdata.ScopeMetrics {
	bridged := func(scope metricdata.ScopeMetrics) bool { return scope.Scope.Name == bridgeScope }
	if !slices.ContainsFunc(scopes, bridged) {
		return scopes
	}
	if len(s.served.tasks) == 0 {
		s.served.guard.Log.Report("bridge", errors.New("otelmetrics: the metrics of contrib's Prometheus bridge are pushed but not scraped; WithPrometheusGatherer does both"))
	}
	return slices.DeleteFunc(scopes, bridged)
}
