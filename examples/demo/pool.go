package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/weir/weir/otelmetrics/sqlmetrics"
)

// startPool keeps borrowing connections from a pool of database/sql.
func (p *pipeline) startPool(ctx context.Context) error {
	db := sql.OpenDB(noDatabase{})
	db.SetMaxOpenConns(4)
	p.onClose(db.Close)
	watch, err := sqlmetrics.Watch("catalog", db.Stats)
	if err != nil {
		return err
	}
	p.onClose(watch.Close)
	p.repeat(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		if conn, err := db.Conn(ctx); err == nil && !p.has(poolLeak) {
			time.Sleep(visitEvery / 2)
			_ = conn.Close() // it fails only if it is closed already
		}
	})
	return nil
}

// noDatabase is a driver whose connections lead nowhere. The pool is real, and Weir's module needs no driver for it.
type noDatabase struct{}

func (d noDatabase) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d noDatabase) Open(string) (driver.Conn, error)             { return d, nil }
func (d noDatabase) Driver() driver.Driver                        { return d }
func (noDatabase) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (noDatabase) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (noDatabase) Close() error                                   { return nil }
