package history

import (
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/semconv"
)

// These bound a stream's memory, whatever the number of series. A large group has buckets, or many windows.
const (
	maxGroups      = 10_000
	maxLargeGroups = 1000
)

// Measure is what a stream takes from each series.
type Measure int

// The measures. All but Highest add the series of a group up.
const (
	Plain   Measure = iota // a level, a counter's increase, or a histogram's number of measurements
	Highest                // the highest level
	Sum                    // the sum of a histogram's measurements
	Above                  // the number of a histogram's measurements over Selection.Bound
	Buckets                // a histogram's buckets, for quantiles
)

// Selection says what a stream reads, and how it adds the series up.
type Selection struct {
	Metric string
	// Kinds are those that the metric may have. A gauge and an up-down counter stand for each other.
	Kinds   []semconv.Kind
	Measure Measure
	Bound   float64
	// Matches chooses the series. Those of them for which Counts is false add 0.
	Matches, Counts func(*attribute.Set) bool
	// Groups are told apart by Keys, which are sorted, or with AllBut by all other attributes.
	Keys   []attribute.Key
	AllBut bool
	// Shortest and Longest are the windows that will be asked for. They are 0 if no past is needed.
	Shortest, Longest time.Duration
	// Unseen starts as the keys to look out for, and loses each that a series of the metric has.
	Unseen []attribute.Key
}

// Stream is the selected series of a metric, added up in groups. Windows end at the latest collection.
type Stream struct {
	Selection
	clock  *clock
	feed   *feed
	tracks map[Group]*track
	group  []byte // a buffer for trackOf

	// When a series last matched, a group found no room, the overflow series was used, and a histogram lacked Bound.
	matched, refused, overflowed, lackedBound moment
}

func (s *Stream) reads(kind semconv.Kind) bool {
	return slices.Contains(s.Kinds, kind) || isLevel(kind) && isLevel(s.Kinds[0])
}

// add takes a level, or what a series has counted since it was last seen.
func (s *Stream) add(p *point, overflow bool) {
	now := s.clock.now
	if len(s.Unseen) > 0 {
		s.Unseen = slices.DeleteFunc(s.Unseen, p.attributes.HasValue)
	}
	if overflow {
		s.overflowed = now
	}
	if !s.Matches(&p.attributes) {
		return
	}
	if s.matched = now; s.Measure == Buckets && p.value <= 0 {
		return // an idle group has no quantile, and so needs no room
	}
	t := s.trackOf(&p.attributes)
	if t == nil {
		return
	}
	first := t.seen != now
	switch t.seen = now; {
	case !s.Counts(&p.attributes):
	case first && isLevel(s.Kinds[0]):
		t.value = p.value
	case s.Measure == Highest:
		t.value = max(t.value, p.value)
	case s.Measure == Sum:
		t.value += p.sum
	case s.Measure == Above:
		if !p.exponential && !slices.Contains(p.bounds, s.Bound) {
			s.lackedBound = now
		}
		t.value += countAbove(s.Bound, p.buckets)
	case s.Measure == Buckets:
		t.added = merged(append(t.added, p.buckets...))
	default:
		t.value += p.value
	}
}

// trackOf returns nil if the series' group is new and there is no room.
func (s *Stream) trackOf(attributes *attribute.Set) *track {
	s.group = s.group[:0]
	if s.AllBut {
		for i := attributes.Iter(); i.Next(); {
			if kv := i.Attribute(); !slices.Contains(s.Keys, kv.Key) {
				s.group = appendPair(s.group, kv.Key, kv.Value.String())
			}
		}
	} else {
		for _, key := range s.Keys {
			s.group = appendPair(s.group, key, Text(attributes, key))
		}
	}
	t := s.tracks[Group(s.group)]
	if t == nil {
		if s.Longest > 0 && len(s.tracks) >= s.room() {
			s.refused = s.clock.now
			return nil
		}
		t = &track{found: s.clock.now, seen: longAgo}
		s.tracks[Group(s.group)] = t
		if s.clock.collections > 1 {
			s.startAt(t, s.clock.previous)
		}
	}
	return t
}

// startAt gives a running total its 0.
func (s *Stream) startAt(t *track, at moment) {
	if s.Longest > 0 && !isLevel(s.Kinds[0]) {
		if t.samples = []sample{{at, 0}}; s.Measure == Buckets {
			t.buckets = [][]bucket{nil}
		}
	}
}

// began is when the stream's counts begin. What a metric had counted before the first
// collection is included if all of it is recent. Otherwise nobody knows when it happened.
func (s *Stream) began() moment {
	if s.feed.began > -moment(s.Shortest) {
		return s.feed.began
	}
	return 0
}

