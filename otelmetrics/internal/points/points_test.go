package points_test

import (
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/internal/points"
)

func TestACleanerOverlooksNothingInAMetricThatWasSoundBefore(t *testing.T) {
	var cleaner points.Cleaner
	for _, round := range []struct{ value, exemplar, wantValue, wantExemplar string }{
		{"a", "b", "a", "b"},
		{"a", "\xff", "a", "\uFFFD"},
		{"too long", "b", "too", "b"},
		{"too long", "b", "too", "b"},
	} {
		scopes := []metricdata.ScopeMetrics{{Metrics: []metricdata.Metrics{{Data: metricdata.Sum[int64]{DataPoints: []metricdata.DataPoint[int64]{{
			Attributes: attribute.NewSet(attribute.String("k", round.value)),
			Exemplars:  []metricdata.Exemplar[int64]{{FilteredAttributes: []attribute.KeyValue{attribute.String("k", round.exemplar)}}},
		}}}}}}}
		cleaner.Clean(scopes, 3, func(string, string) {})
		point := scopes[0].Metrics[0].Data.(metricdata.Sum[int64]).DataPoints[0]
		got := []string{point.Attributes.ToSlice()[0].Value.AsString(), point.Exemplars[0].FilteredAttributes[0].Value.AsString()}
		if !slices.Equal(got, []string{round.wantValue, round.wantExemplar}) {
			t.Errorf("%+q gives %q", round, got)
		}
	}
}
