// Package tieringhttp lets tiering workers run in other processes than their manager.
//
// Beside the manager:
//
//	handler, err := tieringhttp.NewHandler(manager, tieringhttp.WithToken(token))
//	if err != nil {
//		return err
//	}
//	mux.Handle("/tiering/", http.StripPrefix("/tiering", handler))
//
// In a worker:
//
//	client, err := tieringhttp.NewClient("https://lake.example.com/tiering", tieringhttp.WithToken(token))
//	if err != nil {
//		return err
//	}
//	return tiering.Work(ctx, client, tier)
//
// The [Client] returns the manager's own sentinel errors, and what it reports
// appears in the manager's metrics. The protocol is JSON with long polling. Only
// TLS keeps the token secret on a network.
//
// Close the manager before you shut the server down: that ends the long polls,
// which http.Server.Shutdown would wait for.
//
// # Protocol
//
// Every request is a POST of JSON with "Authorization: Bearer TOKEN". Unknown fields
// are ignored, and a statistic that is not a 64-bit integer is unknown. Success is 204.
//
//	/v1/next       wait_ms, poll
//	/v1/abandon    poll
//	/v1/heartbeat  lease, backlog
//	/v1/finish     lease, bytes, records, backlog, up_to (RFC 3339), more
//	/v1/fail       lease, cause
//	/v1/release    lease
//
// A request to next waits for up to wait_ms, by default and at most 25 s. It answers 200
// with a lease, or 204 if nothing fell due. The optional poll is a unique ID of up to 64
// bytes. If the answer does not arrive, send that ID to abandon, which releases the lease
// that the poll got. Otherwise such a lease expires and counts as a failure.
//
// Send a lease back as it came:
//
//	{"lease": {"table": "orders", "token": "1798178400000000000", "issuer": "K3XQ7…",
//	           "timeout_ns": "120000000000", "last_tiered": "2026-12-25T06:00:00.5Z"}, "records": 70}
//
// last_tiered is absent if it is unknown. A manager knows a lease by its table, token and
// issuer alone. A Coordinator of your own should too, since an older worker does not send
// last_tiered back.
//
// A refusal is {"code": …, "message": …}:
//
//	400 bad_request
//	401 unauthorized   ErrUnauthorized
//	403 forbidden      a browser's request from another site
//	404 no_route
//	404 unknown_table  tiering.ErrUnknownTable
//	405 bad_method
//	409 fenced         tiering.ErrFenced
//	413 too_large      the body is over 64 KiB
//	429 busy           10,000 polls are waiting
//	500 internal
//	503 closed         tiering.ErrClosed; Work waits for the next manager
package tieringhttp
