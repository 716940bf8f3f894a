package processor_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/processor"
)

func wantReady(t *testing.T, m *processor.Manager, status int, text string) {
	t.Helper()
	got, body := get(m, http.MethodGet, "/readyz")
	brokertest.Equal(t, "/readyz", got, status)
	wantError(t, errors.New(body), text)
}

func TestStatusAndMetricsShowAnOutageAndThenNoDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := newRig(t), &store{t: t}
		m := r.start(writers{"a": slowly(s, 2*time.Second)})
		r.publish(1)
		pass(time.Minute)
		wantReady(t, m, http.StatusOK, "ok")

		s.failWith(errDown)
		r.publish(2)
		pass(30 * time.Second)
		r.publish(3)
		pass(30 * time.Second)
		wantReady(t, m, http.StatusServiceUnavailable, "writer a, partition 0: the write failed (_OTHER); the log has the error")
		var stats processor.Stats
		_, body := get(m, http.MethodGet, "/status")
		must(t, json.Unmarshal([]byte(body), &stats))
		brokertest.Equal(t, "/status", stats.Progress, []processor.Progress{{
			Writer: "a", Position: 1, Backlog: 2, OldestDelaySeconds: 60, LatestDelaySeconds: 2, Messages: 1, Points: 1, Error: "the write failed (_OTHER); the log has the error",
		}})
		r.metrics.AssertGauge("weir.processor.backlog", 2, attribute.String("weir.processor.writer", "a"), attribute.Int("weir.queue.partition", 0))
		r.metrics.AssertGauge("weir.processor.delay.oldest", 60)
		r.metrics.AssertGauge("weir.processor.delay.latest", 2)
		testkit.AssertEmitsExactly(t, r.metrics, processor.ScopeName, "weir.processor.")

		s.failWith(nil)
		must(t, m.Flush(t.Context()))
		for _, name := range []string{"backlog", "delay.oldest", "delay.latest"} {
			r.metrics.AssertGauge("weir.processor."+name, 0)
		}
		r.metrics.AssertHistogramCount("weir.processor.write.duration", uint64(len(s.times())))
		wantReady(t, m, http.StatusOK, "ok")
	})
}

func TestNotReadyWithAStuckWriterAClosedQueueOrAtShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, unstick := newRig(t), make(chan struct{})
		m := r.start(writers{"a": processor.WriterFunc(func(context.Context, []byte) error {
			<-unstick
			return nil
		})})
		r.publish(1)
		pass(2 * time.Minute)
		wantReady(t, m, http.StatusServiceUnavailable, "ignored its timeout")
		close(unstick)
		must(t, m.Flush(t.Context()))
		must(t, r.queue.Close())
		pass(2 * time.Second)
		wantReady(t, m, http.StatusServiceUnavailable, "the queue is closed")
		r.metrics.AssertAbsent("weir.processor.backlog")
		must(t, m.Shutdown(t.Context()))
		wantReady(t, m, http.StatusServiceUnavailable, "shutting down")

		for request, want := range map[[2]string]int{{"GET", "/ping"}: 200, {"POST", "/status"}: 405, {"GET", "/delete"}: 404} {
			got, _ := get(m, request[0], request[1])
			brokertest.Equal(t, request[1], got, want)
		}
	})
}

func TestMetricsOnThePlainSDK(t *testing.T) {
	r, reader := newRig(t), sdkmetric.NewManualReader()
	m := r.start(writers{"a": &store{t: t}}, processor.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))),
		processor.WithAttributes(attribute.String("zone", "b")))
	r.publish(1, 2)
	must(t, m.Flush(t.Context()))
	var rm metricdata.ResourceMetrics
	must(t, reader.Collect(t.Context(), &rm))
	for _, metric := range rm.ScopeMetrics[0].Metrics {
		if sum, ok := metric.Data.(metricdata.Sum[int64]); ok && metric.Name == "weir.processor.points" {
			brokertest.Equal(t, "points", sum.DataPoints[0].Value, 2)
			brokertest.Equal(t, "has the attribute", sum.DataPoints[0].Attributes.HasValue("zone"), true)
			return
		}
	}
	t.Error("weir.processor.points is missing")
}
