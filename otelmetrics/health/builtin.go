package health

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/alertexpr"
	"github.com/weir/weir/otelmetrics/health/internal/history"
	"github.com/weir/weir/semconv"
)

// builtIn writes Weir's own alerts. Their actions are the short form of the runbook in docs/alerts.md.
type builtIn struct {
	Thresholds
	alertexpr.Source
}

func builtInRules(t Thresholds, s alertexpr.Source) []rule {
	b := builtIn{t, s}
	return slices.Concat(b.service(), b.limiter(), b.uploader(), b.tieringAndStores(), b.delivery())
}

func (b builtIn) reported(m semconv.Metric) alertexpr.Expr { return b.Reported(m, b.StaleAfter) }

func (b builtIn) increase(m semconv.Metric, values ...string) alertexpr.Expr {
	return b.Increase(m, b.Window, values...)
}

func (b builtIn) recently() string { return inTheLast(b.Window) }

// errorTypes says how a component failed. An error's own text may hold a password, and the page has no authentication.
func errorTypes(c *history.Component, m semconv.Metric, window time.Duration) string {
	var types []string
	for _, errorType := range m.Attributes[0].Values {
		if n, _ := c.Increase(m, window, errorType); n > 0 {
			types = append(types, errorType)
		}
	}
	if types == nil {
		return ""
	}
	return "The error.type was " + listed(types) + ", and the service's log has the errors."
}

func (b builtIn) errorTypes(m semconv.Metric) func(*history.Component) string {
	return func(c *history.Component) string { return errorTypes(c, m, b.Window) }
}

func threshold(text string) string { return " The threshold is " + text + "." }

func (b builtIn) service() []rule {
	requests := httpServer.calls(alertexpr.Increase)
	return []rule{{
		name: "WeirHTTPErrorRateHigh", severity: Critical, card: httpServer.id, unit: unitRatio,
		conditions:  []Condition{Ratio(httpServer.failures(alertexpr.Increase), requests).Over(b.HTTPErrorRatio), requests.atLeast(b.HTTPMinRequests)},
		summary:     "Many HTTP requests fail.",
		description: "The server answered {value} of its requests with a 5xx status or a panic " + b.recently() + "." + threshold(unitRatio.exact(b.HTTPErrorRatio)),
		action: "Find the routes that fail, and read the service's log for them. If all fail, look at what they all depend on, " +
			"and at the latest deploy.",
	}, {
		name: "WeirFileDescriptorsLow", severity: Warning, card: processCard, unit: unitRatio,
		conditions: []Condition{
			Ratio(Value(semconv.ProcessUnixFileDescriptorCount), Value(semconv.ProcessUnixFileDescriptorLimit)).Over(b.FileDescriptorRatio),
		},
		summary:     "The process is running out of file descriptors.",
		description: "It has {value} of its limit open." + threshold(unitRatio.exact(b.FileDescriptorRatio)),
		action: "List them with ls -l /proc/PID/fd. If they only ever rise, look for files, connections or response bodies " +
			"that are not closed. If they follow the load, raise the limit (ulimit -n).",
	}}
}

