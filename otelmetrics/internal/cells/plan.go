package cells

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/semconv"
)

// The limits that apply unless the provider sets others.
const (
	DefaultSeriesLimit   = 10_000
	DefaultMaxValueBytes = 16 << 10
)

// Host is what a registry knows of whoever reads it.
type Host struct {
	// Plan says how a new metric is exported.
	Plan func(scope string, def Definition) Plan
	// Added, if not nil, is given the families that one call has made.
	Added func([]*Family)
	// Overflowed, if not nil, is called by a collection that finds new measurements over a metric's limit.
	Overflowed func(metric string)

	Pushes, Pulls              []*Reader
	SeriesLimit, MaxValueBytes int
	Exemplars                  ExemplarFilter
}

// ExemplarFilter says which measurements of a histogram may become exemplars.
type ExemplarFilter int

// The filters of the OpenTelemetry specification.
const (
	TraceBased ExemplarFilter = iota
	AlwaysOn
	AlwaysOff
)

// Plan is how one metric is exported. An empty plan drops it.
type Plan struct {
	Streams []StreamSpec
	// Forward, if not nil, gives the function that gets each measurement of a histogram's series.
	Forward func(attribute.Set) func(context.Context, float64)
	// External says that the streams are read by code that takes deltas by itself,
	// from totals that it remembers. Its family is therefore never freed, and
	// every ended series stays its five minutes, for all its readers to see.
	External bool
}

// StreamSpec is one form in which some readers get a metric.
type StreamSpec struct {
	Name, Unit, Description string
	Filter                  attribute.Filter // nil keeps all attributes
	Layout
	NoMinMax bool
	Readers  []*Reader
}

// Layout is the buckets of a histogram: explicit ones, exponential ones or both.
type Layout struct {
	Explicit bool
	Bounds   []float64
	// MaxSize is the most exponential buckets of each sign, and 0 if there are none.
	MaxSize, MaxScale int32
}

// The exponential buckets of a metric that asks for them itself.
const (
	DefaultMaxSize  = 160
	DefaultMaxScale = 20
)

// Equal reports whether the layouts have the same buckets.
func (l Layout) Equal(other Layout) bool {
	return l.Explicit == other.Explicit && l.MaxSize == other.MaxSize && l.MaxScale == other.MaxScale && slices.Equal(l.Bounds, other.Bounds)
}

// union returns a layout from which both l and other can be computed exactly.
func (l Layout) union(other Layout) Layout {
	l.Bounds = slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.Bounds, other.Bounds))))
	if l.MaxSize == 0 {
		l.MaxSize, l.MaxScale = other.MaxSize, other.MaxScale
	} else if other.MaxSize > 0 {
		l.MaxSize, l.MaxScale = max(l.MaxSize, other.MaxSize), max(l.MaxScale, other.MaxScale)
	}
	return l
}

// Reader is a consumer of collections. The zero value pulls: it is cumulative,
// and its collections may overlap.
type Reader struct {
	// SeldomReadsSets says that it knows most series by [Attrs.Key].
	SeldomReadsSets bool

	isPush    bool
	delta     map[semconv.Kind]bool
	began     atomic.Pointer[time.Time] // of its last collection
	delivered atomic.Uint64             // the tick of its last collection that arrived
}

// NewPush returns a reader that makes one collection at a time, and takes the
// kinds marked as deltas. A series is kept until each push has delivered its last value.
func NewPush(delta map[semconv.Kind]bool) *Reader {
	r := &Reader{isPush: true, delta: delta}
	r.began.Store(new(time.Now()))
	return r
}
