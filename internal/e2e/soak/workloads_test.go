package soak_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/limiter"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
	"github.com/weir/weir/statestore"
	"github.com/weir/weir/tiering"
	"github.com/weir/weir/uploader"
	"github.com/weir/weir/uploader/filesink"
)

// component is at rest between steps, and all that a step did is then in the ledger.
type component struct {
	step  func(context.Context) error
	close func() error
}

type workloads struct {
	provider *otelmetrics.Provider
	ledger   *ledger
	files    *filesink.Sink
}

var errFault = errors.New("injected fault")

func expect(what string, got, want error) error {
	if errors.Is(got, want) {
		return nil
	}
	return fmt.Errorf("%s: want the error %q: %w", what, fmt.Sprint(want), errors.Join(errors.New("got another result"), got))
}

func inParallel(f func()) {
	var group sync.WaitGroup
	for range 4 {
		group.Go(f)
	}
	group.Wait()
}

func (w workloads) limiter(name string) (component, error) {
	const limit = 100
	l, err := limiter.New(name, limit, limiter.WithMaxQueue(1), limiter.WithMeterProvider(w.provider))
	count := func(metric, errorType string) { w.ledger.add(metric, 1, "limiter_name", name, "error_type", errorType) }
	refused := func(errorType string) { count("inflight_read_rejections_total", errorType) }
	release := func(permit limiter.Permit) {
		permit.Release()
		count("inflight_read_acquire_count_total", "")
		count("inflight_read_release_count_total", "")
	}
	step := func(ctx context.Context) error {
		inParallel(func() {
			for range 20 {
				if permit, ok := l.TryAcquire(1 + rand.Int64N(limit)); ok {
					release(permit)
				} else {
					refused("full")
				}
			}
		})

		// With everything held, one request waits and the next finds the queue full.
		all, err := l.Acquire(ctx, limit)
		if err != nil {
			return err
		}
		waiting, cancel := context.WithCancel(ctx)
		defer cancel()
		outcome := make(chan error, 1)
		go func() {
			permit, err := l.Acquire(waiting, 1)
			if err == nil {
				release(permit)
			}
			outcome <- err
		}()
		for l.Stats().Waiting == 0 && len(outcome) == 0 {
			time.Sleep(100 * time.Microsecond)
		}
		count("inflight_read_wait_duration_seconds_count", "")
		_, err = l.Acquire(ctx, 1)
		err = expect("a second waiter", err, limiter.ErrQueueFull)
		refused("queue_full")
		if rand.N(2) == 0 {
			release(all)
			return errors.Join(err, <-outcome)
		}
		defer release(all)
		cancel()
		refused("canceled")
		return errors.Join(err, expect("a cancelled waiter", <-outcome, context.Canceled))
	}
	return component{step, l.Close}, err
}

const maxAttempts = 3

// faultySink fails half of the attempts, and so knows the outcome of every batch.
type faultySink struct {
	workloads
	name      string
	lostItems atomic.Int64
}

func (s *faultySink) Put(ctx context.Context, b uploader.Batch) error {
	count := func(metric, errorType string) {
		s.ledger.add(metric, 1, "uploader_name", s.name, "error_type", errorType)
	}
	if b.Attempt == 1 {
		count("upload_requests_total", "")
	} else {
		count("upload_retries_total", "")
	}
	var errorType string
	var err error
	switch rand.N(6) {
	case 0:
		errorType, err = "permanent", uploader.Permanent(errFault)
	case 1:
		errorType, err = "timeout", errors.Join(errFault, context.DeadlineExceeded)
	case 2:
		errorType, err = "_OTHER", errFault
	default:
		err = s.files.Put(ctx, b)
	}
	count("upload_attempt_duration_seconds_count", errorType)
	switch {
	case errorType == "":
		count("upload_attempts_needed_count", "")
	case errorType == "permanent" || b.Attempt == maxAttempts:
		count("upload_failures_total", errorType)
		for range b.Items() {
			s.lostItems.Add(1)
		}
	default:
		return err
	}
	for _, histogram := range []string{"duration_seconds", "size_bytes", "batch_size", "attempts_made"} {
		count("upload_"+histogram+"_count", errorType)
	}
	return err
}

func (w workloads) uploader(name string) (component, error) {
	sink := &faultySink{workloads: w, name: name}
	up, err := uploader.New(name, sink, uploader.WithMeterProvider(w.provider), uploader.WithMaxAttempts(maxAttempts),
		uploader.WithMaxBatchItems(5), uploader.WithMaxDelay(time.Millisecond),
		uploader.WithBackoff(time.Millisecond, 2*time.Millisecond), uploader.WithAttemptTimeout(time.Minute))
	step := func(ctx context.Context) (err error) {
		var items [23][]byte
		var receipts [len(items)]uploader.Receipt
		for i := range items {
			items[i] = fmt.Appendf(nil, "event %d", rand.Int64())
			if receipts[i], err = up.SubmitTo(ctx, []string{"", "orders", "payments/dt=2026-12-25"}[i%3], items[i]); err != nil {
				return err
			}
		}
		if err := up.Flush(ctx); err != nil && !errors.Is(err, errFault) {
			return err
		}
		stored := map[string][]byte{}
		for i, receipt := range receipts {
			at, err := receipt.Wait(ctx)
			if errors.Is(err, errFault) {
				sink.lostItems.Add(-1)
				continue
			}
			if path := w.files.Path(at.BatchID); err == nil && stored[at.BatchID] == nil {
				stored[at.BatchID], err = os.ReadFile(path)
				err = errors.Join(err, os.Remove(path))
			}
			if err != nil {
				return err
			}
			if got := stored[at.BatchID][at.Offset:][:at.Length]; !bytes.Equal(got, items[i]) {
				return fmt.Errorf("%q is stored as %q", items[i], got)
			}
		}
		if n := sink.lostItems.Load(); n != 0 {
			return fmt.Errorf("the sink and the receipts disagree about %d failed items", n)
		}
		return nil
	}
	return component{step, func() error { return up.Close(context.Background()) }}, err
}

