package uploader_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
	"github.com/weir/weir/uploader"
)

var queueState = semconv.UploadQueueStateKey.String

func newMetrics(t *testing.T) (*uploader.Metrics, *metrictest.Provider) {
	t.Helper()
	p := metrictest.New(t)
	m, err := uploader.NewMetrics("own", uploader.WithMeterProvider(p))
	if err != nil {
		t.Fatal(err)
	}
	return m, p
}

func TestGaugesFollowItemsThroughTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		region := attribute.String("region", "eu")
		r := newRig(t, takes(time.Second), uploader.WithMaxBatchItems(2), uploader.WithAttributes(region))
		for range 15 {
			r.submit("abc")
		}
		wantEqual(t, "uploads at once", len(r.store.seen()), 5)
		r.metrics.AssertGauge("upload.queue.size", 1, queueState("filling"))
		r.metrics.AssertGauge("upload.queue.size", 4, queueState("ready"))
		r.metrics.AssertGauge("upload.inflight.usage", 45, region, semconv.UploaderNameKey.String("test"))
		r.metrics.AssertGauge("upload.inflight.limit", 100<<20)
		wantIs(t, r.Flush(t.Context()), nil)
		r.metrics.AssertGauge("upload.queue.size", 0, queueState("ready"))
		r.metrics.AssertGauge("upload.inflight.usage", 0)
		r.metrics.AssertHistogram("upload.duration", 8, 8) // the wait for a worker is left out
	})
}

func TestRecordingAsItGoesAndAfterwardsAgree(t *testing.T) {
	for name, record := range map[string]func(*uploader.Metrics){
		"afterwards": func(m *uploader.Metrics) {
			m.RecordSuccess(4, 100, 2*time.Second, 2, 3)
			m.RecordFailure(1, 7, 2, errSink)
		},
		"as it goes": func(m *uploader.Metrics) {
			hedged := m.Start(4, 100)
			first, second, third := hedged.StartAttempt(), hedged.StartAttempt(), hedged.StartAttempt()
			time.Sleep(2 * time.Second)
			first.End(errSink)
			first.End(nil)
			second.End(nil)
			third.End(nil)
			hedged.End(nil)
			hedged.End(errSink)
			failed := m.Start(1, 7)
			failed.StartAttempt().End(errSink)
			failed.StartAttempt().End(errSink)
			failed.End(errSink)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m, p := newMetrics(t)
				record(m)
				p.AssertCounter("upload.requests", 2)
				p.AssertCounter("upload.retries", 3)
				p.AssertCounter("upload.failures", 1)
				p.AssertHistogram("upload.attempts_needed", 1, 2)
				p.AssertHistogram("upload.attempts_made", 2, 5)
				p.AssertHistogram("upload.batch.size", 2, 5)
				p.AssertHistogram("upload.size", 2, 107)
				p.AssertHistogram("upload.size", 1, 7, errorType("_OTHER"))
				seconds := 0.0
				for _, s := range p.Series("upload.duration") {
					seconds += s.Value
				}
				wantEqual(t, "seconds", seconds, 2)
			})
		})
	}
}

func TestOwnMetricsAreThoseOfTheUploader(t *testing.T) {
	m, p := newMetrics(t)
	p.AssertCounter("upload.failures", 0, errorType("timeout"))
	p.AssertAbsent("upload.inflight.limit")
	p.AssertAbsent("upload.queue.size")
	p.AssertAbsent("upload.waiters")

	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 100 {
				upload := m.Start(1, 1)
				upload.StartAttempt().End(nil)
				upload.End(nil)
				m.SetInFlightBytes(3)
				m.SetMaxInFlightBytes(9)
				m.SetQueueSize(1, 2)
				m.SetWaiters(4)
			}
		})
	}
	wg.Wait()
	testkit.AssertEmitsExactly(t, p, uploader.ScopeName, "upload.")
	p.AssertGauge("upload.inflight.usage", 3)
	p.AssertGauge("upload.inflight.limit", 9)
	p.AssertGauge("upload.queue.size", 2, queueState("ready"))
	p.AssertGauge("upload.waiters", 4)
	wantIs(t, m.Close(), nil)
	p.AssertCounter("upload.requests", 800)
	p.AssertAbsent("upload.inflight.usage")
}

func TestErrorsAreClassed(t *testing.T) {
	for want, errs := range map[string][]error{
		"timeout":   {fmt.Errorf("put: %w", context.DeadlineExceeded), os.ErrDeadlineExceeded},
		"canceled":  {context.Canceled, uploader.ErrClosed},
		"permanent": {uploader.Permanent(context.DeadlineExceeded)},
		"_OTHER":    {errSink, nil},
	} {
		m, p := newMetrics(t)
		for _, err := range errs {
			m.RecordFailure(1, 1, 1, err)
		}
		p.AssertCounter("upload.failures", float64(len(errs)), errorType(want))
	}
}

