// Package diskqueue is the queue on a local disk behind packages boltqueue and spool.
//
// Each partition, and the dead letters, is a log: a series of append-only segment
// files whose records each have a checksum. No file is mapped into memory and nothing
// that is read is trusted, so damage costs the records that it touches and no more.
//
// The index in memory is what counts. A call changes the index under the queue's
// lock, and then waits for the writer: the one goroutine that changes the folder.
// In each round, the writer brings the folder up to date with the index. If a round
// fails or stalls, the callers stop waiting, and a later round does its work.
//
// # Format 2
//
// A queue at the path queue.db is these files:
//
//   - queue.db is the lock and the format's number: see marker.
//   - queue.db.<log>.<number>.<tag>.seg is a segment. The log is a partition's number or "dead".
//     Each record is a frame whose body is a line of JSON (the kind, and for a dead letter its
//     writer and reason), and then the data. A segment is removed when all its records are.
//   - queue.db.state-a and queue.db.state-b each hold one frame with the tag "weir.q.2". Its JSON has
//     the settings, and for each log the writers' positions and the numbers of its records.
//     The two are overwritten in turn, and the sound one with the higher number counts.
//
// The log is Weir's own because it must read on past a damaged record. Prometheus's write-ahead
// log discards all that follows one, and bbolt maps its file into the process and trusts its pages.
// Package format1 describes the format before.
package diskqueue
