package durable_test

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/natsqueue"
)

func TestExportsOutlastAServerThatAsksToSlowDown(t *testing.T) {
	t.Parallel()
	server := servers.StartNATS(t, fmt.Sprintf("jetstream {store_dir: %q, max_buffered_size: 1MB, sync_interval: always}", t.TempDir()))
	q := openTopic(t, connect(t, server), "metrics", natsqueue.WithPartitions(1))
	exporter, err := queue.NewExporter(t.Context(), q)
	must(t, err)
	const exports = 40
	var exporting errgroup.Group
	for i := range int64(exports) {
		rm := brokertest.Gauges("shop", "level", time.Now(), 200<<10, i)
		exporting.Go(func() error { return exporter.Export(t.Context(), rm) })
	}
	must(t, exporting.Wait())
	brokertest.Equal(t, "published", q.Stats().Published, exports)
}
