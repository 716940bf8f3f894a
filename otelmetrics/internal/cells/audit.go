package cells

import (
	"fmt"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/semconv"
)

// audit is what a registry keeps for package metrictest.
type audit struct {
	mu       sync.Mutex
	mistakes []Mistake
	declare  func(Declaration)
}

// Mistake is a misuse of package instrument.
type Mistake struct {
	Text string
	// Lasting says that it gave the program a wrong handle, and not just one wrong measurement.
	Lasting bool
}

const maxMistakes = 100

// report sends err to the error handler, and keeps it for a test.
func (a *audit) report(err error, lasting bool) {
	mistake := Mistake{err.Error(), lasting}
	a.mu.Lock()
	if len(a.mistakes) < maxMistakes && !slices.Contains(a.mistakes, mistake) {
		a.mistakes = append(a.mistakes, mistake)
	}
	a.mu.Unlock()
	report.Handle(err)
}

// Mistakes returns the first mistakes that were made on r, each once.
func (r *Registry) Mistakes() []Mistake {
	r.audit.mu.Lock()
	defer r.audit.mu.Unlock()
	return slices.Clone(r.audit.mistakes)
}

// Report reports a bad definition or option.
func (o *Owner) Report(err error) { o.currentRegistry().audit.report(err, true) }

// CheckListed reports, once for the metric, a value that its attribute does not list. The
// caller gives the attributes, because definitions that list different values share an index.
func (x *Index) CheckListed(attributes []semconv.Attribute, values []string) {
	if x == nil || len(values) != len(attributes) {
		return
	}
	f := x.family.Load()
	for i, a := range attributes {
		if len(a.Values) == 0 || values[i] == "" || f.reported.unlisted.Load() || slices.Contains(a.Values, values[i]) {
			continue
		}
		value, _, parses := f.cleanValue(a.Type, values[i])
		listed := slices.ContainsFunc(a.Values, func(text string) bool {
			text, _, _ = f.cleanValue(a.Type, text)
			return text == value
		})
		if parses && !listed && isFirst(&f.reported.unlisted) {
			f.registry.audit.report(fmt.Errorf("instrument: metric %q: attribute %q has the value %.100q, which is not among its values %.100q; "+
				"it is recorded, and more of the same are not logged", f.Name, a.Key, value, a.Values), true)
		}
	}
}

// Has reports whether a scope of that name has defined the metric on r, and it is not yet freed.
func (r *Registry) Has(scope, metric string) bool {
	return r != nil && slices.ContainsFunc(r.allFamilies(), func(f *Family) bool { return f.Scope == scope && f.Name == metric })
}

// Declaration is a metric as one scope has defined it.
type Declaration struct {
	Scope string
	// Metric has the keys of the scope's attributes as its Identity.
	Metric      semconv.Metric
	SeriesLimit int
}

func (x *Index) declaration() Declaration {
	f := x.family.Load()
	m := semconv.Metric{Name: f.Name, Unit: f.Unit, Description: f.Description, Kind: f.Kind, Attributes: x.attributes}
	m.Buckets, m.Exponential = f.Bounds, f.Exponential
	set := attribute.NewSet(slices.Clone(x.owner.Attributes)...)
	for _, kv := range set.ToSlice() {
		if !slices.ContainsFunc(x.attributes, func(a semconv.Attribute) bool { return a.Key == kv.Key }) {
			m.Identity = append(m.Identity, semconv.Attribute{Key: kv.Key})
		}
	}
	return Declaration{x.owner.Scope, m, f.limit(x)}
}

// Declare tells the watcher of the registry, if there is one, that x was made.
func (x *Index) Declare() {
	a := &x.family.Load().registry.audit
	a.mu.Lock()
	declare := a.declare
	a.mu.Unlock()
	if declare != nil {
		declare(x.declaration())
	}
}

// WatchDeclarations calls declare for each metric of an open scope, and for each that is made from now on.
func (r *Registry) WatchDeclarations(declare func(Declaration)) {
	r.audit.mu.Lock()
	r.audit.declare = declare
	r.audit.mu.Unlock()
	for _, f := range r.allFamilies() {
		f.mu.Lock()
		indexes := slices.Clone(f.indexes)
		f.mu.Unlock()
		for _, x := range indexes {
			declare(x.declaration())
		}
	}
}
