package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

const (
	// A store that has shrunk before is cleaned up by something, which gets this many windows to come again.
	cleanupWindows = 12
	minGrowth      = 0.01
)

// storeQueries has the gauges that say how much a state store holds, the most telling first.
type storeQueries []*storeSize

type storeSize struct {
	now    *query.Bound
	thirds []*query.Bound // the size one, two and three thirds of the window ago
	growth map[query.Group]growth
}

// growth is the course of a size since it last fell. It reaches further back than any window.
type growth struct {
	since     time.Time
	from, to  float64
	hasFallen bool // or else since is when it was first seen
}

func newStoreQueries(bind bindFunc, window time.Duration) (sizes storeQueries) {
	for _, m := range []semconv.Metric{
		semconv.StatestoreLocalEntries, semconv.StatestoreClusterEntries, semconv.StatestoreLocalMemory, semconv.StatestoreLocalDisk,
	} {
		size := &storeSize{now: bind(query.Value(m))}
		for _, ago := range []time.Duration{window / 3, window / 3 * 2, window / 3 * 3} {
			size.thirds = append(size.thirds, bind(query.Past(m).Within(ago)))
		}
		sizes = append(sizes, size)
	}
	return sizes
}

func (sizes storeQueries) noteGrowth(now time.Time) {
	for _, size := range sizes {
		next := map[query.Group]growth{}
		for group, v := range size.now.Eval() {
			g, known := size.growth[group]
			if !known || v < g.to {
				g = growth{since: now, from: v, hasFallen: known}
			}
			g.to = v
			next[group] = g
		}
		size.growth = next
	}
}

func (a *advisor) adviseStore(c component, now time.Time) []Advice {
	i := slices.IndexFunc(a.stores, func(size *storeSize) bool { return c.has(size.now) })
	if i < 0 {
		return nil
	}
	size := a.stores[i]
	g := size.growth[c.group]
	lasted := now.Sub(g.since)
	if lasted < a.Window || g.hasFallen && lasted/cleanupWindows < a.Window || g.to <= g.from*(1+minGrowth) {
		return nil
	}
	// A store that took one step up, or that has levelled off, is not growing.
	later := g.to
	for _, third := range size.thirds {
		earlier, ok := third.At(c.group)
		if !ok || earlier >= later {
			return nil
		}
		later = earlier
	}
	from, to := unitBytes.format(g.from), unitBytes.format(g.to)
	if size.now.Metric.Unit != "By" {
		from, to = digits(g.from), digits(g.to)+" entries"
	}
	return []Advice{{
		Finding: StoreGrowing, Value: (g.to - g.from) / lasted.Seconds(),
		Message: fmt.Sprintf("State store %s has only grown for %s, from %s to %s.", c, unitSeconds.format(lasted.Seconds()), from, to),
		Action:  "Unless it is still filling up or is meant to keep everything, check that its entries are deleted or expire.",
	}}
}