// witness notes each outcome that a worker gets through to the manager.
type witness struct {
	*tiering.Manager
	ended func(table, errorType string)
}

func (c witness) Finish(ctx context.Context, l tiering.Lease, r tiering.Result) error {
	defer c.ended(l.Table, "")
	return c.Manager.Finish(ctx, l, r)
}

func (c witness) Fail(ctx context.Context, l tiering.Lease, cause error) error {
	defer c.ended(l.Table, "reported")
	return c.Manager.Fail(ctx, l, cause)
}

func (w workloads) tiering(name string) (component, error) {
	manager, err := tiering.New(name, tiering.WithMeterProvider(w.provider))
	tables := []string{"orders", "payments", "refunds"}
	step := func(ctx context.Context) error {
		for _, table := range tables {
			if err := manager.Add(tiering.Table{Name: table, Freshness: time.Minute, LastTiered: time.Now().Add(-time.Hour)}); err != nil {
				return err
			}
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		var rounds atomic.Int64
		coordinator := witness{manager, func(table, errorType string) {
			w.ledger.add("tiering_round_duration_seconds_count", 1, "tiering_name", name, "error_type", errorType)
			if errorType != "" {
				w.ledger.add("tiering_failures_total", 1, "tiering_name", name, "error_type", errorType)
				w.ledger.add("tiering_table_failures_total", 1, "tiering_name", name, "tiering_table_name", table)
			}
			if rounds.Add(1) == int64(len(tables)) {
				stop()
			}
		}}
		err := tiering.Work(ctx, coordinator, func(context.Context, tiering.Lease) (tiering.Result, error) {
			if rand.N(3) == 0 {
				return tiering.Result{}, errFault
			}
			return tiering.Result{Records: new(rand.Int64N(1000))}, nil
		}, tiering.WithWorkers(2))
		for _, table := range tables {
			err = errors.Join(err, manager.Remove(table))
		}
		return err
	}
	return component{step, manager.Close}, err
}

func (w workloads) statestore(name string) (component, error) {
	count := func(metric, errorType string) {
		w.ledger.add(metric, 1, "statestore_name", name, "statestore_backend", "map", "error_type", errorType)
	}
	source := statestore.Func("map", func(context.Context) (statestore.Sample, error) {
		count("statestore_sample_duration_seconds_count", "")
		switch rand.N(6) {
		case 0:
			count("statestore_sample_failures_total", "_OTHER")
			return statestore.Sample{}, errFault
		case 1:
			count("statestore_sample_failures_total", "timeout")
			return statestore.Sample{}, errors.Join(errFault, context.DeadlineExceeded)
		}
		return statestore.Sample{Owned: new(rand.Int64N(1000))}, nil
	})
	// Only Refresh asks for samples: one that Close cuts short may be counted or not.
	monitor, err := statestore.New(name, source, statestore.WithMeterProvider(w.provider),
		statestore.WithInterval(24*time.Hour), statestore.WithTimeout(time.Minute))
	step := func(ctx context.Context) error {
		if err := monitor.Refresh(ctx); !errors.Is(err, errFault) {
			return err
		}
		return nil
	}
	return component{step, monitor.Close}, err
}

// views remove an attribute of many values, and give a histogram other bounds.
var views = []sdkmetric.View{
	sdkmetric.NewView(sdkmetric.Instrument{Name: "soak.events"}, sdkmetric.Stream{AttributeFilter: attribute.NewDenyKeysFilter("user")}),
	sdkmetric.NewView(sdkmetric.Instrument{Name: "soak.latency"},
		sdkmetric.Stream{Aggregation: sdkmetric.AggregationExplicitBucketHistogram{Boundaries: []float64{0.1, 0.5}}}),
}

// handles ignores the name, so that all its scopes share their series.
func (w workloads) handles(string) (component, error) {
	scope := instrument.NewScope("soak", instrument.WithMeterProvider(w.provider))
	events := scope.CounterVec(semconv.Metric{Name: "soak.events", Attributes: []semconv.Attribute{{Key: "shard"}, {Key: "user"}}})
	cost := scope.FloatCounter(semconv.Metric{Name: "soak.cost"})
	latency := scope.Histogram(semconv.Metric{Name: "soak.latency", Unit: "s"})
	size := scope.Histogram(semconv.Metric{Name: "soak.size", Unit: "By", Exponential: true})
	step := func(context.Context) error {
		const n = 1000
		shard, user := fmt.Sprint(rand.N(8)), fmt.Sprint(rand.N(1000))
		inParallel(func() {
			for range n {
				events.With(shard, user).Add(3)
				cost.Add(0.5)
				latency.Record(rand.Float64())
				size.Record(1 + 1000*rand.ExpFloat64())
			}
			w.ledger.add("soak_events_total", 3*n, "shard", shard)
			w.ledger.add("soak_size_bytes_count", n)
			w.ledger.add("soak_cost_total", 0.5*n)
			w.ledger.add("soak_latency_seconds_count", n)
		})
		events.DeleteMatching("user", user)
		return nil
	}
	return component{step, scope.Close}, scope.Err()
}
