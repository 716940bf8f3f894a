package health_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
	"github.com/weir/weir/statestore"
)

func Example() {
	ctx := context.Background()
	provider, err := otelmetrics.New(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer provider.Shutdown(ctx) //nolint:errcheck // nothing is pushed

	down := statestore.Func("redis", func(context.Context) (statestore.Sample, error) {
		return statestore.Sample{}, context.DeadlineExceeded
	})
	store, err := statestore.New("sessions", down, statestore.WithMeterProvider(provider))
	if err != nil {
		panic(err)
	}
	defer store.Close()

	changes := make(chan []health.Alert, 1)
	monitor, err := health.New(provider,
		health.WithInterval(10*time.Millisecond),
		health.WithThresholds(health.Thresholds{StateStoreDownFor: 20 * time.Millisecond}),
		health.WithOnChange(func(firing []health.Alert) { changes <- firing }))
	if err != nil {
		panic(err)
	}
	defer monitor.Close()
	http.NewServeMux().Handle("/status", monitor.Handler())

	for _, alert := range <-changes {
		fmt.Println(alert.Severity, alert.Name, alert.Component+":", alert.Summary)
	}
	// Output: critical WeirStateStoreDown sessions: A state store does not answer.
}

func ExampleWithRules() {
	stock := semconv.Metric{
		Name: "shop.stock", Unit: "{item}",
		Attributes: []semconv.Attribute{{Key: "region"}},
	}
	rules := health.WithRules(health.Rule{
		Name:    "StockLow",
		When:    health.Value(stock).By("region").Under(10),
		Summary: "A warehouse is nearly empty.",
		Action:  "Order more.",
	})

	ctx := context.Background()
	provider, err := otelmetrics.New(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer provider.Shutdown(ctx) //nolint:errcheck // nothing is pushed
	items := instrument.NewScope("shop", instrument.WithMeterProvider(provider)).GaugeVec(stock)
	items.With("eu").Set(4)
	items.With("us").Set(250)

	monitor, err := health.New(provider, rules) // health.Rules(rules) writes it for Prometheus
	if err != nil {
		panic(err)
	}
	defer monitor.Close()
	for _, alert := range monitor.Alerts() {
		fmt.Println(alert.Name+":", alert.Description, alert.Action)
	}
	// Output: StockLow: The value of shop.stock is 4 for region "eu", under the threshold of 10. Order more.
}

func ExampleWithObjectives() {
	requests := semconv.HTTPServerRequestDuration
	objectives := health.WithObjectives(
		health.Objective{Name: "Availability", Target: 0.999, Bad: health.Failures(requests)},
		health.Objective{Name: "Latency", Target: 0.99, Bad: health.Above(0.25, requests)},
	)
	// Give the same option to health.New, for the alerts in the process.
	rules, err := health.Rules(objectives, health.WithoutAlerts(), health.WithSelector(`job="shop"`))
	if err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(string(rules)) {
		if _, name, ok := strings.Cut(line, "- alert: "); ok {
			fmt.Print(name)
		}
	}
	// Output:
	// AvailabilityFastBurn
	// AvailabilitySlowBurn
	// LatencyFastBurn
	// LatencySlowBurn
}
