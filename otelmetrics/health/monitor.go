package health

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/report"
)

// collectTimeout is well over the 2 s that Weir's provider waits for callbacks.
const collectTimeout = 10 * time.Second

// Source gives a monitor its metrics. An *otelmetrics.Provider is one. If a source also
// has the provider's method SeriesLimit, the status page shows each metric's limit.
type Source interface {
	Collect(context.Context) (metricdata.ResourceMetrics, error)
}

// Monitor evaluates a source's metrics in the background. It is safe for concurrent use.
type Monitor struct {
	source    Source
	evaluator *evaluator
	status    atomic.Pointer[status]
	// These write their file when it is first asked for.
	rules, dashboard func() ([]byte, error)

	collecting chan collection // of a Collect that has not returned in time
	changes    chan []shownAlert
	stop       context.CancelFunc
	stopped    chan struct{}
}

type collection struct {
	metrics metricdata.ResourceMetrics
	err     error
}

// New evaluates src once, and then at every interval until Close. While
// collections fail, the last results stand and the page says that they are old.
func New(src Source, opts ...Option) (*Monitor, error) {
	if v := reflect.ValueOf(src); src == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("health: the source is nil")
	}
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	m := &Monitor{source: src, evaluator: newEvaluator(c), changes: make(chan []shownAlert, 1), stop: stop, stopped: make(chan struct{})}
	m.rules, m.dashboard = sync.OnceValues(c.ruleFile), sync.OnceValues(c.dashboard)
	m.status.Store(m.evaluator.empty())
	m.evaluate(ctx)
	if c.onChange != nil {
		go m.notify(ctx, c.onChange)
	}
	go m.run(ctx, time.NewTicker(c.interval))
	return m, nil
}

// Alerts returns the alerts that fired at the last evaluation, critical ones first.
func (m *Monitor) Alerts() []Alert { return copyAlerts(m.status.Load().Alerts) }

// Advice returns every finding of the last evaluation. An uploader or tiering
// manager that could not be judged has the finding [TooLittleData].
func (m *Monitor) Advice() []Advice {
	advice := slices.Clone(m.status.Load().Advice)
	for i := range advice {
		advice[i].Attributes = maps.Clone(advice[i].Attributes)
	}
	return advice
}

// Close stops the evaluations, and leaves the last results readable. It does not
// wait for a call of the source or the callback that is under way, so the
// callback may call it. Closing again does nothing.
func (m *Monitor) Close() error {
	m.stop()
	<-m.stopped
	return nil
}

func copyAlerts(shown []shownAlert) []Alert {
	alerts := make([]Alert, len(shown))
	for i, a := range shown {
		alerts[i] = a.Alert
		alerts[i].Attributes, alerts[i].Labels = maps.Clone(a.Attributes), maps.Clone(a.Labels)
	}
	return alerts
}

func (m *Monitor) run(ctx context.Context, ticker *time.Ticker) {
	defer close(m.stopped)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.evaluate(ctx)
		case <-ctx.Done():
			m.status.Store(m.status.Load().outdated("The monitor is closed."))
			return
		}
	}
}

func (m *Monitor) evaluate(ctx context.Context) {
	metrics, err := m.collect(ctx)
	if ctx.Err() != nil {
		return
	}
	// The stock SDK returns what it has beside the error of one callback.
	if err != nil && len(metrics.ScopeMetrics) == 0 {
		last := m.status.Load()
		// The page may be open to more people than the log, so it does not get the cause.
		m.status.Store(last.outdated("Collecting the metrics fails. The cause is in the log."))
		if last.Error == "" {
			report.Handle(fmt.Errorf("health: collecting the metrics: %w", err))
		}
		return
	}
	limits, _ := m.source.(seriesLimiter)
	next, changed := m.evaluator.evaluate(time.Now(), metrics, limits)
	m.status.Store(next)
	if changed {
		select {
		case <-m.changes:
		default:
		}
		m.changes <- next.Alerts
	}
}

// collect calls the source on another goroutine, so that one that ignores its
// context holds up nothing else. It is not called again until it has returned.
func (m *Monitor) collect(ctx context.Context) (metricdata.ResourceMetrics, error) {
	late := fmt.Errorf("the source has not answered in %v", collectTimeout)
	if m.collecting != nil {
		select {
		case <-m.collecting: // too old to use
		default:
			return metricdata.ResourceMetrics{}, late
		}
	}
	ctx, cancel := context.WithTimeout(ctx, collectTimeout)
	defer cancel()
	done := make(chan collection, 1)
	m.collecting = done
	go func() {
		var c collection
		defer func() {
			if p := recover(); p != nil {
				c.err = fmt.Errorf("the source panicked: %v", p)
			}
			done <- c
		}()
		c.metrics, c.err = m.source.Collect(ctx)
	}()
	select {
	case c := <-done:
		m.collecting = nil
		return c.metrics, c.err
	case <-ctx.Done():
		return metricdata.ResourceMetrics{}, late
	}
}

func (m *Monitor) notify(ctx context.Context, onChange func([]Alert)) {
	call := func(alerts []shownAlert) {
		defer func() {
			if p := recover(); p != nil {
				report.Handle(fmt.Errorf("health: the function given to WithOnChange panicked: %v", p))
			}
		}()
		onChange(copyAlerts(alerts))
	}
	for {
		select {
		case alerts := <-m.changes:
			if ctx.Err() == nil {
				call(alerts)
			}
		case <-ctx.Done():
			return
		}
	}
}
