package otelmetrics_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/metrictest"
)

func TestSetupSaysOnceWhereMetricsGo(t *testing.T) {
	receiver := otlptest.Start(t, otlptest.HTTP, nil)
	endpoint := "http://user:hunter2@" + receiver.Addr + "/v1/metrics?key=hunter2"
	defer slog.SetDefault(slog.Default())
	for want, variables := range map[string][]string{
		"": nil,
		"pushing to http://" + receiver.Addr + "/v1/metrics over http/protobuf every 1m0s": {endpointVar, endpoint, otlpVar + "HEADERS", "key=hunter2"},
		"OTEL_EXPORTER_OTLP_ENDPOINT is set, but OTEL_METRICS_EXPORTER=none turns":         {endpointVar, endpoint, "OTEL_METRICS_EXPORTER", "none"},
		"serving http://127.0.0.1:": {
			"OTEL_METRICS_EXPORTER", "prometheus", "OTEL_EXPORTER_PROMETHEUS_HOST", "127.0.0.1", "OTEL_EXPORTER_PROMETHEUS_PORT", "0",
		},
	} {
		t.Run(want, func(t *testing.T) {
			var logged strings.Builder
			slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
			for pair := range slices.Chunk(variables, 2) {
				t.Setenv(pair[0], pair[1])
			}
			if check(t, must(otelmetrics.New(t.Context())).Shutdown(t.Context())); logged.Len() > 0 {
				t.Errorf("New logged %s", &logged)
			}
			metrictest.Global(t) // which restores the global provider
			check(t, must(otelmetrics.Setup(t.Context())).Shutdown(t.Context()))
			got := logged.String()
			if want != "" {
				want = `level=INFO msg="otelmetrics: ` + want
			}
			if !strings.Contains(got, want) || strings.Count(got, "\n") != min(len(want), 1) || strings.Contains(got, "hunter2") {
				t.Errorf("Setup logged %q", got)
			}
		})
	}
}

func TestTheFirstPushComesWithinFiveSecondsAndItsFailureShows(t *testing.T) {
	for interval, want := range map[time.Duration][]time.Duration{
		time.Minute:     {5 * time.Second, time.Minute},
		5 * time.Second: {5 * time.Second, 10 * time.Second},
		time.Second:     {time.Second, 2 * time.Second},
	} {
		reported := testkit.CaptureErrors(t)
		synctest.Test(t, func(t *testing.T) {
			start, pushes := time.Now(), make(chan time.Duration, 100)
			// Without its headers, no request is made.
			p := metrictest.New(t, otelmetrics.WithOTLP("http://127.0.0.1:1/v1/metrics"), otelmetrics.WithInterval(interval),
				otelmetrics.WithOTLPHeadersFunc(func(context.Context) (map[string]string, error) {
					pushes <- time.Since(start)
					return nil, errors.New("no key")
				}))
			first := <-pushes
			synctest.Wait()
			p.AssertCounter("weir.export.failures", 1, errorType("unauthenticated"))
			p.AssertCounter("weir.export.requests", 1)
			p.AssertAbsent("weir.export.last_success.timestamp")
			if got := []time.Duration{first, <-pushes}; !slices.Equal(got, want) || len(reported.Containing("no key")) != 1 {
				t.Errorf("with an interval of %v the pushes came at %v, and these errors: %q", interval, got, reported.Containing(""))
			}
			_ = p.Shutdown(t.Context()) // it fails as the others did
		})
	}
}

func TestASpoolOrQueueGetsTheEarlyPushAndAnotherExporterDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stored, other := new(testkit.Exporter), new(testkit.Exporter)
		metrictest.New(t, otelmetrics.WithExporter(other), otelmetrics.WithExporter(struct {
			*testkit.Exporter
			otlp.Store
		}{Exporter: stored}))
		time.Sleep(6 * time.Second)
		if stores, others := len(stored.Take()), len(other.Take()); stores != 1 || others != 0 {
			t.Errorf("after 6 s the store has %d exports, and the other exporter %d", stores, others)
		}
	})
}
