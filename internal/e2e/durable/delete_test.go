package durable_test

import (
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/natsqueue"
)

type pipeline struct {
	*testing.T
	nats       *servers.NATS
	prometheus *servers.Prometheus
	queue      queue.Queue
	epoch      time.Time
}

func newPipeline(t *testing.T, config string) *pipeline {
	p := &pipeline{T: t, nats: servers.StartNATS(t, ""), prometheus: servers.StartPrometheus(t, config)}
	p.queue, p.epoch = openTopic(t, connect(t, p.nats), "metrics", natsqueue.WithPartitions(2)), time.Now().Add(-time.Minute).Truncate(time.Second)
	return p
}

func (p *pipeline) process() {
	startProcessor(p.T, "-nats", p.nats.URL(), "-prometheus", p.prometheus.URL)
}

// put publishes a sample whose value is also its time, in milliseconds from the epoch.
func (p *pipeline) put(name, tenant string, value int64) {
	rm := brokertest.Gauges("shop", name, p.at(value), 0, value)
	rm.ScopeMetrics[0].Metrics[0].Data.(metricdata.Gauge[int64]).DataPoints[0].Attributes = attribute.NewSet(attribute.String("tenant", tenant))
	must(p, queue.Publish(p.Context(), p.queue, name, brokertest.Encode(p, rm)))
}

func (p *pipeline) at(value int64) time.Time {
	return p.epoch.Add(time.Duration(value) * time.Millisecond)
}

func (p *pipeline) want(selector string, values ...int64) {
	p.Helper()
	brokertest.Equal(p, selector, slices.Sorted(maps.Values(samples(p.T, p.prometheus, selector))), values)
}

func (p *pipeline) delete(code int, text string, args ...string) {
	p.Helper()
	weir(p.T, code, append([]string{"delete", "-nats", p.nats.URL(), "-wait", "1m"}, args...), text)
}

func TestADeleteRemovesItsSeriesAndNoOthers(t *testing.T) {
	p := newPipeline(t, servers.ScrapeConfig(t))
	const odd = "a\"} or {b=~\".*\\ é\n"
	for value, s := range [][2]string{{"jobs", "acme"}, {"jobs", "acme2"}, {"jobs", odd}, {"jobs_done", "acme"}, {"queued", "acme"}} {
		p.put(s[0], s[1], int64(value))
	}
	for value := range int64(5) {
		p.put("ranged", "acme", value)
	}
	// All this is queued before any processor runs, so the deletion has to follow the data.
	weir(t, 0, []string{"delete", "-nats", p.nats.URL(), "-metric", "jobs", "-metric", "queued", "-attr", "tenant=acme"}, "2 partitions")
	time.Sleep(2 * time.Millisecond)
	later := time.Since(p.epoch).Milliseconds()
	p.put("queued", "acme", later)
	p.process()
	waitDrained(t, p.queue)
	p.want("jobs", 1, 2)
	p.want("jobs_done", 3)
	p.want("queued", later)

	for range 2 {
		p.delete(0, "has done so", "-attr", "tenant="+odd)
		p.want("jobs", 1)
	}
	p.delete(0, "has done so", "-metric", "ranged", "-start", p.at(1).Format(time.RFC3339Nano), "-end", p.at(3).Format(time.RFC3339Nano))
	p.want("ranged", 0, 4)
	brokertest.Equal(t, "dead letters", deadLetters(t, p.queue), nil)

	p.delete(1, "no series at", "-attr", "tenant=.*")
	p.delete(1, "no series at", "-metric", ".*|jobs")
	p.delete(1, "no series at", "-metric", "jobs.done")
	p.want("jobs", 1)
	p.want("jobs_done", 3)
	p.delete(0, "has done so", "-all")
	p.want(`{job="shop"}`)
}

func TestOutOfOrderSamplesAreReportedAsSurvivors(t *testing.T) {
	p := newPipeline(t, servers.ScrapeConfig(t))
	p.process()
	p.put("jobs", "acme", 2)
	p.put("jobs", "acme", 1)
	p.delete(1, "1 series of jobs survive", "-metric", "jobs")
	p.want("jobs", 1)
}

func TestWhatPrometheusRefusesCanBeReplayedOnceItIsConfigured(t *testing.T) {
	config := servers.WriteFile(t, "prometheus.yaml", "{}")
	p := newPipeline(t, config)
	p.process()
	for _, value := range []int64{2, 1, 3} {
		p.put("jobs", "acme", value)
	}
	waitDrained(t, p.queue)
	p.want("jobs", 2, 3)
	t.Log(weir(t, 0, []string{"dead-letters", "-nats", p.nats.URL()}, "rejected", "out of order"))

	must(t, os.WriteFile(config, []byte("storage: {tsdb: {out_of_order_time_window: 24h}}"), 0o600))
	p.prometheus.Restart()
	p.prometheus.WaitReady()
	weir(t, 0, []string{"dead-letters", "replay", "-all", "-nats", p.nats.URL()}, "Replayed 1.")
	waitDrained(t, p.queue)
	p.want("jobs", 1, 2, 3)
	brokertest.Equal(t, "dead letters", deadLetters(t, p.queue), nil)
}
