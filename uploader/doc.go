// Package uploader gathers small items into batches, and stores each batch in
// a sink with retries, in bounded memory.
//
//	sink, err := filesink.New("/var/lib/shop/events")
//	if err != nil {
//		return err
//	}
//	up, err := uploader.New("events", sink)
//	if err != nil {
//		return err
//	}
//
//	receipt, err := up.Submit(ctx, event) // copies event
//	if err != nil {
//		return errors.Join(err, up.Close(ctx))
//	}
//	location, err := receipt.Wait(ctx) // the batch's ID, and the event's place in it
//	return errors.Join(err, up.Close(ctx))
//
// Every accepted item gets exactly one outcome, that of its batch. Wait on its
// [Receipt] to learn it, or wait for many at once with [Uploader.Flush].
// Flush and [Uploader.Close] return an error for all that was given up since the last Flush.
// Items that are submitted and waited for one by one each pay the batching delay.
//
// # Partitions
//
// [Uploader.SubmitTo] batches for many tables or folders, under one in-flight
// limit and with one set of metrics:
//
//	receipt, err := up.SubmitTo(ctx, "orders/dt=2026-12-25", row)
//
// A batch holds one partition, and is stored under that path. Every other upload
// goes to the partitions in turn, and the rest to the oldest batch. So a quiet
// partition does not wait behind a backlog, which still gets half of the uploads.
//
// # Sinks
//
// Packages filesink and s3sink store a batch as a file or an object. Any other
// store needs one method: see [Sink]. A batch keeps its ID on every attempt, so
// a retry overwrites. A failed outcome means that the batch is not known to be
// stored, not that it is absent.
//
// # Write-ahead logs
//
// Batches are stored side by side and succeed or fail on their own. With
// [WithOrdered], nothing is acknowledged before all that was submitted earlier.
//
// # An uploader of your own
//
// [NewMetrics] gives it the same metrics, and so the same alerts.
package uploader

// ScopeName is the instrumentation scope of this package's metrics.
const ScopeName = "github.com/weir/weir/uploader"
