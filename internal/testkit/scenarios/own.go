package scenarios

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/semconv"
)

// The metrics and attributes of a user's service.
var (
	orders  = semconv.Metric{Name: "shop.orders", Unit: "{order}", Kind: semconv.KindCounter}
	refunds = semconv.Metric{Name: "shop.refunds", Kind: semconv.KindCounter}
	stock   = semconv.Metric{Name: "shop.stock", Unit: "1", Kind: semconv.KindGauge}
	carts   = semconv.Metric{Name: "sum", Kind: semconv.KindUpDownCounter} // a keyword of PromQL's
	payment = semconv.Metric{Name: "shop.payment.duration", Unit: "s", Kind: semconv.KindHistogram, Buckets: []float64{1, 2, 4}}
)

const (
	region attribute.Key = "shop.region"
	code   attribute.Key = "code"
	// awkward would end a string, a selector or a template, and is a regular expression that matches "eu".
	awkward = `e.|"} or {{ $x }}\`
)

// Shop is what a user's service reports. It is steady, and its counters are reset at minute 11.
func Shop() []Series {
	in := func(name string, more ...attribute.KeyValue) []attribute.KeyValue {
		return append(more, region.String(name))
	}
	return reset(11, []Series{
		{Metric: orders, With: in("eu", code.Int(200)), Value: steady(480)},
		{Metric: orders, With: in("eu", code.Int(500)), Value: steady(120)},
		{Metric: orders, With: in("us", code.Int(200)), Value: steady(240)},
		{Metric: orders, With: in(awkward, code.Int(503)), Value: steady(60)},
		{Metric: orders, With: in("idle", code.Int(200)), Value: level(7)},
		{Metric: orders, With: []attribute.KeyValue{attribute.Bool("test", true)}, Value: steady(60)},
		{Metric: stock, With: in("eu"), Value: level(30)},
		{Metric: stock, With: in("us"), Value: level(-10)},
		{Metric: carts, With: in("eu", attribute.String("without", "x"), attribute.String("offset", "y")), Value: level(6)},
		{Metric: payment, With: in("eu"), Each: 0.5, Value: steady(180)},
		{Metric: payment, With: in("eu", semconv.ErrorTypeKey.String("timeout")), Each: 3, Value: steady(60)},
		{Metric: payment, With: in("us", semconv.ErrorTypeKey.String("canceled")), Each: 9, Value: steady(60)},
		{Metric: payment, With: in("idle"), Each: 9, Value: level(3)},
	})
}

// Form is a query, and its results on [Shop] by [health.Alert.Component].
type Form struct {
	Query health.Query
	Want  map[string]float64
}

// Forms returns every form of query, by a name that an alert can have.
func Forms() map[string]Form {
	type results = map[string]float64
	all, failed := health.Rate(orders), health.Rate(orders, code.Int(500), code.String("503"))
	unkinded := func(m semconv.Metric) semconv.Metric { m.Kind = 0; return m }
	p50 := health.Quantile(0.5, payment)
	return map[string]Form{
		"Value":           {health.Value(stock), results{stock.Name: 20}},
		"ValueWhere":      {health.Value(stock, region.String("us")), results{stock.Name: -10}},
		"ValueBy":         {health.Value(stock).By(region), results{"eu": 30, "us": -10}},
		"ValueOfKeywords": {health.Value(unkinded(carts), attribute.String("without", "x")).By("offset"), results{"y": 6}},
		"ValueOfNothing":  {health.Value(stock, region.String("mars")), results{}},

		"Rate":            {all, results{orders.Name: 16}},
		"RateOfAnyValue":  {failed, results{orders.Name: 3}},
		"RateOfTwoKeys":   {health.Rate(orders, region.String("eu"), code.Int(200)), results{orders.Name: 8}},
		"RateOfABool":     {health.Rate(orders, attribute.Bool("test", true)), results{orders.Name: 1}},
		"RateOfAbsent":    {health.Rate(orders, region.String("")), results{orders.Name: 1}},
		"RateOfText":      {health.Rate(orders, region.String(awkward)), results{orders.Name: 1}},
		"RateOfAnyText":   {health.Rate(orders, region.String(awkward), region.String("")), results{orders.Name: 2}},
		"RateBy":          {all.By(region), results{"eu": 10, "us": 4, awkward: 1, "idle": 0, "": 1}},
		"RateByTwo":       {failed.By(region).By(code, region), results{"500/eu": 2, "503/" + awkward: 1}},
		"RateOfHistogram": {health.Rate(payment).By(region), results{"eu": 4, "us": 1, "idle": 0}},
		"RateOfNothing":   {health.Rate(refunds), results{}},

		"RateWithoutKind":     {health.Rate(unkinded(orders)), results{orders.Name: 16}},
		"RateOfAnyHistogram":  {health.Rate(unkinded(payment)), results{payment.Name: 5}},
		"ValueWithoutKind":    {health.Value(unkinded(stock)), results{stock.Name: 20}},
		"RateWithin":          {all.Within(3 * time.Minute), results{orders.Name: 16}},
		"FailuresBy":          {health.Failures(unkinded(payment)).By(region), results{"eu": 1, "us": 0, "idle": 0}},
		"FailuresWhere":       {health.Failures(payment, region.String("us")), results{payment.Name: 0}},
		"Above":               {health.Above(2, payment), results{payment.Name: 2}},
		"AboveTheLastBoundBy": {health.Above(4, payment).By(region), results{"eu": 0, "us": 1, "idle": 0}},

		"Quantile":      {health.Quantile(0.7, unkinded(payment)), results{payment.Name: 3}},
		"QuantileWhere": {health.Quantile(1, payment, region.String("eu")), results{payment.Name: 4}},
		"QuantileBy":    {health.Quantile(0.375, payment).By(region), results{"eu": 0.5, "us": 4}},

		"Ratio":             {health.Ratio(failed, all), results{orders.Name: 3.0 / 16}},
		"RatioBy":           {health.Ratio(failed, all).By(region), results{"eu": 0.2, "us": 0, awkward: 1, "": 0}},
		"RatioOfDivided":    {health.Ratio(failed.By(region), all.By(region)), results{"eu": 0.2, "us": 0, awkward: 1, "": 0}},
		"RatioOfTheTotal":   {health.Ratio(failed.By(region), all), results{"eu": 2.0 / 16, awkward: 1.0 / 16}},
		"RatioOfTheRegion":  {health.Ratio(failed.By(code), all).By(region), results{"500/eu": 0.2, "503/" + awkward: 1}},
		"RatioOfNoPart":     {health.Ratio(health.Rate(refunds), all), results{refunds.Name: 0}},
		"RatioOfNoWhole":    {health.Ratio(all, health.Rate(refunds)), results{}},
		"RatioOfValues":     {health.Ratio(health.Value(carts), health.Value(stock)).By(region), results{"eu": 0.2, "us": 0}},
		"RatioOfKinds":      {health.Ratio(health.Rate(payment), health.Value(stock)), results{payment.Name: 0.25}},
		"RatioOfQuantiles":  {health.Ratio(p50, health.Quantile(1, payment)).By(region), results{"eu": 1.0 / 6}},
		"RatioOfNoQuantile": {health.Ratio(health.Quantile(0.5, payment, region.String("idle")), all), results{payment.Name: 0}},
		"RatioOfRatios":     {health.Ratio(health.Ratio(failed, all), health.Ratio(all, all)), results{orders.Name: 3.0 / 16}},
	}
}

// FormRules has a rule for each form, which fires for each of its results.
func FormRules() (rules []health.Rule) {
	for name, form := range Forms() {
		rules = append(rules, health.Rule{Name: name, When: form.Query.Over(-1000)})
	}
	return rules
}

// Own returns rules of a user's, and scenarios for them.
func Own() ([]health.Rule, []Scenario) {
	failed := health.Rate(orders, code.Int(500))
	rules := []health.Rule{
		{Name: "StockLow", When: health.Value(stock).By(region).Under(5), For: 3 * time.Minute},
		{Name: "OrdersFew", When: health.Rate(orders).Under(4)},
		{Name: "PaymentsStuck", When: health.Quantile(0.9, payment).Over(15)},
		{Name: "StockSells", When: health.Value(stock).By(region).Over(50).And(health.Rate(orders).Over(7))},
		{Name: "OrdersFail", When: health.Ratio(failed, health.Rate(orders)).Over(0.2)},
		{Name: "PaymentsSlow", When: health.Quantile(0.9, payment).Over(2), For: time.Minute},
		{Name: "RefundsMany", When: health.Ratio(health.Rate(refunds), health.Rate(orders)).Over(1)},
	}
	counted := func(status int, count Course) []Series {
		return []Series{{Metric: orders, With: []attribute.KeyValue{code.Int(status)}, Value: count}}
	}
	stocked := func(v Course) []Series {
		return []Series{{Metric: stock, With: []attribute.KeyValue{region.String("eu")}, Value: v}}
	}
	busy := counted(200, steady(600))
	return rules, []Scenario{
		one("own/healthy, with a reset", reset(11, slices.Concat(busy, stocked(level(5))))),
		one("own/a gauge waits its time", stocked(during(4, 15, 4, 9)), Firing{"StockLow", "a", 7, 15}),
		one("own/a gauge dips too briefly", stocked(during(4, 6, 4, 9))),
		one("own/the last value of a process that has gone", between(0, 10, stocked(during(9, end, 0, 9)))),
		one("own/a rate falls", counted(200, rising(600, 0, 10)), Firing{"OrdersFew", "a", 13, end}),
		one("own/a steady rate is not low while a process starts or stops", between(3, 15, counted(200, rising(600, 3, end)))),
		one("own/a quantile past the last bound", []Series{{Metric: payment, Each: 40, Value: rising(60, 3, 10)}},
			Firing{"PaymentsStuck", "a", 3, 15}, Firing{"PaymentsSlow", "a", 4, 15}),
		one("own/both conditions hold", slices.Concat(stocked(during(4, 15, 100, 9)), counted(200, rising(600, 0, 8)), counted(201, rising(300, 8, end))),
			Firing{"StockSells", "a", 4, 11}),
		one("own/failures come and go", slices.Concat(busy, counted(500, rising(375, 6, 14))), Firing{"OrdersFail", "a", 8, 17}),
		one("own/a quantile rises", []Series{{Metric: payment, Each: 0.5, Value: steady(600)}, {Metric: payment, Each: 3, Value: rising(6000, 8, 12)}},
			Firing{"PaymentsSlow", "a", 9, 17}),
		one("own/a part of nothing is infinite", append(counted(200, rising(600, 0, 5)), Series{Metric: refunds, Value: rising(1e5, 12, 16)}),
			Firing{"RefundsMany", "a", 12, 21}, Firing{"OrdersFew", "a", 8, end}),
		{"own/instances are not added up", map[string][]Series{"a": stocked(level(3)), "b": stocked(level(30))}, []Firing{{"StockLow", "a", 3, end}}},
	}
}
