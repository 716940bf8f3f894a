package otelmetrics

import (
	"context"
	"fmt"
	"slices"
	"sync"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/otelmetrics/internal/guard"
	"github.com/weir/weir/otelmetrics/internal/scrape"
)

func producerTask(producer sdkmetric.Producer) *guard.Task[[]metricdata.ScopeMetrics] {
	return &guard.Task[[]metricdata.ScopeMetrics]{
		Name: fmt.Sprintf("producer %T", producer),
		Work: func(ctx context.Context, produced *[]metricdata.ScopeMetrics) (err error) {
			*produced, err = producer.Produce(ctx)
			*produced = without(*produced, scrape.IsPlaceholder)
			return err
		},
		// A delta that is pushed again counts twice.
		Repeat: func(latest []metricdata.ScopeMetrics) []metricdata.ScopeMetrics {
			return without(latest, func(m metricdata.Metrics) bool { return isDelta[int64](m.Data) || isDelta[float64](m.Data) })
		},
	}
}

// without does not change scopes, which are the producer's.
func without(scopes []metricdata.ScopeMetrics, unwanted func(metricdata.Metrics) bool) []metricdata.ScopeMetrics {
	scopes = slices.Clone(scopes)
	for i, scope := range scopes {
		scopes[i].Metrics = slices.DeleteFunc(slices.Clone(scope.Metrics), unwanted)
	}
	return scopes
}

func isDelta[N int64 | float64](data metricdata.Aggregation) bool {
	switch data := data.(type) {
	case metricdata.Sum[N]:
		return data.Temporality == metricdata.DeltaTemporality
	case metricdata.Histogram[N]:
		return data.Temporality == metricdata.DeltaTemporality
	case metricdata.ExponentialHistogram[N]:
		return data.Temporality == metricdata.DeltaTemporality
	}
	return false
}

// functionTasks keeps a task for each function that a scope was given, such as
// that of GaugesFunc. The task remembers whether its function is stuck.
type functionTasks struct {
	mu    sync.Mutex
	tasks map[*cells.Source]*guard.Task[cells.Report]
}

func (f *functionTasks) run(round *guard.Round, sources []*cells.Source) cells.Reports {
	reports := make(cells.Reports, len(sources))
	for i, report := range guard.Start(round, f.tasksOf(sources)...)() {
		reports[sources[i]] = report
	}
	return reports
}

func (f *functionTasks) tasksOf(sources []*cells.Source) []*guard.Task[cells.Report] {
	f.mu.Lock()
	defer f.mu.Unlock()
	tasks := make([]*guard.Task[cells.Report], len(sources))
	live := make(map[*cells.Source]*guard.Task[cells.Report], len(sources))
	for i, source := range sources {
		if tasks[i] = f.tasks[source]; tasks[i] == nil {
			tasks[i] = &guard.Task[cells.Report]{Name: source.Name, Work: func(_ context.Context, report *cells.Report) error {
				*report = source.RunIfLive()
				return nil
			}}
		}
		live[source] = tasks[i]
	}
	f.tasks = live
	return tasks
}
