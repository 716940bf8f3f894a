package statuspage_test

import (
	"context"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/limiter"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/httpmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
	"github.com/weir/weir/statestore"
	"github.com/weir/weir/tiering"
	"github.com/weir/weir/uploader"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// afterAQuarterOfAnHour runs a pipeline on a fake clock, and serves what the page then was.
func afterAQuarterOfAnHour(t *testing.T) http.Handler {
	testkit.CaptureErrors(t)
	responses := map[string]*httptest.ResponseRecorder{"": httptest.NewRecorder(), "format=json": httptest.NewRecorder()}
	synctest.Test(t, func(t *testing.T) {
		p := metrictest.New(t, otelmetrics.WithServiceName("ingest"))
		load := &pipeline{t: t, provider: p, start: time.Now()}
		t.Cleanup(load.workers.Wait)
		load.readAndUpload()
		load.tier()
		load.storeAndProcess()
		load.serve()
		slow := health.Quantile(0.99, semconv.HTTPServerRequestDuration).By(semconv.HTTPRouteKey).Over(1)
		typo := health.Value(semconv.Metric{Name: "shop.stok"}).Under(1)
		monitor := must(health.New(p, health.WithInterval(10*time.Second), health.WithObjectives(
			health.Objective{Name: "Availability", Target: 0.999, Bad: health.Failures(semconv.HTTPServerRequestDuration).By(semconv.HTTPRouteKey)},
			health.Objective{Name: "Latency", Target: 0.99999, Bad: health.Above(1, semconv.HTTPServerRequestDuration)}),
			health.WithRules(health.Rule{Name: "RouteSlow", When: slow}, health.Rule{Name: "StockLow", When: typo})))
		defer monitor.Close()
		time.Sleep(15*time.Minute + time.Second)
		for query, response := range responses {
			monitor.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/?"+query, nil))
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		maps.Copy(w.Header(), responses[r.URL.RawQuery].Header())
		_, _ = w.Write(responses[r.URL.RawQuery].Body.Bytes())
	})
}

// pipeline is components at work. The sink turns bad after 11 minutes, one table after 9, and one route after 12.
type pipeline struct {
	t        *testing.T
	provider *metrictest.Provider
	start    time.Time
	workers  sync.WaitGroup
}

func (p *pipeline) minute() float64 { return time.Since(p.start).Minutes() }

func (p *pipeline) repeat(step func()) {
	p.workers.Go(func() {
		for p.t.Context().Err() == nil {
			step()
		}
	})
}

func sleepAbout(milliseconds float64) {
	time.Sleep(time.Duration(milliseconds * (0.5 + rand.Float64()) * float64(time.Millisecond)))
}

func (p *pipeline) readAndUpload() {
	var mu sync.Mutex
	var puts int
	sink := uploader.SinkFunc(func(context.Context, uploader.Batch) error {
		sleepAbout(300 + 400*min(max(p.minute()-10, 0), 2))
		mu.Lock()
		defer mu.Unlock()
		if puts++; p.minute() > 11 && puts%10 < 4 {
			return errors.New("slow down")
		}
		return nil
	})
	reads := must(limiter.New("segment-reads", 32<<20, limiter.WithMeterProvider(p.provider)))
	uploads := must(uploader.New("events", sink, uploader.WithMeterProvider(p.provider), uploader.WithMaxAttempts(2),
		uploader.WithMaxDelay(time.Second), uploader.WithWorkers(4), uploader.WithMaxBatchBytes(256<<10), uploader.WithMaxInFlightBytes(1<<20)))
	p.t.Cleanup(func() { _ = errors.Join(reads.Close(), uploads.Close(context.Background())) })
	item := make([]byte, 8<<10)
	for range 12 {
		p.repeat(func() {
			if permit, err := reads.Acquire(p.t.Context(), 3<<20+rand.Int64N(3<<20)); err == nil {
				sleepAbout(250)
				_, _ = uploads.Submit(p.t.Context(), item) // it fails only at the end
				permit.Release()
			}
			sleepAbout(500 + 200*math.Sin(p.minute()))
		})
	}
}

func (p *pipeline) serve() {
	mux := http.NewServeMux()
	paths := []string{"/orders", "/orders/search", "/checkout"}
	for i, path := range paths {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			if sleepAbout(float64(20 + 100*i*i)); path == "/checkout" && p.minute() > 12 {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
	}
	handler := httpmetrics.Handler(mux, httpmetrics.WithMeterProvider(p.provider))
	p.repeat(func() {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, paths[rand.IntN(len(paths))], nil))
	})
}

func (p *pipeline) tier() {
	manager := must(tiering.New("lake", tiering.WithMeterProvider(p.provider)))
	p.t.Cleanup(func() { _ = manager.Close() })
	for i, name := range []string{"orders", "payments", "clicks", "shipments", "users"} {
		if err := manager.Add(tiering.Table{Name: name, Freshness: time.Duration(30+15*i) * time.Second}); err != nil {
			p.t.Fatal(err)
		}
	}
	for range 2 {
		p.repeat(func() {
			_ = tiering.Work(p.t.Context(), manager, func(_ context.Context, l tiering.Lease) (tiering.Result, error) {
				sleepAbout(6000)
				if l.Table == "clicks" && p.minute() > 9 {
					return tiering.Result{}, errors.New("schema mismatch")
				}
				return tiering.Result{Backlog: new(int64(500 + 300*p.minute() + 300*rand.Float64()))}, nil
			})
		})
	}
}

func (p *pipeline) storeAndProcess() {
	store := must(statestore.New("offsets", statestore.Func("map", func(context.Context) (statestore.Sample, error) {
		sleepAbout(4)
		entries := int64(40000 + 900*p.minute())
		return statestore.Sample{Owned: &entries, MemoryBytes: new(entries * 310)}, nil
	}), statestore.WithMeterProvider(p.provider), statestore.WithInterval(5*time.Second)))
	p.t.Cleanup(func() { _ = store.Close() })

	topic := instrument.WithAttributes(semconv.WeirQueueTopicKey.String("metrics"))
	queue := instrument.NewScope("queue", instrument.WithMeterProvider(p.provider), topic)
	processor := instrument.NewScope("processor", instrument.WithMeterProvider(p.provider), topic,
		instrument.WithAttributes(semconv.WeirProcessorWriterKey.String("otlp"), semconv.WeirQueuePartitionKey.Int(0)))
	queue.Gauge(semconv.WeirQueueLimit).Set(64 << 20)
	p.repeat(func() {
		sleepAbout(2000)
		queue.Counter(semconv.WeirQueuePublished).Add(1)
		queue.Gauge(semconv.WeirQueueUsage).Set(1e6 * rand.Float64())
		processor.Counter(semconv.WeirProcessorMessages).Add(1)
		processor.Gauge(semconv.WeirProcessorDelayOldest).Set(rand.Float64())
		processor.HistogramVec(semconv.WeirProcessorWriteDuration).With("").Record(0.02 * rand.Float64())
	})
}
