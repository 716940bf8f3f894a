package statestore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"

	"github.com/weir/weir/internal/component"
)

// ErrClosed is returned by [Monitor.Refresh] once the monitor is closed.
var ErrClosed = errors.New("statestore: the monitor is closed")

// Monitor samples one store in the background and exports what it last saw. It
// is safe for concurrent use.
type Monitor struct {
	name       string
	fast, slow schedule
	metrics    *metrics
	refreshers []func() *request // of everything on the fast schedule

	stop      context.CancelFunc
	closed    <-chan struct{}
	running   sync.WaitGroup
	closeOnce sync.Once

	mu    sync.Mutex
	state state
}

// New starts monitoring src. It does not wait for the first sample, which starts
// at once: call [Monitor.Refresh] for that. Close the monitor before the store.
func New(name string, src Source, opts ...Option) (*Monitor, error) {
	c, err := newConfig(opts)
	if err = errors.Join(component.CheckName(name), checkSource(src), err); err != nil {
		return nil, fmt.Errorf("statestore: %w", err)
	}
	backend := src.Backend()
	if strings.TrimSpace(backend) == "" {
		return nil, errors.New("statestore: the source's backend is empty")
	}
	var address string
	if remote, ok := src.(RemoteSource); ok {
		address = remote.ServerAddress()
	}
	m := &Monitor{name: name, fast: c.fast, slow: c.slow, state: state{gauges: make([]reading[float64], len(c.gauges))}}
	if m.metrics, err = newMetrics(c, name, backend, address, m.snapshot); err != nil {
		return nil, fmt.Errorf("statestore: %w", err)
	}

	ctx, stop := context.WithCancel(context.Background())
	m.stop, m.closed = stop, ctx.Done()
	m.watchSamples(ctx, src)
	if counting, ok := src.(CountingSource); ok {
		m.watchOwned(ctx, counting)
	}
	for i, g := range c.gauges {
		m.watchGauge(ctx, c.patient, i, g)
	}
	if c.isLeader != nil {
		m.watchLeadership(ctx, c)
	}
	return m, nil
}

// Refresh waits for a sample that starts after the call. It reads your own gauges
// and checks leadership as well, and returns the errors of all these. It does not
// run the slow counts. Calls at the same time share a sample.
func (m *Monitor) Refresh(ctx context.Context) error {
	select {
	case <-m.closed:
		return ErrClosed
	default:
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	requests := make([]*request, len(m.refreshers))
	for i, refresh := range m.refreshers {
		requests[i] = refresh()
	}
	var errs []error
	for _, r := range requests {
		if err := r.wait(ctx, m.closed); err != nil {
			return err
		}
		errs = append(errs, r.err)
	}
	return errors.Join(errs...)
}

// Close stops sampling and ends the store's series. It cancels the calls under
// way, and waits no more than 50 ms for them. Closing again does nothing.
func (m *Monitor) Close() error {
	var err error
	m.closeOnce.Do(func() {
		m.stop()
		m.running.Wait()
		err = m.metrics.close()
	})
	return err
}

func (m *Monitor) subject(what string) string {
	return fmt.Sprintf("statestore: store %q: %s", m.name, what)
}

func (m *Monitor) watchSamples(ctx context.Context, src Source) {
	read := func(ctx context.Context) (Sample, error) {
		sample, err := src.Sample(ctx)
		if err != nil {
			return Sample{}, err
		}
		return sample.clone(), nil
	}
	negatives := newReporter(m.subject("sample"))
	p := newPoller(m.subject("sample"), m.fast, read, func(out outcome[Sample]) {
		if out.err == nil {
			var err error
			out.value, err = out.value.withoutNegatives()
			negatives.observe(err, nil)
		}
		m.metrics.sampled(out)
		m.update(func(s *state) {
			s.sample.take(out)
			s.samples++
			if s.err = out.err; s.err != nil {
				s.failures++
			}
		})
	})
	m.refreshers = append(m.refreshers, p.request)
	m.running.Go(func() { p.run(ctx) })
}

func (m *Monitor) watchOwned(ctx context.Context, src CountingSource) {
	p := newPoller(m.subject("count"), m.slow, nonNegative(src.CountOwned), func(out outcome[int64]) {
		m.update(func(s *state) { s.owned.take(out) })
	})
	m.running.Go(func() { p.run(ctx) })
}

func (m *Monitor) watchGauge(ctx context.Context, when schedule, i int, g userGauge) {
	read := func(ctx context.Context) (float64, error) {
		v, err := g.read(ctx)
		if err == nil && (math.IsNaN(v) || math.IsInf(v, 0)) {
			err = fmt.Errorf("the value is %v", v)
		}
		return v, err
	}
	what := strings.Join(append([]string{"gauge", g.metric.Name}, g.values...), " ")
	p := newPoller(m.subject(what), when, read, func(out outcome[float64]) {
		m.update(func(s *state) { s.gauges[i].take(out) })
	})
	m.refreshers = append(m.refreshers, p.request)
	m.running.Go(func() { p.run(ctx) })
}

func nonNegative(count func(context.Context) (int64, error)) func(context.Context) (int64, error) {
	return func(ctx context.Context) (int64, error) {
		n, err := count(ctx)
		if err == nil && n < 0 {
			err = fmt.Errorf("the result is negative: %d", n)
		}
		return n, err
	}
}
