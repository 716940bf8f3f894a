package instrument

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/otelmetrics/internal/cells"
)

// gauges is the state of one call to GaugesFunc.
type gauges struct {
	*function
	// Building an attribute set costs more than all else, so the sets of the
	// last run are kept. A run takes the cache, so that runs can overlap.
	cache atomic.Pointer[setCache]
}

type setCache struct {
	// shapes has, for each metric, the first that has the same attributes. They share their sets.
	shapes []int
	sets   map[string]*cachedSet
	run    uint64
}

type cachedSet struct {
	set     cells.Attrs
	lastRun uint64
}

func (g *gauges) run() cells.Report {
	cache := g.cache.Swap(nil)
	if cache == nil {
		cache = &setCache{sets: map[string]*cachedSet{}}
		for _, x := range g.indexes {
			cache.shapes = append(cache.shapes, slices.IndexFunc(g.indexes, x.Matches))
		}
	}
	cache.run++
	points := make(cells.Report, len(g.indexes))
	var key []byte
	g.call(func(metric int, v float64, values []string) {
		key = appendKey(key[:0], cache.shapes[metric], values)
		cached := cache.sets[string(key)]
		if cached == nil {
			cached = &cachedSet{set: g.indexes[metric].AttributeSet(values)}
			cache.sets[string(key)] = cached
		}
		cached.lastRun = cache.run
		points[metric] = append(points[metric], cells.Point{Attrs: cached.set, Float: v})
	})
	maps.DeleteFunc(cache.sets, func(_ string, cached *cachedSet) bool { return cached.lastRun != cache.run })
	g.cache.Store(cache)
	return points
}
