// Package sqlmetrics reports the state of a database connection pool: how many
// connections are in use, how many it may have, and how often callers wait for one.
//
//	watcher, err := sqlmetrics.Watch("main", db.Stats)
//	if err != nil {
//		return err
//	}
//	defer watcher.Close()
//
// It reads the pool's own statistics at each collection. It wraps no driver, so
// it costs a query nothing, and does not time queries.
//
// The metrics are defined in package semconv, as
// [semconv.DBClientConnectionCount] and those beside it.
package sqlmetrics
