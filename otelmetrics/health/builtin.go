package health

import (
	"math"
	"slices"

	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

// builtIn writes Weir's own alerts. Their actions are the short form of the runbook in docs/alerts.md.
type builtIn struct{ Thresholds }

func builtInRules(t Thresholds) []rule {
	b := builtIn{t}
	rules := slices.Concat(b.service(), b.resources(), b.limiter(), b.uploader(), b.tieringAndStores(), b.delivery())
	for i := range rules {
		r := &rules[i]
		if r.subject = (subject{"Alert", r.name}); r.kind != 0 {
			r.when = r.when.PerComponent()
		}
	}
	return rules
}

func (b builtIn) recently() string { return inTheLast(b.Window) }

func threshold(text string) string { return " The threshold is " + text + "." }

func (b builtIn) oftenFails(duration semconv.Metric) query.Query {
	calls, failures := query.Increase(duration), query.Failures(duration).Counted()
	return query.Ratio(failures, calls).Over(b.HTTPErrorRatio).And(calls.AtLeast(b.HTTPMinRequests))
}

func (b builtIn) service() []rule {
	const ifAllFail = " that fail, and read the service's log for them. If all fail, look at what they all depend on, and at the latest deploy."
	return []rule{{
		name: "WeirHTTPErrorRateHigh", severity: Critical, card: httpServerCard, unit: unitRatio,
		when:        b.oftenFails(semconv.HTTPServerRequestDuration),
		summary:     "Many HTTP requests fail.",
		description: "The server failed {value} of its requests with a 5xx status, a panic or a timeout " + b.recently() + "." + threshold(unitRatio.exact(b.HTTPErrorRatio)),
		action:      "Find the routes" + ifAllFail,
	}, {
		name: "WeirGRPCErrorRateHigh", severity: Critical, card: grpcServerCard, unit: unitRatio,
		when:        b.oftenFails(semconv.RPCServerCallDuration),
		summary:     "Many gRPC calls fail.",
		description: "The server failed {value} of its calls " + b.recently() + "." + threshold(unitRatio.exact(b.HTTPErrorRatio)),
		action:      "Find the methods" + ifAllFail,
	}}
}

func (b builtIn) resources() []rule {
	used := query.Value(semconv.DBClientConnectionCount, query.OneOf(semconv.DBClientConnectionStateKey, "used"))
	return []rule{{
		name: "WeirDBPoolExhausted", severity: Warning, kind: kindPool, unit: unitRatio,
		// A wait counts when it begins. If every caller is then stuck, a window as short as the alert's wait would lose it just too soon.
		when: query.Ratio(used, query.Value(semconv.DBClientConnectionLimit).Over(0)).AtLeast(1).And(
			query.Increase(semconv.DBClientConnectionWaits).Within(2 * min(b.DBPoolExhaustedFor, math.MaxInt64/2)).Over(0)),
		wait: b.DBPoolExhaustedFor, least: b.DBPoolExhaustedFor,
		summary:     "A connection pool is exhausted.",
		description: "All connections of pool {name} have been in use for {lasted}, and callers have had to wait.",
		action: "If the database is idle, the connections have leaked: look for Rows, a Tx or a Conn that is not closed. " +
			"If it is busy, find the slow queries before you raise SetMaxOpenConns.",
	}, {
		name: "WeirCPUThrottled", severity: Warning, card: containerCard, unit: unitRatio,
		when: query.Share(query.Increase(semconv.ProcessCgroupCPUThrottledPeriods), query.Increase(semconv.ProcessCgroupCPUPeriods)).
			Over(b.CPUThrottledRatio),
		wait: b.CPUThrottledFor, least: b.CPUThrottledFor,
		summary:     "The container is held back by its CPU limit.",
		description: "It is throttled in {value} of its periods, and has been in over " + unitRatio.exact(b.CPUThrottledRatio) + " for {lasted}.",
		action:      "Raise the CPU limit or add instances. If GOMAXPROCS is set higher than the limit, unset it. If the load has not risen, take a CPU profile.",
	}, {
		name: "WeirMemoryNearLimit", severity: Warning, card: containerCard, unit: unitRatio,
		when: query.Ratio(query.Value(semconv.ProcessCgroupMemoryWorkingSet), query.Value(semconv.ProcessCgroupMemoryLimit)).Over(b.MemoryRatio),
		wait: b.MemoryFor, least: b.MemoryFor,
		summary:     "The container is close to being killed for its memory.",
		description: "Its working set is {value} of its limit, and has been over " + unitRatio.exact(b.MemoryRatio) + " for {lasted}.",
		action:      "If it only ever rises, take a heap profile. Otherwise set GOMEMLIMIT to about 80% of the limit, or raise the limit.",
	}, {
		name: "WeirFileDescriptorsLow", severity: Warning, card: processCard, unit: unitRatio,
		when: query.Ratio(query.Value(semconv.ProcessUnixFileDescriptorCount), query.Value(semconv.ProcessUnixFileDescriptorLimit)).
			Over(b.FileDescriptorRatio),
		summary:     "The process is running out of file descriptors.",
		description: "It has {value} of its limit open." + threshold(unitRatio.exact(b.FileDescriptorRatio)),
		action: "List them with ls -l /proc/PID/fd. If they only ever rise, look for files, connections or response bodies " +
			"that are not closed. If they follow the load, raise the limit (ulimit -n).",
	}}
}

func (b builtIn) limiter() []rule {
	usage, releases := semconv.InflightReadUsage, semconv.InflightReadReleaseCount
	return []rule{{
		name: "WeirPermitLeak", severity: Critical, kind: kindLimiter, unit: unitBytes,
		when: query.Value(usage, part(usage, "used")).Over(0).And(
			query.Value(usage, part(usage, "free")).AtMost(0).Or(query.Max(semconv.InflightReadQueueSize).Over(0)),
			query.Increase(releases).Within(b.PermitLeakAfter).AtMost(0),
			// A limiter that is new or was idle has released nothing either, so the bytes must have been held all along.
			query.Past(usage, part(usage, "used")).Within(b.PermitLeakAfter).Over(0),
			query.Max(semconv.InflightReadLimit).Over(0)),
		least:       b.PermitLeakAfter,
		summary:     "A limiter is blocked and nothing is released.",
		description: "Limiter {name} holds {value} and has released nothing for {lasted}, so reads cannot go on.",
		action: "Take a goroutine dump. If the holders of the permits are in it, see what they wait for. If they are not, " +
			"some path returns without Release: use defer permit.Release(). A restart frees the bytes.",
	}, {
		name: "WeirPermitHeldTooLong", severity: Warning, kind: kindLimiter, unit: unitSeconds,
		when:        query.Max(semconv.InflightReadPermitMaxAge).Over(b.PermitMaxAge.Seconds()),
		summary:     "A permit has been held for too long.",
		description: "The oldest permit of limiter {name} is {value} old." + threshold(span(b.PermitMaxAge)),
		action:      "Look for a read that hangs, or a path that returns without Release. If reads really take this long, raise the threshold.",
	}}
}

// refusals are the rejections that the uploader is the cause of. The others come of a caller's leaving, or of a shutdown.
var refusals = []string{"full", "too_large", "timeout", "_OTHER"}

var refusalWords = map[string]string{
	"full": "for lack of room", "too_large": "as too large", "timeout": "at the caller's deadline", "_OTHER": "for a bad partition or another error",
}

func (b builtIn) uploader() []rule {
	return []rule{{
		name: "WeirUploadFailureRateHigh", severity: Critical, kind: kindUploader, unit: unitRatio,
		when:        uploadFailureRatio.Over(b.UploadFailureRatio),
		detail:      (*advisor).uploadErrors,
		summary:     "Many uploads fail.",
		description: "Uploader {name} gave up {value} of its batches " + b.recently() + "." + threshold(unitRatio.exact(b.UploadFailureRatio)),
		action:      "Look at the sink: is it up, and does it accept the credentials and the destination? The service's log has its errors.",
	}, {
		name: "WeirUploadGivenUp", severity: Warning, kind: kindUploader, unit: unitCount,
		when:        query.Increase(semconv.UploadFailures).Over(0),
		detail:      (*advisor).uploadErrors,
		summary:     "A batch was given up.",
		description: "Uploader {name} gave up {value} of its batches " + b.recently() + ". Their items were not stored.",
		action:      "Check that the callers submit those items again: Receipt.Wait gave them the sink's error.",
	}, {
		name: "WeirUploadLatencyHigh", severity: Warning, kind: kindUploader, unit: unitSeconds,
		when:        query.Quantile(0.99, semconv.UploadDuration).Over(b.UploadLatency.Seconds()),
		summary:     "Uploads are slow.",
		description: "The p99 of uploader {name} was {value} " + b.recently() + "." + threshold(span(b.UploadLatency)),
		action: "If attempts are being retried, look at the sink's errors. If not, the sink is slow or the batches are large. " +
			"More workers (uploader.WithWorkers) keep it from blocking the callers.",
	}, {
		name: "WeirUploadBackpressure", severity: Warning, kind: kindUploader, unit: unitRatio,
		when: query.Share(query.Max(semconv.UploadInflightUsage), query.Max(semconv.UploadInflightLimit).Over(0)).
			Over(b.UploadBackpressureRatio),
		wait: b.UploadBackpressureFor, least: b.UploadBackpressureFor,
		summary:     "An uploader is close to blocking its callers.",
		description: "Uploader {name} uses {value} of its in-flight limit, and has been over " + unitRatio.exact(b.UploadBackpressureRatio) + " for {lasted}.",
		action: "If items are ready, the workers cannot keep up: look at the sink, and then add workers. " +
			"If none are, raise uploader.WithMaxInFlightBytes.",
	}, {
		name: "WeirUploadBacklog", severity: Warning, kind: kindUploader, unit: unitCount,
		when: query.Value(semconv.UploadQueueSize, part(semconv.UploadQueueSize, "ready")).Over(b.UploadBacklogItems),
		wait: b.UploadBacklogFor, least: b.UploadBacklogFor,
		summary:     "Items wait for an upload worker.",
		description: "Uploader {name} has {value} items ready, and has had over " + unitCount.exact(b.UploadBacklogItems) + " for {lasted}.",
		action:      "If uploads are slow or being retried, repair the sink first. Otherwise raise uploader.WithWorkers, or make the batches larger.",
	}, {
		name: "WeirUploadRefusing", severity: Warning, kind: kindUploader, unit: unitCount,
		when: query.Increase(semconv.UploadRejections, part(semconv.UploadRejections, refusals...)).Over(0).Or(
			query.Least(semconv.UploadWaiters).Over(0).And(query.Past(semconv.UploadWaiters).Over(0), query.Max(semconv.UploadWaiters).Over(0))),
		detail:      (*advisor).refusalsByCause,
		summary:     "An uploader does not take what it is given.",
		description: "Uploader {name} refused or blocked at least {value} of its submissions " + b.recently() + ".",
		action: "If it is full, look at the sink, and then raise uploader.WithWorkers or uploader.WithMaxInFlightBytes. " +
			"If items are too large, split them or raise that limit. Check that the callers submit refused items again.",
	}}
}

func (b builtIn) tieringAndStores() []rule {
	return []rule{{
		name: "WeirTieringBehind", severity: Warning, kind: kindTiering, unit: unitFactor,
		when:        query.Max(semconv.TieringStaleness).Over(b.TieringStaleness),
		detail:      (*advisor).furthestBehind,
		summary:     "The lake is behind.",
		description: "In tiering manager {name}, a table's lag is {value} times its freshness target." + threshold(unitFactor.exact(b.TieringStaleness)+" times"),
		action: "If the table waits for a worker, add workers. If its rounds fail, read the workers' log. " +
			"If neither, its round is stuck or slow: take a goroutine dump of its worker.",
	}, {
		name: "WeirTieringFailing", severity: Warning, kind: kindTiering, unit: unitCount,
		when: query.Increase(semconv.TieringFailures).Within(b.TieringFailureWindow).AtLeast(b.TieringFailures),
		// One burst of failures stays in a window for once its length, and so never fires.
		wait:        2 * min(b.TieringFailureWindow, math.MaxInt64/2),
		linger:      b.TieringFailureWindow, // a failing table's backoff grows to five minutes
		summary:     "Tiering rounds keep failing.",
		description: "Rounds of tiering manager {name} keep failing, lately {value} in " + span(b.TieringFailureWindow) + ".",
		action:      "Find the tables with failures, and read the workers' log. An expired lease means that a worker died or cannot reach the manager.",
	}, {
		name: "WeirStateStoreDown", severity: Critical, kind: kindStateStore, unit: unitCount,
		when: query.Max(semconv.StatestoreUp).AtMost(0),
		wait: b.StateStoreDownFor, least: b.StateStoreDownFor,
		lasted:      (*advisor).storeDownFor,
		detail:      (*advisor).sampleErrors,
		summary:     "A state store does not answer.",
		description: "State store {name} has given no good sample for {lasted}.",
		action: "Check that the store is open or running, and that this process can reach it. If every instance has this alert, " +
			"look at the store. If only one has, look at that node and its network.",
	}}
}

// signsOfLife show that a process reports. The first is on every provider of Weir's; the others find components on any other.
var signsOfLife = []semconv.Metric{
	semconv.WeirCallbackFailures, semconv.InflightReadAcquireCount, semconv.UploadRequests, semconv.TieringFailures, semconv.StatestoreUp,
}

func (b builtIn) delivery() []rule {
	failures := query.Increase(semconv.WeirExportFailures)
	return []rule{{
		name: "WeirExportFailing", severity: Warning, kind: kindExporter, unit: unitRatio,
		// Two failures, because a first export often comes before the collector is up.
		when:        query.Share(failures, query.Increase(semconv.WeirExportRequests)).Over(b.ExportFailureRatio).And(failures.AtLeast(2)),
		detail:      (*advisor).exportErrors,
		summary:     "Metrics are not being exported.",
		description: "Exporter {name} failed {value} of its exports " + b.recently() + "." + threshold(unitRatio.exact(b.ExportFailureRatio)),
		action:      "Read the error in the service's log. Check that the collector is up, and that the endpoint, the protocol and the headers are right.",
	}, {
		name: "WeirExportLosingPoints", severity: Warning, kind: kindExporter, unit: unitCount,
		when:        query.Increase(semconv.WeirExportRejectedPoints).Over(0).Or(query.Increase(semconv.WeirExportDroppedPoints).Over(0)),
		summary:     "Some data points do not arrive.",
		description: "Exporter {name} lost at least {value} of its data points " + b.recently() + ".",
		action: "If the backend refused them, the service's log names the metric: correct its name or attributes. " +
			"If they were dropped, the backend has been down for longer than memory lasts: repair it, and consider a spool.",
	}, {
		name: seriesAlert, severity: Warning, kind: kindMetric, unit: unitCount,
		when:        query.Increase(semconv.WeirSeriesOverflows).Over(0),
		summary:     "A metric has too many series.",
		description: "Metric {name} was over its series limit " + b.recently() + ". Further series are folded into one.",
		action: "Find its attribute with the most values. If that is an ID, a URL or the like, remove it. " +
			"If all the series are wanted, raise WithSeriesLimit.",
	}, {
		name: "WeirProcessorDelayed", severity: Warning, kind: kindProcessor, unit: unitSeconds,
		when:        query.Max(semconv.WeirProcessorDelayOldest).Over(b.ProcessorDelay.Seconds()),
		summary:     "Queued metrics are not reaching storage.",
		description: "The oldest message of processor {name} has waited {value}." + threshold(span(b.ProcessorDelay)),
		action: "Get the writer's error from weir status, or for a spool from the service's log, and repair the backend. " +
			"The processor then catches up by itself.",
	}, {
		name: "WeirDeadLetters", severity: Warning, kind: kindProcessor, unit: unitCount,
		when:        query.Increase(semconv.WeirProcessorDeadLetters).Over(0),
		summary:     "Messages could not be written.",
		description: "Processor {name} moved {value} of its messages to the dead-letter topic " + b.recently() + ".",
		action:      "List their reasons with weir dead-letters, remove the cause, and run weir dead-letters replay -all.",
	}, {
		name: "WeirQueueDropping", severity: Critical, kind: kindQueue, unit: unitCount,
		when:        query.Increase(semconv.WeirQueueDropped).Over(0),
		summary:     "A full queue is dropping metrics.",
		description: "Topic {name} is full, and dropped {value} of its undelivered messages " + b.recently() + ".",
		action:      "Find the writer with a backlog in weir status, and get it writing again. If that writer was removed, run weir forget.",
	}, {
		name: "WeirQueueNotOnDisk", severity: Warning, kind: kindQueue, unit: unitCount,
		when:        query.Max(semconv.WeirQueueDiskFailing).Over(0),
		detail:      (*advisor).inMemoryOnly,
		summary:     "A spool's exports are not on disk.",
		description: "The disk of topic {name} takes no messages. They wait in memory, where a restart would lose them.",
		action:      "Free or repair the disk under the spool's folder: the service's log has the cause. Do not restart while messages wait in memory.",
	}, {
		name: "WeirStoppedReporting", severity: Critical,
		when:        query.Silent(b.SilentFor, b.ForgetAfter, signsOfLife...),
		summary:     "A job has stopped reporting.",
		description: `No instance of job "{{ $labels.job }}" has reported for ` + span(b.SilentFor) + ", so none of its other alerts can fire.",
		action:      "Check that the service runs. If it is scraped, look at its up metric. If it pushes, look at the collector and the service's log.",
	}}
}
