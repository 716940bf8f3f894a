package tiering

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrFenced means that the lease is no longer valid, and never will be again.
	ErrFenced = errors.New("tiering: the lease is no longer valid")
	// ErrUnknownTable means that the table was never added, or has been removed.
	ErrUnknownTable = errors.New("tiering: unknown table")
	// ErrTableExists is returned by a second Add of one name.
	ErrTableExists = errors.New("tiering: the table is already added")
	// ErrTooManyTables is returned by Add past 100,000 tables.
	ErrTooManyTables = errors.New("tiering: too many tables")
	// ErrClosed is returned after Close.
	ErrClosed = errors.New("tiering: closed")
)

// Coordinator is what a worker talks to: a [*Manager] in the same process, or
// the Client of package tieringhttp. [Work] makes all these calls for you.
//
// A call with a lease that is lost changes nothing, and returns [ErrUnknownTable]
// if the table is absent, else [ErrFenced]. Finish, Fail and Release take effect
// even if their context has already ended.
type Coordinator interface {
	// Next blocks until a table is due, and leases the one that has waited
	// longest. If it returns an error, it has taken no lease.
	Next(ctx context.Context) (Lease, error)
	// Heartbeat makes the lease last for its timeout from now.
	Heartbeat(ctx context.Context, l Lease, p Progress) error
	// Finish ends the round as a success. Repeating it changes nothing and returns nil.
	Finish(ctx context.Context, l Lease, r Result) error
	// Fail ends the round as a failure. The table returns after a backoff.
	Fail(ctx context.Context, l Lease, cause error) error
	// Release hands the table back, pending at once and with no failure counted.
	Release(ctx context.Context, l Lease) error
}

// Table describes a table to be kept in the lake.
type Table struct {
	// Name is valid UTF-8 of at most 4,096 bytes, and not blank.
	Name string
	// Freshness is how long after a success the table falls due. Zero is 3 minutes.
	Freshness time.Duration
	// LastTiered is the time that the lake is complete up to, as stored before a
	// restart (see [WithOnSuccess]). Zero is never, and a future time is now.
	LastTiered time.Time
}

// Lease is the right to tier one table for one round. Pass it back unchanged.
type Lease struct {
	Table string
	// Token is greater than that of every earlier lease. Store it with a commit,
	// and refuse a commit with a lower one, to fence a worker that has not noticed
	// its loss. Across restarts, tokens rise as long as the system clock does.
	Token int64
	// Issuer identifies the manager that gave the lease. No other manager accepts
	// it, not even the same one after a restart, whatever its clock says.
	Issuer string
	// Timeout is how long the lease lasts without a heartbeat.
	Timeout time.Duration
	// LastTiered is the time that the lake is complete up to, and so where the round
	// should resume. It is in UTC. It is zero if the table was never tiered, or if a
	// remote coordinator is too old to send it.
	LastTiered time.Time
}

// Progress is what a heartbeat carries.
type Progress struct {
	// Backlog is the records written and not yet tiered. Nil or negative is unknown.
	Backlog *int64
}

// Result is the outcome of a successful round.
type Result struct {
	// Bytes and Records are those of the whole lake table, not of the round, and
	// Backlog is the records still to be tiered. Nil or negative is unknown, which
	// keeps the earlier value.
	Bytes, Records, Backlog *int64
	// UpTo says that the lake holds everything up to this time, even if an earlier
	// round claimed a later one. Zero means up to the start of the round, or with More,
	// no further than before. A time in the future of the manager's clock is now.
	UpTo time.Time
	// More says that the round was cut short: the table is queued again at once.
	More bool
}
