package spool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/internal/diskqueue"
	"github.com/weir/weir/otelmetrics/processor"
	"github.com/weir/weir/otelmetrics/queue"
)

const (
	// writerName is the key of the stored position, and the default name of an OTLP writer in the weir command.
	writerName = "otlp"
	// flushWait is short because the provider exports nothing while it flushes.
	flushWait = 2 * time.Second
)

// Exporter is an [sdkmetric.Exporter] that stores each export on disk until the backend has it.
type Exporter struct {
	store
	meters   *broker.Movable
	disabled bool // and then all below is nil

	dir      string
	queue    *diskqueue.Queue
	in       *queue.Exporter
	manager  *processor.Manager
	writer   *processor.OTLPWriter
	stopping atomic.Bool
	stopped  chan struct{}
}

type store = otlp.Store

var _ sdkmetric.Exporter = (*Exporter)(nil)

// New opens the spool in dir, which it makes if need be, and starts to deliver
// what an earlier run left there. It does not wait for the backend.
//
// If another process holds the folder, New waits for it until the deadline of ctx, or
// for half a second if there is none, and then fails. It also refuses a folder of a
// newer format, and leaves it untouched. Any other trouble with the folder is no error:
// it is reported, [Stats.Disk] has it, and the sound records of a damaged file are delivered.
//
// The endpoint and the OTEL_EXPORTER_OTLP_* variables are read as otelmetrics.WithOTLP
// reads them. With OTEL_SDK_DISABLED=true the exporter does nothing.
func New(ctx context.Context, dir, endpoint string, opts ...Option) (*Exporter, error) {
	c := config{maxBytes: broker.DefaultMaxBytes}
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&c)
		}
	}
	e := &Exporter{dir: dir, meters: broker.NewMovable(c.Provider), stopped: make(chan struct{})}
	if c.Provider == nil {
		e.store = otlp.NewStore(e.SetMeterProvider)
	}
	var err error
	if e.disabled, err = env.Source(os.Getenv).First("OTEL_SDK_DISABLED").Bool(); err == nil && !e.disabled {
		err = e.open(ctx, endpoint, c)
	}
	if err != nil {
		return nil, describe(err)
	}
	return e, nil
}

func (e *Exporter) open(ctx context.Context, endpoint string, c config) (err error) {
	if e.dir == "" {
		return errors.New("the folder's path is empty")
	}
	if err := broker.CheckMaxBytes(c.maxBytes); err != nil {
		return fmt.Errorf("WithMaxBytes: %w", err)
	}
	// It has no connection yet, so a failure below need not close it.
	if e.writer, err = processor.NewOTLPWriter(endpoint, c.writer...); err != nil {
		return err
	}
	e.queue, err = diskqueue.Open(ctx, filepath.Join(e.dir, broker.SpoolFile), diskqueue.Options{
		Config: component.Config{Provider: e.meters, Attributes: c.Attributes},
		Shape:  broker.Shape{MaxBytes: c.maxBytes}, Resilient: true, OpenFile: c.openFile,
	})
	if err != nil {
		return err
	}
	if e.in, err = queue.NewExporter(ctx, e.queue, c.exporter...); err == nil {
		e.manager, err = processor.New(ctx, e.queue, map[string]processor.Writer{writerName: e.writer},
			processor.WithMeterProvider(e.meters), processor.WithAttributes(c.Attributes...))
	}
	if err != nil {
		return errors.Join(err, e.queue.Shutdown(ctx))
	}
	e.reportOtherWriters(ctx)
	return nil
}

// reportOtherWriters names those that "weir process -file" left. Nothing else would say why a healthy spool fills up.
func (e *Exporter) reportOtherWriters(ctx context.Context) {
	positions, _ := queue.Positions(ctx, e.queue) // the manager reports a queue that cannot be read
	for _, p := range positions {
		if p.Subscriber != writerName && p.Partition == 0 {
			report.Handle(fmt.Errorf("spool: %s also keeps every export for writer %s, and will fill up: stop the service and run \"weir forget -file %[1]s %[2]s\"",
				e.dir, p.Subscriber))
		}
	}
}