func (b builtIn) limiter() []rule {
	return []rule{{
		name: "WeirPermitLeak", severity: Critical, kind: history.Limiter, unit: unitBytes,
		when: b.Part(semconv.InflightReadUsage, "used", 0).Over(0).And(
			b.Part(semconv.InflightReadUsage, "free", 0).Is(0).Or(b.Gauge(semconv.InflightReadQueueSize).Over(0)),
			// An idle limiter has released nothing either, so the bytes must have been held all along.
			b.Part(semconv.InflightReadUsage, "used", b.PermitLeakAfter).Over(0),
			b.Unchanged(semconv.InflightReadReleaseCount, b.PermitLeakAfter),
			b.Gauge(semconv.InflightReadLimit).Over(0),
			b.reported(semconv.InflightReadLimit)),
		least:       b.PermitLeakAfter,
		lasted:      func(c *history.Component) time.Duration { return c.StillFor(semconv.InflightReadReleaseCount) },
		summary:     "A limiter is blocked and nothing is released.",
		description: "Limiter {name} holds {value} and has released nothing for {lasted}, so reads cannot go on.",
		action: "Take a goroutine dump. If the holders of the permits are in it, see what they wait for. If they are not, " +
			"some path returns without Release: use defer permit.Release(). A restart frees the bytes.",
	}, {
		name: "WeirPermitHeldTooLong", severity: Warning, kind: history.Limiter, unit: unitSeconds,
		when:        b.Gauge(semconv.InflightReadPermitMaxAge).Over(b.PermitMaxAge.Seconds()).And(b.reported(semconv.InflightReadPermitMaxAge)),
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
		name: "WeirUploadFailureRateHigh", severity: Critical, kind: history.Uploader, unit: unitRatio,
		when:        uploadFailureRatio(b.Source, b.Window).Over(b.UploadFailureRatio),
		detail:      b.errorTypes(semconv.UploadFailures),
		summary:     "Many uploads fail.",
		description: "Uploader {name} gave up {value} of its batches " + b.recently() + "." + threshold(unitRatio.exact(b.UploadFailureRatio)),
		action:      "Look at the sink: is it up, and does it accept the credentials and the destination? The service's log has its errors.",
	}, {
		name: "WeirUploadGivenUp", severity: Warning, kind: history.Uploader, unit: unitCount,
		when:        b.increase(semconv.UploadFailures).Over(0),
		detail:      b.errorTypes(semconv.UploadFailures),
		summary:     "A batch was given up.",
		description: "Uploader {name} gave up {value} of its batches " + b.recently() + ". Their items were not stored.",
		action:      "Check that the callers submit those items again: Receipt.Wait gave them the sink's error.",
	}, {
		name: "WeirUploadLatencyHigh", severity: Warning, kind: history.Uploader, unit: unitSeconds,
		when:        b.Quantile(0.99, semconv.UploadDuration, b.Window).Over(b.UploadLatency.Seconds()),
		summary:     "Uploads are slow.",
		description: "The p99 of uploader {name} was about {value} " + b.recently() + "." + threshold(span(b.UploadLatency)),
		action: "If attempts are being retried, look at the sink's errors. If not, the sink is slow or the batches are large. " +
			"More workers (uploader.WithWorkers) keep it from blocking the callers.",
	}, {
		name: "WeirUploadBackpressure", severity: Warning, kind: history.Uploader, unit: unitRatio,
		when: alertexpr.Share(b.Gauge(semconv.UploadInflightUsage), b.Gauge(semconv.UploadInflightLimit).Over(0)).
			Over(b.UploadBackpressureRatio).And(b.reported(semconv.UploadInflightUsage)),
		wait: b.UploadBackpressureFor, least: b.UploadBackpressureFor,
		summary:     "An uploader is close to blocking its callers.",
		description: "Uploader {name} uses {value} of its in-flight limit, and has been over " + unitRatio.exact(b.UploadBackpressureRatio) + " for {lasted}.",
		action: "If items are ready, the workers cannot keep up: look at the sink, and then add workers. " +
			"If none are, raise uploader.WithMaxInFlightBytes.",
	}, {
		name: "WeirUploadBacklog", severity: Warning, kind: history.Uploader, unit: unitCount,
		when: b.Part(semconv.UploadQueueSize, "ready", 0).Over(b.UploadBacklogItems).And(b.reported(semconv.UploadQueueSize)),
		wait: b.UploadBacklogFor, least: b.UploadBacklogFor,
		summary:     "Items wait for an upload worker.",
		description: "Uploader {name} has {value} items ready, and has had over " + unitCount.exact(b.UploadBacklogItems) + " for {lasted}.",
		action:      "If uploads are slow or being retried, repair the sink first. Otherwise raise uploader.WithWorkers, or make the batches larger.",
	}, {
		name: "WeirUploadRefusing", severity: Warning, kind: history.Uploader, unit: unitCount,
		when: b.increase(semconv.UploadRejections, refusals...).Over(0).Or(
			b.Least(semconv.UploadWaiters, b.Window).Over(0).And(b.reported(semconv.UploadWaiters))),
		detail:      b.refusalsByCause,
		summary:     "An uploader does not take what it is given.",
		description: "Uploader {name} refused or blocked at least {value} of its submissions " + b.recently() + ".",
		action: "If it is full, look at the sink, and then raise uploader.WithWorkers or uploader.WithMaxInFlightBytes. " +
			"If items are too large, split them or raise that limit. Check that the callers submit refused items again.",
	}}
}

