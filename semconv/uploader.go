package semconv

import "go.opentelemetry.io/otel/attribute"

// Attributes of the uploader.
const (
	UploaderNameKey     attribute.Key = "uploader.name"
	UploadQueueStateKey attribute.Key = "upload.queue.state"
)

var (
	uploaderIdentity = []Attribute{{Key: UploaderNameKey, Description: "The name given to the uploader."}}
	uploadError      = errorType("How the upload or attempt failed.", "timeout", "canceled", "permanent", "_OTHER")

	// Alerts and advice compare against 10 s and 30 s, so both are bounds.
	uploadSeconds  = []float64{0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300}
	uploadAttempts = []float64{1, 2, 3, 4, 5, 10, 25, 100}
)

// Metrics of the uploader.
var (
	UploadRequests = Metric{
		Name: "upload.requests", Kind: KindCounter, Unit: "{upload}", Identity: uploaderIdentity,
		Description: "Batches started.",
	}
	UploadFailures = Metric{
		Name: "upload.failures", Kind: KindCounter, Unit: "{upload}", Identity: uploaderIdentity,
		Description: "Batches given up.",
		Attributes:  uploadError,
	}
	UploadRetries = Metric{
		Name: "upload.retries", Kind: KindCounter, Unit: "{attempt}", Identity: uploaderIdentity,
		Description: "Attempts after the first, counted as they start.",
	}
	UploadRejections = Metric{
		Name: "upload.rejections", Kind: KindCounter, Unit: "{item}", Identity: uploaderIdentity,
		Description: "Items that were submitted and not accepted.",
		Attributes: errorType("Why the item was refused. Any other reason, such as a bad partition, is _OTHER.",
			"full", "too_large", "timeout", "canceled", "closed", "_OTHER"),
	}
	UploadWaiters = Metric{
		Name: "upload.waiters", Kind: KindGauge, Unit: "{request}", Identity: uploaderIdentity,
		Description: "Submissions that wait for room under the in-flight limit.",
	}
	UploadDuration = Metric{
		Name: "upload.duration", Kind: KindHistogram, Unit: "s", Identity: uploaderIdentity,
		Description: "Time from the start of a batch's first attempt to its outcome.",
		Attributes:  uploadError,
		Buckets:     uploadSeconds,
	}
	UploadAttemptDuration = Metric{
		Name: "upload.attempt.duration", Kind: KindHistogram, Unit: "s", Identity: uploaderIdentity,
		Description: "Time that one attempt took.",
		Attributes:  uploadError,
		Buckets:     uploadSeconds,
	}
	UploadSize = Metric{
		Name: "upload.size", Kind: KindHistogram, Unit: "By", Identity: uploaderIdentity,
		Description: "Bytes in a batch.",
		Attributes:  uploadError,
	}
	UploadBatchSize = Metric{
		Name: "upload.batch.size", Kind: KindHistogram, Unit: "{item}", Identity: uploaderIdentity,
		Description: "Items in a batch.",
		Attributes:  uploadError,
		Buckets:     []float64{1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10000, 100000},
	}
	UploadAttemptsNeeded = Metric{
		Name: "upload.attempts_needed", Kind: KindHistogram, Unit: "{attempt}", Identity: uploaderIdentity,
		Description: "Number of the attempt that succeeded.",
		Buckets:     uploadAttempts,
	}
	UploadAttemptsMade = Metric{
		Name: "upload.attempts_made", Kind: KindHistogram, Unit: "{attempt}", Identity: uploaderIdentity,
		Description: "Attempts started for a batch, failed batches too.",
		Attributes:  uploadError,
		Buckets:     uploadAttempts,
	}
	UploadQueueSize = Metric{
		Name: "upload.queue.size", Kind: KindGauge, Unit: "{item}", Identity: uploaderIdentity,
		Description: "Items not yet handed to the sink.",
		Attributes: []Attribute{{
			Key: UploadQueueStateKey, Values: []string{"filling", "ready"},
			Description: "In batches that are still filling, or in those that wait for a worker.",
		}},
	}
	UploadInflightUsage = Metric{
		Name: "upload.inflight.usage", Kind: KindGauge, Unit: "By", Identity: uploaderIdentity,
		Description: "Payload bytes accepted and without an outcome.",
	}
	UploadInflightLimit = Metric{
		Name: "upload.inflight.limit", Kind: KindGauge, Unit: "By", Identity: uploaderIdentity,
		Description: "Bytes that may be in flight at once.",
	}
)

var uploaderMetrics = []Metric{
	UploadRequests, UploadFailures, UploadRetries, UploadDuration, UploadAttemptDuration, UploadSize,
	UploadBatchSize, UploadAttemptsNeeded, UploadAttemptsMade, UploadQueueSize, UploadInflightUsage,
	UploadInflightLimit, UploadRejections, UploadWaiters,
}
