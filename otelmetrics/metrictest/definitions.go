package metrictest

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// entry is one metric of one scope.
type entry struct {
	cells.Declaration
	plain bool // of the plain API, so its attributes are unknown
}

// definitions keeps what has been defined on a provider.
type definitions struct {
	mu     sync.Mutex
	byName map[metricID][]entry
}

type metricID struct{ scope, name string }

func (e entry) id() metricID { return metricID{e.Scope, strings.ToLower(e.Metric.Name)} }

// add keeps a definition once, however often a test makes it. A view sees handles
// too, so a handle's definition replaces the plain one of its name.
func (d *definitions) add(e entry) {
	e.Scope = strings.Clone(e.Scope) // so that a test can see a closed scope freed
	id := e.id()
	d.mu.Lock()
	defer d.mu.Unlock()
	known := slices.DeleteFunc(d.byName[id], func(other entry) bool { return other.plain && !e.plain })
	if !slices.ContainsFunc(known, func(other entry) bool { return e.plain && !other.plain || reflect.DeepEqual(e, other) }) {
		known = append(known, e)
	}
	d.byName[id] = known
}

func (d *definitions) declare(declaration cells.Declaration) { d.add(entry{Declaration: declaration}) }

var kinds = map[sdkmetric.InstrumentKind]semconv.Kind{
	sdkmetric.InstrumentKindCounter:                 semconv.KindCounter,
	sdkmetric.InstrumentKindObservableCounter:       semconv.KindCounter,
	sdkmetric.InstrumentKindUpDownCounter:           semconv.KindUpDownCounter,
	sdkmetric.InstrumentKindObservableUpDownCounter: semconv.KindUpDownCounter,
	sdkmetric.InstrumentKindGauge:                   semconv.KindGauge,
	sdkmetric.InstrumentKindObservableGauge:         semconv.KindGauge,
	sdkmetric.InstrumentKindHistogram:               semconv.KindHistogram,
}

// view matches nothing. It is how the instruments of the plain API are seen.
func (d *definitions) view(i sdkmetric.Instrument) (_ sdkmetric.Stream, matches bool) {
	m := semconv.Metric{Name: i.Name, Unit: i.Unit, Description: i.Description, Kind: kinds[i.Kind]}
	d.add(entry{Declaration: cells.Declaration{Scope: i.Scope.Name, Metric: m}, plain: true})
	return sdkmetric.Stream{}, false
}

// entries returns the program's own metrics, in no order.
func (d *definitions) entries() (own []entry) {
	weirs := map[string]bool{}
	for _, m := range semconv.All() {
		weirs[m.Name] = true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for id, known := range d.byName {
		if id.scope != runtimeScope && (!strings.HasPrefix(id.scope, weirScopes) || !weirs[id.name]) {
			own = append(own, known...)
		}
	}
	return own
}

const (
	weirScopes   = "github.com/weir/weir/"
	runtimeScope = "go.opentelemetry.io/contrib/instrumentation/runtime"
)

// handedOver has the plain instruments that were made before any global provider.
// OpenTelemetry gives them to the first one alone, and they belong in the catalog of each.
var handedOver = definitions{byName: map[metricID][]entry{}}

// shareHandedOver is called once d's provider has become the global one.
func (d *definitions) shareHandedOver(early *cells.Registry) {
	for _, e := range d.entries() {
		switch {
		case !e.plain:
		case early.Has(e.Scope, e.Metric.Name): // left behind by a handle whose scope is closed
			d.mu.Lock()
			delete(d.byName, e.id())
			d.mu.Unlock()
		default:
			handedOver.add(e)
		}
	}
	for _, e := range handedOver.entries() {
		d.add(e)
	}
}
