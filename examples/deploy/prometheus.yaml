# Scrapes the services in targets.yaml, takes OTLP pushes, and evaluates Weir's alerts.
#
#   prometheus --config.file=prometheus.yaml --web.listen-address=127.0.0.1:9090 \
#     --web.enable-otlp-receiver --web.enable-admin-api \
#     --enable-feature=created-timestamp-zero-ingestion
#
# The feature stores a 0 at the start of each series. Without it, increase() and
# rate() miss whatever was counted before a series' first scrape or push.
# The admin API is only for a processor that deletes series. Leave it off otherwise.
global:
  # Short, so that a first try shows rates at once. The alerts hold at up to 1m.
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: weir
    # Only protobuf carries start times and exponential histograms.
    scrape_protocols: [PrometheusProto, OpenMetricsText1.0.0, PrometheusText0.0.4]
    scrape_native_histograms: true
    # Otherwise a histogram that has native buckets loses its _bucket, _sum and _count.
    always_scrape_classic_histograms: true
    # A gathered series may bring a timestamp. One that is older than
    # out_of_order_time_window, below, would fail the whole scrape.
    honor_timestamps: false
    file_sd_configs:
      - files: [targets.yaml]

otlp:
  # The names that the alerts and the dashboard use, and the same as a scrape gives.
  translation_strategy: UnderscoreEscapingWithSuffixes
  # The otel_scope_* labels that a scrape has. Without them, two libraries
  # that push one metric name overwrite each other.
  promote_scope_metadata: true

storage:
  tsdb:
    # After an outage a spool or a processor delivers old samples, which are
    # refused without this. Make it as long as the longest outage to recover from.
    out_of_order_time_window: 24h
