package sqlmetrics

import (
	"database/sql"
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir/internal/component"
)

// Watch reports a pool under a name until the result is closed. The name becomes an
// attribute, so do not use a connection string. Pools with the same name and
// attributes are added up.
//
// stats is the Stats method of an [sql.DB], or a function that fills in the same fields
// for another kind of pool. It is called twice at each collection, possibly at the same
// time, and once at Close. It should be quick and do no I/O. If it panics, or on Weir's provider
// misses the deadline, the failure is reported and the series keep their last values.
func Watch(name string, stats func() sql.DBStats, opts ...Option) (io.Closer, error) {
	if err := component.CheckName(name); err != nil {
		return nil, fmt.Errorf("sqlmetrics: %w", err)
	}
	if stats == nil {
		return nil, errors.New("sqlmetrics: the stats function is nil")
	}
	closer, err := startMetrics(newConfig(opts), name, stats)
	if err != nil {
		return nil, fmt.Errorf("sqlmetrics: %w", err)
	}
	return closer, nil
}
