package health

import (
	"cmp"
	"slices"

	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

// maxCards bounds the cards of components.
const maxCards = 100

// componentCards returns the cards, and how many components got none. Those with
// alerts come first to get one, and then those with a note.
func (e *evaluator) componentCards(components []component, worst map[string]Severity, notes map[string][]string) (cards []card, omitted int) {
	shown, ids := slices.DeleteFunc(slices.Clone(components), component.isOverflow), map[component]string{}
	for _, c := range shown {
		ids[c] = c.card()
	}
	if len(shown) > maxCards {
		slices.SortStableFunc(shown, func(a, b component) int {
			return cmp.Or(cmp.Compare(urgency[worst[ids[b]]], urgency[worst[ids[a]]]), cmp.Compare(len(notes[ids[b]]), len(notes[ids[a]])))
		})
		shown, omitted = shown[:maxCards], len(shown)-maxCards
	}
	for _, c := range shown {
		out := card{
			ID: ids[c], Kind: c.kind.String(), Name: c.name(), Attributes: c.group.Map(),
			Closed: e.census.closed[c], Notes: e.advisor.failedExports(c), Tables: e.advisor.tables[c.group],
		}
		for _, chart := range e.components[c.kind] {
			out.Charts = append(out.Charts, chart.measure(c.group))
		}
		cards = append(cards, out)
	}
	return cards, omitted
}

// componentCharts lists the charts on the card of each kind of component.
var componentCharts = map[kind][]chartSpec{
	kindPool: {
		plot("Connections", unitCount, gauge("used", semconv.DBClientConnectionCount, query.OneOf(semconv.DBClientConnectionStateKey, "used")),
			gauge("idle", semconv.DBClientConnectionCount, query.OneOf(semconv.DBClientConnectionStateKey, "idle")),
			gauge("limit", semconv.DBClientConnectionLimit).as(roleLimit)),
		plot("Callers that had to wait", unitPerSecond, rate("waits", semconv.DBClientConnectionWaits).as(roleFailure)),
		plot("Seconds waited", unitPerSecond, rate("waited", semconv.DBClientConnectionWaited)).noting("A wait adds its time only when it ends."),
		plot("Connections closed", unitPerSecond, rate("closed", semconv.DBClientConnectionClosed)),
	},
	kindLimiter: {
		plot("Bytes held", unitBytes, gauge("used", semconv.InflightReadUsage, part(semconv.InflightReadUsage, "used")),
			gauge("limit", semconv.InflightReadLimit).as(roleLimit)),
		plot("Permits", unitPerSecond, rate("acquired", semconv.InflightReadAcquireCount), rate("released", semconv.InflightReadReleaseCount),
			rate("refused", semconv.InflightReadRejections).as(roleFailure)).
			noting("Releases can outnumber acquires: a permit that shrinks counts as a release, and one that grows as an acquire."),
		plot("Wait", unitSeconds, quantiles(semconv.InflightReadWaitDuration)...),
		plot("Waiting requests", unitCount, gauge("waiting", semconv.InflightReadQueueSize)),
		plot("Oldest permit", unitSeconds, gauge("age", semconv.InflightReadPermitMaxAge)),
	},
	kindUploader: {
		plot("Bytes in flight", unitBytes, gauge("used", semconv.UploadInflightUsage), gauge("limit", semconv.UploadInflightLimit).as(roleLimit)),
		plot("Batches", unitPerSecond, rate("started", semconv.UploadRequests), rate("retries", semconv.UploadRetries),
			rate("given up", semconv.UploadFailures).as(roleFailure)),
		plot("Upload time", unitSeconds, quantiles(semconv.UploadDuration)...),
		plot("Items", unitCount, append(parts(semconv.UploadQueueSize), lineOf("per batch", query.Mean(semconv.UploadBatchSize)),
			gauge("blocked", semconv.UploadWaiters).as(roleFailure))...),
		plot("Throughput", unitBytesPerSecond, lineOf("stored", query.SumRate(semconv.UploadSize, part(semconv.UploadSize, ""))),
			lineOf("failed", query.SumRate(semconv.UploadSize, query.Not(part(semconv.UploadSize, "")))).as(roleFailure)),
		plot("Refused items", unitPerSecond, rate("refused", semconv.UploadRejections).as(roleFailure)),
	},
	kindTiering: {
		plot("Worst lag ÷ target", unitFactor, gauge("staleness", semconv.TieringStaleness)),
		plot("Rounds", unitPerSecond, rate("ended", semconv.TieringRoundDuration), rate("failed", semconv.TieringFailures).as(roleFailure)),
		plot("Round time", unitSeconds, quantiles(semconv.TieringRoundDuration)...),
		plot("Tables", unitCount, parts(semconv.TieringTables)...),
		plot("Backlog", unitCount, gauge("records", semconv.TieringBacklog)),
	},
	kindStateStore: {
		plot("Entries", unitCount, append(parts(semconv.StatestoreLocalEntries), gauge("cluster", semconv.StatestoreClusterEntries))...),
		plot("Samples", unitPerSecond, rate("taken", semconv.StatestoreSampleDuration), rate("failed", semconv.StatestoreSampleFailures).as(roleFailure)),
		plot("Sample time", unitSeconds, quantiles(semconv.StatestoreSampleDuration)...),
		plot("Size", unitBytes, gauge("disk", semconv.StatestoreLocalDisk), gauge("memory", semconv.StatestoreLocalMemory)),
		plot("Up", unitCount, gauge("up", semconv.StatestoreUp)),
	},
	kindQueue: {
		plot("Bytes stored", unitBytes, gauge("used", semconv.WeirQueueUsage), gauge("limit", semconv.WeirQueueLimit).as(roleLimit)),
		plot("Messages", unitPerSecond, rate("published", semconv.WeirQueuePublished), rate("dropped", semconv.WeirQueueDropped).as(roleFailure),
			rate("damaged", semconv.WeirQueueDiskLost).as(roleFailure)),
		plot("Not on disk", unitCount, gauge("messages", semconv.WeirQueueDiskPending).as(roleFailure)).ifMeasured(),
	},
	kindProcessor: {
		plot("Delay", unitSeconds, lineOf("oldest", query.Max(semconv.WeirProcessorDelayOldest)), lineOf("latest", query.Max(semconv.WeirProcessorDelayLatest))),
		plot("Messages", unitPerSecond, rate("written", semconv.WeirProcessorMessages), rate("dead", semconv.WeirProcessorDeadLetters).as(roleFailure)),
		plot("Write time", unitSeconds, quantiles(semconv.WeirProcessorWriteDuration)...),
		plot("Backlog", unitCount, gauge("messages", semconv.WeirProcessorBacklog)),
		plot("Data points", unitPerSecond, rate("written", semconv.WeirProcessorPoints)),
	},
	kindExporter: {
		plot("Exports", unitPerSecond, rate("ended", semconv.WeirExportRequests), rate("failed", semconv.WeirExportFailures).as(roleFailure)),
		plot("Export time", unitSeconds, quantiles(semconv.WeirExportDuration)...),
		plot("Points lost", unitPerSecond, rate("refused", semconv.WeirExportRejectedPoints).as(roleFailure),
			rate("dropped", semconv.WeirExportDroppedPoints).as(roleFailure)),
	},
}
