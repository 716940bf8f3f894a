package push

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/otlp"
)

const (
	// maxAttempts rides out a blip. A longer outage is left to the next interval, so that
	// failures are counted as they happen and the data that arrives is fresh.
	maxAttempts     = 4
	maxBacklogBytes = 16 << 20
	// lastPause is the longest between two tries at Shutdown, whose time is short.
	lastPause = 250 * time.Millisecond
)

// otlpExporter pushes under the delivery policy, and keeps the deltas that it cannot deliver.
type otlpExporter struct {
	*status
	interval    time.Duration
	config      otlp.Config
	temporality sdkmetric.TemporalitySelector
	aggregation sdkmetric.AggregationSelector
	sender      *otlp.Exporter
	policy      *otlp.Policy

	mu      sync.Mutex   // Shutdown may come while an export is overdue
	backlog [][]byte     // requests, oldest first
	outcome otlp.Outcome // of the export under way

	// The receiver's last request for a pause, which outlasts the export that got it.
	pausedBy    *otlp.Error
	pausedUntil time.Time
	brokePause  bool
}

// NewOTLP returns a push over OTLP.
func NewOTLP(options otlp.Options, settings Settings) (*Pusher, error) {
	config, loadErr := otlp.Load(options)
	temporality, aggregation, err := options.Preferences()
	if err = errors.Join(loadErr, err); err != nil {
		return nil, err
	}
	e := &otlpExporter{config: config, interval: settings.Interval, temporality: temporality, aggregation: aggregation, sender: otlp.NewExporter(config)}
	e.policy = e.sender.NewPolicy()
	e.policy.KeepRefusedResource = true
	p := New("otlp", config.String()+" over "+config.Protocol(), e, settings)
	p.first, e.status = firstPush, p.status
	return p, nil
}

func (e *otlpExporter) Temporality(k sdkmetric.InstrumentKind) metricdata.Temporality {
	return e.temporality(k)
}

func (e *otlpExporter) Aggregation(k sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return e.aggregation(k)
}

func (*otlpExporter) ForceFlush(context.Context) error { return nil }

func (e *otlpExporter) Shutdown(context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sender.Close()
	if lost := e.trimBacklog(0); lost > 0 {
		return fmt.Errorf("%d data points that were kept for a later push are lost", lost)
	}
	return nil
}

func (e *otlpExporter) Export(ctx context.Context, rm *metricdata.ResourceMetrics) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.outcome = otlp.Outcome{}
	switch err := e.sender.Export(rm, func(request []byte) (otlp.Partial, error) { return e.deliver(ctx, request) }); {
	case err != nil || e.outcome.Refused == nil:
		return err
	case e.outcome.Accepted > 0:
		return incompleteError{e.outcome.Refused}
	}
	return e.outcome.Refused
}

// deliver sends the backlog, and then the request.
func (e *otlpExporter) deliver(ctx context.Context, request []byte) (otlp.Partial, error) {
	parts, tooLarge, err := otlp.Split(request, e.config.Limit.Bytes)
	if err != nil {
		return otlp.Partial{}, err
	}
	oversized := otlp.Partial{RejectedPoints: int64(tooLarge)}
	if tooLarge > 0 {
		oversized.Message = fmt.Sprintf("each is over the request limit of %d bytes", e.config.Limit.Bytes)
	}
	e.backlog = append(e.backlog, parts...)
	err = e.sendWithRetries(ctx)
	if err != nil && otlp.HasDeltas(request) {
		err = keptError{err}
	} else if err != nil {
		// The next push has newer values of all that is left of this one.
		e.backlog = slices.Delete(e.backlog, max(0, len(e.backlog)-len(parts)), len(e.backlog))
	}
	if lost := e.trimBacklog(maxBacklogBytes); lost > 0 {
		e.report("dropped", fmt.Errorf("OTLP export to %s: the %d oldest data points are dropped: undelivered deltas may take %d MiB",
			e.config, lost, maxBacklogBytes>>20))
	}
	return e.countRejected(oversized), err
}

func (e *otlpExporter) sendBacklog(ctx context.Context) error {
	for len(e.backlog) > 0 {
		outcome, err := e.policy.Deliver(ctx, e.backlog[0])
		if e.outcome.Add(outcome); err != nil {
			e.backlog[0] = outcome.Unsent
			if errors.Is(err, otlp.ErrUnfinished) && e.isStopping() {
				continue // no later push will go on with the search
			}
			e.notePause(err)
			return err
		}
		e.backlog = slices.Delete(e.backlog, 0, 1)
	}
	return nil
}

