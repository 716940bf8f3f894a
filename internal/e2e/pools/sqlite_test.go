// Package pools_test runs real connection pools dry under sqlmetrics.
package pools_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	_ "modernc.org/sqlite"

	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/otelmetrics/sqlmetrics"
	"github.com/weir/weir/semconv"
)

var (
	count, limit = semconv.DBClientConnectionCount.Name, semconv.DBClientConnectionLimit.Name
	waits        = semconv.DBClientConnectionWaits.Name
	used, idle   = semconv.DBClientConnectionStateKey.String("used"), semconv.DBClientConnectionStateKey.String("idle")
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRowsThatAreNeverClosedRunAPoolDry(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t)
		db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db"))
		check(t, err)
		defer db.Close()
		db.SetMaxOpenConns(3)
		db.SetMaxIdleConns(2)
		watcher, err := sqlmetrics.Watch("main", db.Stats, sqlmetrics.WithMeterProvider(p))
		check(t, err)
		defer watcher.Close()

		var leaked []*sql.Rows
		for range 3 {
			rows, err := db.QueryContext(t.Context(), "SELECT 1 UNION SELECT 2")
			check(t, err)
			leaked = append(leaked, rows)
			p.AssertCounter(count, float64(len(leaked)), used)
		}
		p.AssertCounter(limit, 3)
		p.AssertCounter(waits, 0)

		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		failed := make(chan error)
		go func() { failed <- db.PingContext(ctx) }()
		synctest.Wait()
		p.AssertCounter(waits, 1) // while the caller still waits
		if err := <-failed; !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the dry pool gave %v", err)
		}
		p.AssertCounter(semconv.DBClientConnectionWaited.Name, 5)

		for _, rows := range leaked {
			check(t, rows.Close())
		}
		p.AssertCounter(count, 0, used)
		p.AssertCounter(count, 2, idle)
		db.SetConnMaxIdleTime(time.Minute)
		time.Sleep(2 * time.Minute)
		p.AssertCounter(count, 0)
		for reason, want := range map[string]float64{"max_idle": 1, "max_idle_time": 2, "max_lifetime": 0} {
			p.AssertCounter(semconv.DBClientConnectionClosed.Name, want, semconv.DBClientConnectionCloseReasonKey.String(reason))
		}
	})
}
