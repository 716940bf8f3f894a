package cells

import (
	"fmt"
	"slices"
	"strings"
)

// A metric stays after its scopes have closed, for as long as its series linger. In an outage
// that is for good, so there are bounds on what names that come and go can leave behind.
const (
	maxClosedScopes  = 1000   // past this, scopes of new names share overflowScope
	maxClosedMetrics = 10_000 // of one scope name; past this, new names are refused
	overflowScope    = "otel.metric.overflow"
)

// scopeFor returns the scope name under which new metrics of a scope are exported.
// Now and then it sweeps, so that memory is bounded when nobody collects.
func (r *Registry) scopeFor(scope string) string {
	if r.untilSweep.Add(-1) == 0 {
		families := r.allFamilies()
		r.untilSweep.Store(int64(max(sweepEvery, len(families)/8)))
		for _, f := range families {
			f.settle()
		}
		r.sweep(r.allGroups())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName[scope] == nil && r.closedScopes.Load() >= maxClosedScopes {
		return overflowScope
	}
	return scope
}

const sweepEvery = 100

func errNoRoom(metric string) error {
	return fmt.Errorf("metric %q: %d closed metrics of this scope are still to be exported, so there is no room for another", metric, maxClosedMetrics)
}

// sweep frees the metrics and the scope names that no scope uses and no reader gets any more.
func (r *Registry) sweep(groups []*group) {
	freed := false
	for _, g := range groups {
		freed = g.sweep(r) || freed
	}
	if !freed {
		return
	}
	// The map is built anew, because a Go map does not shrink.
	r.mu.Lock()
	defer r.mu.Unlock()
	all := r.groups
	r.groups, r.byName = nil, map[string]*group{}
	for _, g := range all {
		if !g.freed.Load() {
			r.byName[g.scope], r.groups = g, append(r.groups, g)
		}
	}
}

// isClosed is false of an external family, whose instruments the other provider keeps for good.
func (f *Family) isClosed() bool { return f.acquired == 0 && len(f.indexes) == 0 && !f.Plan.External }

func (f *Family) isUnused() bool { return f.isClosed() && !f.hasSeries() }

func (f *Family) hasSeries() bool {
	return f.woken.Load() != nil || len(f.waiting) > 0 || slices.ContainsFunc(f.streams, func(s *Stream) bool { return len(s.outputs) > 0 })
}

// sweep reports whether it has freed the whole group.
func (g *group) sweep(r *Registry) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	// Room is made well before it runs out, since sweeps are not frequent.
	crowded := r.closedScopes.Load() >= maxClosedScopes/2 || g.closedMetrics >= maxClosedMetrics/2
	g.closedMetrics = 0
	for _, f := range g.families {
		if !f.isClosed() {
			continue
		}
		if f.removeEnded(crowded); !f.isUnused() {
			g.closedMetrics++
		}
	}
	if slices.ContainsFunc(g.families, (*Family).isUnused) {
		g.freeUnused()
	}
	if closed := g.closedMetrics > 0 && g.closedMetrics == len(g.families); closed && !g.closed {
		r.closedScopes.Add(1)
		g.closed = true
	} else if !closed && g.closed {
		r.closedScopes.Add(-1)
		g.closed = false
	}
	g.freed.Store(len(g.families) == 0)
	return len(g.families) == 0
}

func (g *group) freeUnused() {
	g.families = slices.DeleteFunc(slices.Clone(g.families), func(f *Family) bool {
		if !f.isUnused() {
			return false
		}
		delete(g.byName, strings.ToLower(f.Name))
		for _, s := range f.streams {
			s.families = slices.DeleteFunc(slices.Clone(s.families), func(other *Family) bool { return other == f })
		}
		return true
	})
	g.streams = slices.DeleteFunc(slices.Clone(g.streams), func(s *Stream) bool { return len(s.families) == 0 })
	clear(g.byID)
	for _, s := range g.streams {
		g.byID[s.id] = append(g.byID[s.id], s)
	}
}
