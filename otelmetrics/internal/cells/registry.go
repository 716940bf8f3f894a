package cells

import (
	"cmp"
	"strings"
	"sync"
	"sync/atomic"
)

// Registry holds the handles of one provider.
type Registry struct {
	// Retired is set once the provider is shut down.
	Retired atomic.Bool
	audit   audit

	host      Host
	ticks     atomic.Uint64 // a logical clock, which orders the ends of series and the collections
	dropped   [dropReasons]atomic.Int64
	successor atomic.Pointer[Registry] // see Move

	closedScopes, untilSweep atomic.Int64

	mu     sync.Mutex
	byName map[string]*group
	groups []*group // appended to or replaced, so a snapshot needs no copy
}

// NewRegistry returns an empty registry.
func NewRegistry(host Host) *Registry {
	r := &Registry{host: host, byName: map[string]*group{}}
	r.untilSweep.Store(sweepEvery)
	return r
}

// group is the metrics of one scope name. They share a lock because a view can
// send several families to one stream.
type group struct {
	scope string
	freed atomic.Bool

	mu       sync.Mutex
	byName   map[string]*Family // in lower case, as OpenTelemetry compares names
	byID     map[streamID][]*Stream
	families []*Family // like Registry.groups
	streams  []*Stream // likewise

	// As of the last sweep.
	closedMetrics int
	closed        bool
}

func (r *Registry) lockGroup(scope string) *group {
	for {
		r.mu.Lock()
		g := r.byName[scope]
		if g == nil || g.freed.Load() {
			g = &group{scope: scope, byName: map[string]*Family{}, byID: map[streamID][]*Stream{}}
			r.byName[scope], r.groups = g, append(r.groups, g)
		}
		r.mu.Unlock()
		if g.mu.Lock(); !g.freed.Load() {
			return g
		}
		g.mu.Unlock()
	}
}

// acquire returns the family of each definition, and makes those that are
// missing. The caller must release each, which is not freed until then.
func (r *Registry) acquire(scope string, defs ...Definition) ([]*Family, error) {
	families, plans := make([]*Family, len(defs)), make([]*Plan, len(defs))
	var made []*Family
	var err error
	for i := 0; i < len(defs) && err == nil; {
		g := r.lockGroup(scope)
		name := strings.ToLower(defs[i].Name)
		if g.byName[name] == nil && g.closedMetrics >= maxClosedMetrics {
			g.mu.Unlock()
			err = errNoRoom(defs[i].Name)
			break
		}
		if g.byName[name] == nil && plans[i] == nil {
			g.mu.Unlock() // views are user code
			plans[i] = new(r.host.Plan(scope, defs[i]))
			continue
		}
		if g.byName[name] == nil {
			f := newFamily(r, g, defs[i], *plans[i])
			g.byName[name], g.families, made = f, append(g.families, f), append(made, f)
		}
		families[i] = g.byName[name]
		families[i].acquired++
		g.mu.Unlock()
		err = defs[i].conflict(families[i].Definition)
		i++
	}
	if r.host.Added != nil && len(made) > 0 {
		r.host.Added(made)
	}
	if err != nil {
		release(families)
		return nil, err
	}
	return families, nil
}

func release(families []*Family) {
	for _, f := range families {
		if f != nil {
			f.mu.Lock()
			f.acquired--
			f.mu.Unlock()
		}
	}
}

func (r *Registry) allGroups() []*group {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.groups
}

func (g *group) snapshot() ([]*Family, []*Stream) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.families, g.streams
}

func (r *Registry) allFamilies() (all []*Family) {
	for _, g := range r.allGroups() {
		families, _ := g.snapshot()
		all = append(all, families...)
	}
	return all
}

// Dropped returns how many measurements were dropped for the reason.
func (r *Registry) Dropped(reason DropReason) int64 { return r.dropped[reason].Load() }

// SeriesLimit returns the limit of the metric that is exported under that name:
// the highest of the scopes that record it, or else the host's.
func (r *Registry) SeriesLimit(scope, metric string) int {
	r.mu.Lock()
	g := r.byName[scope]
	r.mu.Unlock()
	limit := 0
	if g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, s := range g.streams {
			for i := 0; s.Name == metric && i < len(s.families); i++ {
				limit = max(limit, s.families[i].highestLimit())
			}
		}
	}
	return cmp.Or(limit, r.host.SeriesLimit)
}