func (s *Stream) settle() {
	now, start := s.clock.now, s.clock.ago(s.Longest)
	for group, t := range s.tracks {
		if !s.recent(t.seen, s.Longest) {
			delete(s.tracks, group)
			continue
		}
		if s.Longest == 0 {
			continue
		}
		if s.clock.collections == 1 && s.began() == s.feed.began {
			s.startAt(t, s.began())
		}
		if t.seen != now && isLevel(s.Kinds[0]) {
			t.value = math.NaN()
		}
		t.push(sample{now, t.value}, s.Measure == Buckets, start, moment(s.Shortest))
	}
}

func (s *Stream) recent(at moment, window time.Duration) bool {
	return at == s.clock.now || at > s.clock.ago(window)
}

func (s *Stream) room() int {
	if s.Measure == Buckets || s.Longest > s.Shortest {
		return maxLargeGroups
	}
	return maxGroups
}

// Groups yields the groups that may have a value, in no order.
func (s *Stream) Groups() iter.Seq[Group] { return maps.Keys(s.tracks) }

// Has reports whether the group is one of Groups.
func (s *Stream) Has(g Group) bool { return s.tracks[g] != nil }

// Level returns a group's level now. For a counter it says only whether there is a series.
func (s *Stream) Level(g Group) (float64, bool) {
	if t := s.tracks[g]; t != nil && t.seen == s.clock.now {
		return t.value, !math.IsNaN(t.value)
	}
	return 0, false
}

// Past is Level as it was at least ago before now.
func (s *Stream) Past(g Group, ago time.Duration) (float64, bool) {
	if t := s.tracks[g]; t != nil {
		if i := t.before(s.clock.ago(ago)); i >= 0 {
			return t.samples[i].value, !math.IsNaN(t.samples[i].value)
		}
	}
	return 0, false
}

// Sample is a level some time ago.
type Sample struct {
	Age   time.Duration
	Value float64
}

// Samples returns a group's levels in the window, oldest first.
func (s *Stream) Samples(g Group, window time.Duration) (samples []Sample) {
	if t := s.tracks[g]; t != nil {
		for _, old := range t.samples[t.before(s.clock.ago(window))+1:] {
			if !math.IsNaN(old.value) {
				samples = append(samples, Sample{time.Duration(s.clock.now - old.at), old.value})
			}
		}
	}
	return samples
}

// Count returns what a group counted in the window.
func (s *Stream) Count(g Group, window time.Duration) (float64, bool) {
	if t := s.tracks[g]; t != nil && len(t.samples) > 1 {
		return t.countAfter(s.clock.ago(window)), true
	}
	return 0, false
}

// Rate is Count for each second. It takes two collections. Until a whole window has been
// seen, it is the mean since the first, unless more was counted just before that.
func (s *Stream) Rate(g Group, window time.Duration) (float64, bool) {
	count, ok := s.Count(g, window)
	if !ok || s.clock.now == 0 {
		return 0, false
	}
	start := max(s.clock.ago(window), 0)
	return max(count/window.Seconds(), s.tracks[g].countAfter(start)/time.Duration(s.clock.now-start).Seconds()), true
}

// Age returns for how long one of Groups has been collected.
func (s *Stream) Age(g Group) time.Duration { return time.Duration(s.clock.now - s.tracks[g].found) }

// Seen returns how much time the counts cover.
func (s *Stream) Seen() time.Duration { return time.Duration(s.clock.now - s.began()) }

// Quantile estimates a quantile of a group's measurements in the window.
func (s *Stream) Quantile(g Group, q float64, window time.Duration) (Estimate, bool) {
	if t := s.tracks[g]; t != nil {
		return quantile(q, t.bucketsAfter(s.clock.ago(window)))
	}
	return Estimate{}, false
}

// State is what a stream has found lately: within its shortest window.
type State struct {
	// Kind and Unit are those that the metric really has. Kind is 0 if it never had data.
	Kind     semconv.Kind
	Unit     string
	Readable bool
	// Matched is set if a series was chosen, and Overflowed if the metric is over its series limit.
	Matched, Overflowed, LacksBound bool
	// Room is how many groups there is room for, if one found none. Otherwise it is 0.
	Room int
}

// State says whether the stream sees what it should.
func (s *Stream) State() State {
	state := State{
		Kind: s.feed.kind, Unit: s.feed.unit, Readable: s.reads(s.feed.kind), Matched: s.recent(s.matched, s.Shortest),
		Overflowed: s.recent(s.overflowed, s.Shortest), LacksBound: s.recent(s.lackedBound, s.Shortest),
	}
	if s.recent(s.refused, s.Shortest) {
		state.Room = s.room()
	}
	return state
}
