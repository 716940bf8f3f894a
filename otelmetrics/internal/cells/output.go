package cells

import (
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/semconv"
)

// output is one exported series of a stream. The stream's lock guards it.
// It fills one cache line, because a large scrape spends its time waiting for memory.
type output struct {
	attrs  Attrs
	start  int64       // Unix nanoseconds
	total  number      // of a sum
	more   *outputMore // nil until it is needed
	slot   int32       // its place in the stream's outputs
	cells  int32
	absent int32  // how many of the cells a function has stopped reporting
	made   uint32 // the stream's count of collections when it was made
}

// outputMore is what only some outputs need.
type outputMore struct {
	hold       *hold
	unread     []number       // of a sum, for each of the stream's deltaReaders
	histograms []Distribution // the total, and then what is unread for each of those
	zeroStart  bool
}

// wholeTotal stands for an output's total where the position of a delta reader is expected.
const wholeTotal = -1

func (o *output) sumAt(position int) *number {
	if position == wholeTotal {
		return &o.total
	}
	return &o.more.unread[position]
}

func (o *output) histogramAt(position int) *Distribution { return &o.more.histograms[position+1] }

// number is the bits of an int64 or a float64, as the stream says. Zero is 0 in both.
type number uint64

func intNumber(n int64) number     { return number(n) } //nolint:gosec // Only the bits are kept.
func floatNumber(v float64) number { return number(math.Float64bits(v)) }
func (n number) int() int64        { return int64(n) } //nolint:gosec // Undoes intNumber.
func (n number) float() float64    { return math.Float64frombits(uint64(n)) }

func (s *Stream) plus(a, b number) number {
	if s.Float {
		return floatNumber(clampFloat(a.float() + b.float()))
	}
	return intNumber(addClamped(a.int(), b.int()))
}

func addClamped(a, b int64) int64 {
	sum := a + b
	switch {
	case b > 0 && sum < a:
		return math.MaxInt64
	case b < 0 && sum > a:
		return math.MinInt64
	}
	return sum
}

func clampFloat(v float64) float64 { return max(-math.MaxFloat64, min(v, math.MaxFloat64)) }

// output returns the output of the attributes, and makes it if need be.
func (s *Stream) output(set attribute.Set, start time.Time) *output {
	o := s.byKey[set.Equivalent()]
	if o != nil {
		return o
	}
	o = &output{attrs: attrsOf(set), start: start.UnixNano(), made: s.collections, slot: int32(len(s.outputs))} //nolint:gosec // 2^31 series would not fit in memory.
	if n := len(s.deltaReaders); s.Kind == semconv.KindHistogram {
		o.more = &outputMore{histograms: make([]Distribution, 1+n)}
	} else if n > 0 {
		o.more = &outputMore{unread: make([]number, n)}
	}
	s.byKey[set.Equivalent()], s.outputs = o, append(s.outputs, o)
	return o
}

// wasCollected reports whether any reader may know o.
func (s *Stream) wasCollected(o *output) bool { return o.made != s.collections }

// add adds n to a series' outputs. Those that are nil have left already.
func (f *Family) add(outputs []*output, n number) {
	for i, o := range outputs {
		if o != nil {
			f.streams[i].add(o, n)
		}
	}
}

func (s *Stream) add(o *output, n number) {
	o.total = s.plus(o.total, n)
	for i := range s.deltaReaders {
		o.more.unread[i] = s.plus(o.more.unread[i], n)
	}
}

// addHistogram is add for a distribution, which has the layout from.
func (s *Stream) addHistogram(o *output, d *Distribution, from *Layout) {
	for i := range o.more.histograms {
		o.more.histograms[i].merge(&s.Layout, d, from)
	}
}