func uploadFailureRatio(s alertexpr.Source, window time.Duration) alertexpr.Expr {
	return alertexpr.Share(s.Increase(semconv.UploadFailures, window), s.Increase(semconv.UploadRequests, window))
}

func (b builtIn) refusalsByCause(c *history.Component) string {
	var causes []string
	for _, cause := range refusals {
		if n, _ := c.Increase(semconv.UploadRejections, b.Window, cause); n > 0 {
			causes = append(causes, digits(n)+" "+refusalWords[cause])
		}
	}
	var refused, blocked string
	if causes != nil {
		refused = "It refused " + listed(causes) + "."
	}
	if n, _ := c.Max(semconv.UploadWaiters); n > 0 {
		blocked = "Callers blocked now: " + digits(n) + "."
	}
	return sentences(refused, blocked)
}

func (b builtIn) tieringAndStores() []rule {
	return []rule{{
		name: "WeirTieringBehind", severity: Warning, kind: history.Tiering, unit: unitFactor,
		when:        b.Gauge(semconv.TieringStaleness).Over(b.TieringStaleness).And(b.reported(semconv.TieringStaleness)),
		detail:      furthestBehind,
		summary:     "The lake is behind.",
		description: "In tiering manager {name}, a table's lag is {value} times its freshness target." + threshold(unitFactor.exact(b.TieringStaleness)+" times"),
		action: "If the table waits for a worker, add workers. If its rounds fail, read the workers' log. " +
			"If neither, its round is stuck or slow: take a goroutine dump of its worker.",
	}, {
		name: "WeirTieringFailing", severity: Warning, kind: history.Tiering, unit: unitCount,
		when: b.Increase(semconv.TieringFailures, b.TieringFailureWindow).AtLeast(b.TieringFailures),
		// One burst of failures stays in a window for once its length, and so never fires.
		wait:        2 * min(b.TieringFailureWindow, math.MaxInt64/2),
		linger:      b.TieringFailureWindow, // a failing table's backoff grows to five minutes
		summary:     "Tiering rounds keep failing.",
		description: "Rounds of tiering manager {name} keep failing, lately {value} in " + span(b.TieringFailureWindow) + ".",
		action:      "Find the tables with failures, and read the workers' log. An expired lease means that a worker died or cannot reach the manager.",
	}, {
		name: "WeirStateStoreDown", severity: Critical, kind: history.StateStore, unit: unitCount,
		when: b.Gauge(semconv.StatestoreUp).Is(0).And(b.reported(semconv.StatestoreUp)),
		wait: b.StateStoreDownFor, least: b.StateStoreDownFor,
		lasted: func(c *history.Component) time.Duration {
			age, _ := c.Max(semconv.StatestoreSampleAge) // the store may have gone down before the monitor started
			return time.Duration(age * float64(time.Second))
		},
		detail:      b.errorTypes(semconv.StatestoreSampleFailures),
		summary:     "A state store does not answer.",
		description: "State store {name} has given no good sample for {lasted}.",
		action: "Check that the store is open or running, and that this process can reach it. If every instance has this alert, " +
			"look at the store. If only one has, look at that node and its network.",
	}}
}

func furthestBehind(c *history.Component) string {
	if len(c.Tables) == 0 {
		return ""
	}
	return fmt.Sprintf("Table %s is the worst, %s behind.", quoted(c.Tables[0].Name), unitSeconds.format(*c.Tables[0].Lag))
}

