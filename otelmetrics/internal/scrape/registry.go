package scrape

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/internal/guard"
	"github.com/weir/weir/otelmetrics/internal/scrape/exposition"
)

// sharedCollector puts the provider's metrics in the user's registry. A collector that
// describes nothing cannot be unregistered, so after Shutdown it collects nothing.
type sharedCollector struct {
	exposer    *exposition.Exposer
	guard      *guard.Guard
	prepare    func() // runs before the provider is collected
	registerer prometheus.Registerer
	active     atomic.Bool
}

func (*sharedCollector) Describe(chan<- *prometheus.Desc) {}

// Collect must not collect the provider when the provider itself is gathering the registry,
// through a gatherer, a producer or a callback: that would wait for itself, and give every
// series twice. Collect has no context and runs in a goroutine of its own, so it cannot tell who
// gathers. But the registry reads each metric in the goroutine that gathers. So while one of the
// provider's tasks is running, the first metric sent is a stand-in that decides when it is read.
func (c *sharedCollector) Collect(to chan<- prometheus.Metric) {
	if !c.active.Load() {
		return
	}
	if !c.guard.Busy() {
		send(to, c.metrics())
		return
	}
	read := make(chan struct{})
	metrics := sync.OnceValue(func() (metrics []prometheus.Metric) {
		if close(read); !c.guard.InTask() {
			metrics = c.metrics()
		}
		if len(metrics) == 0 {
			return []prometheus.Metric{placeholder}
		}
		return metrics
	})
	to <- firstOf(metrics)
	// A Registerer of the user's own may read only after Collect has returned. A task would be overdue by this time.
	select {
	case <-read:
	case <-time.After(2 * c.guard.Timeout):
	}
	send(to, metrics()[1:])
}

func send(to chan<- prometheus.Metric, metrics []prometheus.Metric) {
	for _, m := range metrics {
		to <- m
	}
}

func (c *sharedCollector) metrics() (metrics []prometheus.Metric) {
	c.prepare()
	for _, family := range c.exposer.Snapshot(model.NoEscaping, func() []*dto.MetricFamily { return nil }).Families() {
		desc := prometheus.NewDesc(family.GetName(), family.GetHelp(), nil, nil)
		for _, m := range family.GetMetric() {
			metrics = append(metrics, convertedMetric{desc, m})
		}
	}
	return metrics
}

type convertedMetric struct {
	desc   *prometheus.Desc
	metric *dto.Metric
}

func (c convertedMetric) Desc() *prometheus.Desc { return c.desc }

func (c convertedMetric) Write(out *dto.Metric) error {
	out.Label, out.Counter, out.Gauge, out.Histogram = c.metric.Label, c.metric.Counter, c.metric.Gauge, c.metric.Histogram
	return nil
}

// firstOf is the first of a list of metrics that is made when it is needed.
type firstOf func() []prometheus.Metric

func (f firstOf) Desc() *prometheus.Desc      { return f()[0].Desc() }
func (f firstOf) Write(out *dto.Metric) error { return f()[0].Write(out) }

// placeholder is all that the provider finds of itself in a registry. It is known
// by its help, since a Registerer may wrap its name and labels.
var placeholder = prometheus.MustNewConstMetric(prometheus.NewDesc("weir_provider_placeholder", placeholderHelp, nil, nil), prometheus.GaugeValue, 0)

const placeholderHelp = "Stands for the metrics of a Weir provider."

// WithoutPlaceholder is for what a producer gives, which may come from the registry. It does not change scopes.
func WithoutPlaceholder(scopes []metricdata.ScopeMetrics) []metricdata.ScopeMetrics {
	isPlaceholder := func(m metricdata.Metrics) bool { return m.Description == placeholderHelp }
	for i, scope := range scopes {
		if slices.ContainsFunc(scope.Metrics, isPlaceholder) {
			scopes = slices.Clone(scopes)
			scopes[i].Metrics = slices.DeleteFunc(slices.Clone(scope.Metrics), isPlaceholder)
		}
	}
	return scopes
}

// claim keeps a second live provider, all of whose own series would clash, out of a registry.
type claim struct{}

func (claim) Describe(to chan<- *prometheus.Desc) {
	to <- prometheus.NewDesc("weir_provider_claim", "Never collected.", nil, nil)
}

func (claim) Collect(chan<- prometheus.Metric) {}

func (c *sharedCollector) join(r prometheus.Registerer) error {
	if err := r.Register(claim{}); err != nil {
		return fmt.Errorf("another provider is in the registry and not shut down: %w", err)
	}
	c.registerer = r
	if err := r.Register(c); err != nil {
		c.leave()
		return err
	}
	return nil
}

func (c *sharedCollector) leave() {
	if c.active.Store(false); c.registerer != nil {
		c.registerer.Unregister(claim{})
	}
}
