package queue_test

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/boltqueue"
)

// What depends on the kind of queue is in the contract suite, package brokertest.

var must, wantError = brokertest.Must, brokertest.WantError

func open(t *testing.T) queue.Queue {
	q, err := boltqueue.Open(filepath.Join(t.TempDir(), "queue.db"))
	must(t, err)
	t.Cleanup(func() { must(t, q.Close()) })
	return q
}

func first(t *testing.T, q queue.Queue) []int64 {
	subscription, err := broker.DriverOf(q).Subscribe(t.Context(), "a", 0)
	must(t, err)
	d, err := subscription.Next(t.Context())
	must(t, err)
	return brokertest.Values(t, d.Message().Data)
}

func TestThePlainSDKStoresPlainOTLPWhateverTheEnvironment(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
	t.Setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta")
	q := open(t)
	exporter, err := queue.NewExporter(t.Context(), q, nil)
	must(t, err)
	brokertest.Equal(t, "temporality", exporter.Temporality(sdkmetric.InstrumentKindCounter), metricdata.DeltaTemporality)
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	must(t, provider.ForceFlush(t.Context()))
	brokertest.Equal(t, "messages for an empty export", q.Stats().Published, 0)
	gauge, err := provider.Meter("test").Int64Gauge("level")
	must(t, err)
	gauge.Record(t.Context(), 7)
	must(t, provider.Shutdown(t.Context()))
	brokertest.Equal(t, "values", first(t, q), []int64{7})
	if err := exporter.Export(t.Context(), &metricdata.ResourceMetrics{}); !errors.Is(err, sdkmetric.ErrExporterShutdown) {
		t.Errorf("after Shutdown got %v", err)
	}
}

func TestAPointThatFitsNoMessageTakesNoOthersWithIt(t *testing.T) {
	q := open(t)
	exporter, err := queue.NewExporter(t.Context(), q, queue.WithOTLPMaxRequestBytes(4096))
	must(t, err)
	rm := brokertest.Gauges("shop", "huge", time.Now(), 5000, 1)
	rm.ScopeMetrics = append(rm.ScopeMetrics, brokertest.Gauges("shop", "small", time.Now(), 0, 2).ScopeMetrics...)
	wantError(t, exporter.Export(t.Context(), rm), "queue: 1 data points were left out", "4096")
	brokertest.Equal(t, "values", first(t, q), []int64{2})
}

func TestAnExportIsSplitByPoints(t *testing.T) {
	t.Setenv("OTEL_METRIC_EXPORT_MAX_BATCH_SIZE", "3")
	for want, opt := range map[int]queue.Option{3: nil, 2: queue.WithOTLPMaxRequestPoints(2)} {
		q := open(t)
		exporter, err := queue.NewExporter(t.Context(), q, opt)
		must(t, err)
		must(t, exporter.Export(t.Context(), brokertest.Gauges("shop", "level", time.Now(), 0, brokertest.Count(6)...)))
		brokertest.Equal(t, "first message", first(t, q), brokertest.Count(want))
		brokertest.Equal(t, "messages", q.Stats().Published, int64(6/want))
	}
}

func TestAnInstanceKeepsItsPartitionAcrossDeployments(t *testing.T) {
	q, err := boltqueue.Open(filepath.Join(t.TempDir(), "queue.db"), boltqueue.WithPartitions(16))
	must(t, err)
	defer func() { must(t, q.Close()) }()
	exporter, err := queue.NewExporter(t.Context(), q)
	must(t, err)
	for partition := range 16 {
		_, err := broker.DriverOf(q).Subscribe(t.Context(), "a", partition)
		must(t, err)
	}
	for _, version := range []string{"1", "2", "3", "4"} {
		rm := brokertest.Gauges("shop", "level", time.Now(), 0, 1)
		rm.Resource = resource.NewSchemaless(attribute.String("service.instance.id", "a"),
			attribute.String("service.version", version), attribute.String("host.name", "pod-"+version))
		must(t, exporter.Export(t.Context(), rm))
	}
	positions, err := queue.Positions(t.Context(), q)
	if must(t, err); !slices.ContainsFunc(positions, func(p queue.Position) bool { return p.Backlog == 4 }) {
		t.Errorf("the positions are %+v", positions)
	}
}

func TestBadInputIsRefusedAndNothingPublished(t *testing.T) {
	q := open(t)
	for want, d := range map[string]queue.Deletion{
		"selects nothing":  {Start: time.Unix(1, 0), Metrics: []string{}, Attributes: map[string]string{}},
		"one or the other": {All: true, Metrics: []string{"up"}},
		"after its end":    {All: true, Start: time.Now().Add(time.Hour)},
		`""`:               {Attributes: map[string]string{"job": ""}},
		`" "`:              {Metrics: []string{" "}},
		"not UTF-8":        {Metrics: []string{"\xff"}},
	} {
		_, err := queue.Delete(t.Context(), q, d)
		wantError(t, err, "queue: ", want)
	}
	wantError(t, queue.Publish(t.Context(), q, "shop", []byte("junk")), "not an OTLP request")
	_, err := queue.NewExporter(t.Context(), q, queue.WithOTLPMaxRequestBytes(1))
	wantError(t, err, "WithOTLPMaxRequestBytes")
	_, err = queue.NewExporter(t.Context(), q, queue.WithOTLPMaxRequestPoints(0))
	wantError(t, err, "WithOTLPMaxRequestPoints")
	_, err = queue.NewExporter(t.Context(), nil)
	wantError(t, err, "nil")
	brokertest.Equal(t, "published", q.Stats().Published, 0)
}
