package health

import (
	"fmt"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/alertexpr"
	"github.com/weir/weir/otelmetrics/health/internal/history"
	"github.com/weir/weir/semconv"
)

// Finding names what a piece of advice is about, and so what its value is.
type Finding string

// The findings.
const (
	// TooLittleData means that the component could not be judged, for good or
	// ill. Its value is the number of batches or backlog samples. A rule of your
	// own has this finding while its metric has no data.
	TooLittleData Finding = "too_little_data"
	// UploadsFail has the share of batches given up, from 0 to 1.
	UploadsFail Finding = "uploads_fail"
	// UploadsSlow has the p99 in seconds.
	UploadsSlow Finding = "uploads_slow"
	// BatchesSmall has the mean number of items in a batch.
	BatchesSmall Finding = "batches_small"
	// BacklogGrowing has the change of the tiering backlog, in records a second.
	BacklogGrowing Finding = "backlog_growing"
	// BacklogShrinking has the same, which is negative.
	BacklogShrinking Finding = "backlog_shrinking"
	// BacklogStuck has the records of a level backlog, while a table is behind.
	BacklogStuck Finding = "backlog_stuck"
	// StoreGrowing means that a state store only grows. It has the entries that
	// the store gains in a second, or the bytes if it does not count entries.
	StoreGrowing Finding = "store_growing"
	// NotWatched means that alerts cannot see everything, because a metric is over
	// its series limit or a rule has too many results. It has the number of
	// components that are known to be affected, or the results that a rule can have.
	NotWatched Finding = "not_watched"
)

// Advice is one finding about one component.
type Advice struct {
	Finding Finding `json:"finding"`
	// Component is the component's name, and Attributes are all of its attributes.
	Component  string            `json:"component"`
	Attributes map[string]string `json:"attributes"`
	// Value is what was measured.
	Value float64 `json:"value"`
	// Message says what was measured, and Action what to change.
	Message string `json:"message"`
	Action  string `json:"action"`
}

func advise(components []*history.Component, t Thresholds) (all []Advice) {
	for _, c := range components {
		var found []Advice
		switch {
		case c.IsOverflow():
		case c.Kind == history.Uploader:
			found = adviseUploader(c, t)
		case c.Kind == history.Tiering:
			found = adviseTiering(c, t)
		case c.Kind == history.StateStore:
			found = adviseStore(c, t)
		}
		for _, a := range found {
			a.Component, a.Attributes = c.Name, attributesOf(c)
			all = append(all, a)
		}
	}
	return all
}

// nothingToJudge is the advice for a source that has so many series, and none of the service's work.
func nothingToJudge(series int) Advice {
	a := Advice{
		Finding: TooLittleData, Attributes: map[string]string{},
		Message: "There is too little data to judge the service's work: no request was measured yet, and no component has reported.",
		Action:  "Requests show here once httpmetrics, otelhttp or otelgrpc measures them. For any other metric, add health.WithRules or health.WithChart.",
	}
	if series == 0 {
		a.Action = "The source has given no metrics at all. Check that the monitor was given the provider that the service records on."
	}
	return a
}

