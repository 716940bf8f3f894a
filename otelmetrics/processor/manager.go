package processor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/component"
	"github.com/weir/weir/otelmetrics/queue"
)

const (
	// Collection does no I/O, so positions are read ahead of it.
	pollEvery   = time.Second
	pollTimeout = 3 * time.Second
)

// ErrClosed is returned by [Manager.Flush] once the manager is shutting down.
var ErrClosed = errors.New("processor: the manager is shut down")

// Manager runs the processors of one topic: one for each partition and writer.
type Manager struct {
	config     config
	driver     broker.Driver
	instance   string
	processors []*processor
	probes     map[string]*probe

	// Once reading ends, no write starts. Once writing ends, those under way are cut short.
	reading, writing         context.Context
	stopReading, stopWriting context.CancelFunc
	stopped                  chan struct{}
	finish                   func()
	reads                    atomic.Uint64 // of the positions

	mu       sync.Mutex
	queueErr error // of the last poll
}

// New subscribes each writer to every partition and starts the processors. ctx
// bounds only the start. A writer's name, of 1 to 64 letters, digits, - or _, is the
// key of its position: a new name starts at the oldest message that the queue holds.
func New(ctx context.Context, q queue.Queue, writers map[string]Writer, opts ...Option) (*Manager, error) {
	m, err := newManager(ctx, q, writers, opts)
	if err != nil {
		return nil, fmt.Errorf("processor: %w", err)
	}
	return m, nil
}

func newManager(ctx context.Context, q queue.Queue, writers map[string]Writer, opts []Option) (*Manager, error) {
	c, err := newConfig(opts)
	if err = errors.Join(err, checkArguments(q, writers)); err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // the process's number still tells something
	m := &Manager{
		config: c, driver: broker.DriverOf(q), instance: fmt.Sprintf("%s:%d", host, os.Getpid()),
		probes: map[string]*probe{}, stopped: make(chan struct{}),
	}
	// All subscribe before any reads, or the first would commit messages away from the others.
	names := slices.Sorted(maps.Keys(writers))
	for partition := range m.driver.Partitions() {
		for _, name := range names {
			subscription, err := m.driver.Subscribe(ctx, name, partition)
			if err != nil {
				return nil, err
			}
			m.processors = append(m.processors, newProcessor(m, name, writers[name], partition, subscription))
		}
	}
	for name, writer := range writers {
		if p, ok := writer.(prober); ok {
			m.probes[name] = &probe{target: p}
		}
	}
	m.writing, m.stopWriting = context.WithCancel(context.Background())
	m.reading, m.stopReading = context.WithCancel(m.writing)
	_ = m.poll(ctx) // a failure shows in the status
	withdraw, err := m.driver.Announce(ctx, names, m.statusJSON)
	if err != nil {
		m.stopWriting()
		return nil, err
	}
	m.start(withdraw)
	return m, nil
}

func checkArguments(q queue.Queue, writers map[string]Writer) error {
	if isNil(q) {
		return errors.New("the queue is nil")
	}
	if len(writers) == 0 {
		return errors.New("there is no writer")
	}
	for name, writer := range writers {
		if err := broker.CheckName("writer", name); err != nil {
			return err
		}
		if isNil(writer) {
			return fmt.Errorf("the writer %s is nil", name)
		}
	}
	return nil
}

// isNil also finds the nil pointer of a constructor that failed, which would make every message a dead letter.
func isNil(value any) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

func (m *Manager) start(withdraw func()) {
	cleanups := []func(){m.stopWriting, withdraw}
	var running sync.WaitGroup
	for _, p := range m.processors {
		cleanups = append(cleanups, p.observe())
		running.Go(p.run)
	}
	m.finish = sync.OnceFunc(func() {
		for _, cleanup := range cleanups {
			cleanup()
		}
	})
	go func() {
		defer close(m.stopped)
		for sleep(m.reading, pollEvery) {
			_ = m.poll(m.reading) // as above
		}
		running.Wait()
	}()
}

// poll brings in what the processors do not see themselves: new messages while
// a write fails, and the commits of other instances.
func (m *Manager) poll(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	_, err := m.readPositions(bounded)
	if ctx.Err() == nil {
		m.mu.Lock()
		m.queueErr = err
		m.mu.Unlock()
	}
	return err
}

// readPositions also brings each processor's state up to date.
func (m *Manager) readPositions(ctx context.Context) ([]broker.Position, error) {
	read, versions := m.reads.Add(1), make([]uint64, len(m.processors))
	for i, p := range m.processors {
		versions[i] = p.snapshot().version
	}
	positions, err := m.driver.Positions(ctx)
	for i, p := range m.processors {
		at := slices.IndexFunc(positions, func(q broker.Position) bool { return q.Subscriber == p.name && q.Partition == p.partition })
		if at >= 0 {
			p.polled(positions[at], versions[i], read)
		}
	}
	return positions, err
}

func (m *Manager) queueError() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.queueErr
}

// Flush waits until every writer has committed what was published before the call.
// A writer that is backing off tries at once, unless its backend asked for the
// pause. Flush does not wait out an outage: it returns the first error that a writer then has.
func (m *Manager) Flush(ctx context.Context) error {
	if m.reading.Err() != nil {
		return ErrClosed
	}
	positions, err := m.readPositions(ctx)
	if err != nil {
		return fmt.Errorf("processor: %w", err)
	}
	errs := make([]error, len(m.processors))
	var waiting sync.WaitGroup
	for i, p := range m.processors {
		for _, at := range positions {
			if at.Subscriber == p.name && at.Partition == p.partition && at.Backlog > 0 {
				waiting.Go(func() { errs[i] = p.flush(ctx, at.Committed+at.Backlog) })
			}
		}
	}
	waiting.Wait()
	return errors.Join(errs...)
}

// Shutdown finishes the writes under way, commits them and stops. It closes neither
// the queue nor the writers. If ctx ends first, those writes are cancelled and stay
// in the queue. A ctx that has already ended gets 5 s.
func (m *Manager) Shutdown(ctx context.Context) error {
	ctx, cancel := component.WithGrace(ctx)
	defer cancel()
	if m.writing.Err() != nil {
		return nil
	}
	defer m.finish()
	m.stopReading()
	select {
	case <-m.stopped:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("processor: shutdown did not wait for the writes under way, which stay in the queue: %w", ctx.Err())
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
