// Package health says what is wrong with a service, and what to change.
//
//	monitor, err := health.New(provider) // an *otelmetrics.Provider
//	if err != nil {
//		return err
//	}
//	defer monitor.Close()
//	mux.Handle("/status", monitor.Handler())
//
// A [Monitor] collects the provider's metrics every 15 s. [Monitor.Alerts] are
// the alerts that fire, [Monitor.Advice] names the options worth changing, and
// [Monitor.Handler] shows both on a live page. None of it needs a backend, so it
// still works when the backend is what is down.
//
// [Rules] writes the same alerts for Prometheus, as the command "weir rules"
// does, and [Dashboard] the same charts for Grafana. All three take an [Objective],
// such as that 99.9% of requests succeed, a [Rule] on any metric, and [Thresholds].
//
// Components are found by the names in package semconv, so code that reports
// through a subsystem's NewMetrics gets the same alerts.
package health

//go:generate go run ./internal/cmd/deploy ../../examples/deploy
