package statuspage_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"google.golang.org/grpc/codes"

	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
	"github.com/weir/weir/tiering"
)

func serve(t *testing.T, h http.Handler) *httptest.Server {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server
}

func watch(t *testing.T, src health.Source) http.Handler {
	monitor := must(health.New(src, health.WithInterval(time.Second)))
	t.Cleanup(func() { _ = monitor.Close() })
	return monitor.Handler()
}

func TestThePageIsReadableInLightAndDarkAndOnAPhone(t *testing.T) {
	b := open(t, serve(t, afterAQuarterOfAnHour(t)).URL+"/")
	b.waitText("#alerts", "WeirUploadGivenUp")
	b.waitText("#alerts", "WeirTieringBehind")
	b.waitText("#advice", "not catching up")
	b.waitText("#span", "last 15 minutes")
	b.waitText("#advice", `"offsets" has only grown`)
	b.waitText("#alerts li", "Next: Find the routes")
	b.waitText("#card-http_server tbody tr", "GET /checkout")
	b.waitText("#card-http_server", "p99 ≈")
	b.waitText("[id^=card-tiering] tbody tr", "clicks")
	b.waitText("[id^=card-limiter]", "Releases can outnumber acquires")
	b.waitText("[id$=StockLow]", "no data")
	for _, figure := range []string{"Good, for /checkout", "target 99.9%", "Budget left\n9", "spent in", "Time seen\n15 min\nof 30 d", "Worst of 3 results"} {
		b.waitText("[id$=Availability]", figure)
	}
	b.waitText("[id$=Latency]", "Good\n100%\ntarget 99.999%\nBudget left\n100%")
	want := "Objective Availability,HTTP server,Uploader events,Tiering lake,Objective Latency,Rule RouteSlow,Rule StockLow,Limiter segment-reads,State store offsets,Queue metrics,Processor metrics/otlp"
	if got := evaluate[string](b, `[...document.querySelectorAll(".card h3")].map(e => e.innerText).join()`); got != want {
		t.Errorf("the cards are %s, want %s", got, want)
	}
	if !evaluate[bool](b, `[...document.querySelectorAll(".card:not([id$=StockLow], [id$=Latency])")].every(card =>
		[...card.querySelectorAll("path")].some(line => line.getBBox().width > 900 && line.getBBox().height > 0))`) {
		t.Error("a card has no line across its chart")
	}

	if !evaluate[bool](b, `document.querySelector("#card-http_server svg path.failure").matches("path.line0:not(.area) ~ *")`) {
		t.Error("the line of failures is not drawn over that of all requests")
	}

	backgrounds := map[string]bool{}
	for name, width := range map[string]int64{"wide": 1400, "tablet": 800, "phone": 360} {
		for _, scheme := range []string{"light", "dark"} {
			b.emulate(width, scheme)
			b.screenshot(name + "-" + scheme)
			b.assertFits()
			if n := evaluate[int](b, `[...document.querySelectorAll("td:not(.bar)")].filter(cell => !cell.checkVisibility()).length`); n > 0 {
				t.Errorf("%s: %d cells are hidden", name, n)
			}
			if contrast := evaluate[float64](b, leastContrast); contrast < 4.5 {
				t.Errorf("%s, %s: some text has a contrast of %.1f", name, scheme, contrast)
			}
			backgrounds[evaluate[string](b, "getComputedStyle(document.body).backgroundColor")] = true
		}
	}
	if len(backgrounds) != 2 {
		t.Errorf("the backgrounds are %v", backgrounds)
	}
}

func TestThePageFollowsTheServiceUnderAnyPath(t *testing.T) {
	p := metrictest.New(t)
	mux := http.NewServeMux()
	mux.Handle("/debug/weir", http.StripPrefix("/debug/weir", watch(t, p)))
	server := serve(t, mux)
	b := open(t, server.URL+"/debug/weir")
	b.waitText("#state", "No data")
	b.waitText("#advice", "too little data")
	b.screenshot("empty")

	staleness := instrument.NewScope("test", instrument.WithMeterProvider(p),
		instrument.WithAttributes(semconv.TieringNameKey.String("lake"))).Gauge(semconv.TieringStaleness)
	staleness.Set(4)
	b.waitText("#state", "1 alert firing")
	b.waitText(".card .legend", "4×")
	staleness.Set(1)
	b.waitText("#state", "No alerts")

	server.Close()
	b.waitText("#state", "Out of date")
	b.waitText("#notice", "does not answer")
	b.waitText(".card .title", "as of")
	b.waitText(".axis span:last-child", ":") // a time, in place of "now"
	b.screenshot("unreachable")
}

func TestNamesAreTextHoweverLong(t *testing.T) {
	name := `</script><!--<img src=x onerror="document.title=1">` + strings.Repeat("long", 40)
	p := metrictest.New(t, otelmetrics.WithServiceName(name))
	scope := instrument.NewScope("test", instrument.WithMeterProvider(p),
		instrument.WithAttributes(semconv.TieringNameKey.String(name), attribute.String(name, name)))
	scope.Gauge(semconv.TieringStaleness).Set(4)
	scope.GaugeVec(semconv.TieringTableLag).With(name).Set(9)
	b := open(t, serve(t, watch(t, p)).URL+"/")
	b.emulate(360, "light")
	for _, place := range []string{"h1", "#alerts", "#advice", ".card h3", ".card .meta", "td"} {
		b.waitText(place, name)
	}
	if n := evaluate[int](b, "document.images.length"); n > 0 {
		t.Errorf("%d names became markup", n)
	}
	b.assertFits()
	b.screenshot("names")
}

func TestTenThousandTablesMakeASmallPage(t *testing.T) {
	p := metrictest.New(t)
	manager := must(tiering.New("lake", tiering.WithMeterProvider(p)))
	defer manager.Close()
	for i := range 10000 {
		table := tiering.Table{Name: fmt.Sprint("warehouse.table_", i), Freshness: time.Hour, LastTiered: time.Now().Add(-time.Duration(i) * 10 * time.Second)}
		if err := manager.Add(table); err != nil {
			t.Fatal(err)
		}
	}
	b := open(t, serve(t, watch(t, p)).URL+"/")
	b.waitText("#state", "1 alert firing")
	b.waitText("tbody tr", "warehouse.table_9999")
	if n := evaluate[int](b, `document.querySelectorAll("*").length`); n > 500 {
		t.Errorf("the page has %d elements", n)
	}
	t.Logf("%d bytes, drawn in %.1f ms", evaluate[int](b, `performance.getEntriesByType("navigation")[0].decodedBodySize`),
		evaluate[float64](b, `(start => (draw(), document.body.offsetHeight, performance.now() - start))(performance.now())`))
	b.screenshot("tables")
}

func TestTheExportersCardShowsItsFirstFailure(t *testing.T) {
	t.Parallel()
	backend := otlptest.Start(t, otlptest.GRPC, nil)
	backend.SetAnswer(otlptest.RefuseAll(codes.Unauthenticated))
	p := metrictest.New(t, otelmetrics.WithOTLP(backend.Addr))
	defer backend.SetAnswer(otlptest.RefuseMetrics(codes.Unauthenticated)) // none, so that the last push succeeds
	b := open(t, serve(t, watch(t, p)).URL+"/")
	b.waitText("[id^=card-exporter] .problem", "An export failed") // the first push is after 5 s, and the second after a minute
}
