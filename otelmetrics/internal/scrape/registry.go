package scrape

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// seat is the place of a provider in the user's registry. A collector that describes nothing
// cannot be unregistered, so the seat stays for good, and the registry's next provider takes it.
type seat struct{ holder atomic.Pointer[Endpoint] }

func (*seat) Describe(chan<- *prometheus.Desc) {}

func (s *seat) Collect(to chan<- prometheus.Metric) {
	if e := s.holder.Load(); e != nil && e.registered.Load() {
		e.collectInto(to)
	}
}

// claim leads to a registry's seat: it has a description, so the registry refuses a second one and returns the first.
type claim struct{ seat *seat }

func (claim) Describe(to chan<- *prometheus.Desc) {
	to <- prometheus.NewDesc("weir_provider_claim", "Never collected.", nil, nil)
}

func (claim) Collect(chan<- prometheus.Metric) {}

// takeSeat refuses a second live provider, all of whose own series would clash with the first's.
func takeSeat(r prometheus.Registerer, e *Endpoint) (*seat, error) {
	c := claim{new(seat)}
	err := r.Register(c)
	if refusal, taken := errors.AsType[prometheus.AlreadyRegisteredError](err); taken {
		if first, ok := refusal.ExistingCollector.(claim); ok {
			c, err = first, nil
		}
	} else if err == nil {
		if err = r.Register(c.seat); err != nil {
			r.Unregister(c)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the registry refuses the provider: %w", err)
	}
	if !c.seat.holder.CompareAndSwap(nil, e) {
		return nil, errors.New("another provider is in the registry and not shut down")
	}
	return c.seat, nil
}

// collectInto sends the provider's metrics to the registry, unless the provider itself is gathering it,
// in a gatherer, a producer or a callback. That would wait for itself, and give every series twice.
//
// A registry calls its collectors in other goroutines and without a context, so they cannot tell who
// gathers. But it reads their metrics in the goroutine that called Gather. So while a task runs, we
// first send a lazy metric, and collect only when the registry reads that outside of our tasks.
func (e *Endpoint) collectInto(to chan<- prometheus.Metric) {
	g := e.served.guard
	if !g.Callers.Any() {
		send(to, e.registryMetrics())
		return
	}
	read := make(chan struct{})
	metrics := sync.OnceValue(func() (metrics []prometheus.Metric) {
		if close(read); !g.Callers.InTask() {
			metrics = e.registryMetrics()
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
	case <-time.After(2 * g.Timeout):
	}
	send(to, metrics()[1:])
}

func send(to chan<- prometheus.Metric, metrics []prometheus.Metric) {
	for _, m := range metrics {
		to <- m
	}
}

func (e *Endpoint) registryMetrics() (metrics []prometheus.Metric) {
	e.learnNames()
	for _, family := range e.exposer.Families() {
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

// IsPlaceholder reports whether a producer's metric is what the provider finds of itself in a registry.
func IsPlaceholder(m metricdata.Metrics) bool { return m.Description == placeholderHelp }
