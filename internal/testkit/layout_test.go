package testkit_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/weir/weir/"

// dependencies returns a field of each package, by its path within the module:
// Imports for what it imports itself, and Deps for all that it links.
func dependencies(t *testing.T, field string) map[string][]string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		fields := strings.Fields(line)
		all[fields[0]] = fields[1:]
	}
	return all
}

func under(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

func isTestSupport(pkg string) bool {
	return under(pkg, "internal/testkit", "otelmetrics/internal/diskqueue/disktest")
}

func TestPackagesImportOnlyWhatTheyMay(t *testing.T) {
	subsystems := []string{"limiter", "uploader", "tiering", "statestore"}
	apiOnly := append([]string{"semconv", "otelmetrics/instrument", "otelmetrics/httpmetrics", "otelmetrics/sqlmetrics"}, subsystems...)
	composers := []string{"examples", "otelmetrics/cmd/weir"}
	adapters := map[string][]string{
		"github.com/aws":     {"uploader/s3sink"},
		"github.com/redis":   {"statestore/redisstats"},
		"github.com/nats-io": {"otelmetrics/queue/natsqueue"},
		"go.etcd.io/bbolt":   {"statestore/boltstats", "otelmetrics/internal/diskqueue/disktest"},
	}
	all := dependencies(t, "Deps")
	for _, pkg := range append(apiOnly, "otelmetrics", "otelmetrics/health") {
		if all[pkg] == nil {
			t.Errorf("%s is missing", pkg)
		}
	}
	for pkg, imports := range all {
		for _, imported := range imports {
			switch {
			case under(pkg, apiOnly...) && under(imported,
				"go.opentelemetry.io/otel/sdk", "go.opentelemetry.io/otel/exporters", "google.golang.org", "github.com/prometheus"):
				t.Errorf("%s may use the OpenTelemetry API only, and links %s", pkg, imported)
			case pkg == "otelmetrics/grpcmetrics" && under(imported, "go.opentelemetry.io/otel/sdk", "go.opentelemetry.io/otel/exporters"):
				t.Errorf("%s may use gRPC and the OpenTelemetry API only, and links %s", pkg, imported)
			case under(pkg, "otelmetrics") && under(imported, subsystems...):
				t.Errorf("%s links the subsystem %s", pkg, imported)
			}
			for client, allowed := range adapters {
				if under(imported, client) && !under(pkg, allowed...) && !under(pkg, composers...) {
					t.Errorf("%s is no adapter of %s, and links it", pkg, client)
				}
			}
		}
	}
}

func TestTheCellsKnowNoMeterAndOnlyTestsUseExperimentsOrTestSupport(t *testing.T) {
	for pkg, imports := range dependencies(t, "Imports") {
		for _, imported := range imports {
			switch {
			case under(imported, "go.opentelemetry.io") && strings.HasSuffix(imported, "/x"),
				isTestSupport(imported) && !isTestSupport(pkg),
				pkg == "otelmetrics/internal/cells" && under(imported, "go.opentelemetry.io/otel/metric"):
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
	}
}

// layers lists the packages from the top down. A package belongs to the longest root that it is under.
var layers = [][]string{
	{"examples", "otelmetrics/cmd"},
	{"otelmetrics/health"},
	{"otelmetrics/spool", "otelmetrics/processor", "otelmetrics/queue", "otelmetrics/internal/diskqueue", "internal/broker"},
	{"otelmetrics/metrictest"},
	{"otelmetrics"},
	{"otelmetrics/internal/push"},
	{"otelmetrics/internal/scrape"},
	{"internal/otlp"},
	{"otelmetrics/internal/guard", "otelmetrics/internal/points", "otelmetrics/internal/runtimestats"},
	{"limiter", "uploader", "tiering", "statestore", "otelmetrics/httpmetrics", "otelmetrics/grpcmetrics", "otelmetrics/sqlmetrics"},
	{"internal/component", "otelmetrics/internal/integration"},
	{"otelmetrics/instrument"},
	{"otelmetrics/internal/binding"},
	{"otelmetrics/internal/cells"},
	{"semconv", "internal/attrs", "internal/env", "internal/report", "otelmetrics/internal/clients"},
}

// layerOf returns -1 for a package that has no place in layers.
func layerOf(pkg string) int {
	layer, longest := -1, ""
	for i, roots := range layers {
		for _, root := range roots {
			if len(root) > len(longest) && (pkg == root || root != "otelmetrics" && under(pkg, root)) {
				layer, longest = i, root
			}
		}
	}
	return layer
}

func TestImportsPointDownTheLayers(t *testing.T) {
	all := dependencies(t, "Imports")
	for pkg, imports := range all {
		if isTestSupport(pkg) {
			continue
		}
		if layerOf(pkg) < 0 {
			t.Errorf("%s is in no layer", pkg)
		}
		for _, imported := range imports {
			if _, ours := all[imported]; ours && layerOf(imported) < layerOf(pkg) {
				t.Errorf("%s imports %s, which is above it", pkg, imported)
			}
		}
	}
}

func TestInternalHoldsOnlyWhatSeveralPackagesShare(t *testing.T) {
	users := map[string][]string{}
	for pkg, imports := range dependencies(t, "Imports") {
		for _, imported := range imports {
			if under(imported, "internal") && !under(imported, "internal/testkit") && !under(pkg, "internal/testkit") {
				users[imported] = append(users[imported], pkg)
			}
		}
	}
	folders, err := os.ReadDir("..")
	if err != nil {
		t.Fatal(err)
	}
	for _, folder := range folders {
		if pkg := "internal/" + folder.Name(); !under(pkg, "internal/testkit", "internal/e2e") && len(users[pkg]) < 2 {
			t.Errorf("%s is used by %v alone, and belongs under that", pkg, users[pkg])
		}
	}
}

func TestTheModuleHasNoPeerServerToolOrReplace(t *testing.T) {
	goMod, err := os.ReadFile("../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	for _, unwanted := range []string{
		"replace", "VictoriaMetrics", "gocloud.dev", "google.golang.org/api ", "nats-server",
		"prometheus/prometheus", "opentelemetry.io/collector", "chromedp", "grafana", "go-chi", "gin-gonic", "labstack", "jackc", "sqlite",
	} {
		if strings.Contains(string(goMod), unwanted) {
			t.Errorf("go.mod has %s", unwanted)
		}
	}
}
