package metrictest_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

type payment struct {
	Method string `values:"card,cash"`
	Retry  bool
	Error  string `attr:"error.type" values:"timeout"`
}

type sale struct {
	Outcome string `values:"paid,declined"`
	Region  string `attr:"cloud.region"`
	Status  int
}

var service = []func(*metrictest.Provider){
	func(p *metrictest.Provider) {
		m := semconv.Metric{Name: "shop.orders", Unit: "{order}", Description: "Orders placed."}
		instrument.CounterBy[sale](scopeOn(p), m).With(sale{"paid", "a recorded value", 200}).Inc()
	},
	func(p *metrictest.Provider) {
		instrument.HistogramBy[payment](scopeOn(p), semconv.Metric{Name: "shop.payment.duration", Unit: "s", Buckets: []float64{0.1, 1}})
		instrument.GaugeBy[payment](scopeOn(p, instrument.WithSeriesLimit(5)), semconv.Metric{Name: "shop.tight"})
	},
	func(p *metrictest.Provider) {
		for _, name := range []string{"users", "carts"} {
			scope := scopeOn(p, instrument.WithAttributes(attribute.String("cache.name", name)))
			scope.GaugeFunc(semconv.Metric{Name: "cache.entries"}, func() float64 { return 1 })
			_ = scope.Close()
		}
	},
	func(p *metrictest.Provider) { scopeOn(p).UpDownCounter(semconv.Metric{Name: "in.two.scopes"}) },
	func(p *metrictest.Provider) {
		instrument.NewScope("other", instrument.WithMeterProvider(p)).UpDownCounter(semconv.Metric{Name: "in.two.scopes"})
	},
	func(p *metrictest.Provider) {
		_, _ = p.Meter("library").Int64Counter("plain.sent", metric.WithUnit("By"))
	},
	func(p *metrictest.Provider) { httpmetrics.Transport(nil, httpmetrics.WithMeterProvider(p)) },
	func(p *metrictest.Provider) {
		scopeOn(p).CounterVec(semconv.Metric{
			Name: "text", Unit: "{a|b}", Description: "a | b\r\n# <b>`c`</b> [d](e) *f* __g__ h_i &amp; \\|",
			Attributes: []semconv.Attribute{{Key: "k`", Description: "<!--", Values: []string{"x|y", "two\nlines", "<i>"}}},
		})
	},
}

// assertCatalog builds the service from its parts, and returns the failure of AssertCatalog.
func assertCatalog(t *testing.T, path string, parts ...func(*metrictest.Provider)) string {
	return failureOf(t, func(t testing.TB) {
		p := metrictest.New(t)
		for _, part := range parts {
			part(p)
		}
		p.AssertCatalog(path)
	})
}

const golden = "testdata/catalog.md"

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func TestTheCatalogIsWrittenOnRequestAndIsTheSameInAnyOrder(t *testing.T) {
	if failure := assertCatalog(t, golden, service...); failure != "" {
		t.Fatal(failure)
	}
	path := filepath.Join(t.TempDir(), "docs", "metrics.md")
	backward := slices.Clone(service)
	slices.Reverse(backward)
	for setting, want := range map[string]string{"": "does not exist", "0": "does not exist", "please": "set it to 1"} {
		t.Setenv("WEIR_UPDATE_CATALOG", setting)
		if failure := assertCatalog(t, path, service...); !strings.Contains(failure, want) {
			t.Errorf("with %q the failure is %q", setting, failure)
		}
	}
	t.Setenv("WEIR_UPDATE_CATALOG", "1")
	if failure := assertCatalog(t, path, slices.Concat(backward, service)...); failure != "" || read(t, path) != read(t, golden) {
		t.Errorf("%s\nthe file is:\n%s", failure, read(t, path))
	}
}

func TestOnlyARealDifferenceFailsAndItsDiffHasJustThatRow(t *testing.T) {
	t.Setenv("WEIR_UPDATE_CATALOG", "")
	page, path := read(t, golden), filepath.Join(t.TempDir(), "metrics.md")
	rows := strings.SplitAfter(page, "\n")
	for _, c := range []struct {
		name, file     string
		removed, added int
	}{
		{"CRLF and a byte order mark", "\ufeff" + strings.ReplaceAll(page, "\n", "\r\n"), 0, 0},
		{"formatted", strings.NewReplacer(" | ", "    | ", "|---", "| ------ ").Replace(strings.TrimSpace(page)), 0, 0},
		{"renamed", strings.Replace(page, "shop.orders", "shop.sales", 1), 1, 1},
		{"another unit", strings.Replace(page, "{order}", "{sale}", 1), 1, 1},
		{"other bounds", strings.Replace(page, "0.1, 1", "0.1, 2", 1), 1, 1},
		{"a new metric", strings.Replace(page, rows[7], "", 1), 0, 1},
		{"a row twice", strings.Replace(page, rows[7], rows[7]+rows[7], 1), 1, 0},
	} {
		if err := os.WriteFile(path, []byte(c.file), 0o600); err != nil {
			t.Fatal(err)
		}
		failure := assertCatalog(t, path, service...)
		if strings.Count(failure, "\n- ") != c.removed || strings.Count(failure, "\n+ ") != c.added || (failure == "") != (c.removed+c.added == 0) {
			t.Errorf("%s: the failure is %q", c.name, failure)
		}
	}
}

var _, _ = otel.Meter("package").Int64Counter("plain.early")

// This scope is gone before any test begins.
var _ = func() error {
	scope := instrument.NewScope("gone")
	scope.Counter(semconv.Metric{Name: "gone"})
	return scope.Close()
}()

func TestEachTestOnTheGlobalProviderHasThePackageLevelMetrics(t *testing.T) {
	for range 2 {
		t.Run("", func(t *testing.T) { metrictest.Global(t).AssertCatalog("testdata/global.md") })
	}
}