// sendWithRetries sends the backlog. The tries and their time start anew whenever a part arrives.
func (e *otlpExporter) sendWithRetries(ctx context.Context) (failure error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = min(200*time.Millisecond, e.interval/10), 2
	for tries, since := 1, time.Now(); ; tries++ {
		if !e.waitOutPause(ctx) {
			return e.pausedBy
		}
		accepted := e.outcome.Accepted
		err := e.sendBacklog(ctx)
		if err == nil || failure == nil || ctx.Err() == nil { // that the time ran out says less than the failure before
			failure = err
		}
		if e.outcome.Accepted > accepted {
			tries, since = 1, time.Now()
			pauses.Reset()
		}
		pause := pauses.NextBackOff()
		if e.isStopping() {
			pause = min(pause, lastPause)
		}
		if !e.mayRetry(err, tries) || e.config.Timeout > 0 && time.Since(since)+pause > e.config.Timeout || !sleep(ctx, pause) {
			return failure
		}
	}
}

// mayRetry holds for failures that soon pass. At Shutdown no later push will come, so the tries are not
// counted, and deltas are sent again after any failure, since none of them has arrived in an earlier push.
func (e *otlpExporter) mayRetry(err error, tries int) bool {
	failure, failed := errors.AsType[*otlp.Error](err)
	if failed && e.isStopping() {
		return failure.Retryable() || slices.ContainsFunc(e.backlog, otlp.HasDeltas)
	}
	return failed && failure.Retryable() && tries < maxAttempts
}

// trimBacklog drops the oldest requests until the others fit, and counts their points.
func (e *otlpExporter) trimBacklog(limit int) (lost int) {
	size := 0
	for _, request := range e.backlog {
		size += len(request)
	}
	for size > limit {
		points, _ := otlp.CountPoints(e.backlog[0]) // it has been parsed before
		lost, size = lost+points, size-len(e.backlog[0])
		e.backlog = slices.Delete(e.backlog, 0, 1)
	}
	e.metrics.droppedPoints.Add(int64(lost))
	e.metrics.backlogSize.Set(float64(size))
	return lost
}

// countRejected reports the points of this export that will never arrive, and returns their sum.
func (e *otlpExporter) countRejected(oversized otlp.Partial) (all otlp.Partial) {
	for _, partial := range []otlp.Partial{oversized, e.outcome.Partial} {
		if all.Add(partial); partial.RejectedPoints > 0 {
			e.report("partial", fmt.Errorf("OTLP export to %s: %d data points rejected: %s", e.config, partial.RejectedPoints, partial.Message))
		} else if partial.Message != "" {
			e.report("warning", fmt.Errorf("OTLP export to %s: %s", e.config, partial.Message))
		}
	}
	if refused := e.outcome.Refused; refused != nil {
		all.Add(otlp.Partial{RejectedPoints: int64(refused.Points)})
		e.report("refused", refused)
	}
	e.metrics.rejectedPoints.Add(all.RejectedPoints)
	return all
}

func (e *otlpExporter) report(kind string, err error) {
	e.log.Report("otlp "+kind, fmt.Errorf("otelmetrics: %w", err))
}

func (e *otlpExporter) notePause(err error) {
	if failure, ok := errors.AsType[*otlp.Error](err); ok && failure.RetryAfter > 0 {
		e.pausedBy, e.pausedUntil = failure.Pausing(), time.Now().Add(failure.RetryAfter)
	}
}

// waitOutPause reports whether a request may be sent. It does not begin a wait that ctx would
// cut short, or that is longer than a request may take.
func (e *otlpExporter) waitOutPause(ctx context.Context) bool {
	wait := time.Until(e.pausedUntil)
	if wait <= 0 {
		return true
	}
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(e.pausedUntil) || e.config.Timeout > 0 && wait > e.config.Timeout {
		// At Shutdown one request too early is better than losing the last values unasked.
		if !e.isStopping() || e.brokePause {
			return false
		}
		e.brokePause, e.pausedUntil = true, time.Time{}
		return true
	}
	return sleep(ctx, wait)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
