# Has the Prometheus Operator scrape the pods of deployment.yaml.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: shop
  # Add the labels that your Prometheus resource's podMonitorSelector asks for.
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: shop
  jobLabel: app.kubernetes.io/name # job="shop", as a push would have it
  # Only protobuf carries start times and exponential histograms: see prometheus.yaml.
  scrapeProtocols: [PrometheusProto, OpenMetricsText1.0.0, PrometheusText0.0.4]
  # Keeps the native buckets of exponential histograms. It needs Prometheus 3.8; an older
  # one needs --enable-feature=native-histograms, and an older operator this line removed.
  scrapeNativeHistograms: true
  # Keeps their _bucket, _sum and _count too, which Prometheus would otherwise drop.
  scrapeClassicHistograms: true
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      interval: 15s
      # The operator gives each target the labels endpoint, pod, container and namespace. Without this,
      # an attribute of such a name becomes exported_endpoint, and a rule on it never fires.
      honorLabels: true
      honorTimestamps: false # see prometheus.yaml
