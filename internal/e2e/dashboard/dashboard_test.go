// Package dashboard_test reads the dashboard with Grafana's SDK, and runs its queries on a real Prometheus.
package dashboard_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/grafana/grafana-foundation-sdk/go/cog/plugins"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	grafanaprometheus "github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/prometheus/common/model"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

var must = brokertest.Must

// hostile has every form of Grafana's variables, a template of a legend, and Markdown.
const hostile = `$job ${job} [[job]] [[[job]]] $__range {{job}} "\$x" <b>[a](http://example.com)`

var (
	orders = semconv.Metric{Name: "shop.orders", Kind: semconv.KindCounter, Attributes: []semconv.Attribute{{Key: "plan", Values: []string{hostile}}}}
	stock  = semconv.Metric{Name: "shop.stock", Kind: semconv.KindGauge}
	own    = []health.Option{
		health.WithThresholds(health.Thresholds{Window: 20 * time.Second}), // so that the records are soon there
		health.WithObjectives(
			health.Objective{Name: "Availability", Target: 0.999, Bad: health.Failures(semconv.HTTPServerRequestDuration)},
			health.Objective{Name: "Latency", Target: 0.99, Bad: health.Above(0.25, semconv.HTTPServerRequestDuration).By(semconv.HTTPRouteKey)}),
		health.WithRules(health.Rule{Name: "StockLow", When: health.Value(stock).Under(5)}),
		health.WithChart(hostile, health.Rate(orders, attribute.String("plan", hostile)).By("plan")),
	}
)

// read returns the dashboard's rows and panels in their order, once Grafana's SDK has found no fault in it.
//
//nolint:staticcheck // the successor's schema needs a recent Grafana, and every version imports this one
func read(t *testing.T, opts ...health.Option) (board dashboard.Dashboard, rows []string, panels []dashboard.Panel) {
	t.Helper()
	plugins.RegisterDefaultPlugins()
	text, err := health.Dashboard(opts...)
	must(t, err)
	if faults := new(dashboard.Dashboard).UnmarshalJSONStrict(text); faults != nil && faults.Error() != "" { // its empty list is an error too
		t.Fatal(faults)
	}
	must(t, json.Unmarshal(text, &board))
	must(t, board.Validate())
	for _, p := range board.Panels {
		if p.RowPanel != nil {
			rows, panels = append(rows, *p.RowPanel.Title), append(panels, p.RowPanel.Panels...)
		} else {
			panels = append(panels, *p.Panel)
		}
	}
	return board, rows, panels
}

// variable is how Grafana finds its variables.
var variable = regexp.MustCompile(`\$(\w+)|\[\[(\w+?)(?::\w+)?\]\]|\$\{(\w+)[^}]*\}`)

func TestAUsersCardsComeFirstAndTheirTextStaysText(t *testing.T) {
	board, rows, panels := read(t, own...)
	if want := []string{"Objective Availability", "Objective Latency", "Rules and charts", "Overview", "HTTP server"}; !slices.Equal(rows[:5], want) {
		t.Errorf("the rows are %q, want them to start with %q", rows, want)
	}
	if plain, _, _ := read(t); board.Uid != nil || *plain.Uid != "weir" {
		t.Error("a service's own dashboard would replace the common one")
	}
	ids := map[uint32]bool{}
	for _, p := range panels {
		if ids[*p.Id] = true; p.GridPos.X+p.GridPos.W > 24 {
			t.Errorf("%s is outside the grid", *p.Title)
		}
	}
	if len(ids) != len(panels) {
		t.Errorf("%d panels have %d ids", len(panels), len(ids))
	}
	chart := panels[9]
	if shown := strings.ReplaceAll(*chart.Title, "\u2060", ""); shown != hostile || variable.MatchString(*chart.Title+*chart.Description) {
		t.Errorf("the chart's title is %q", *chart.Title)
	}
	if strings.ContainsAny(*chart.Description, "<[") || !strings.Contains(*chart.Description, "shop.orders") {
		t.Errorf("its description is %q", *chart.Description)
	}
}

