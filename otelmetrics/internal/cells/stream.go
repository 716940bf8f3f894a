package cells

import (
	"container/list"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/semconv"
)

// Stream is an exported metric. Its exported fields do not change.
type Stream struct {
	StreamSpec
	Scope string
	Kind  semconv.Kind
	Float bool

	id           streamID
	deltaReaders []*Reader // for each of them, an output keeps what is unread

	mu          *sync.Mutex // the group's
	families    []*Family
	byKey       map[attribute.Distinct]*output
	outputs     []*output
	ended       list.List // of the outputs without cells, oldest first
	collections uint32
	onDemand    bool // whether new outputs build their sets on demand; a reader that needs them all ends that
}

// streamID is what the SDK compares to decide that two instruments feed one stream.
type streamID struct {
	name, unit, description string
	kind                    semconv.Kind
	float                   bool
}

// streamsFor returns the streams that serve the readers of spec. A reader that
// has a stream of that identity already keeps it, as in the SDK.
func (g *group) streamsFor(f *Family, spec StreamSpec) (streams []*Stream) {
	id := streamID{strings.ToLower(spec.Name), spec.Unit, spec.Description, f.Kind, f.Float}
	for _, s := range g.byID[id] {
		unserved := slices.DeleteFunc(slices.Clone(spec.Readers), func(r *Reader) bool { return slices.Contains(s.Readers, r) })
		if len(unserved) < len(spec.Readers) {
			streams, spec.Readers = append(streams, s), unserved
		}
	}
	if len(spec.Readers) == 0 {
		return streams
	}
	s := &Stream{StreamSpec: spec, Scope: f.Scope, Kind: f.Kind, Float: f.Float, id: id, onDemand: spec.Filter == nil, mu: &g.mu, byKey: map[attribute.Distinct]*output{}}
	s.deltaReaders = slices.DeleteFunc(slices.Clone(spec.Readers), func(r *Reader) bool { return !r.delta[f.Kind] })
	g.byID[id], g.streams = append(g.byID[id], s), append(g.streams, s)
	return append(streams, s)
}

func (s *Stream) filter(set attribute.Set) attribute.Set {
	if s.Filter != nil && set.Equivalent() != overflowKey {
		set, _ = set.Filter(s.Filter)
	}
	return set
}
