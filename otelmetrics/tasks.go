package otelmetrics

import (
	"context"
	"fmt"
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
			*produced = scrape.WithoutPlaceholder(*produced)
			return err
		},
	}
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
