package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"

	_ "modernc.org/sqlite" // the driver
)

type order struct {
	ID    int64  `json:"id"`
	Item  string `json:"item"`
	Cents int64  `json:"cents"`
}

type store struct{ db *sql.DB }

func openStore(ctx context.Context, path string) (*store, error) {
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(4)
	db.SetMaxIdleConns(4)
	_, err = db.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item TEXT NOT NULL, cents INTEGER NOT NULL)`)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), db.Close())
	}
	return &store{db}, nil
}

// add returns the order's ID.
func (s *store) add(ctx context.Context, o order) (int64, error) {
	result, err := s.db.ExecContext(ctx, `INSERT INTO orders (item, cents) VALUES (?, ?)`, o.Item, o.Cents)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// get returns sql.ErrNoRows if there is no such order.
func (s *store) get(ctx context.Context, id int64) (order, error) {
	o := order{ID: id}
	err := s.db.QueryRowContext(ctx, `SELECT item, cents FROM orders WHERE id = ?`, id).Scan(&o.Item, &o.Cents)
	return o, err
}
