package statestore

import (
	"errors"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

// ScopeName is the instrumentation scope of this package's metrics.
const ScopeName = "github.com/weir/weir/statestore"

var builtInGauges = []semconv.Metric{
	semconv.StatestoreUp, semconv.StatestoreSampleAge, semconv.StatestoreLocalEntries,
	semconv.StatestoreLocalMemory, semconv.StatestoreLocalDisk, semconv.StatestoreClusterEntries,
}

func isBuiltIn(name string) bool {
	// OpenTelemetry's instrument names are not case-sensitive.
	same := func(m semconv.Metric) bool { return strings.EqualFold(m.Name, name) }
	return slices.ContainsFunc(builtInGauges, same) || same(semconv.StatestoreSampleFailures) || same(semconv.StatestoreSampleDuration)
}

type metrics struct {
	scope    *component.Scope
	failures *instrument.CounterVec
	duration *instrument.Histogram
}

func newMetrics(c config, name, backend, address string, snapshot func() (Stats, []*float64)) (*metrics, error) {
	if address != "" {
		// It goes first, so that a server.address from WithAttributes replaces it.
		c.Attributes = append([]attribute.KeyValue{semconv.ServerAddressKey.String(address)}, c.Attributes...)
	}
	identity := []attribute.KeyValue{semconv.StatestoreNameKey.String(name), semconv.StatestoreBackendKey.String(backend)}
	scope := c.NewScope(ScopeName, identity)
	gauges := slices.Clone(builtInGauges)
	for _, g := range c.gauges {
		if !slices.ContainsFunc(gauges, func(m semconv.Metric) bool { return m.Name == g.metric.Name }) {
			gauges = append(gauges, g.metric)
		}
	}
	scope.GaugesFunc(func(o *instrument.Observer) {
		stats, own := snapshot()
		observe(o, stats)
		for i, g := range c.gauges {
			if own[i] != nil {
				o.Set(g.metric, *own[i], g.values...)
			}
		}
	}, gauges...)

	m := &metrics{scope: scope}
	if scope.Err() == nil { // if New fails, these two must not exist: they would linger for five minutes
		m.failures = scope.CounterVec(semconv.StatestoreSampleFailures)
		m.duration = scope.Histogram(semconv.StatestoreSampleDuration)
	}
	if err := scope.Err(); err != nil {
		return nil, errors.Join(err, scope.Close())
	}
	return m, nil
}

func observe(o *instrument.Observer, s Stats) {
	if s.Up {
		o.Set(semconv.StatestoreUp, 1)
	} else if s.Samples > 0 {
		o.Set(semconv.StatestoreUp, 0)
	}
	if !s.LastSuccess.IsZero() {
		o.Set(semconv.StatestoreSampleAge, time.Since(s.LastSuccess).Seconds())
	}
	setKnown(o, semconv.StatestoreLocalEntries, s.Owned, "owned")
	setKnown(o, semconv.StatestoreLocalEntries, s.Backup, "backup")
	setKnown(o, semconv.StatestoreLocalMemory, s.MemoryBytes)
	setKnown(o, semconv.StatestoreLocalDisk, s.DiskBytes)
	setKnown(o, semconv.StatestoreClusterEntries, s.ClusterEntries)
}

func setKnown(o *instrument.Observer, m semconv.Metric, figure *int64, values ...string) {
	if figure != nil {
		o.Set(m, float64(*figure), values...)
	}
}

func (m *metrics) sampled(out outcome[Sample]) {
	if out.called {
		m.duration.Record(out.took.Seconds())
	}
	if out.err != nil {
		m.failures.With(out.failure).Add(1)
	}
}

func (m *metrics) close() error { return m.scope.Close() }
