package instrument_test

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// The metrics of the differential test.
const (
	counterName, floatName, upDownName, gaugeName = "counter", "float", "updown", "gauge"
	// The first histogram names its bounds, and the second leaves them open.
	histogramName, openName = "histogram", "histogram.open"
)

var (
	metricNames   = []string{counterName, floatName, upDownName, gaugeName, histogramName, openName}
	bounds        = []float64{-2, 0, 0.5, 1, 1.0625, 8}
	secondsBounds = []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}
)

func isHistogram(name string) bool { return name == histogramName || name == openName }

// generationKey tells apart the lives of one series in the SDK, which never forgets a histogram.
const generationKey attribute.Key = "generation"

// oracle does what handles should with the stock SDK's own instruments. The SDK
// applies views and temporality. The oracle adds what the docs say of limits and lifetimes.
type oracle struct {
	limit int
	// inCells says whether a metric's lifetime is that of its exported series,
	// after the filter. On the bridge it is that of the series as they are recorded.
	inCells func(name string) bool
	filter  attribute.Filter

	histograms  map[string]metric.Float64Histogram
	live        map[seriesID]*life
	lives       map[seriesID]*life
	generations []*life
}

type seriesID struct {
	name string
	set  attribute.Set
}

// life is one life of an exported series.
type life struct {
	name           string
	generation     int
	start, end     time.Time
	cells          int
	pushed, isOver bool
	values         map[attribute.Set]float64
}

func newOracle(mp metric.MeterProvider, o oracle, openBounds []float64) *oracle {
	meter, unit, description := mp.Meter("test"), metric.WithUnit("s"), metric.WithDescription("d")
	o.live, o.lives = map[seriesID]*life{}, map[seriesID]*life{}
	open := []metric.Float64HistogramOption{unit, description}
	if openBounds != nil {
		open = append(open, metric.WithExplicitBucketBoundaries(openBounds...))
	}
	o.histograms = map[string]metric.Float64Histogram{
		histogramName: must(meter.Float64Histogram(histogramName, unit, description, metric.WithExplicitBucketBoundaries(bounds...))),
		openName:      must(meter.Float64Histogram(openName, open...)),
	}
	observables := map[string]metric.Observable{
		counterName: must(meter.Int64ObservableCounter(counterName, unit, description)),
		floatName:   must(meter.Float64ObservableCounter(floatName, unit, description)),
		upDownName:  must(meter.Int64ObservableUpDownCounter(upDownName, unit, description)),
		gaugeName:   must(meter.Float64ObservableGauge(gaugeName, unit, description)),
	}
	must(meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		for _, l := range o.lives {
			for set, v := range l.values {
				switch observable := observables[l.name].(type) {
				case metric.Int64Observable:
					observer.ObserveInt64(observable, int64(v), o.attributes(l, set))
				case metric.Float64Observable:
					observer.ObserveFloat64(observable, v, o.attributes(l, set))
				}
			}
		}
		return nil
	}, slices.Collect(maps.Values(observables))...))
	return &o
}

func (o *oracle) attributes(l *life, set attribute.Set) metric.MeasurementOption {
	if o.inCells(l.name) {
		return metric.WithAttributes(append(set.ToSlice(), generationKey.Int(l.generation))...)
	}
	return metric.WithAttributeSet(set)
}

var overflowSet = attribute.NewSet(overflow)

// with returns the life that a measurement goes to, and its attributes.
func (o *oracle) with(id seriesID) (*life, attribute.Set) {
	cells, exported := 0, map[*life]bool{}
	for live, l := range o.live {
		if live.name == id.name && live.set != overflowSet {
			cells, exported[l] = cells+1, true
		}
	}
	if o.live[id] == nil && cells >= o.limit {
		// The limit counts what the filter leaves, so such a series shares the cell of that.
		id.set, _ = id.set.Filter(o.filter)
		fits := (len(exported) < o.limit || exported[o.lives[id]]) && (cells < 2*o.limit || o.live[id] != nil)
		if !fits || o.filter == nil || !o.inCells(id.name) || id.name == gaugeName {
			id.set = overflowSet
		}
	}
	if o.live[id] == nil {
		exported := id
		if o.inCells(id.name) && id.name != gaugeName {
			exported.set, _ = id.set.Filter(o.filter)
		}
		if o.lives[exported] == nil {
			o.lives[exported] = &life{name: id.name, generation: len(o.generations), start: time.Now(), values: map[attribute.Set]float64{}}
			o.generations = append(o.generations, o.lives[exported])
		}
		o.live[id] = o.lives[exported]
		o.live[id].cells++
	}
	return o.live[id], id.set
}

// record returns the attributes that the measurement got.
func (o *oracle) record(ctx context.Context, id seriesID, v float64) attribute.Set {
	l, set := o.with(id)
	switch id.name {
	case counterName, upDownName:
		l.values[set] += float64(int64(v))
	case floatName:
		l.values[set] += v
	case gaugeName:
		l.values[set] = v
	default:
		o.histograms[id.name].Record(ctx, v, o.attributes(l, set))
	}
	return set
}

func (o *oracle) delete(id seriesID) {
	l := o.live[id]
	if l == nil {
		return
	}
	delete(o.live, id)
	l.cells--
	l.end, l.pushed = time.Now(), false
	switch id.name {
	case upDownName:
		l.values[id.set] = 0
	case gaugeName:
		delete(o.lives, id)
		o.delete(seriesID{gaugeName, overflowSet})
	}
}

func (o *oracle) closeScope() {
	for id := range o.live {
		o.delete(id)
	}
}

// beginCollection forgets the series that have lingered for long enough.
func (o *oracle) beginCollection(isPush bool) {
	for id, l := range o.lives {
		if l.cells == 0 && time.Since(l.end) >= 5*time.Minute && (l.pushed || !o.inCells(l.name)) {
			l.isOver = true
			delete(o.lives, id)
		}
		l.pushed = l.pushed || isPush
	}
}
