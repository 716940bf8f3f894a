package pools_test

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/otelmetrics/sqlmetrics"
	"github.com/weir/weir/semconv"
)

func watchPool(name string, pool *pgxpool.Pool) (io.Closer, error) {
	return sqlmetrics.Watch(name, func() sql.DBStats {
		s := pool.Stat()
		return sql.DBStats{
			MaxOpenConnections: int(s.MaxConns()),
			InUse:              int(s.AcquiredConns() + s.ConstructingConns()),
			Idle:               int(s.IdleConns()),
			WaitCount:          s.EmptyAcquireCount() + s.CanceledAcquireCount(),
			WaitDuration:       s.EmptyAcquireWaitTime(),
			MaxIdleTimeClosed:  s.MaxIdleDestroyCount(),
			MaxLifetimeClosed:  s.MaxLifetimeDestroyCount(),
		}
	})
}

func TestTheManualShowsThisWatchPool(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/sql.md")
	check(t, err)
	source, err := os.ReadFile("pgxpool_test.go")
	check(t, err)
	_, rest, found := strings.Cut(string(page), "func watchPool")
	if shown, _, _ := strings.Cut(rest, "```"); !found || !strings.Contains(string(source), shown) {
		t.Errorf("docs/sql.md has another watchPool:\n%s", shown)
	}
}

// dialPostgres connects to a stand-in that only lets a client log in. The pool keeps
// its statistics itself, so they need no more of a server.
func dialPostgres(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		backend := pgproto3.NewBackend(server, server)
		if _, err := backend.ReceiveStartupMessage(); err != nil {
			return
		}
		backend.Send(&pgproto3.AuthenticationOk{})
		backend.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		if backend.Flush() == nil {
			_, _ = backend.Receive() // until the client leaves
		}
	}()
	return client, nil
}

func TestAPgxPoolThatRunsDryShowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.Global(t)
		config, err := pgxpool.ParseConfig("postgres://shop@127.0.0.1/shop?sslmode=disable&pool_max_conns=2&pool_max_conn_idle_time=1m")
		check(t, err)
		config.ConnConfig.DialFunc = dialPostgres
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		check(t, err)
		defer time.Sleep(time.Second) // the pool's health check sleeps for half that
		defer pool.Close()
		watcher, err := watchPool("main", pool)
		check(t, err)
		defer watcher.Close()

		first, err := pool.Acquire(t.Context())
		check(t, err)
		second, err := pool.Acquire(t.Context())
		check(t, err)
		p.AssertCounter(count, 2, used)
		p.AssertCounter(limit, 2)
		p.AssertCounter(waits, 2) // for new connections

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := pool.Acquire(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the dry pool gave %v", err)
		}
		p.AssertCounter(waits, 3)

		first.Release()
		second.Release()
		p.AssertCounter(count, 0, used)
		p.AssertCounter(count, 2, idle)
		time.Sleep(3 * time.Minute)
		p.AssertCounter(semconv.DBClientConnectionClosed.Name, 2, semconv.DBClientConnectionCloseReasonKey.String("max_idle_time"))
	})
}
