package sqlmetrics

import (
	"database/sql"
	"errors"
	"io"

	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

// ScopeName is the instrumentation scope of this package's metrics.
const ScopeName = "github.com/weir/weir/otelmetrics/sqlmetrics"

func startMetrics(c component.Config, pool string, stats func() sql.DBStats) (io.Closer, error) {
	scope := instrument.NewScope(ScopeName, instrument.WithMeterProvider(c.Provider), instrument.WithAttributes(c.Attributes...))
	scope.UpDownCountersFunc(func(o *instrument.Observer) {
		s := stats()
		o.Set(semconv.DBClientConnectionCount, float64(s.Idle), pool, "idle")
		o.Set(semconv.DBClientConnectionCount, float64(s.InUse), pool, "used")
		if s.MaxOpenConnections > 0 {
			o.Set(semconv.DBClientConnectionLimit, float64(s.MaxOpenConnections), pool)
		}
	}, semconv.DBClientConnectionCount, semconv.DBClientConnectionLimit)
	scope.CountersFunc(func(o *instrument.Observer) {
		s := stats()
		o.Set(semconv.DBClientConnectionWaits, float64(s.WaitCount), pool)
		o.Set(semconv.DBClientConnectionWaited, s.WaitDuration.Seconds(), pool)
		o.Set(semconv.DBClientConnectionClosed, float64(s.MaxIdleClosed), pool, "max_idle")
		o.Set(semconv.DBClientConnectionClosed, float64(s.MaxIdleTimeClosed), pool, "max_idle_time")
		o.Set(semconv.DBClientConnectionClosed, float64(s.MaxLifetimeClosed), pool, "max_lifetime")
	}, semconv.DBClientConnectionWaits, semconv.DBClientConnectionWaited, semconv.DBClientConnectionClosed)
	if err := scope.Err(); err != nil {
		return nil, errors.Join(err, scope.Close())
	}
	return scope, nil
}
