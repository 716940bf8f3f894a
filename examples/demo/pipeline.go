package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/limiter"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/processor"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/boltqueue"
	"github.com/weir/weir/statestore"
	"github.com/weir/weir/statestore/boltstats"
	"github.com/weir/weir/tiering"
	"github.com/weir/weir/uploader"
)

// pipeline is the demo's components. They all report to the global provider.
type pipeline struct {
	fault    fault
	console  *console
	started  time.Time
	stopping <-chan struct{}
	dir      string

	provider *otelmetrics.Provider
	health   *health.Monitor
	store    *store
	reads    *limiter.Limiter
	tables   *tables
	uploads  *uploader.Uploader
	manager  *tiering.Manager

	closers []func(context.Context) error
}

func (p *pipeline) onClose(closer func() error) {
	p.closers = append(p.closers, func(context.Context) error { return closer() })
}

// close undoes open backwards, so that the provider's last push has the components' final totals.
func (p *pipeline) close(ctx context.Context) (err error) {
	for _, closer := range slices.Backward(p.closers) {
		err = errors.Join(err, closer(ctx))
	}
	return err
}

func (p *pipeline) open(ctx context.Context, state string) (err error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { p.console.say("%v", err) }))
	if p.dir = state; state != "" {
		err = os.MkdirAll(state, 0o750)
	} else if p.dir, err = os.MkdirTemp("", "weir-demo-"); err == nil {
		p.onClose(func() error { return os.RemoveAll(p.dir) })
	}
	if err != nil {
		return err
	}
	if err := p.openMetrics(ctx); err != nil {
		return err
	}
	if err := p.openStore(); err != nil {
		return err
	}
	if err := p.openUploads(); err != nil {
		return err
	}
	if err := p.openTiering(); err != nil {
		return err
	}
	if p.reads, err = limiter.New("files", readLimit); err != nil {
		return err
	}
	p.onClose(p.reads.Close)
	p.health, err = health.New(p.provider, append(ownRules(),
		health.WithInterval(time.Second), health.WithThresholds(thresholds()), health.WithOnChange(p.console.alerts))...)
	if err == nil {
		p.onClose(p.health.Close)
	}
	return err
}

// openMetrics sends each export through a durable queue. A service would write
// to its backend, with package spool; with no server, the demo keeps the latest in a file.
func (p *pipeline) openMetrics(ctx context.Context) error {
	q, err := boltqueue.Open(filepath.Join(p.dir, "metrics.db"), boltqueue.WithMaxBytes(4<<20))
	if err != nil {
		return err
	}
	p.onClose(q.Close)
	toFile := processor.WriterFunc(func(_ context.Context, otlp []byte) error {
		return os.WriteFile(filepath.Join(p.dir, "metrics.otlp"), otlp, 0o600)
	})
	manager, err := processor.New(ctx, q, map[string]processor.Writer{"file": toFile})
	if err != nil {
		return err
	}
	p.closers = append(p.closers, manager.Shutdown)
	exporter, err := queue.NewExporter(ctx, q)
	if err != nil {
		return err
	}
	opts := []otelmetrics.Option{otelmetrics.WithExporter(exporter)}
	if endpoint := os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"); endpoint != "" {
		opts = append(opts, otelmetrics.WithOTLP(endpoint)) // beside a queue, the variable alone starts no push
	}
	if os.Getenv("OTEL_SERVICE_NAME") == "" {
		opts = append(opts, otelmetrics.WithServiceName("weir-demo"))
	}
	if os.Getenv("OTEL_METRIC_EXPORT_INTERVAL") == "" {
		opts = append(opts, otelmetrics.WithInterval(2*time.Second))
	}
	if p.provider, err = otelmetrics.Setup(ctx, opts...); err == nil {
		p.closers = append(p.closers, p.provider.Shutdown)
	}
	return err
}

func (p *pipeline) openStore() (err error) {
	if p.store, err = openStore(filepath.Join(p.dir, "state.db")); err != nil {
		return err
	}
	p.onClose(p.store.db.Close)
	source, err := boltstats.New(p.store.db, boltstats.WithKeyCount(bucket))
	if err != nil {
		return err
	}
	monitor, err := statestore.New("progress", source,
		statestore.WithInterval(time.Second), statestore.WithSlowInterval(3*time.Second))
	if err == nil {
		p.onClose(monitor.Close)
	}
	return err
}

// openUploads starts one uploader for all the tables.
func (p *pipeline) openUploads() (err error) {
	if p.tables, err = openTables(p.dir, tableNames); err != nil {
		return err
	}
	p.uploads, err = uploader.New("tables", p.faulty(p.tables), uploader.WithMaxDelay(400*time.Millisecond),
		uploader.WithMaxInFlightBytes(8<<20), uploader.WithMaxAttempts(3), uploader.WithBackoff(50*time.Millisecond, time.Second))
	if err != nil {
		return err
	}
	p.closers = append(p.closers, func(ctx context.Context) error {
		if err := p.uploads.Close(ctx); p.fault != failingSink {
			return err
		}
		return nil // failing is what was asked for
	})
	return nil
}

func (p *pipeline) openTiering() (err error) {
	p.manager, err = tiering.New("lake", tiering.WithOnSuccess(func(t tiering.Table, _ tiering.Result) {
		save(p.store, "tiered/"+t.Name, t.LastTiered)
	}))
	if err != nil {
		return err
	}
	p.onClose(p.manager.Close)
	for _, name := range tableNames {
		lastTiered, err := load[time.Time](p.store, "tiered/"+name)
		if err != nil {
			return err
		}
		if err := p.manager.Add(tiering.Table{Name: name, Freshness: 4 * time.Second, LastTiered: lastTiered}); err != nil {
			return err
		}
	}
	return nil
}

// work runs the readers, the tiering workers and the progress line until ctx ends.
func (p *pipeline) work(ctx context.Context, files []string) error {
	resumed, err := load[progress](p.store, "progress")
	if err != nil {
		return err
	}
	r := newReader(p, files, resumed)
	group, ctx := errgroup.WithContext(ctx)
	p.stopping = ctx.Done()
	group.Go(func() error { r.run(ctx); return nil })
	group.Go(func() error { return tiering.Work(ctx, p.manager, p.tier, tiering.WithWorkers(2)) })
	group.Go(func() error { return p.report(ctx, r) })
	err = group.Wait()
	done := r.progress()
	save(p.store, "progress", done)
	p.console.say("Read %d files, %s.", done.Files, megabytes(done.Bytes))
	return err
}

func (p *pipeline) tier(ctx context.Context, lease tiering.Lease) (tiering.Result, error) {
	if lease.Table == tableNames[0] && p.has(stuckTable) {
		<-ctx.Done()
		return tiering.Result{}, ctx.Err()
	}
	return p.tables.byName[lease.Table].tier(lease.Token)
}

func (p *pipeline) report(ctx context.Context, r *reader) error {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		for name, t := range p.tables.byName {
			if err := p.manager.SetBacklog(name, t.backlog()); err != nil {
				return err
			}
		}
		if p.has(storeDown) {
			if err := p.store.db.Close(); err != nil {
				return err
			}
		}
		done, held, uploaded := r.progress(), p.reads.Stats(), p.uploads.Stats().DeliveredItems
		save(p.store, "progress", done)
		p.console.progress("read %d files, %s | held %d%% | uploaded %d | tiered %d rounds | alerts %d",
			done.Files, megabytes(done.Bytes), 100*held.Used/held.Limit, uploaded, p.manager.Stats().Successes, len(p.health.Alerts()))
	}
}
