package health

import (
	"fmt"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

type uploadQueries struct {
	started, ended, failed, permanent, failedLately, storedLately *query.Bound
	failureRatio, p99, items, inFlight                            *query.Bound
}

var uploadFailureRatio = query.Share(query.Increase(semconv.UploadFailures), query.Increase(semconv.UploadRequests))

func newUploadQueries(bind bindFunc, window time.Duration) uploadQueries {
	failures, duration := semconv.UploadFailures, semconv.UploadDuration
	// The sink may have broken so lately that most of the window is still good.
	lately := window / 10
	return uploadQueries{
		started: bind(query.Increase(semconv.UploadRequests)), ended: bind(query.Increase(duration)),
		failed: bind(query.Increase(failures)), permanent: bind(query.Increase(failures, part(failures, "permanent"))),
		failedLately: bind(query.Increase(failures).Within(lately)), storedLately: bind(query.Increase(duration, part(duration, "")).Within(lately)),
		failureRatio: bind(uploadFailureRatio), p99: bind(query.Quantile(0.99, duration)),
		items: bind(query.Mean(semconv.UploadBatchSize)), inFlight: bind(query.Value(semconv.UploadInflightUsage)),
	}
}

func (a *advisor) adviseUploader(c component) (found []Advice) {
	q, recently := a.uploads, inTheLast(a.Window)
	batches := max(c.value(q.ended), c.value(q.failed))
	if !c.has(q.ended) && !c.has(q.inFlight) {
		batches = max(c.value(q.started), batches) // only the counters are reported
	}
	if batches < a.AdviceMinBatches {
		return []Advice{{
			Finding: TooLittleData, Value: batches,
			Message: fmt.Sprintf("There is too little data to judge uploader %s: %s of its batches ended %s.", c, digits(batches), recently),
			Action:  fmt.Sprintf("Advice needs at least %s batches.", digits(a.AdviceMinBatches)),
		}}
	}
	if ratio := c.value(q.failureRatio); ratio > a.UploadFailureRatio {
		found = append(found, Advice{
			Finding: UploadsFail, Value: ratio,
			Message: fmt.Sprintf("Uploader %s gave up %s of its batches %s.", c, unitRatio.format(ratio), recently),
			Action:  sentences(q.remedyForFailures(c, ratio), a.uploadErrors(c)),
		})
	}
	if c.value(q.p99) > a.AdviceLatency.Seconds() {
		p99, _ := q.p99.Estimate(c.group)
		found = append(found, Advice{
			Finding: UploadsSlow, Value: p99.Value,
			Message: fmt.Sprintf("The p99 of uploader %s was %s %s.", c, unitSeconds.estimate(p99), recently),
			Action:  "Give it more workers (uploader.WithWorkers) or more buffer (uploader.WithMaxInFlightBytes).",
		})
	}
	if items, ok := q.items.At(c.group); ok && items < a.AdviceBatchItems {
		found = append(found, Advice{
			Finding: BatchesSmall, Value: items,
			Message: fmt.Sprintf("The mean number of items in a batch of uploader %s was %s %s.", c, digits(items), recently),
			Action:  "Allow a longer delay (uploader.WithMaxDelay) or larger batches (uploader.WithMaxBatchBytes, uploader.WithMaxBatchItems).",
		})
	}
	return found
}

// remedyForFailures recommends retries only where they could help: the sink works, and fails now and then.
func (q uploadQueries) remedyForFailures(c component, ratio float64) string {
	switch {
	case ratio >= 0.5 || c.has(q.ended) && c.value(q.failedLately) > 0 && c.value(q.storedLately) == 0:
		return "Look at the sink: it fails too often for retries to help."
	case c.value(q.permanent) >= c.value(q.failed)/2:
		return "Look at the sink: its errors are permanent, so they are not retried."
	}
	return "Allow more attempts (uploader.WithMaxAttempts) or a longer timeout (uploader.WithAttemptTimeout)."
}
