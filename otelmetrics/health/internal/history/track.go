package history

import (
	"slices"
	"sort"
)

// stepsInWindow is the precision of a track: its samples are at most this share of their age apart.
const stepsInWindow = 30

// track is the past of one group: a level, or a running total. Since a total loses
// no count when a sample is dropped, old samples are thinned out, and the length
// of a track grows with the logarithm of its span: a month takes about 450.
type track struct {
	samples []sample
	// buckets has what a histogram counted up to each sample, since the one before. It is nil unless quantiles are wanted.
	buckets [][]bucket
	// found is the first collection that had the group.
	found moment

	// The collection under way adds to value and added.
	seen  moment
	value float64
	added []bucket
}

type sample struct {
	at    moment
	value float64
}

// push ends a collection. Windows are at least shortest, and none begins before start.
func (t *track) push(s sample, withBuckets bool, start, shortest moment) {
	if len(t.samples) == cap(t.samples) {
		t.thin(s.at, start, shortest)
		// Doubling, as append does, would waste most of the memory that thinning saves.
		if room := len(t.samples) + len(t.samples)/8 + 2; room > cap(t.samples) {
			t.samples = append(make([]sample, 0, room), t.samples...)
		}
	}
	if t.samples = append(t.samples, s); withBuckets {
		t.buckets, t.added = append(t.buckets, t.added), nil
	}
}

func (t *track) thin(now, start, shortest moment) {
	first, kept := max(t.before(start), 0), 0
	var carried []bucket
	for i := first; i < len(t.samples); i++ {
		// The first collection stays, since rates are measured from it.
		drop := i > first && i+1 < len(t.samples) && t.samples[i].at > 0 &&
			t.samples[i+1].at-t.samples[kept-1].at <= max(now-t.samples[i+1].at, shortest)/stepsInWindow
		if t.buckets != nil {
			if carried != nil {
				t.buckets[i] = slices.Clone(merged(append(carried, t.buckets[i]...)))
			}
			if carried = nil; drop {
				carried = t.buckets[i]
			}
			t.buckets[kept] = t.buckets[i]
		}
		if !drop {
			t.samples[kept], kept = t.samples[i], kept+1
		}
	}
	if t.samples = t.samples[:kept]; t.buckets != nil {
		t.buckets = slices.Delete(t.buckets, kept, len(t.buckets))
	}
}

// before returns the index of the last sample up to a moment, or -1.
func (t *track) before(at moment) int {
	return sort.Search(len(t.samples), func(i int) bool { return t.samples[i].at > at }) - 1
}

// after returns the first sample that follows start, and how much of the step up to it lies after start.
func (t *track) after(start moment) (i int, share float64) {
	i = t.before(start) + 1
	if i == 0 || i == len(t.samples) {
		return max(i, 1), 1
	}
	return i, float64(t.samples[i].at-start) / float64(t.samples[i].at-t.samples[i-1].at)
}

// countAfter takes what was counted between two samples to be spread evenly.
func (t *track) countAfter(start moment) float64 {
	i, share := t.after(start)
	if i >= len(t.samples) {
		return 0
	}
	return t.value - t.samples[i].value + share*(t.samples[i].value-t.samples[i-1].value)
}

func (t *track) bucketsAfter(start moment) (all []bucket) {
	for i, share := t.after(start); i < len(t.buckets); i, share = i+1, 1 {
		for _, b := range t.buckets[i] {
			b.count *= share
			all = append(all, b)
		}
	}
	return merged(all)
}
