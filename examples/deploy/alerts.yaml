groups:
  - name: weir
    rules:
      - alert: WeirHTTPErrorRateHigh
        expr: |-
          (
            sum by (job, instance, cluster, namespace) (
              increase(http_server_request_duration_seconds_count{http_response_status_code=~"5.."}[5m])
              or histogram_count(increase(http_server_request_duration_seconds{http_response_status_code=~"5.."}[5m]))
              or increase(http_server_request_duration_seconds_count{error_type!~"|canceled|4.."}[5m])
              or histogram_count(increase(http_server_request_duration_seconds{error_type!~"|canceled|4.."}[5m]))
            )
            / sum by (job, instance, cluster, namespace) (
              increase(http_server_request_duration_seconds_count[5m])
              or histogram_count(increase(http_server_request_duration_seconds[5m]))
            )
          ) > 0.05
          and sum by (job, instance, cluster, namespace) (
            increase(http_server_request_duration_seconds_count[5m])
            or histogram_count(increase(http_server_request_duration_seconds[5m]))
          ) >= 20
        labels:
          severity: critical
        annotations:
          action: Find the routes that fail, and read the service's log for them. If all fail, look at what they all depend on, and at the latest deploy.
          description: The server failed {{ $value | humanizePercentage }} of its requests with a 5xx status, a panic or a timeout in the last 5m. The threshold is 5%. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirhttperrorratehigh
          summary: Many HTTP requests fail.
      - alert: WeirGRPCErrorRateHigh
        expr: |-
          (
            sum by (job, instance, cluster, namespace) (
              increase(rpc_server_call_duration_seconds_count{rpc_status_code=~"UNKNOWN|DEADLINE_EXCEEDED|UNIMPLEMENTED|INTERNAL|UNAVAILABLE|DATA_LOSS"}[5m])
              or histogram_count(increase(rpc_server_call_duration_seconds{rpc_status_code=~"UNKNOWN|DEADLINE_EXCEEDED|UNIMPLEMENTED|INTERNAL|UNAVAILABLE|DATA_LOSS"}[5m]))
              or increase(rpc_server_call_duration_seconds_count{rpc_response_status_code=~"UNKNOWN|DEADLINE_EXCEEDED|UNIMPLEMENTED|INTERNAL|UNAVAILABLE|DATA_LOSS"}[5m])
              or histogram_count(increase(rpc_server_call_duration_seconds{rpc_response_status_code=~"UNKNOWN|DEADLINE_EXCEEDED|UNIMPLEMENTED|INTERNAL|UNAVAILABLE|DATA_LOSS"}[5m]))
            )
            / sum by (job, instance, cluster, namespace) (
              increase(rpc_server_call_duration_seconds_count[5m])
              or histogram_count(increase(rpc_server_call_duration_seconds[5m]))
            )
          ) > 0.05
          and sum by (job, instance, cluster, namespace) (
            increase(rpc_server_call_duration_seconds_count[5m])
            or histogram_count(increase(rpc_server_call_duration_seconds[5m]))
          ) >= 20
        labels:
          severity: critical
        annotations:
          action: Find the methods that fail, and read the service's log for them. If all fail, look at what they all depend on, and at the latest deploy.
          description: The server failed {{ $value | humanizePercentage }} of its calls in the last 5m. The threshold is 5%. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirgrpcerrorratehigh
          summary: Many gRPC calls fail.
      - alert: WeirDBPoolExhausted
        expr: |-
          (
            sum without (db_client_connection_state, otel_scope_name, otel_scope_version, otel_scope_schema_url) (db_client_connection_count{db_client_connection_state="used"} and present_over_time(db_client_connection_count{db_client_connection_state="used"}[2m]))
            / (sum without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (db_client_connection_limit and present_over_time(db_client_connection_limit[2m])) > 0)
          ) >= 1
          and sum without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(db_client_connection_waits_total[10m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          action: 'If the database is idle, the connections have leaked: look for Rows, a Tx or a Conn that is not closed. If it is busy, find the slow queries before you raise SetMaxOpenConns.'
          description: All connections of pool "{{ $labels.db_client_connection_pool_name }}" have been in use for at least 5m, and callers have had to wait. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirdbpoolexhausted
          summary: A connection pool is exhausted.
      - alert: WeirCPUThrottled
        expr: |-
          clamp_max(
            sum by (job, instance, cluster, namespace) (increase(process_cgroup_cpu_throttled_periods_total[5m]))
            / sum by (job, instance, cluster, namespace) (increase(process_cgroup_cpu_periods_total[5m])),
            1
          ) > 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          action: Raise the CPU limit or add instances. If GOMAXPROCS is set higher than the limit, unset it. If the load has not risen, take a CPU profile.
          description: It is throttled in {{ $value | humanizePercentage }} of its periods, and has been in over 25% for at least 15m. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weircputhrottled
          summary: The container is held back by its CPU limit.
      - alert: WeirMemoryNearLimit
        expr: |-
          (
            sum by (job, instance, cluster, namespace) (process_cgroup_memory_working_set_bytes and present_over_time(process_cgroup_memory_working_set_bytes[2m]))
            / sum by (job, instance, cluster, namespace) (process_cgroup_memory_limit_bytes and present_over_time(process_cgroup_memory_limit_bytes[2m]))
          ) > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          action: If it only ever rises, take a heap profile. Otherwise set GOMEMLIMIT to about 80% of the limit, or raise the limit.
          description: Its working set is {{ $value | humanizePercentage }} of its limit, and has been over 90% for at least 5m. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirmemorynearlimit
          summary: The container is close to being killed for its memory.
      - alert: WeirFileDescriptorsLow
        expr: |-
          (
            sum by (job, instance, cluster, namespace) (process_unix_file_descriptor_count and present_over_time(process_unix_file_descriptor_count[2m]))
            / sum by (job, instance, cluster, namespace) (process_unix_file_descriptor_limit and present_over_time(process_unix_file_descriptor_limit[2m]))
          ) > 0.9
        labels:
          severity: warning
        annotations:
          action: List them with ls -l /proc/PID/fd. If they only ever rise, look for files, connections or response bodies that are not closed. If they follow the load, raise the limit (ulimit -n).
          description: It has {{ $value | humanizePercentage }} of its limit open. The threshold is 90%. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirfiledescriptorslow
          summary: The process is running out of file descriptors.
      - alert: WeirPermitLeak
        expr: |-
          sum without (inflight_read_state, otel_scope_name, otel_scope_version, otel_scope_schema_url) (inflight_read_usage_bytes{inflight_read_state="used"} and present_over_time(inflight_read_usage_bytes{inflight_read_state="used"}[2m])) > 0
          and (
            sum without (inflight_read_state, otel_scope_name, otel_scope_version, otel_scope_schema_url) (inflight_read_usage_bytes{inflight_read_state="free"} and present_over_time(inflight_read_usage_bytes{inflight_read_state="free"}[2m])) <= 0
            or max without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (inflight_read_queue_size and present_over_time(inflight_read_queue_size[2m])) > 0
          )
          and sum without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(inflight_read_release_count_total[5m])) <= 0
          and sum without (inflight_read_state, otel_scope_name, otel_scope_version, otel_scope_schema_url) (inflight_read_usage_bytes{inflight_read_state="used"} offset 5m) > 0
          and max without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (inflight_read_limit_bytes and present_over_time(inflight_read_limit_bytes[2m])) > 0
        labels:
          severity: critical
        annotations:
          action: 'Take a goroutine dump. If the holders of the permits are in it, see what they wait for. If they are not, some path returns without Release: use defer permit.Release(). A restart frees the bytes.'
          description: Limiter "{{ $labels.limiter_name }}" holds {{ $value | humanize1024 }}B and has released nothing for at least 5m, so reads cannot go on. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirpermitleak
          summary: A limiter is blocked and nothing is released.
      - alert: WeirPermitHeldTooLong
        expr: max without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (inflight_read_permit_max_age_seconds and present_over_time(inflight_read_permit_max_age_seconds[2m])) > 300
        labels:
          severity: warning
        annotations:
          action: Look for a read that hangs, or a path that returns without Release. If reads really take this long, raise the threshold.
          description: The oldest permit of limiter "{{ $labels.limiter_name }}" is {{ $value | humanizeDuration }} old. The threshold is 5m. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirpermitheldtoolong
          summary: A permit has been held for too long.
      - alert: WeirUploadFailureRateHigh
        expr: |-
          clamp_max(
            sum without (error_type, otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(upload_failures_total[5m]))
            / sum without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(upload_requests_total[5m])),
            1
          ) > 0.05
        labels:
          severity: critical
        annotations:
          action: 'Look at the sink: is it up, and does it accept the credentials and the destination? The service''s log has its errors.'
          description: Uploader "{{ $labels.uploader_name }}" gave up {{ $value | humanizePercentage }} of its batches in the last 5m. The threshold is 5%. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weiruploadfailureratehigh
          summary: Many uploads fail.
      - alert: WeirUploadGivenUp
        expr: sum without (error_type, otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(upload_failures_total[5m])) > 0
        labels:
          severity: warning
        annotations:
          action: 'Check that the callers submit those items again: Receipt.Wait gave them the sink''s error.'
          description: Uploader "{{ $labels.uploader_name }}" gave up {{ $value | printf "%.0f" }} of its batches in the last 5m. Their items were not stored. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weiruploadgivenup
          summary: A batch was given up.
      - alert: WeirUploadLatencyHigh
        expr: |-
          (
            (histogram_fraction(1e300, +Inf, sum without (error_type, otel_scope_name, otel_scope_version, otel_scope_schema_url, le) (rate(upload_duration_seconds[5m]))) > 1 - 0.99) + Inf
            or histogram_quantile(0.99, sum without (error_type, otel_scope_name, otel_scope_version, otel_scope_schema_url, le) (rate(upload_duration_seconds[5m])))
            or (
              max without (error_type, otel_scope_name, otel_scope_version, otel_scope_schema_url, le) (sum without (error_type, otel_scope_name, otel_scope_version, otel_scope_schema_url) (rate(upload_duration_seconds_bucket{le!="+Inf"}[5m])))
              < 0.99 * sum without (error_type, otel_scope_name, otel_scope_version, otel_scope_schema_url, le) (rate(upload_duration_seconds_bucket{le="+Inf"}[5m]))
            ) + Inf
            or histogram_quantile(0.99, sum without (error_type, otel_scope_name, otel_scope_version, otel_scope_schema_url) (rate(upload_duration_seconds_bucket[5m])))
          ) > 30
        labels:
          severity: warning
        annotations:
          action: If attempts are being retried, look at the sink's errors. If not, the sink is slow or the batches are large. More workers (uploader.WithWorkers) keep it from blocking the callers.
          description: 'The p99 of uploader "{{ $labels.uploader_name }}" was {{ if gt $value 1e308 }}past the last bound{{ else }}about {{ $value | humanizeDuration }}{{ end }} in the last 5m. The threshold is 30s.{{ if gt $value 1e308 }} The histogram''s bounds are too small to tell how much: add larger ones to its Buckets.{{ end }} Job {{ $labels.job }}, instance {{ $labels.instance }}.'
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weiruploadlatencyhigh
          summary: Uploads are slow.
      - alert: WeirUploadBackpressure
        expr: |-
          clamp_max(
            max without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (upload_inflight_usage_bytes and present_over_time(upload_inflight_usage_bytes[2m]))
            / (max without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (upload_inflight_limit_bytes and present_over_time(upload_inflight_limit_bytes[2m])) > 0),
            1
          ) > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          action: 'If items are ready, the workers cannot keep up: look at the sink, and then add workers. If none are, raise uploader.WithMaxInFlightBytes.'
          description: Uploader "{{ $labels.uploader_name }}" uses {{ $value | humanizePercentage }} of its in-flight limit, and has been over 80% for at least 5m. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weiruploadbackpressure
          summary: An uploader is close to blocking its callers.
      - alert: WeirUploadBacklog
        expr: sum without (upload_queue_state, otel_scope_name, otel_scope_version, otel_scope_schema_url) (upload_queue_size{upload_queue_state="ready"} and present_over_time(upload_queue_size{upload_queue_state="ready"}[2m])) > 1000
        for: 5m
        labels:
          severity: warning
        annotations:
          action: If uploads are slow or being retried, repair the sink first. Otherwise raise uploader.WithWorkers, or make the batches larger.
          description: Uploader "{{ $labels.uploader_name }}" has {{ $value | printf "%.0f" }} items ready, and has had over 1000 for at least 5m. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weiruploadbacklog
          summary: Items wait for an upload worker.
      - alert: WeirUploadRefusing
        expr: |-
          (
            sum without (error_type, otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(upload_rejections_total{error_type=~"full|too_large|timeout|_OTHER"}[5m])) > 0
            or sum without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (min_over_time(upload_waiters[5m])) > 0
            and sum without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (upload_waiters offset 5m) > 0
            and max without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (upload_waiters and present_over_time(upload_waiters[2m])) > 0
          )
        labels:
          severity: warning
        annotations:
          action: If it is full, look at the sink, and then raise uploader.WithWorkers or uploader.WithMaxInFlightBytes. If items are too large, split them or raise that limit. Check that the callers submit refused items again.
          description: Uploader "{{ $labels.uploader_name }}" refused or blocked at least {{ $value | printf "%.0f" }} of its submissions in the last 5m. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weiruploadrefusing
          summary: An uploader does not take what it is given.
      - alert: WeirTieringBehind
        expr: max without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (tiering_staleness_ratio and present_over_time(tiering_staleness_ratio[2m])) > 3
        labels:
          severity: warning
        annotations:
          action: 'If the table waits for a worker, add workers. If its rounds fail, read the workers'' log. If neither, its round is stuck or slow: take a goroutine dump of its worker.'
          description: In tiering manager "{{ $labels.tiering_name }}", a table's lag is {{ $value | printf "%.1f" }} times its freshness target. The threshold is 3 times. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirtieringbehind
          summary: The lake is behind.
      - alert: WeirTieringFailing
        expr: sum without (error_type, otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(tiering_failures_total[5m])) >= 1
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          action: Find the tables with failures, and read the workers' log. An expired lease means that a worker died or cannot reach the manager.
          description: Rounds of tiering manager "{{ $labels.tiering_name }}" keep failing, lately {{ $value | printf "%.0f" }} in 5m. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirtieringfailing
          summary: Tiering rounds keep failing.
      - alert: WeirStateStoreDown
        expr: max without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (statestore_up and present_over_time(statestore_up[2m])) <= 0
        for: 2m
        labels:
          severity: critical
        annotations:
          action: Check that the store is open or running, and that this process can reach it. If every instance has this alert, look at the store. If only one has, look at that node and its network.
          description: State store "{{ $labels.statestore_name }}" has given no good sample for at least 2m. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirstatestoredown
          summary: A state store does not answer.
      - alert: WeirExportFailing
        expr: |-
          clamp_max(
            sum without (error_type, otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(weir_export_failures_total[5m]))
            / sum without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(weir_export_requests_total[5m])),
            1
          ) > 0.5
          and sum without (error_type, otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(weir_export_failures_total[5m])) >= 2
        labels:
          severity: warning
        annotations:
          action: Read the error in the service's log. Check that the collector is up, and that the endpoint, the protocol and the headers are right.
          description: Exporter "{{ $labels.weir_exporter_name }}" failed {{ $value | humanizePercentage }} of its exports in the last 5m. The threshold is 50%. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirexportfailing
          summary: Metrics are not being exported.
      - alert: WeirExportLosingPoints
        expr: |-
          (
            sum without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(weir_export_rejected_points_total[5m])) > 0
            or sum without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(weir_export_dropped_points_total[5m])) > 0
          )
        labels:
          severity: warning
        annotations:
          action: 'If the backend refused them, the service''s log names the metric: correct its name or attributes. If they were dropped, the backend has been down for longer than memory lasts: repair it, and consider a spool.'
          description: Exporter "{{ $labels.weir_exporter_name }}" lost at least {{ $value | printf "%.0f" }} of its data points in the last 5m. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirexportlosingpoints
          summary: Some data points do not arrive.
      - alert: WeirSeriesOverLimit
        expr: sum without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(weir_series_overflows_total[5m])) > 0
        labels:
          severity: warning
        annotations:
          action: Find its attribute with the most values. If that is an ID, a URL or the like, remove it. If all the series are wanted, raise WithSeriesLimit.
          description: Metric "{{ $labels.weir_metric_name }}" was over its series limit in the last 5m. Further series are folded into one. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirseriesoverlimit
          summary: A metric has too many series.
      - alert: WeirProcessorDelayed
        expr: max without (weir_queue_partition, otel_scope_name, otel_scope_version, otel_scope_schema_url) (weir_processor_delay_oldest_seconds and present_over_time(weir_processor_delay_oldest_seconds[2m])) > 300
        labels:
          severity: warning
        annotations:
          action: Get the writer's error from weir status, or for a spool from the service's log, and repair the backend. The processor then catches up by itself.
          description: The oldest message of processor "{{ $labels.weir_queue_topic }}/{{ $labels.weir_processor_writer }}" has waited {{ $value | humanizeDuration }}. The threshold is 5m. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirprocessordelayed
          summary: Queued metrics are not reaching storage.
      - alert: WeirDeadLetters
        expr: sum without (error_type, weir_queue_partition, otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(weir_processor_dead_letters_total[5m])) > 0
        labels:
          severity: warning
        annotations:
          action: List their reasons with weir dead-letters, remove the cause, and run weir dead-letters replay -all.
          description: Processor "{{ $labels.weir_queue_topic }}/{{ $labels.weir_processor_writer }}" moved {{ $value | printf "%.0f" }} of its messages to the dead-letter topic in the last 5m. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirdeadletters
          summary: Messages could not be written.
      - alert: WeirQueueDropping
        expr: sum without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (increase(weir_queue_dropped_total[5m])) > 0
        labels:
          severity: critical
        annotations:
          action: Find the writer with a backlog in weir status, and get it writing again. If that writer was removed, run weir forget.
          description: Topic "{{ $labels.weir_queue_topic }}" is full, and dropped {{ $value | printf "%.0f" }} of its undelivered messages in the last 5m. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirqueuedropping
          summary: A full queue is dropping metrics.
      - alert: WeirQueueNotOnDisk
        expr: max without (otel_scope_name, otel_scope_version, otel_scope_schema_url) (weir_queue_disk_failing and present_over_time(weir_queue_disk_failing[2m])) > 0
        labels:
          severity: warning
        annotations:
          action: 'Free or repair the disk under the spool''s folder: the service''s log has the cause. Do not restart while messages wait in memory.'
          description: The disk of topic "{{ $labels.weir_queue_topic }}" takes no messages. They wait in memory, where a restart would lose them. Job {{ $labels.job }}, instance {{ $labels.instance }}.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirqueuenotondisk
          summary: A spool's exports are not on disk.
      - alert: WeirStoppedReporting
        expr: |-
          (
            group by (cluster, namespace, job) (last_over_time({__name__=~"weir_callback_failures_total"}[1h]))
            or on (job) group by (cluster, namespace, job) (last_over_time({__name__=~"inflight_read_acquire_count_total|upload_requests_total|tiering_failures_total|statestore_up"}[1h]))
          )
          unless group by (cluster, namespace, job) (last_over_time({__name__=~"weir_callback_failures_total|inflight_read_acquire_count_total|upload_requests_total|tiering_failures_total|statestore_up"}[5m]))
        labels:
          severity: critical
        annotations:
          action: Check that the service runs. If it is scraped, look at its up metric. If it pushes, look at the collector and the service's log.
          description: No instance of job "{{ $labels.job }}" has reported for 5m, so none of its other alerts can fire.
          runbook_url: https://github.com/weir/weir/blob/main/docs/alerts.md#weirstoppedreporting
          summary: A job has stopped reporting.