// recordEverything keeps every metric of the dashboard moving until the test ends.
func recordEverything(t *testing.T, p metric.MeterProvider) {
	operations := semconv.Metric{Name: "db.client.operation.duration", Unit: "s", Kind: semconv.KindHistogram}
	var steps []func()
	for _, m := range append(semconv.All(), orders, stock, operations) {
		var identity []attribute.KeyValue
		for _, a := range m.Identity {
			identity = append(identity, a.Key.String("main"))
		}
		if identity == nil && strings.HasPrefix(m.Name, "weir.") {
			continue // the provider records these
		}
		scope := instrument.NewScope("test", instrument.WithMeterProvider(p), instrument.WithAttributes(identity...))
		for _, values := range everyListedValue(m) {
			switch m.Kind {
			case semconv.KindGauge:
				scope.GaugeVec(m).With(values...).Set(2)
			case semconv.KindUpDownCounter:
				scope.UpDownCounterVec(m).With(values...).Add(2)
			case semconv.KindHistogram:
				histogram := scope.HistogramVec(m).With(values...)
				steps = append(steps, func() { histogram.Record(2) })
			default:
				steps = append(steps, scope.CounterVec(m).With(values...).Inc)
			}
		}
	}
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			for _, step := range steps {
				step()
			}
		}
	})
}

// everyListedValue returns the values of enough series for each listed value to be in one, and of one without error.type.
func everyListedValue(m semconv.Metric) (series [][]string) {
	for i, more := 0, true; more; i++ {
		var values []string
		more = false
		for _, a := range m.Attributes {
			choices := slices.Clone(a.Values)
			if a.Key == semconv.ErrorTypeKey {
				choices = append(choices, "")
			} else if choices == nil {
				choices = []string{"200"}
			}
			values, more = append(values, choices[i%len(choices)]), more || i+1 < len(choices)
		}
		series = append(series, values)
	}
	return series
}

// queries returns the PromQL of each line as Grafana would send it, by the line's place.
func queries(t *testing.T, job string) map[string]string {
	t.Helper()
	board, _, panels := read(t, own...)
	jobs := regexp.MustCompile(`^label_values\((.*), job\)$`).ReplaceAllString(*board.Templating.List[1].Query.String, "group by (job) ($1)")
	all := map[string]string{"the list of jobs": jobs}
	for _, p := range panels {
		for _, target := range p.Targets {
			q := target.(*grafanaprometheus.Dataquery)
			all[fmt.Sprint(*p.Id, " ", *p.Title, ": ", *q.LegendFormat)] = variable.ReplaceAllStringFunc(q.Expr, func(found string) string {
				value, isOurs := map[string]string{"$job": job, "$__rate_interval": "1m"}[found]
				if !isOurs {
					t.Errorf("Grafana would replace %s in %s", found, q.Expr)
				}
				return value
			})
		}
	}
	return all
}

func TestEveryQueryHasDataScrapedPushedAndNative(t *testing.T) {
	scraped := servers.FreeAddr(t)
	prometheus, collector := servers.StartDeploy(t, scraped)
	rules, err := health.Rules(own...)
	must(t, err)
	prometheus.ReplaceRules(rules)
	exponential := otelmetrics.WithView(sdkmetric.NewView(sdkmetric.Instrument{Name: "*", Kind: sdkmetric.InstrumentKindHistogram},
		sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}}))
	for job, opts := range map[string][]otelmetrics.Option{
		"weir":   {otelmetrics.WithPrometheusAddr(scraped)},
		"pushed": {otelmetrics.WithOTLP(collector.GRPC)},
		"native": {otelmetrics.WithOTLP(collector.HTTP), otelmetrics.WithOTLPProtocol("http/protobuf"), exponential},
	} {
		p := metrictest.New(t, append(opts, otelmetrics.WithServiceName(job), otelmetrics.WithInterval(time.Second))...)
		recordEverything(t, p)
	}
	for _, job := range []string{"weir", "pushed", "native", ".+"} {
		missing := queries(t, job)
		t.Logf("%d queries for job %s", len(missing), job)
		servers.Eventually(t, time.Minute, func() (failed error) {
			for place, promQL := range missing {
				got, err := prometheus.Query(promQL)
				if must(t, err); slices.ContainsFunc(got, func(s *model.Sample) bool { return !math.IsNaN(float64(s.Value)) }) {
					delete(missing, place)
				} else {
					failed = errors.Join(failed, fmt.Errorf("%s: no data from %s", place, promQL))
				}
			}
			return failed
		})
	}

	// Every request takes 2 s, so the objective of 99% burns a hundred times too fast.
	for place, promQL := range queries(t, "weir") {
		if strings.HasSuffix(place, "Burn rate, over an hour: __auto") && strings.Contains(promQL, "Latency") {
			prometheus.WaitValue("round("+promQL+")", 100)
		}
	}
	for place, promQL := range queries(t, "nobody") {
		got, err := prometheus.Query(promQL)
		if must(t, err); len(got) > 0 && place != "the list of jobs" && !strings.Contains(promQL, "vector(") {
			t.Errorf("%s ignores the job: %v", place, got)
		}
	}
}
