// Package demo_test runs the demo as a user would.
package demo_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/e2e/servers"
)

const demoPackage = "github.com/weir/weir/examples/demo"

type status struct {
	Alerts     []struct{ Name, Description, Action string }
	Advice     []struct{ Action string }
	Components []struct{ Kind string }
}

func statusOf(t *testing.T, addr string) (s status) {
	t.Helper()
	body, err := servers.Get(t.Context(), "http://"+addr+"/?format=json")
	if err = errors.Join(err, json.Unmarshal(body, &s)); err != nil {
		t.Fatal(err)
	}
	return s
}

func firing(t *testing.T, addr string) (names []string) {
	t.Helper()
	for _, alert := range statusOf(t, addr).Alerts {
		names = append(names, alert.Name)
	}
	return names
}

// remedies has what the page must show after 30 s of each fault.
var remedies = map[string][]string{
	"":             {"{objective} {objective} {rule} {chart} {http_server} {http_client} {grpc_server} {grpc_client} {db_pool}", "{runtime} {process}"},
	"leak":         {"goroutine dump"},
	"slow-sink":    {"the sink is slow"},
	"failing-sink": {"{Look at the sink: it fails too often", "error.type was _OTHER"},
	"stuck-table":  {`{Look at table "small_files"`},
	"store-down":   {"error.type was _OTHER", "Check that the store is open"},
	"http-errors":  {"Find the routes that fail", "WeirHTTPErrorRateHigh"},
	"pool-leak":    {`pool "catalog"`, "the connections have leaked"},
}

func TestEachFaultFiresItsAlertWithinThirtySecondsAndNoFaultFiresNone(t *testing.T) {
	// The first must fire, and the others may.
	expected := map[string][]string{
		"":             nil,
		"leak":         {"WeirPermitLeak", "WeirPermitHeldTooLong"},
		"slow-sink":    {"WeirUploadLatencyHigh"},
		"failing-sink": {"WeirUploadFailureRateHigh", "WeirUploadGivenUp"},
		"stuck-table":  {"WeirTieringBehind"},
		"store-down":   {"WeirStateStoreDown"},
		"http-errors":  {"AvailabilityFastBurn", "WeirHTTPErrorRateHigh"},
		"pool-leak":    {"WeirDBPoolExhausted"},
	}
	program, scratch := servers.Build(t, demoPackage), t.TempDir()
	demos, addrs, seen := map[string]*servers.Process{}, map[string]string{}, map[string][]string{}
	smallFiles := filepath.Join(servers.RepoRoot(t), "semconv") // so that eight demos fit on two cores
	deadline := time.Now().Add(30 * time.Second)
	for fault := range expected {
		addrs[fault] = servers.FreeAddr(t)
		demos[fault] = servers.Start(t, program, []string{"TMPDIR=" + scratch}, "-addr", addrs[fault], "-fault", fault, "-dir", smallFiles)
		servers.WaitListening(t, addrs[fault])
	}
	for ; time.Now().Before(deadline); time.Sleep(500 * time.Millisecond) {
		for fault, addr := range addrs {
			seen[fault] = append(seen[fault], firing(t, addr)...)
		}
	}
	for fault, texts := range remedies {
		page := fmt.Sprint(statusOf(t, addrs[fault]))
		if slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(page, text) }) {
			t.Errorf("-fault %q shows %s, want %q", fault, page, texts)
		}
	}
	for fault, want := range expected {
		got := slices.Compact(slices.Sorted(slices.Values(seen[fault])))
		if len(want) > 0 && !slices.Contains(got, want[0]) || slices.ContainsFunc(got, func(name string) bool { return !slices.Contains(want, name) }) {
			t.Errorf("-fault %q fired %v, want %v", fault, got, want)
		}
		if err := demos[fault].Signal(os.Interrupt); err != nil {
			t.Errorf("-fault %q did not stop cleanly at Ctrl-C: %v", fault, err)
		}
	}
	if left, err := os.ReadDir(scratch); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func filesRead(t *testing.T, demo *servers.Process) float64 {
	t.Helper()
	found := regexp.MustCompile(`Read (\d+) files,`).FindAllStringSubmatch(demo.Output(), -1)
	if found == nil {
		t.Fatal("the demo printed no total")
	}
	n, _ := strconv.ParseFloat(found[len(found)-1][1], 64)
	return n
}

