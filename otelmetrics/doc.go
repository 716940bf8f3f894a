// Package otelmetrics sets up OpenTelemetry metrics for a service, pushed over
// OTLP and scraped by Prometheus at once.
//
//	provider, err := otelmetrics.Setup(ctx, otelmetrics.WithServiceName("shop"))
//	if err != nil {
//		return err
//	}
//	defer provider.Shutdown(ctx)
//	http.Handle("/metrics", provider.Handler())
//
// [Provider.Handler] and [Provider.Collect] always work. A push starts if an
// endpoint is given, by [WithOTLP] or OTEL_EXPORTER_OTLP_ENDPOINT, and a listener
// if one is asked for, by [WithPrometheusAddr] or OTEL_METRICS_EXPORTER. The
// standard OTEL_* variables apply and options win over them; docs/configuration.md
// lists both. A setting that cannot be understood is an error from [New].
//
// Record through package instrument, or through the plain OpenTelemetry API:
// the provider is a MeterProvider built on the stock SDK.
//
// # When things go wrong
//
// A callback that fails, panics or hangs costs only its own series. Text that is
// not UTF-8 is repaired, and a push that is too large is split. Failures are logged to
// slog's default logger at level Error, or go to the handler of otel.SetErrorHandler if
// the program has set one. Each kind is reported at most once in ten minutes, and all are
// counted in metrics under "weir.", which the scrape has too. A push keeps the deltas that it could
// not deliver, in memory. To get through a long outage or a restart without a gap,
// use package spool.
package otelmetrics
