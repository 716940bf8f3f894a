// Package instrument records OpenTelemetry metrics at about the cost of an
// atomic add.
//
//	type Order struct {
//		Outcome string `values:"paid,declined"`
//		Region  string `attr:"cloud.region"`
//	}
//
//	var (
//		scope  = instrument.NewScope("example.com/shop")
//		orders = instrument.CounterBy[Order](scope, semconv.Metric{Name: "shop.orders", Unit: "{order}"})
//	)
//
//	orders.With(Order{Outcome: "paid", Region: "eu"}).Inc()
//
// A [Family] has a handle for each value of a struct, whose fields are the metric's
// attributes. A metric without attributes is one handle, as from [Scope.Counter],
// and a [Vec] is for definitions that are data.
//
// Handles are safe for concurrent use
// and never panic: a bad definition gives one that does nothing (see
// [Scope.Err]), and a bad measurement is dropped, counted and logged once.
// With looks a series up without allocating; keep its result to skip even that.
//
// Scopes work on any MeterProvider and are fastest on that of package
// otelmetrics. Those on the global provider move to the one that otelmetrics.Setup
// makes. To a view, counters and gauges are observable instruments and histograms
// are synchronous ones.
//
// Mistakes are logged to slog's default logger at level Error, or go to the handler of
// otel.SetErrorHandler if the program has set one.
//
// # The life of a series
//
// A counter exists at 0 from the start, a gauge from its first value, and a
// histogram from its first measurement; [WithZeroStart] starts all at 0. A series
// ends with Delete, Reset or [Scope.Close]. A gauge then leaves at the next
// collection. A counter or histogram stays for five minutes, and on Weir's provider
// until every push has delivered it. Made again in that time, it goes on from its
// old value. Drop a handle whose series has ended: what it records once the series
// is gone is not exported. To have idle series leave by themselves, use [WithExpiry].
//
// Scopes of one name on one provider add up their counters and histograms.
// Where both have the same series of a gauge, the newer is exported and the
// clash is logged once.
//
// # Limits
//
// A metric has at most 10,000 live series (see [WithSeriesLimit]). Further ones
// share one more series, marked otel.metric.overflow=true. Live and ended series
// together may be twice the limit, and at least 100. At that bound the oldest ended
// one leaves early if every reader has had it, and otherwise new series overflow.
// An attribute's value is cut at 16 KiB.
package instrument
