package spool_test

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/boltqueue"
	"github.com/weir/weir/otelmetrics/spool"
)

func onePoint() *metricdata.ResourceMetrics {
	return &metricdata.ResourceMetrics{ScopeMetrics: []metricdata.ScopeMetrics{{Metrics: []metricdata.Metrics{{
		Name: "depth", Data: metricdata.Gauge[int64]{DataPoints: []metricdata.DataPoint[int64]{{Time: time.Now(), Value: 1}}},
	}}}}}
}

func TestStatsSayWhatAFlushLeft(t *testing.T) {
	testkit.CaptureErrors(t)
	e, err := spool.New(t.Context(), t.TempDir(), newBackend(t, http.StatusUnauthorized).endpoint)
	must(t, err)
	for n := range uint64(4) {
		must(t, e.Export(t.Context(), onePoint()))
		must(t, e.ForceFlush(t.Context()))
		brokertest.Equal(t, "backlog", e.Stats().Delivery.Backlog, n+1)
	}
	must(t, e.Shutdown(t.Context()))
}

func TestASecondShutdownKeepsItsDeadline(t *testing.T) {
	e, err := spool.New(t.Context(), t.TempDir(), newBackend(t, hang).endpoint)
	must(t, err)
	must(t, e.Export(t.Context(), onePoint()))
	patient, giveUp := context.WithTimeout(t.Context(), time.Minute)
	defer giveUp()
	first := make(chan error)
	go func() { first <- e.Shutdown(patient) }()
	for !errors.Is(e.Export(t.Context(), new(metricdata.ResourceMetrics)), queue.ErrClosed) {
		time.Sleep(time.Millisecond)
	}

	hasty, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	wantError(t, e.Shutdown(hasty), "still under way")
	giveUp()
	wantError(t, <-first, "for the next run")
	must(t, e.Shutdown(hasty))
}

func TestAWriterThatTheCommandLeftIsReported(t *testing.T) {
	logged, dir := testkit.CaptureErrors(t), t.TempDir()
	q, err := boltqueue.Open(filepath.Join(dir, broker.SpoolFile))
	must(t, err)
	_, err = broker.DriverOf(q).Subscribe(t.Context(), "prometheus", 0)
	must(t, errors.Join(err, q.Close()))

	e, err := spool.New(t.Context(), dir, newBackend(t, http.StatusOK).endpoint)
	must(t, err)
	must(t, e.Shutdown(t.Context()))
	brokertest.Equal(t, "reports", len(logged.Containing("weir forget -file "+dir+" prometheus")), 1)
}
