package servers

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/common/model"
)

// Prometheus is a server with its OTLP receiver and admin API on.
type Prometheus struct {
	*Process
	// URL is http://host:port.
	URL        string
	configFile string
}

var featureFlag = regexp.MustCompile(`--enable-feature=\S+`)

// StartPrometheus starts a server on the configuration file and waits until it is ready.
// It turns on the features that the file's comments name, as a reader of the example would.
func StartPrometheus(t testing.TB, configFile string, flags ...string) *Prometheus {
	t.Helper()
	config, err := os.ReadFile(configFile)
	if err != nil {
		t.Fatal(err)
	}
	flags = append(featureFlag.FindAllString(string(config), -1), flags...)
	addr := FreeAddr(t)
	p := &Prometheus{URL: "http://" + addr, configFile: configFile, Process: Start(t, Find(t, "prometheus"), nil, append([]string{
		"--config.file=" + configFile, "--storage.tsdb.path=" + t.TempDir(), "--web.listen-address=" + addr,
		"--web.enable-otlp-receiver", "--web.enable-admin-api", "--scrape.discovery-reload-interval=100ms",
	}, flags...)...)}
	p.WaitReady()
	return p
}

// ScrapeConfig writes a configuration that scrapes the host:port targets five times a second,
// as job "weir", and takes old samples over OTLP. It returns the file's path.
func ScrapeConfig(t testing.TB, targets ...string) string {
	t.Helper()
	list, err := json.Marshal(append([]string{}, targets...))
	if err != nil {
		t.Fatal(err)
	}
	return WriteFile(t, "prometheus.yaml", fmt.Sprintf(`
storage: {tsdb: {out_of_order_time_window: 24h}}
scrape_configs:
  - job_name: weir
    scrape_interval: 200ms
    scrape_native_histograms: true
    static_configs: [{targets: %s}]
`, list))
}

// OTLPEndpoint is where the server takes OTLP/HTTP.
func (p *Prometheus) OTLPEndpoint() string { return p.URL + "/api/v1/otlp/v1/metrics" }

// WaitReady waits until the server answers queries, as after Restart.
func (p *Prometheus) WaitReady() {
	p.t.Helper()
	Eventually(p.t, time.Minute, func() error {
		_, err := Get(p.t.Context(), p.URL+"/-/ready")
		return err
	})
}

// Query evaluates an instant vector now.
func (p *Prometheus) Query(promQL string) (model.Vector, error) {
	return query[model.Vector](p, promQL)
}

// Samples evaluates a range vector, such as up[1h], now.
func (p *Prometheus) Samples(promQL string) (model.Matrix, error) {
	return query[model.Matrix](p, promQL)
}

func query[T model.Value](p *Prometheus, promQL string) (T, error) {
	var answer struct{ Data struct{ Result T } }
	body, err := Get(p.t.Context(), p.URL+"/api/v1/query?query="+url.QueryEscape(promQL))
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer.Data.Result, err
}

// WaitValue waits until the query gives one series, with the value want.
func (p *Prometheus) WaitValue(promQL string, want float64) {
	p.t.Helper()
	Eventually(p.t, time.Minute, func() error {
		got, err := p.Query(promQL)
		if err == nil && (len(got) != 1 || float64(got[0].Value) != want) {
			err = fmt.Errorf("%s is [%v], want %s", promQL, got, strconv.FormatFloat(want, 'f', -1, 64))
		}
		return err
	})
}
