package cells

import (
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/semconv"
)

// Owner is the settings of one instrument.Scope.
type Owner struct {
	Scope       string
	Attributes  []attribute.KeyValue
	SeriesLimit int           // 0 is the host's
	Expiry      time.Duration // 0 is never
	ZeroStart   bool
	// Movable says that the scope follows the global provider: see [Move].
	Movable bool

	registry      atomic.Pointer[Registry]
	clashReported atomic.Bool
}

// Bind gives the owner its first registry.
func (o *Owner) Bind(r *Registry) { o.registry.Store(r) }

func (o *Owner) currentRegistry() *Registry {
	r := o.registry.Load()
	if o.Movable {
		r = r.latest()
		o.registry.Store(r)
	}
	return r
}

var indexSerials atomic.Uint64

// NewIndexes returns a new index for each metric. If source is not nil, it runs
// before each collection until all of them are closed.
func (o *Owner) NewIndexes(kind semconv.Kind, float bool, source *Source, metrics ...semconv.Metric) ([]*Index, error) {
	defs := make([]Definition, len(metrics))
	for i, m := range metrics {
		var err error
		if defs[i], err = define(m, kind, float); err != nil {
			return nil, err
		}
	}
	r := o.currentRegistry()
	families, err := r.acquire(r.scopeFor(o.Scope), defs...)
	if err != nil {
		return nil, err
	}
	defer release(families)
	indexes := make([]*Index, len(metrics))
	for i, m := range metrics {
		f := families[i]
		indexes[i] = &Index{
			owner: o, attributes: f.cleanAttributes(m.Attributes),
			source: source, position: i, serial: indexSerials.Add(1),
		}
		indexes[i].family.Store(f)
		f.addIndex(indexes[i])
	}
	// A Move that has begun meanwhile may have passed these families already.
	for now := o.currentRegistry(); now != r; r, now = now, o.currentRegistry() {
		for _, x := range indexes {
			move{to: now, keepValues: true}.family(x.family.Load())
		}
	}
	return indexes, nil
}
