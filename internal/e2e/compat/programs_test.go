package compat_test

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"

	"github.com/weir/weir/internal/e2e/servers"
)

// compare starts programs on each version, with a function that returns another to look at them.
// Once the release's facts mention the texts, today's must come to include them all.
func compare(t *testing.T, start func(version, *facts) (look func()), texts ...string) {
	t.Helper()
	var old, current facts
	lookAtOld, lookAtCurrent := start(release, &old), start(today, &current)
	servers.Eventually(t, patience, func() error {
		time.Sleep(250 * time.Millisecond)
		lookAtOld()
		lookAtCurrent()
		return old.mentions(texts...)
	})
	wanted := old.sorted()
	servers.Eventually(t, 30*time.Second, func() error {
		lookAtCurrent()
		return current.lacks(wanted)
	})
	t.Logf("all %d facts of the release hold", len(wanted))
}

// serve starts a program that serves on -addr and pushes into the facts. It must stop cleanly at Ctrl-C.
func serve(t *testing.T, v version, f *facts, program string, args ...string) (addr string) {
	t.Helper()
	endpoint := receive(t, func(request *collectorpb.ExportMetricsServiceRequest) int {
		f.addPush(request)
		return http.StatusOK
	})
	addr = servers.FreeAddr(t)
	env := []string{"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=" + endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", "OTEL_METRIC_EXPORT_INTERVAL=500",
		"OTEL_METRICS_EXPORTER=otlp"} // the demo has a queue, beside which the endpoint alone starts no push
	process := v.start(t, env, program, append(args, "-addr", addr)...)
	t.Cleanup(func() {
		if err := process.Signal(os.Interrupt); err != nil {
			t.Errorf("%s: %s did not stop cleanly: %v", v, program, err)
		}
	})
	servers.WaitListening(t, addr)
	return addr
}

func TestTheReleasedQuickstartKeepsItsMetricsAndRoutes(t *testing.T) {
	t.Parallel()
	compare(t, func(v version, f *facts) func() {
		addr := serve(t, v, f, "quickstart")
		return func() {
			f.addRoute(t, addr, "/hello")
			f.addRoute(t, addr, "/metrics")
		}
	}, "scraped COUNTER quickstart_greetings_total", "pushed quickstart.greetings", "pushed go.goroutine.count", "pushed weir.export.duration")
}

func TestTheReleasedDemoKeepsItsMetricsRoutesAndStatusFields(t *testing.T) {
	t.Parallel()
	compare(t, func(v version, f *facts) func() {
		// Only a fault brings out alerts, advice and the series of failures.
		addrs := []string{serve(t, v, f, "demo"), serve(t, v, f, "demo", "-fault", "failing-sink")}
		return func() {
			for _, addr := range addrs {
				for _, path := range []string{"/metrics", "/", "/?format=json", "/status.json", "/?format=html", "/?format=xml"} {
					f.addRoute(t, addr, path)
				}
			}
		}
	}, ".alerts[].runbook_url", ".advice[].action", ".components[].tables[]", ".charts[].lines[].values[]",
		"scraped HISTOGRAM tiering_round_duration_seconds", "pushed tiering.round.duration", "pushed statestore.up", "pushed weir.processor.backlog", "pushed inflight.read.usage")
}

func TestASpoolKeepsItsMetrics(t *testing.T) {
	t.Parallel()
	compare(t, func(v version, f *facts) func() {
		f.addScrape(t, v.run(t, "service", "scrape", t.TempDir(), startBackend(t, takeAll).endpoint))
		return func() {}
	}, "weir_queue_usage_bytes", "weir_processor_write_duration_seconds", "weir_export_requests_total")
}

func TestEveryMetricOfTheReleaseKeepsItsDefinition(t *testing.T) {
	t.Parallel()
	compare(t, func(v version, f *facts) func() {
		for line := range strings.Lines(v.run(t, "service", "metrics")) {
			f.add(strings.TrimSpace(line))
		}
		return func() {}
	}, "weir.queue.dropped is a counter", "upload.failures has the attributes")
}
