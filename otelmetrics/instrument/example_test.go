package instrument_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

func Example() {
	provider, err := otelmetrics.New(context.Background(), otelmetrics.WithoutEnvironment())
	if err != nil {
		log.Fatal(err)
	}
	scope := instrument.NewScope("shop", instrument.WithMeterProvider(provider))
	defer scope.Close()

	type Order struct {
		Outcome string `values:"paid,declined"`
	}
	orders := instrument.CounterBy[Order](scope, semconv.Metric{Name: "shop.orders", Unit: "{order}", Description: "Orders placed."})
	orders.With(Order{Outcome: "paid"}).Inc()

	printScrape(provider)
	// Output:
	// shop_orders_total{outcome="declined"} 0
	// shop_orders_total{outcome="paid"} 1
}

func ExampleFamily() {
	scope, show := exampleScope()
	type Response struct {
		Route  string `attr:"http.route"`
		Status int
	}
	responses := instrument.CounterBy[Response](scope, semconv.Metric{Name: "shop.responses"})
	responses.With(Response{Route: "/cart", Status: 404}).Inc()
	ok := responses.With(Response{Route: "/cart", Status: 200}) // kept, to skip the lookup
	ok.Add(2)
	show()
	// Output:
	// shop_responses_total{http_route="/cart",status="200"} 2
	// shop_responses_total{http_route="/cart",status="404"} 1
}

func ExampleFamily_DeleteMatching() {
	scope, show := exampleScope()
	type Shelf struct{ Product, Store string }
	stock := instrument.GaugeBy[Shelf](scope, semconv.Metric{Name: "shop.stock"})
	stock.With(Shelf{Product: "tea", Store: "north"}).Set(12)
	stock.With(Shelf{Product: "jam", Store: "north"}).Set(3)
	stock.With(Shelf{Product: "tea", Store: "south"}).Set(7)
	stock.DeleteMatching("store", "north")
	show()
	// Output: shop_stock{product="tea",store="south"} 7
}

func ExampleCounter() {
	scope, show := exampleScope()
	sent := scope.Counter(semconv.Metric{Name: "shop.sent", Unit: "By"})
	sent.Add(512)
	sent.Add(64)
	show()
	// Output: shop_sent_bytes_total 576
}

func ExampleFloatCounter() {
	scope, show := exampleScope()
	busy := scope.FloatCounter(semconv.Metric{Name: "shop.busy", Unit: "s"})
	busy.Add((1500 * time.Millisecond).Seconds())
	show()
	// Output: shop_busy_seconds_total 1.5
}

func ExampleUpDownCounter() {
	scope, show := exampleScope()
	carts := scope.UpDownCounter(semconv.Metric{Name: "shop.carts", Unit: "{cart}"})
	carts.Inc()
	carts.Inc()
	carts.Dec()
	show()
	// Output: shop_carts 1
}

func ExampleGauge() {
	scope, show := exampleScope()
	freezer := scope.Gauge(semconv.Metric{Name: "shop.freezer", Unit: "Cel"})
	freezer.Set(-18.5)
	show()
	// Output: shop_freezer_celsius -18.5
}

func ExampleHistogram() {
	scope, show := exampleScope()
	items := scope.Histogram(semconv.Metric{Name: "shop.cart.size", Unit: "{item}", Buckets: semconv.ExponentialBuckets(1, 4, 2)})
	items.Record(3)
	items.Record(9)
	show()
	// Output:
	// shop_cart_size_bucket{le="1"} 0
	// shop_cart_size_bucket{le="4"} 1
	// shop_cart_size_bucket{le="+Inf"} 2
	// shop_cart_size_sum 12
	// shop_cart_size_count 2
}

func ExampleHistogram_RecordSince() {
	scope, show := exampleScope()
	duration := scope.Histogram(semconv.Metric{Name: "shop.checkout.duration", Unit: "s", Exponential: true})
	checkout := func() {
		defer duration.RecordSince(time.Now())
		// Take the payment.
	}
	checkout()
	show("_count")
	// Output: shop_checkout_duration_seconds_count 1
}

func ExampleVec() {
	scope, show := exampleScope()
	definition := semconv.Metric{Name: "shop.imports"}
	for _, column := range []attribute.Key{"supplier", "format"} { // as read from a file of settings
		definition.Attributes = append(definition.Attributes, semconv.Attribute{Key: column})
	}
	scope.CounterVec(definition).With("acme", "csv").Inc()
	show()
	// Output: shop_imports_total{format="csv",supplier="acme"} 1
}

func ExampleWithExpiry() {
	scope, show := exampleScope(instrument.WithExpiry(15 * time.Minute))
	type Request struct{ Tenant string }
	requests := instrument.CounterBy[Request](scope, semconv.Metric{Name: "shop.requests"})
	requests.With(Request{Tenant: "acme"}).Inc() // exported until acme has been quiet for 15 minutes
	show()
	// Output: shop_requests_total{tenant="acme"} 1
}

func ExampleScope_GaugesFunc() {
	scope, show := exampleScope()
	stock := semconv.Metric{Name: "shop.stock", Unit: "{item}", Attributes: []semconv.Attribute{{Key: "product"}}}
	snapshot := func() map[string]float64 { return map[string]float64{"tea": 12, "jam": 3} }
	scope.GaugesFunc(func(o *instrument.Observer) {
		for product, items := range snapshot() {
			o.Set(stock, items, product)
		}
	}, stock)
	show()
	// Output:
	// shop_stock{product="jam"} 3
	// shop_stock{product="tea"} 12
}

func ExampleScope_CountersFunc() {
	scope, show := exampleScope()
	waits, waited := semconv.Metric{Name: "shop.db.waits"}, semconv.Metric{Name: "shop.db.waited", Unit: "s"}
	stats := func() sql.DBStats { return sql.DBStats{WaitCount: 4, WaitDuration: time.Second / 2} } // as db.Stats
	scope.CountersFunc(func(o *instrument.Observer) {
		now := stats()
		o.Set(waits, float64(now.WaitCount))
		o.Set(waited, now.WaitDuration.Seconds())
	}, waits, waited)
	show()
	// Output:
	// shop_db_waited_seconds_total 0.5
	// shop_db_waits_total 4
}

// exampleScope returns a scope on a provider of its own, and a function that prints its scrape.
func exampleScope(opts ...instrument.Option) (_ *instrument.Scope, show func(containing ...string)) {
	provider, err := otelmetrics.New(context.Background(), otelmetrics.WithoutEnvironment())
	if err != nil {
		log.Fatal(err)
	}
	return instrument.NewScope("shop", append(opts, instrument.WithMeterProvider(provider))...),
		func(containing ...string) { printScrape(provider, containing...) }
}

func printScrape(provider *otelmetrics.Provider, containing ...string) {
	const scopeLabels = `otel_scope_name="shop",otel_scope_schema_url="",otel_scope_version=""`
	short := strings.NewReplacer("{"+scopeLabels+"}", "", scopeLabels+",", "", ","+scopeLabels, "")
	w := httptest.NewRecorder()
	provider.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(w.Body.String()) {
		if strings.HasPrefix(line, "shop_") && strings.Contains(line, strings.Join(containing, "")) {
			fmt.Print(short.Replace(line))
		}
	}
}
