package natsqueue

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/queue"
)

// ScopeName is the instrumentation scope of the queue's metrics.
const ScopeName = "github.com/weir/weir/otelmetrics/queue/natsqueue"

// Queue is a [queue.Queue] on JetStream.
type Queue struct {
	handle
	topic *topic
	close func()
}

type handle = broker.Handle

var _ queue.Queue = (*Queue)(nil)

// Open finds the topic, or makes it. Its name is 1 to 64 letters, digits, - or _.
// While the cluster has no leader Open waits, for 30 s if ctx has no deadline.
// A topic of a newer format is refused, and left as it is.
//
// If NATS loses a stream of the topic, before Open or later, the queue makes it
// again and logs that.
func Open(ctx context.Context, conn *nats.Conn, topicName string, opts ...Option) (*Queue, error) {
	c := config{ackWait: defaultAckWait}
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&c)
		}
	}
	if conn == nil {
		return nil, errors.New("natsqueue: the connection is nil")
	}
	js, err := jetstream.New(conn)
	if err = errors.Join(err, broker.CheckName("topic", topicName), c.err); err != nil {
		return nil, fmt.Errorf("natsqueue: %w", err)
	}
	life, end := context.WithCancel(context.Background())
	t := &topic{
		name: topicName, conn: conn, js: js, config: c, life: life, wake: make(chan struct{}, 1),
		reports: report.Throttle{Interval: time.Minute}, maintenance: maintenance{replaced: map[*stream]bool{}},
	}
	err = t.retry(ctx, func(ctx context.Context) error {
		err := t.open(ctx)
		if errors.Is(err, nats.ErrNoResponders) && conn.ConnectedClusterName() == "" {
			return final{errors.New("the server has no JetStream: start it with -js")}
		}
		return err
	})
	if err == nil {
		err = t.retry(ctx, t.restoreWriters)
	}
	if err != nil {
		end()
		return nil, err
	}
	t.maxMessageBytes = min(t.layout.MaxMessageBytes(), int(conn.MaxPayload()-broker.Envelope))
	t.recordSize()

	stopMetrics := broker.ObserveQueue(c.Config, ScopeName, topicName, t.snapshot)
	var maintaining sync.WaitGroup
	maintaining.Go(t.keepMaintained)
	return &Queue{handle: broker.NewHandle(t), topic: t, close: sync.OnceFunc(func() {
		end()
		maintaining.Wait()
		stopMetrics()
	})}, nil
}

// Stats returns a snapshot. Its Bytes is that of all producers, and up to five seconds old.
func (q *Queue) Stats() queue.Stats { return queue.Stats(q.topic.snapshot()) }

// Close leaves the connection open. Closing again does nothing.
func (q *Queue) Close() error {
	q.close()
	return nil
}

// topic is the broker.Driver.
type topic struct {
	name    string
	conn    *nats.Conn
	js      jetstream.JetStream
	config  config
	life    context.Context // ends at Close
	reports report.Throttle

	// These do not change after Open.
	maxMessageBytes int
	partitions      []*stream
	dead            *stream

	maintenance
	wake       chan struct{} // asks for a round of maintenance
	subscribed atomic.Bool

	mu     sync.Mutex
	stats  broker.Stats
	damage error // why the streams cannot be mended
}

func (t *topic) Topic() string        { return t.name }
func (t *topic) Partitions() int      { return len(t.partitions) }
func (t *topic) MaxMessageBytes() int { return t.maxMessageBytes }

func (t *topic) snapshot() broker.Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stats
}

func (t *topic) count(edit func(*broker.Stats)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	edit(&t.stats)
}
