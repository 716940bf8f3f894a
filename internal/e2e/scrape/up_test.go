package scrape_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit"
)

func TestPrometheusKeepsEveryAwkwardProgramUp(t *testing.T) {
	const programs = 40
	testkit.CaptureErrors(t)
	mux := http.NewServeMux()
	service := httptest.NewServer(mux)
	t.Cleanup(service.Close)
	var targets []string
	for seed := range uint64(programs) {
		path := "/" + strconv.FormatUint(seed, 10)
		mux.Handle(path, newAwkward(seed).program(t))
		targets = append(targets, fmt.Sprintf("{targets: [%q], labels: {__metrics_path__: %[2]s, instance: %[2]s}}", service.Listener.Addr(), path))
	}
	config, jobs := "scrape_configs:\n", 0
	for _, protocol := range []string{"PrometheusProto, OpenMetricsText1.0.0", "OpenMetricsText1.0.0", "PrometheusText1.0.0", "PrometheusText0.0.4"} {
		for _, validation := range []string{"legacy", "utf8"} {
			jobs++
			config += fmt.Sprintf(`
  - job_name: %[1]s %[2]s
    scrape_protocols: [%[1]s]
    metric_name_validation_scheme: %[2]s
    scrape_interval: 5s
    scrape_native_histograms: true
    always_scrape_classic_histograms: true
    static_configs: [%[3]s]
`, protocol, validation, strings.Join(targets, ", "))
		}
	}
	prometheus := servers.StartPrometheus(t, servers.WriteFile(t, "prometheus.yaml", config),
		"--enable-feature=exemplar-storage,created-timestamp-zero-ingestion")
	// A scrape may time out on a busy machine, but a page that is refused is refused each time.
	// An awkward program's own series named up have other labels, and are not among these.
	prometheus.WaitValue(`sum(max_over_time(up[1h]) and last_over_time(sound_gathered[1h]))`, float64(jobs*programs))
}
