package cells

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/semconv"
)

// These tests fix an order of steps that the public API leaves to the scheduler.

const idle = time.Minute

// registryOf returns a registry in which each metric has one stream, for all the readers.
func registryOf(readers ...*Reader) *Registry {
	host := Host{SeriesLimit: DefaultSeriesLimit, MaxValueBytes: DefaultMaxValueBytes, Plan: func(_ string, def Definition) Plan {
		return Plan{Streams: []StreamSpec{{Name: def.Name, Readers: readers}}}
	}}
	if readers[0].isPush {
		host.Pushes = readers
	}
	return NewRegistry(host)
}

// expiringIndex returns the index of a metric with one attribute.
func expiringIndex(t *testing.T, r *Registry, kind semconv.Kind) *Index {
	t.Helper()
	owner := &Owner{Scope: "test", Expiry: idle, Movable: true}
	owner.Bind(r)
	indexes, err := owner.NewIndexes(kind, false, nil, semconv.Metric{Name: "m", Attributes: []semconv.Attribute{{Key: "k"}}})
	if err != nil {
		t.Fatal(err)
	}
	return indexes[0]
}

// sumOf reads the collection, and adds up all its points.
func sumOf(c *Collection) (sum float64) {
	for _, m := range c.Read(nil, new(Buffer), func(string) bool { return true }) {
		for _, p := range m.Points {
			sum += p.Float + float64(p.Int)
		}
	}
	return sum
}

// hookedCell calls a function after it is first drained.
type hookedCell struct {
	Cell
	after func()
}

func (c hookedCell) drain(f *Family, to []*output) bool {
	f.indexes[0].attached[0].cell = c.Cell
	defer c.after()
	return c.Cell.drain(f, to)
}

func TestAMeasurementJustAfterASeriesWasFoundIdleIsKept(t *testing.T) {
	for kind, record := range map[semconv.Kind]func(Cell){
		semconv.KindCounter: func(c Cell) { c.(*Counter).Add(7) },
		semconv.KindGauge:   func(c Cell) { c.(*Gauge).Set(7) },
	} {
		synctest.Test(t, func(t *testing.T) {
			reader := new(Reader)
			r := registryOf(reader)
			x := expiringIndex(t, r, kind)
			cell := x.With([]string{"a"})
			time.Sleep(idle)
			x.attached[0].cell = hookedCell{cell, func() { record(cell) }}
			if got := max(sumOf(r.Begin(reader, nil)), sumOf(r.Begin(reader, nil))); got != 7 {
				t.Errorf("the %s is %v", kind, got)
			}
		})
	}
}

func TestAPushThatOvertookAScrapeHasNotDeliveredWhatTheScrapeFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		push := NewPush(nil)
		r := registryOf(push)
		x := expiringIndex(t, r, semconv.KindCounter)
		counter := x.With([]string{"a"}).(*Counter)
		scrape, overtaking := r.Begin(new(Reader), nil), r.Begin(push, nil)
		sumOf(overtaking)
		overtaking.Delivered()
		counter.Add(7)
		sumOf(scrape)
		sumOf(r.Begin(push, nil)) // this one is not delivered
		time.Sleep(idle)
		if got := sumOf(r.Begin(push, nil)); got != 7 {
			t.Errorf("the next push has %v", got)
		}
	})
}

func TestASeriesThatWakesDuringAMoveFollowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader := new(Reader)
		from := registryOf(reader)
		x := expiringIndex(t, from, semconv.KindCounter)
		counter, old, to := x.With([]string{"a"}).(*Counter), x.family.Load(), NewRegistry(from.host)
		time.Sleep(idle)
		sumOf(from.Begin(reader, nil))
		Move(from, to)
		counter.Add(7)
		old.woken.Store(x.family.Load().woken.Swap(nil)) // as if Add had looked up the family before the move
		old.settle()
		if got := sumOf(to.Begin(reader, nil)); got != 7 {
			t.Errorf("the counter is %v", got)
		}
	})
}

func TestEachPushGoesOnFromItsOwnLastCollectionAfterAMove(t *testing.T) {
	newRegistry := func() *Registry {
		deltas := map[semconv.Kind]bool{semconv.KindCounter: true}
		return registryOf(NewPush(deltas), NewPush(deltas))
	}
	from, to := newRegistry(), newRegistry()
	counter := expiringIndex(t, from, semconv.KindCounter).With([]string{"a"}).(*Counter)
	var sums [2]float64
	for i, push := range from.host.Pushes {
		counter.Add(7)
		sums[i] = sumOf(from.Begin(push, nil))
	}
	Move(from, to)
	for i, push := range to.host.Pushes {
		if got := sums[i] + sumOf(to.Begin(push, nil)); got != 14 {
			t.Errorf("the deltas of push %d add up to %v", i, got)
		}
	}
}

func TestAGaugeThatIsSetWhileItFallsAsleepKeepsItsValue(t *testing.T) {
	x := expiringIndex(t, registryOf(new(Reader)), semconv.KindGauge)
	for round := range 20_000 {
		s := x.newSeries(x.family.Load(), []string{"a"})
		g := s.cell.(*Gauge)
		var started atomic.Bool
		var wg sync.WaitGroup
		wg.Go(func() {
			started.Store(true)
			s.sleep()
		})
		for spins := 0; !started.Load(); spins++ {
			if spins > 2000 {
				runtime.Gosched()
			}
		}
		g.Set(10)
		g.Add(1)
		wg.Wait()
		if v, _ := g.load(); v != 11 {
			t.Fatalf("in round %d it is %v", round, v)
		}
	}
}
