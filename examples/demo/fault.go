package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/uploader"
)

// fault is a way to break the pipeline. The metrics know nothing of it: they see only what it does.
type fault string

const (
	leak        = "leak"         // readers stop releasing their permits
	slowSink    = "slow-sink"    // each upload takes slowUpload
	failingSink = "failing-sink" // each upload fails
	stuckTable  = "stuck-table"  // rounds of one table never end
	storeDown   = "store-down"   // the bbolt database is closed
	httpErrors  = "http-errors"  // one route of the API answers 500
	poolLeak    = "pool-leak"    // connections are not given back to the pool

	faultAfter = 3 * time.Second
	slowUpload = 3 * time.Second
)

var faults = []string{leak, slowSink, failingSink, stuckTable, storeDown, httpErrors, poolLeak}

func (f *fault) String() string { return string(*f) }

func (f *fault) Set(name string) error {
	if name = strings.ToLower(strings.TrimSpace(name)); name != "" && !slices.Contains(faults, name) {
		return fmt.Errorf("the faults are %s", strings.Join(faults, ", "))
	}
	*f = fault(name)
	return nil
}

func (p *pipeline) has(f fault) bool { return p.fault == f && time.Since(p.started) >= faultAfter }

// faulty returns the sink, broken if the fault says so.
func (p *pipeline) faulty(sink uploader.Sink) uploader.Sink {
	return uploader.SinkFunc(func(ctx context.Context, b uploader.Batch) error {
		if p.has(failingSink) {
			return errors.New("the disk is unplugged")
		}
		if p.has(slowSink) {
			select {
			case <-time.After(slowUpload):
			case <-p.stopping:
			case <-ctx.Done():
			}
		}
		return sink.Put(ctx, b)
	})
}

// thresholds turns five minutes into ten seconds, so that nobody has to wait for an alert.
func thresholds() health.Thresholds {
	t := health.DefaultThresholds().Faster(30)
	t.UploadLatency, t.AdviceLatency = 2500*time.Millisecond, time.Second // a busy disk is not yet a slow sink
	return t
}