func (b builtIn) delivery() []rule {
	failures := b.increase(semconv.WeirExportFailures)
	return []rule{{
		name: "WeirExportFailing", severity: Warning, kind: history.Exporter, unit: unitRatio,
		// Two failures, because a first export often comes before the collector is up.
		when:        alertexpr.Share(failures, b.increase(semconv.WeirExportRequests)).Over(b.ExportFailureRatio).And(failures.AtLeast(2)),
		detail:      b.errorTypes(semconv.WeirExportFailures),
		summary:     "Metrics are not being exported.",
		description: "Exporter {name} failed {value} of its exports " + b.recently() + "." + threshold(unitRatio.exact(b.ExportFailureRatio)),
		action:      "Read the error in the service's log. Check that the collector is up, and that the endpoint, the protocol and the headers are right.",
	}, {
		name: "WeirExportLosingPoints", severity: Warning, kind: history.Exporter, unit: unitCount,
		when:        b.increase(semconv.WeirExportRejectedPoints).Over(0).Or(b.increase(semconv.WeirExportDroppedPoints).Over(0)),
		summary:     "Some data points do not arrive.",
		description: "Exporter {name} lost at least {value} of its data points " + b.recently() + ".",
		action: "If the backend refused them, the service's log names the metric: correct its name or attributes. " +
			"If they were dropped, the backend has been down for longer than memory lasts: repair it, and consider a spool.",
	}, {
		name: "WeirSeriesOverLimit", severity: Warning, kind: history.Metric, unit: unitCount,
		when:        b.increase(semconv.WeirSeriesOverflows).Over(0),
		summary:     "A metric has too many series.",
		description: "Metric {name} was over its series limit " + b.recently() + ". Further series are folded into one.",
		action: "Find its attribute with the most values. If that is an ID, a URL or the like, remove it. " +
			"If all the series are wanted, raise WithSeriesLimit.",
	}, {
		name: "WeirProcessorDelayed", severity: Warning, kind: history.Processor, unit: unitSeconds,
		when:        b.Gauge(semconv.WeirProcessorDelayOldest).Over(b.ProcessorDelay.Seconds()).And(b.reported(semconv.WeirProcessorDelayOldest)),
		summary:     "Queued metrics are not reaching storage.",
		description: "The oldest message of processor {name} has waited {value}." + threshold(span(b.ProcessorDelay)),
		action: "Get the writer's error from weir status, or for a spool from the service's log, and repair the backend. " +
			"The processor then catches up by itself.",
	}, {
		name: "WeirDeadLetters", severity: Warning, kind: history.Processor, unit: unitCount,
		when:        b.increase(semconv.WeirProcessorDeadLetters).Over(0),
		summary:     "Messages could not be written.",
		description: "Processor {name} moved {value} of its messages to the dead-letter topic " + b.recently() + ".",
		action:      "List their reasons with weir dead-letters, remove the cause, and run weir dead-letters replay -all.",
	}, {
		name: "WeirQueueDropping", severity: Critical, kind: history.Queue, unit: unitCount,
		when:        b.increase(semconv.WeirQueueDropped).Over(0),
		summary:     "A full queue is dropping metrics.",
		description: "Topic {name} is full, and dropped {value} of its undelivered messages " + b.recently() + ".",
		action:      "Find the writer with a backlog in weir status, and get it writing again. If that writer was removed, run weir forget.",
	}, {
		name: "WeirQueueNotOnDisk", severity: Warning, kind: history.Queue, unit: unitCount,
		when:        b.Gauge(semconv.WeirQueueDiskFailing).Over(0).And(b.reported(semconv.WeirQueueDiskFailing)),
		detail:      b.inMemoryOnly,
		summary:     "A spool's exports are not on disk.",
		description: "The disk of topic {name} takes no messages. They wait in memory, where a restart would lose them.",
		action:      "Free or repair the disk under the spool's folder: the service's log has the cause. Do not restart while messages wait in memory.",
	}, {
		name: "WeirStoppedReporting", severity: Critical,
		// The first is on every provider of Weir's; the others find components on any other.
		when: b.Silent(b.SilentFor, b.ForgetAfter, semconv.WeirCallbackFailures, semconv.InflightReadAcquireCount,
			semconv.UploadRequests, semconv.TieringFailures, semconv.StatestoreUp),
		summary:     "A job has stopped reporting.",
		description: `No instance of job "{{ $labels.job }}" has reported for ` + span(b.SilentFor) + ", so none of its other alerts can fire.",
		action:      "Check that the service runs. If it is scraped, look at its up metric. If it pushes, look at the collector and the service's log.",
	}}
}

func (b builtIn) inMemoryOnly(c *history.Component) string {
	pending, _ := c.Max(semconv.WeirQueueDiskPending)
	return "Messages in memory now: " + digits(pending) + "."
}
