package diskqueue

import (
	"fmt"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

// ScopeName is the instrumentation scope of the queue's metrics.
const ScopeName = "github.com/weir/weir/otelmetrics/queue/boltqueue"

// observe reports the queue's metrics until stop is called.
func (q *Queue) observe() (stop func()) {
	stats := func() broker.Stats { return broker.Stats(q.Stats()) }
	return broker.ObserveQueue(q.options.Config, ScopeName, q.currentSettings().Topic, stats, func(scope *instrument.Scope) {
		scope.CounterFunc(semconv.WeirQueueDiskLost, func() int64 { return q.DiskStats().Lost })
		scope.GaugesFunc(func(o *instrument.Observer) {
			stats, failing := q.DiskStats(), 0.0
			if stats.Error != "" {
				failing = 1
			}
			o.Set(semconv.WeirQueueDiskFailing, failing)
			o.Set(semconv.WeirQueueDiskPending, float64(stats.Pending))
		}, semconv.WeirQueueDiskFailing, semconv.WeirQueueDiskPending)
	})
}

func (q *Queue) reportDisk(cause error) {
	consequence := "nothing can be stored"
	if q.options.Resilient {
		consequence = "messages wait in memory until the disk takes them"
	}
	q.report(&q.diskReports, "disk", fmt.Errorf("%s: %w", consequence, cause))
}

func (q *Queue) reportDamage(kind string, err error) { q.report(&q.damageReports, kind, err) }

func (q *Queue) report(throttle *report.Throttle, kind string, err error) {
	if q.options.Resilient {
		err = fmt.Errorf("spool: %s: %w", q.path, err)
	} else {
		err = q.describe(err)
	}
	throttle.Report(kind, err)
}
