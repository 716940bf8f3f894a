package servers

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// DeployFile returns the path of a file of examples/deploy.
func DeployFile(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(RepoRoot(t), "examples", "deploy", name)
}

// StartDeploy starts Prometheus and a Collector on the configurations of examples/deploy,
// as they are. Only targets.yaml is replaced: the host:port targets are scraped every
// 5 s as job "weir", so rates appear after about 10 s. The Collector has no File.
func StartDeploy(t testing.TB, targets ...string) (*Prometheus, *Collector) {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(DeployFile(t, "."))); err != nil {
		t.Fatal(err)
	}
	groups, err := json.Marshal([]map[string][]string{{"targets": append([]string{}, targets...)}})
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "targets.yaml"), groups, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	prometheus := StartPrometheus(t, filepath.Join(dir, "prometheus.yaml"))

	collector := &Collector{GRPC: FreeAddr(t), HTTP: FreeAddr(t)}
	collector.Process = Start(t, Find(t, "otelcol"),
		[]string{"OTLP_GRPC_ADDR=" + collector.GRPC, "OTLP_HTTP_ADDR=" + collector.HTTP, "PROMETHEUS_URL=" + prometheus.URL},
		"--config", filepath.Join(dir, "collector.yaml"))
	collector.WaitReady()
	return prometheus, collector
}

// ReplaceRules restarts a Prometheus of [StartDeploy] with these rules in place of alerts.yaml.
func (p *Prometheus) ReplaceRules(rules []byte) {
	p.t.Helper()
	if err := os.WriteFile(filepath.Join(filepath.Dir(p.configFile), "alerts.yaml"), rules, 0o600); err != nil {
		p.t.Fatal(err)
	}
	p.Restart()
	p.WaitReady()
}
