package otlp_test

import (
	"errors"
	"log/slog"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics"
)

func everyKindOf[N int64 | float64](set attribute.Set) (metrics []metricdata.Metrics) {
	start, now := time.Unix(1, 2), time.Unix(3, 4)
	exemplars := []metricdata.Exemplar[N]{{FilteredAttributes: set.ToSlice(), Time: now, Value: 5, SpanID: []byte("12345678"), TraceID: []byte("1234567890123456")}}
	numbers := []metricdata.DataPoint[N]{{Attributes: set, StartTime: start, Time: now, Value: 6, Exemplars: exemplars}, {}}
	for _, data := range []metricdata.Aggregation{
		metricdata.Gauge[N]{DataPoints: numbers},
		metricdata.Sum[N]{DataPoints: numbers, Temporality: metricdata.DeltaTemporality, IsMonotonic: true},
		metricdata.Histogram[N]{Temporality: metricdata.CumulativeTemporality, DataPoints: []metricdata.HistogramDataPoint[N]{{
			Attributes: set, StartTime: start, Time: now, Count: 3, Sum: 9, Min: metricdata.NewExtrema[N](0), Max: metricdata.NewExtrema[N](7),
			Bounds: []float64{1}, BucketCounts: []uint64{1, 2}, Exemplars: exemplars,
		}, {}}},
		metricdata.ExponentialHistogram[N]{Temporality: metricdata.DeltaTemporality, DataPoints: []metricdata.ExponentialHistogramDataPoint[N]{{
			Attributes: set, StartTime: start, Time: now, Count: 4, Sum: 9, Min: metricdata.NewExtrema[N](-1), Max: metricdata.NewExtrema[N](7),
			Scale: -2, ZeroCount: 1, ZeroThreshold: 0.5, Exemplars: exemplars,
			PositiveBucket: metricdata.ExponentialBucket{Offset: 1, Counts: []uint64{2}}, NegativeBucket: metricdata.ExponentialBucket{Offset: -3, Counts: []uint64{1}},
		}, {}}},
		metricdata.Summary{DataPoints: []metricdata.SummaryDataPoint{{
			Attributes: set, StartTime: start, Time: now, Count: 2, Sum: 3, QuantileValues: []metricdata.QuantileValue{{Quantile: 0.5, Value: math.Inf(1)}},
		}}},
		metricdata.Sum[N]{DataPoints: numbers}, // without a temporality
		nil,
	} {
		metrics = append(metrics, metricdata.Metrics{Name: "name\xff", Description: "about\xff", Unit: "s", Data: data})
	}
	return metrics
}

func TestEncodeGivesWhatTheStockExporterSends(t *testing.T) {
	set := attribute.NewSet(
		attribute.String("s", "v"), attribute.String("long", strings.Repeat("x", 20_000)), attribute.String("none", ""), attribute.String("bad\xff", "\xff"), attribute.Bool("b", true), attribute.Int("i", -1), attribute.Float64("f", 0.5),
		attribute.StringSlice("ss", []string{"a", "\xff"}), attribute.BoolSlice("bs", []bool{true}), attribute.IntSlice("is", []int{1, 2}),
		attribute.Float64Slice("fs", nil), attribute.ByteSlice("bytes", []byte{1}), attribute.KeyValue{Key: "empty"},
		attribute.Slice("mixed", attribute.IntValue(1), attribute.StringValue("a")), attribute.Map("map", attribute.Int("k", 1)))
	var lengths []attribute.KeyValue // around the longest whose length takes one byte
	for n := 110; n < 135; n++ {
		lengths = append(lengths, attribute.String(strconv.Itoa(n), strings.Repeat("x", n)))
	}
	rm := &metricdata.ResourceMetrics{Resource: resource.NewWithAttributes("https://schema", set.ToSlice()...), ScopeMetrics: []metricdata.ScopeMetrics{
		{Scope: instrumentation.Scope{Name: "scope", Version: "1", SchemaURL: "https://other", Attributes: set}, Metrics: everyKindOf[int64](set)},
		{Metrics: everyKindOf[float64](set)},
		{Metrics: everyKindOf[int64](attribute.NewSet(lengths...))},
	}}
	receiver := otlptest.Start(t, otlptest.GRPC, nil)
	stock, err := otlpmetricgrpc.New(t.Context(), otlpmetricgrpc.WithEndpointURL("http://"+receiver.Addr))
	must(t, err)
	theirErr := stock.Export(t.Context(), rm)
	must(t, stock.Shutdown(t.Context()))

	encoded, ourErr := otlp.Encode(rm)
	ours := new(collectorpb.ExportMetricsServiceRequest)
	must(t, proto.Unmarshal(encoded, ours))
	if diff := cmp.Diff(receiver.Requests()[0].ExportMetricsServiceRequest, ours, protocmp.Transform()); diff != "" || ourErr == nil || theirErr == nil {
		t.Errorf("the errors are %v and %v, and the requests differ by (-stock +ours):\n%.2000s", theirErr, ourErr, diff)
	}
	if len(encoded) != proto.Size(ours) {
		t.Errorf("the request has %d bytes, and needs %d", len(encoded), proto.Size(ours))
	}
}