func adviseUploader(c *history.Component, t Thresholds) (found []Advice) {
	recently := inTheLast(t.Window)
	started, _ := c.Increase(semconv.UploadRequests, t.Window)
	ended, timed := c.Increase(semconv.UploadDuration, t.Window)
	failed, _ := c.Increase(semconv.UploadFailures, t.Window)
	batches := max(ended, failed)
	if _, running := c.Max(semconv.UploadInflightUsage); !timed && !running {
		batches = max(started, failed) // only the counters are reported
	}
	if batches < t.AdviceMinBatches {
		return []Advice{{
			Finding: TooLittleData, Value: batches,
			Message: fmt.Sprintf("There is too little data to judge uploader %s: %s of its batches ended %s.", nameOf(c), digits(batches), recently),
			Action:  fmt.Sprintf("Advice needs at least %s batches.", digits(t.AdviceMinBatches)),
		}}
	}
	if ratio, ok := uploadFailureRatio(alertexpr.Source{}, t.Window).Eval(c); ok && ratio > t.UploadFailureRatio {
		found = append(found, Advice{
			Finding: UploadsFail, Value: ratio,
			Message: fmt.Sprintf("Uploader %s gave up %s of its batches %s.", nameOf(c), unitRatio.format(ratio), recently),
			Action:  sentences(remedyForFailures(c, ratio, t.Window), errorTypes(c, semconv.UploadFailures, t.Window)),
		})
	}
	if p99, ok := c.Quantile(0.99, semconv.UploadDuration, t.Window); ok && p99 > t.AdviceLatency.Seconds() {
		found = append(found, Advice{
			Finding: UploadsSlow, Value: p99,
			Message: fmt.Sprintf("The p99 of uploader %s was about %s %s.", nameOf(c), unitSeconds.format(p99), recently),
			Action:  "Give it more workers (uploader.WithWorkers) or more buffer (uploader.WithMaxInFlightBytes).",
		})
	}
	if items, ok := c.Mean(semconv.UploadBatchSize, t.Window); ok && items < t.AdviceBatchItems {
		found = append(found, Advice{
			Finding: BatchesSmall, Value: items,
			Message: fmt.Sprintf("The mean number of items in a batch of uploader %s was %s %s.", nameOf(c), digits(items), recently),
			Action:  "Allow a longer delay (uploader.WithMaxDelay) or larger batches (uploader.WithMaxBatchBytes, uploader.WithMaxBatchItems).",
		})
	}
	return found
}

// remedyForFailures recommends retries only where they could help: the sink works, and fails now and then.
func remedyForFailures(c *history.Component, ratio float64, window time.Duration) string {
	failed, _ := c.Increase(semconv.UploadFailures, window)
	permanent, _ := c.Increase(semconv.UploadFailures, window, "permanent")
	// The sink may have broken so lately that most of the window is still good.
	lately := window / 10
	failedLately, _ := c.Increase(semconv.UploadFailures, lately)
	storedLately, timed := c.Increase(semconv.UploadDuration, lately, "")
	switch {
	case ratio >= 0.5 || timed && failedLately > 0 && storedLately == 0:
		return "Look at the sink: it fails too often for retries to help."
	case permanent >= failed/2:
		return "Look at the sink: its errors are permanent, so they are not retried."
	}
	return "Allow more attempts (uploader.WithMaxAttempts) or a longer timeout (uploader.WithAttemptTimeout)."
}

const (
	// A store that has shrunk before is cleaned up by something, which gets this many windows to come again.
	cleanupWindows = 12
	minGrowth      = 0.01
)

func adviseStore(c *history.Component, t Thresholds) []Advice {
	size, growth, ok := c.Growth()
	lasted := c.Now().Sub(growth.Since)
	if !ok || lasted < t.Window || growth.HasFallen && lasted/cleanupWindows < t.Window || growth.To <= growth.From*(1+minGrowth) {
		return nil
	}
	// A store that took one step up, or that has levelled off, is not growing.
	later := growth.To
	for third := range 3 {
		earlier, ok := c.Gauge(size, t.Window/3*time.Duration(third+1))
		if !ok || earlier >= later {
			return nil
		}
		later = earlier
	}
	from, to := unitBytes.format(growth.From), unitBytes.format(growth.To)
	if size.Unit != "By" {
		from, to = digits(growth.From), digits(growth.To)+" entries"
	}
	return []Advice{{
		Finding: StoreGrowing, Value: (growth.To - growth.From) / lasted.Seconds(),
		Message: fmt.Sprintf("State store %s has only grown for %s, from %s to %s.", nameOf(c), unitSeconds.format(lasted.Seconds()), from, to),
		Action:  "Unless it is still filling up or is meant to keep everything, check that its entries are deleted or expire.",
	}}
}