func TestTheDemosTotalsAreTheSameScrapedAndPushed(t *testing.T) {
	t.Parallel()
	program, addr, folder := servers.Build(t, demoPackage), servers.FreeAddr(t), filepath.Dir(servers.WriteFile(t, "only.txt", "text"))
	prometheus, collector := servers.StartDeploy(t, addr)
	demo := servers.Start(t, program, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.GRPC}, "-addr", addr, "-dir", folder)
	prometheus.WaitValue(`count(demo_files_total{outcome="read"} > 100)`, 2)
	lint(t, addr)

	// With its file gone, the pipeline's totals stand still.
	if err := os.Remove(filepath.Join(folder, "only.txt")); err != nil {
		t.Fatal(err)
	}
	prometheus.WaitValue(`count(demo_files_total{outcome="unreadable"} > 100)`, 2)
	for _, total := range []string{`demo_files_total{outcome="read",`, "upload_batch_size_sum{", "upload_size_bytes_sum{", "upload_requests_total{"} {
		prometheus.WaitValue(fmt.Sprintf(`sum(%[1]sjob="weir"}) - sum(%[1]sjob="weir-demo"})`, total), 0)
	}
	if err := demo.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	read := filesRead(t, demo)
	prometheus.WaitValue(`demo_files_total{outcome="read", job="weir-demo"}`, read)
	prometheus.WaitValue(`sum(upload_batch_size_sum{job="weir-demo"})`, read)
}

// conventionalCounts are the gauges that end in _count. promtool objects, but OpenTelemetry's conventions name them so.
var conventionalCounts = regexp.MustCompile(`\b(db_client_connection|go_goroutine|process_thread|process_unix_file_descriptor)_count\b`)

func lint(t *testing.T, addr string) {
	t.Helper()
	exposition, err := servers.Get(t.Context(), "http://"+addr+"/metrics")
	if err != nil {
		t.Fatal(err)
	}
	ours := slices.DeleteFunc(bytes.SplitAfter(exposition, []byte("\n")), conventionalCounts.Match)
	promtool := exec.CommandContext(t.Context(), servers.Find(t, "promtool"), "check", "metrics")
	promtool.Stdin = bytes.NewReader(bytes.Join(ours, nil))
	if out, err := promtool.CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("promtool check metrics: %v\n%s", err, out)
	}
}

func TestTheDemoResumesFromItsState(t *testing.T) {
	t.Parallel()
	addr := servers.FreeAddr(t)
	demo := servers.Start(t, servers.Build(t, demoPackage), nil, "-addr", addr, "-state", t.TempDir(), "-duration", "6s")
	if err := demo.Wait(time.Minute); err != nil {
		t.Fatal(err)
	}
	first := filesRead(t, demo)
	demo.Restart()
	servers.WaitListening(t, addr)
	// A table that was never tiered has no such series, and its first round is 4 s away.
	exposition, err := servers.Get(t.Context(), "http://"+addr+"/metrics")
	if err != nil || !strings.Contains(string(exposition), "tiering_table_last_success_timestamp_seconds{") {
		t.Errorf("no last-tiered time was restored: %v", err)
	}
	if err := demo.Signal(os.Interrupt); err != nil || first == 0 || filesRead(t, demo) < first {
		t.Errorf("%v files after the first run and %v after the second: %v", first, filesRead(t, demo), err)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	program := servers.Build(t, demoPackage)
	for flag, value := range map[string]string{"-fault": "fire", "-dir": t.TempDir(), "-addr": "127.0.0.1", "-duration": "-1s"} {
		demo := servers.Start(t, program, nil, flag, value)
		err := demo.Wait(time.Minute)
		if firstLine, _, _ := strings.Cut(demo.Output(), "\n"); err == nil || !strings.Contains(firstLine, flag) {
			t.Errorf("%s %s: %v, %s", flag, value, err, firstLine)
		}
	}
}
