package query

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ObjectiveLabel tells the records of one objective from another's.
const ObjectiveLabel = "weir_objective"

// Record returns the name and the PromQL of the recording rule that a Recorded query reads.
// The rule counts one Window, and must add the label ObjectiveLabel and any that Records asks for.
func (w Writer) Record(q Query) (name, promQL string) {
	name = w.recordName(q)
	q.record, q.Window = nil, 0
	return name, w.read(q, false)
}

// RecordInterval is how often the recording rules need to be evaluated.
func (w Writer) RecordInterval() time.Duration {
	return min(max(w.Window/5, time.Millisecond), time.Minute).Truncate(time.Millisecond)
}

func (w Writer) recordName(q Query) string {
	return fmt.Sprintf("weir:objective_%s:increase%s", q.record.Name, Duration(w.Window))
}

func (w Writer) recorded(q Query) string {
	return w.recordName(q) + "{" + strings.Join(append([]string{ObjectiveLabel + "=" + strconv.Quote(q.record.Objective)}, w.Records...), ", ") + "}"
}

// recordedSum counts each event once for every evaluation that saw it. That cancels out in a ratio.
func (w Writer) recordedSum(q Query) string {
	switch {
	case q.Window <= w.Window:
		return w.aggregate("sum", q, w.recorded(q))
	case q.Window <= time.Hour:
		return w.countOrLatest(q, "")
	}
	return w.aggregate("sum", q, fmt.Sprintf("sum_over_time(%s[%s])", w.recorded(q), Duration(q.Window)))
}

// recordedEvents is a count that is never too high. Prometheus extrapolates one record, by up to about twice.
func (w Writer) recordedEvents(q Query) string {
	if q.Window <= time.Hour {
		return w.countOrLatest(q, " / 2")
	}
	return w.recordedCount(q)
}

// countOrLatest is the larger of the two. The newest events are in few records so far, and the first
// ones in no step at all, which would hold a page back by minutes. The latest record has them in full.
func (w Writer) countOrLatest(q Query, scale string) string {
	return group(fmt.Sprintf("%s > %s\nor %[2]s\nor %[1]s", w.aggregate("sum", q, w.recorded(q))+scale, w.recordedCount(q)))
}

// maxSteps bounds a subquery, each step of which costs as much as a query.
const maxSteps = 360

// recordedCount divides by the number of records that have each event. A short window is read
// at fixed steps, so that a page is right even if Prometheus skips evaluations of the rule.
func (w Writer) recordedCount(q Query) string {
	step, window := w.RecordInterval(), Duration(q.Window)
	if q.Window/step <= maxSteps {
		window += ":" + Duration(step)
	}
	sum := w.aggregate("sum", q, fmt.Sprintf("sum_over_time(%s[%s])", w.recorded(q), window))
	return sum + " / " + Number(float64(w.Window)/float64(step))
}