var stockAgent = "OTel Go OTLP over gRPC metrics exporter/" + otlpmetricgrpc.Version()

func TestEveryRequestOfAGRPCPushComesFromTheStockExporter(t *testing.T) {
	receiver := otlptest.Start(t, otlptest.GRPC, nil)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+receiver.Addr)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b")
	t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
	receiver.SetAnswer(otlptest.LimitPoints(10, codes.InvalidArgument))
	p, err := otelmetrics.New(t.Context())
	must(t, err)
	must(t, p.Shutdown(t.Context()))
	for _, r := range receiver.Requests() {
		if !strings.HasPrefix(r.Header.Get("User-Agent"), stockAgent) || !slices.Equal(r.Header["X-Key"], []string{"a b"}) || !r.Gzip {
			t.Fatalf("a request has gzip %v and the headers %v", r.Gzip, r.Header)
		}
	}
	if len(receiver.Requests()) < 2 {
		t.Errorf("the push came in %d requests", len(receiver.Requests()))
	}
}

func TestNoSettingThatWorksIsLoggedAsInvalid(t *testing.T) {
	receiver := otlptest.Start(t, otlptest.GRPC, nil)
	for _, c := range [][2]string{
		{"ENDPOINT", receiver.Addr}, {"METRICS_ENDPOINT", receiver.Addr}, {"ENDPOINT", `"http://` + receiver.Addr + `"`},
		{"TIMEOUT", "10s"}, {"METRICS_TIMEOUT", "'10000'"}, {"TIMEOUT", "99999999999999999"},
		{"HEADERS", "a=b,"}, {"HEADERS", `"a=b","c=d"`}, {"HEADERS", `'a'=b`},
		{"COMPRESSION", `"gzip"`}, {"METRICS_TEMPORALITY_PREFERENCE", `"delta"`},
	} {
		t.Run(c[0], func(t *testing.T) {
			var logged strings.Builder
			const warnings = -1 // as logr counts them
			otel.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.Level(warnings)})))
			defer otel.SetLogger(logr.Discard())
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+receiver.Addr)
			t.Setenv("OTEL_EXPORTER_OTLP_"+c[0], c[1])
			before := os.Environ()
			p, err := otelmetrics.New(t.Context())
			must(t, err)
			if must(t, p.Shutdown(t.Context())); logged.Len() > 0 || !slices.Equal(os.Environ(), before) {
				t.Errorf("%s changed the environment, or gave: %s", c[1], &logged)
			}
		})
	}
}

func TestTheStockExportersOwnMetricsCountNoFalseSuccess(t *testing.T) {
	t.Setenv("OTEL_GO_X_OBSERVABILITY", "true")
	reader := sdkmetric.NewManualReader()
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	rm := &metricdata.ResourceMetrics{ScopeMetrics: []metricdata.ScopeMetrics{{Metrics: []metricdata.Metrics{{
		Name: "level", Data: metricdata.Gauge[int64]{DataPoints: make([]metricdata.DataPoint[int64], 10)},
	}}}}}
	config, err := variables{"ENDPOINT": otlptest.Start(t, otlptest.GRPC, nil).Addr}.load("")
	must(t, err)
	exporter := otlp.NewExporter(config)
	defer exporter.Close()
	for partial, failure := range map[otlp.Partial]error{{}: errors.New("401"), {RejectedPoints: 3}: nil} {
		if err := exporter.Export(rm, func([]byte) (otlp.Partial, error) { return partial, failure }); !errors.Is(err, failure) {
			t.Errorf("got %v, want %v", err, failure)
		}
	}
	var collected metricdata.ResourceMetrics
	must(t, reader.Collect(t.Context(), &collected))
	byFailure := map[bool]int64{}
	exported, _ := testkit.Find(collected, "otel.sdk.exporter.metric_data_point.exported").(metricdata.Sum[int64])
	for _, p := range exported.DataPoints {
		byFailure[p.Attributes.HasValue("error.type")] += p.Value
	}
	if byFailure[false] != 7 || byFailure[true] != 13 {
		t.Errorf("%d points count as exported, and %d as failed", byFailure[false], byFailure[true])
	}
}
