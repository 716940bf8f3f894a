// Package spool is an exporter whose metrics survive an outage of the backend,
// and a crash of the service during it.
//
//	exporter, err := spool.New(ctx, "/var/lib/shop/metrics", "collector:4317")
//	if err != nil {
//		return err
//	}
//	provider, err := otelmetrics.Setup(ctx, otelmetrics.WithExporter(exporter))
//	if err != nil {
//		return errors.Join(err, exporter.Shutdown(ctx))
//	}
//	defer provider.Shutdown(ctx)
//
// Each export is synced to a log in the folder, and sent from there over OTLP,
// in order and with its original timestamps. What one run could not deliver, the
// next does. The log holds 256 MiB by default; when it is full the oldest
// exports go, and are counted. Each process needs a folder of its own.
//
// Trouble with the folder does not stop the service or its metrics. Damage costs only
// the exports that it hits. While the disk is full or stalled, exports wait in up to
// 32 MiB of memory, and still go out in order. [DiskStats] shows both.
//
// Delivery is at least once, so keep the default of cumulative temporality if you
// can. Prometheus needs out_of_order_time_window to take late or repeated samples.
//
// The spool takes the place of the provider's own push: beside it,
// OTEL_EXPORTER_OTLP_ENDPOINT alone starts none.
//
// # The spool's own metrics
//
// The weir.queue.* and weir.processor.* metrics go to the provider that the spool is
// given to. With the stock SDK they go to the global provider, or to the one that
// [Exporter.SetMeterProvider] names.
package spool
