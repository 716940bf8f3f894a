package cells

import (
	"math"
	"sync"
	"testing"

	"github.com/weir/weir/semconv"
)

// newCell returns the one cell of a metric, and a function that collects its point.
func newCell(t *testing.T, kind semconv.Kind, float bool, bounds ...float64) (Cell, func() Point) {
	t.Helper()
	reader := new(Reader)
	r := NewRegistry(Host{SeriesLimit: 1, MaxValueBytes: 1, Plan: func(string, Definition) Plan {
		return Plan{Streams: []StreamSpec{{Layout: Layout{Explicit: true, Bounds: bounds}, Readers: []*Reader{reader}}}}
	}})
	owner := &Owner{ZeroStart: true}
	owner.Bind(r)
	indexes, err := owner.NewIndexes(kind, float, nil, semconv.Metric{Name: "m"})
	if err != nil {
		t.Fatal(err)
	}
	return indexes[0].With(nil), func() Point {
		return r.Begin(reader, nil).Read(nil, new(Buffer), func(string) bool { return true })[0].Points[0]
	}
}

// Stripes come with contention, which a test cannot count on, so these make them halfway through.
func TestNothingIsLostWhenCellsSpread(t *testing.T) {
	counterCell, readCounter := newCell(t, semconv.KindCounter, false)
	floatCell, readFloat := newCell(t, semconv.KindCounter, true)
	histogramCell, readHistogram := newCell(t, semconv.KindHistogram, true, 1)
	counter, float, histogram := counterCell.(*Counter), floatCell.(*FloatCounter), histogramCell.(*Histogram)
	const goroutines, each = 8, 4000
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(func() {
			for i := range each {
				if i == each/2 {
					counter.spread()
					spread(&float.stripes, nil)
					histogram.spread(histogram.series.index.family.Load().layout)
				}
				counter.Add(3)
				float.Add(0.5)
				histogram.Record(float64(i % 4))
			}
		})
	}
	for range 50 {
		readCounter()
		readFloat()
		if p := readHistogram(); p.Histogram.Count != p.Histogram.Buckets[0]+p.Histogram.Buckets[1] {
			t.Fatalf("count and buckets disagree: %+v", p.Histogram)
		}
	}
	wg.Wait()
	const n = goroutines * each
	p := readHistogram()
	if h := p.Histogram; readCounter().Int != 3*n || readFloat().Float != n/2 || h.Count != n || h.Sum != 1.5*n || h.Buckets[0] != n/2 || h.Min != 0 || h.Max != 3 {
		t.Errorf("counter %d, float counter %v, histogram %+v after %d measurements", readCounter().Int, readFloat().Float, h, n)
	}
	counter.Add(math.MaxInt64)
	if counter.Add(5); readCounter().Int != math.MaxInt64 {
		t.Errorf("the sum of the stripes wrapped to %d", readCounter().Int)
	}
}