func TestNegativeNumbersAreLeftOutAndReportedOnce(t *testing.T) {
	reported := testkit.CaptureErrors(t)
	m, p := newMetrics(t)
	m.RecordSuccess(2, -1, -1, 1, 1)
	m.SetInFlightBytes(-1)
	p.AssertHistogram("upload.batch.size", 1, 2)
	for _, name := range []string{"upload.size", "upload.duration", "upload.inflight.usage"} {
		p.AssertAbsent(name)
	}
	wantEqual(t, "reports", len(reported.Containing("negative")), 1)
}

func TestNewMetricsRefusesWhatDoesNotApply(t *testing.T) {
	if _, err := uploader.NewMetrics("own", uploader.WithWorkers(2)); err == nil || !strings.Contains(err.Error(), "WithWorkers") {
		t.Errorf("NewMetrics = %v", err)
	}
	if _, err := uploader.NewMetrics(""); err == nil {
		t.Error("NewMetrics took an empty name")
	}
}

func TestItWorksOnThePlainSDK(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	up, err := uploader.New("test", uploader.SinkFunc(takes(0)), uploader.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
	wantIs(t, err, nil)
	_, err = up.Submit(t.Context(), []byte("abc"))
	wantIs(t, err, nil)
	wantIs(t, up.Close(t.Context()), nil)

	var rm metricdata.ResourceMetrics
	wantIs(t, reader.Collect(t.Context(), &rm), nil)
	got := map[string]float64{}
	for _, m := range rm.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			got[m.Name] = float64(data.DataPoints[0].Value)
		case metricdata.Histogram[float64]:
			got[m.Name] = data.DataPoints[0].Sum
		}
	}
	wantEqual(t, "upload.requests", got["upload.requests"], 1)
	wantEqual(t, "upload.size", got["upload.size"], 3)
}

func TestRefusedAndBlockedSubmissionsAreMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, takes(20*time.Second), uploader.WithMaxInFlightBytes(4))
		r.metrics.AssertCounter("upload.rejections", 0, errorType("full"))
		r.metrics.AssertGauge("upload.waiters", 0)
		r.submit("1234")
		for range 1000 {
			_, err := r.TrySubmit([]byte("x"))
			wantIs(t, err, uploader.ErrFull)
		}
		_, err := r.Submit(t.Context(), []byte("12345"))
		wantIs(t, err, uploader.ErrTooLarge)

		cancelled, cancel := context.WithCancel(t.Context())
		for ctx, callers := range map[context.Context]int{within(t, time.Second): 2, cancelled: 3, t.Context(): 5} {
			for range callers {
				r.submitBlocked(ctx, "x")
			}
		}
		r.metrics.AssertGauge("upload.waiters", 10)
		cancel()
		time.Sleep(2 * time.Second)
		r.metrics.AssertGauge("upload.waiters", 5)
		wantIs(t, <-r.submitBlocked(cancelled, "x"), context.Canceled)
		wantIs(t, r.Close(t.Context()), nil)
		_, err = r.TrySubmit(nil)
		wantIs(t, err, uploader.ErrClosed)

		for kind, want := range map[string]float64{"full": 1000, "too_large": 1, "timeout": 2, "canceled": 4, "closed": 6} {
			r.metrics.AssertCounter("upload.rejections", want, errorType(kind))
		}
	})
}

func TestAWaitThatEndsInRoomIsNoRejection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, takes(time.Second), uploader.WithMaxInFlightBytes(1))
		r.submit("a")
		r.submit("b")
		r.metrics.AssertCounter("upload.rejections", 0)
	})
}

func TestRejectionsAreClassed(t *testing.T) {
	for want, errs := range map[string][]error{
		"full":      {uploader.ErrFull},
		"too_large": {fmt.Errorf("row: %w", uploader.ErrTooLarge)},
		"timeout":   {context.DeadlineExceeded},
		"canceled":  {context.Canceled},
		"closed":    {uploader.ErrClosed, fmt.Errorf("%w: %w", uploader.ErrClosed, uploader.ErrFull)},
		"_OTHER":    {uploader.ErrBadPartition, nil, (*os.PathError)(nil)},
	} {
		m, p := newMetrics(t)
		for _, err := range errs {
			m.RecordRejection(err)
		}
		p.AssertCounter("upload.rejections", float64(len(errs)), errorType(want))
	}
}