// SetMeterProvider moves the spool's own metrics, with their counts so far, to mp.
// Only a stock SDK provider that is not the global one needs the call.
func (e *Exporter) SetMeterProvider(mp metric.MeterProvider) { e.meters.Move(mp) }

// Temporality returns the temporality for a kind of instrument.
func (e *Exporter) Temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	if e.disabled {
		return sdkmetric.DefaultTemporalitySelector(kind)
	}
	return e.in.Temporality(kind)
}

// Aggregation follows OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION.
func (e *Exporter) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	if e.disabled {
		return sdkmetric.DefaultAggregationSelector(kind)
	}
	return e.in.Aggregation(kind)
}

// Export returns nil once rm is on disk. It never waits for the backend.
//
// If the disk fails, or stalls for five seconds or half of the time that ctx has left,
// Export keeps rm in memory and returns nil too. [Stats.Disk] then says so.
func (e *Exporter) Export(ctx context.Context, rm *metricdata.ResourceMetrics) error {
	if e.disabled {
		return nil
	}
	return describe(e.in.Export(ctx, rm))
}

// ForceFlush gives the backend up to two seconds to take the backlog. An
// outage is no error, since nothing is lost: [Exporter.Stats] says what is left.
func (e *Exporter) ForceFlush(ctx context.Context) error {
	if e.disabled {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, flushWait)
	defer cancel()
	if e.manager.Flush(bounded) != nil {
		return describe(ctx.Err())
	}
	return nil
}

// Shutdown delivers what it can, until a write fails or ctx ends, and leaves the rest
// for the next run. It frees the folder, in the background if the disk is stalled.
//
// An outage is reported and is no error. A deadline that passes is one, and
// so are exports that are neither delivered nor on disk. A ctx that has no deadline, or has
// already ended, gets 5 s. Shutting down again only waits for the first call.
func (e *Exporter) Shutdown(ctx context.Context) error {
	if e.disabled {
		return nil
	}
	ctx, cancel := component.WithBoundedGrace(ctx)
	defer cancel()
	if e.stopping.CompareAndSwap(false, true) {
		defer close(e.stopped)
		return describe(e.stop(ctx))
	}
	select {
	case <-e.stopped:
	case <-ctx.Done():
	}
	select {
	case <-e.stopped:
		return nil
	default:
		return describe(fmt.Errorf("an earlier Shutdown is still under way: %w", ctx.Err()))
	}
}

func (e *Exporter) stop(ctx context.Context) error {
	err := e.in.Shutdown(ctx)
	undelivered := e.manager.Flush(ctx)
	_ = e.manager.Shutdown(ctx) // it could only repeat the error of Flush
	err = errors.Join(err, e.queue.Shutdown(ctx), e.writer.Close())
	if undelivered == nil {
		return err
	}
	if e.queue.DiskStats().Pending > 0 {
		return errors.Join(err, undelivered)
	}
	undelivered = fmt.Errorf("what is not delivered stays in %s for the next run: %w", e.dir, undelivered)
	if ctx.Err() != nil {
		return errors.Join(err, undelivered)
	}
	report.Handle(describe(undelivered))
	return err
}

// Stats is a snapshot of a spool.
type Stats struct {
	// Queue says what was stored and dropped, and how full the spool is.
	Queue queue.Stats
	// Delivery says what was sent, what is left, and why.
	Delivery processor.Progress
	// Disk says whether exports reach the disk, and what was lost there.
	Disk DiskStats
}

// DiskStats is the state of a spool's folder.
type DiskStats struct {
	// Error says why the disk takes no exports, and is empty while it does.
	Error string
	// Pending counts the messages that wait in memory for that reason, and PendingBytes is
	// their size. A restart loses them. Past 32 MiB the oldest go, and count as dropped.
	Pending, PendingBytes int64
	// Lost counts the stored messages and dead letters that were found damaged or missing since [New].
	Lost int64
}

// Stats does no I/O.
func (e *Exporter) Stats() Stats {
	if e.disabled {
		return Stats{}
	}
	return Stats{Queue: e.queue.Stats(), Delivery: e.manager.Stats().Progress[0], Disk: DiskStats(e.queue.DiskStats())}
}

func describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("spool: %w", err)
}
