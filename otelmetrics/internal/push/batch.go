package push

import (
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// batches cuts rm into exports of at most size data points, as the SDK's
// PeriodicReader does for OTEL_METRIC_EXPORT_MAX_BATCH_SIZE. Zero is no limit.
func batches(rm *metricdata.ResourceMetrics, size int) []*metricdata.ResourceMetrics {
	if size == 0 {
		return []*metricdata.ResourceMetrics{rm}
	}
	batch := &metricdata.ResourceMetrics{Resource: rm.Resource}
	all, room := []*metricdata.ResourceMetrics{batch}, size
	for _, sm := range rm.ScopeMetrics {
		hasScope := false
		for _, m := range sm.Metrics {
			for rest := m.Data; rest != nil; {
				if room == 0 {
					batch = &metricdata.ResourceMetrics{Resource: rm.Resource}
					all, room, hasScope = append(all, batch), size, false
				}
				if !hasScope {
					batch.ScopeMetrics, hasScope = append(batch.ScopeMetrics, metricdata.ScopeMetrics{Scope: sm.Scope}), true
				}
				m.Data, rest = takePoints(rest, &room)
				scope := &batch.ScopeMetrics[len(batch.ScopeMetrics)-1]
				scope.Metrics = append(scope.Metrics, m)
			}
		}
	}
	return all
}

// takePoints returns data with as many of its points as there is room for, and data with the others or nil.
func takePoints(data metricdata.Aggregation, room *int) (taken, rest metricdata.Aggregation) {
	switch d := data.(type) {
	case metricdata.Gauge[int64]:
		return take(&d, &d.DataPoints, room)
	case metricdata.Gauge[float64]:
		return take(&d, &d.DataPoints, room)
	case metricdata.Sum[int64]:
		return take(&d, &d.DataPoints, room)
	case metricdata.Sum[float64]:
		return take(&d, &d.DataPoints, room)
	case metricdata.Histogram[int64]:
		return take(&d, &d.DataPoints, room)
	case metricdata.Histogram[float64]:
		return take(&d, &d.DataPoints, room)
	case metricdata.ExponentialHistogram[int64]:
		return take(&d, &d.DataPoints, room)
	case metricdata.ExponentialHistogram[float64]:
		return take(&d, &d.DataPoints, room)
	case metricdata.Summary:
		return take(&d, &d.DataPoints, room)
	}
	return data, nil
}

// take is given a copy of the data, and its field of points.
func take[Data metricdata.Aggregation, Point any](data *Data, points *[]Point, room *int) (taken, rest metricdata.Aggregation) {
	all := *points
	n := min(len(all), *room)
	*room -= n
	if n < len(all) {
		*points = all[n:]
		rest = *data
	}
	*points = all[:n:n]
	return *data, rest
}
