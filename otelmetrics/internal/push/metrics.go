package push

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

// exportMetrics is what the provider says of one push.
type exportMetrics struct {
	requests, rejectedPoints, droppedPoints *instrument.Counter
	failures                                *instrument.CounterVec
	duration                                *instrument.HistogramVec
	lastSuccess, backlogSize                *instrument.Gauge
}

func newExportMetrics(newScope func(...instrument.Option) *instrument.Scope, exporter string) *exportMetrics {
	scope := newScope(instrument.WithAttributes(semconv.WeirExporterNameKey.String(exporter)))
	m := &exportMetrics{
		droppedPoints:  scope.Counter(semconv.WeirExportDroppedPoints),
		backlogSize:    scope.Gauge(semconv.WeirExportBacklogSize),
		requests:       scope.Counter(semconv.WeirExportRequests),
		rejectedPoints: scope.Counter(semconv.WeirExportRejectedPoints),
		failures:       scope.CounterVec(semconv.WeirExportFailures),
		duration:       scope.HistogramVec(semconv.WeirExportDuration),
		lastSuccess:    scope.Gauge(semconv.WeirExportLastSuccessTimestamp),
	}
	m.backlogSize.Set(0)
	return m
}

func (m *exportMetrics) ended(start time.Time, err error) {
	now, errorType := time.Now(), exportErrorType(err)
	if err == nil {
		m.lastSuccess.Set(float64(now.UnixMilli()) / 1e3)
	} else {
		m.failures.With(errorType).Add(1)
	}
	m.duration.With(errorType).Record(now.Sub(start).Seconds())
	m.requests.Add(1)
}

func exportErrorType(err error) string {
	failure, isOTLP := errors.AsType[*otlp.Error](err)
	_, refused := errors.AsType[*otlp.RefusalError](err)
	switch {
	case err == nil:
		return ""
	case isOTLP:
		return string(failure.Class)
	case refused:
		return string(otlp.Rejected)
	case errors.Is(err, context.DeadlineExceeded):
		return string(otlp.Timeout)
	}
	return string(otlp.Other)
}
