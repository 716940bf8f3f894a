package cells

import (
	"slices"
	"time"

	"github.com/weir/weir/semconv"
)

// A series that readers know moves whole, with its name, attributes and start, even if the new
// provider's views would give it others: under those, its total would count a second time.
// It then lingers, unless its cells join it again. A series that no reader knows takes the new views.

// transfer gives a stream one value of an old output: its total, or what a delta reader has not read.
type transfer struct {
	from, to                 *Stream
	fromPosition, toPosition int
	old                      *output
	known                    bool // whether readers may have it, under the name of to
}

// handOver empties the outputs of f, and gives the target those that readers know. It needs the
// locks of both, so that the target cannot start such a series anew meanwhile.
// It returns the transfers that are left, which need a view's filter and so no lock.
func (f *Family) handOver(target *Family) (rest []transfer) {
	// A total that a view has merged from several metrics moves only to the same stream.
	sources := slices.DeleteFunc(slices.Clone(f.streams), func(s *Stream) bool {
		return len(s.families) > 1 && !slices.ContainsFunc(target.streams, func(to *Stream) bool { return to.id == s.id })
	})
	progress, tick := f.progress(), target.registry.ticks.Add(1)
	for _, to := range target.streams {
		for position := wholeTotal; position < len(to.deltaReaders) && len(sources) > 0; position++ {
			t := transfer{to: to, toPosition: position}
			t.from, t.fromPosition = f.sourceOf(sources, target, to, position)
			// An old push that was cumulative has had the total, as the readers of another name have.
			repeats := t.fromPosition == wholeTotal && (position == wholeTotal && t.from.id != to.id || position != wholeTotal && len(f.registry.host.Pushes) > 0)
			for _, o := range t.from.outputs {
				collected := t.from.wasCollected(o)
				t.old, t.known = new(*o), collected && t.from.id == to.id
				switch {
				case collected && (repeats || position != wholeTotal && t.isEmpty()):
				case !t.known:
					rest = append(rest, t)
				case o.cells > 0 || !o.more.hold.isOver(progress, true) || to.byKey[o.attrs.key] != nil:
					t.apply(tick)
				}
			}
		}
	}
	for _, s := range sources {
		s.empty()
	}
	return rest
}

// sourceOf chooses the old stream, and the position in it, that a position of to goes on from. For a
// push that is where the old provider's push of the same place stopped, or else its last push.
func (f *Family) sourceOf(sources []*Stream, target *Family, to *Stream, position int) (from *Stream, fromPosition int) {
	var push *Reader
	if pushes := f.registry.host.Pushes; position != wholeTotal && len(pushes) > 0 {
		push = pushes[min(slices.Index(target.registry.host.Pushes, to.deltaReaders[position]), len(pushes)-1)]
	}
	best := -1
	for _, s := range sources {
		score := 0
		for _, suits := range []bool{s.id == to.id, slices.Contains(s.deltaReaders, push), s.Equal(to.Layout), s.Filter == nil} {
			if score *= 2; suits {
				score++
			}
		}
		if score > best {
			from, best = s, score
		}
	}
	return from, slices.Index(from.deltaReaders, push)
}

func (t transfer) isEmpty() bool {
	if t.from.Kind == semconv.KindHistogram {
		return t.old.histogramAt(t.fromPosition).Count == 0
	}
	return *t.old.sumAt(t.fromPosition) == 0
}

// apply needs the lock of the new stream.
func (t transfer) apply(tick uint64) {
	s := t.to
	o := s.output(t.old.attrs.Set(), time.Unix(0, t.old.start))
	s.keep(o, tick, true)
	switch collected := s.wasCollected(o); {
	case t.known && collected && t.toPosition == wholeTotal:
		return // both providers have exported it, each with its own start, and the later one goes on
	case t.known && t.toPosition == wholeTotal:
		o.start, o.made = t.old.start, s.collections-1
	case !collected:
		o.start = min(o.start, t.old.start)
	}
	if s.Kind == semconv.KindHistogram {
		o.histogramAt(t.toPosition).merge(&s.Layout, t.old.histogramAt(t.fromPosition), &t.from.Layout)
	} else {
		*o.sumAt(t.toPosition) = s.plus(*o.sumAt(t.toPosition), *t.old.sumAt(t.fromPosition))
	}
}

// empty removes the outputs of s, so that no total can move twice. Those that another metric still feeds start again.
func (s *Stream) empty() {
	old := s.outputs
	s.outputs = nil
	s.ended.Init()
	clear(s.byKey)
	for _, o := range old {
		if o.cells > 0 {
			fresh := s.output(o.attrs.Set(), time.Now())
			fresh.cells, fresh.absent = o.cells, o.absent
			*o = *fresh
			s.byKey[o.attrs.key], s.outputs[o.slot] = o, o
		}
	}
}
