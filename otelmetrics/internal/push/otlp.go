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
	// firstPush is early, so that a wrong address or key shows at once and counters get a baseline.
	firstPush = 5 * time.Second
)

// otlpExporter pushes through a stock exporter under the delivery policy, and keeps the deltas that it cannot deliver.
type otlpExporter struct {
	*status
	interval    time.Duration
	config      otlp.Config
	temporality sdkmetric.TemporalitySelector
	aggregation sdkmetric.AggregationSelector
	sender      *otlp.Sender
	policy      *otlp.Policy

	mu      sync.Mutex          // Shutdown may come while an export is overdue
	stock   *otlp.StockExporter // made at the first export, so that a New that fails has nothing to close
	backlog [][]byte            // requests, oldest first
	outcome otlp.Outcome        // of the export under way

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
	e := &otlpExporter{config: config, interval: settings.Interval, temporality: temporality, aggregation: aggregation, sender: otlp.NewSender(config)}
	e.policy = e.sender.NewPolicy()
	e.policy.Send, e.policy.KeepRefusedResource = e.send, true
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
	var err error
	if e.stock != nil {
		err = e.stock.Shutdown()
	}
	if lost := e.trimBacklog(0); lost > 0 {
		err = errors.Join(err, fmt.Errorf("%d data points that were kept for a later push are lost", lost))
	}
	return err
}

func (e *otlpExporter) Export(ctx context.Context, rm *metricdata.ResourceMetrics) (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stock == nil {
		if e.stock, err = otlp.NewStockExporter(ctx, e.config, e.deliver); err != nil {
			return err
		}
	}
	e.outcome = otlp.Outcome{}
	switch err = e.stock.Export(ctx, rm); {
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
	if err = e.sendBacklog(ctx); e.shouldInsist(err) {
		err = e.insist(ctx, err)
	}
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

// shouldInsist holds at Shutdown, when no later push will come. Totals are tried again after a
// failure that may soon pass. Deltas are after any, since none of them has arrived in an earlier push.
func (e *otlpExporter) shouldInsist(err error) bool {
	failure, failed := errors.AsType[*otlp.Error](err)
	return failed && e.isStopping() && (failure.Retryable() || slices.ContainsFunc(e.backlog, otlp.HasDeltas))
}

// insist sends the backlog again and again, for as long as one request may take.
func (e *otlpExporter) insist(ctx context.Context, failure error) error {
	_, _ = backoff.Retry(ctx, func() (struct{}, error) { // its error would only wrap the failure
		if err := e.sendBacklog(ctx); err == nil || ctx.Err() == nil {
			failure = err
		}
		if deadline, _ := ctx.Deadline(); e.brokePause && e.pausedUntil.After(deadline) || !e.shouldInsist(failure) {
			return struct{}{}, backoff.Permanent(failure)
		}
		return struct{}{}, failure
	}, backoff.WithBackOff(backoff.NewConstantBackOff(250*time.Millisecond)), backoff.WithMaxElapsedTime(e.config.Timeout))
	return failure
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
		if all.Add(partial); partial != (otlp.Partial{}) {
			e.report("partial", fmt.Errorf("OTLP export to %s: %d data points rejected: %s", e.config, partial.RejectedPoints, partial.Message))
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

// send makes one request of the policy's, with retries for failures that soon pass.
func (e *otlpExporter) send(ctx context.Context, request []byte) (otlp.Partial, error) {
	if e.config.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.config.Timeout)
		defer cancel()
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = min(200*time.Millisecond, e.interval/10), 2
	partial, err := backoff.Retry(ctx, func() (otlp.Partial, error) {
		if !e.waitOutPause(ctx) {
			return otlp.Partial{}, backoff.Permanent(e.pausedBy)
		}
		partial, err := e.sender.Send(ctx, request)
		if failure, failed := errors.AsType[*otlp.Error](err); failed && !failure.Retryable() {
			return partial, backoff.Permanent(err) // a pause must not keep the policy from its probes
		}
		e.notePause(err)
		return partial, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(maxAttempts))
	if err != nil {
		return partial, backoff.AsRetryError(err).LastErr
	}
	return partial, nil
}

func (e *otlpExporter) notePause(err error) {
	if failure, ok := errors.AsType[*otlp.Error](err); ok && failure.RetryAfter > 0 {
		e.pausedBy, e.pausedUntil = failure.Pausing(), time.Now().Add(failure.RetryAfter)
	}
}

// waitOutPause reports whether a request may be sent. It does not begin a wait that ctx would cut short.
func (e *otlpExporter) waitOutPause(ctx context.Context) bool {
	wait := time.Until(e.pausedUntil)
	if wait <= 0 {
		return true
	}
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(e.pausedUntil) {
		// At Shutdown one request too early is better than losing the last values unasked.
		if !e.isStopping() || e.brokePause {
			return false
		}
		e.brokePause, e.pausedUntil = true, time.Time{}
		return true
	}
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}
