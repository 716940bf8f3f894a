package cells

import (
	"iter"
	"math/bits"
	"sync/atomic"
)

// table finds series by attribute values, with no lock and no allocation:
// sync.Map would need the values joined into one key. Writers exclude each other.
type table struct {
	slots atomic.Pointer[[]atomic.Pointer[series]] // open addressing, at most half full
	count atomic.Int64
	used  int // series and tombstones
}

var tombstone = new(series)

// find returns the series of values and its slot, or nils.
func (t *table) find(values []string) (*series, *atomic.Pointer[series]) {
	current := t.slots.Load()
	if current == nil {
		return nil, nil
	}
	hash, slots := hashValues(values), *current
	mask := uint64(len(slots)) - 1
	for i := hash & mask; ; i = (i + 1) & mask {
		s := slots[i].Load()
		if s == nil {
			return nil, nil
		}
		if s.hash == hash && s != tombstone && equalValues(s.values(), values) {
			return s, &slots[i]
		}
	}
}

// insert adds s, unless the table has a series of those values.
func (t *table) insert(s *series) {
	if other, _ := t.find(s.values()); other != nil {
		return
	}
	if current := t.slots.Load(); current == nil || 2*(t.used+1) > len(*current) {
		t.rebuild()
	}
	place(*t.slots.Load(), s)
	t.used++
	t.count.Add(1)
}

func (t *table) remove(s *series) {
	if found, slot := t.find(s.values()); found == s {
		slot.Store(tombstone)
		t.count.Add(-1)
	}
}

func (t *table) len() int { return int(t.count.Load()) }

// rebuild sheds the tombstones, and leaves room for half as many series again.
func (t *table) rebuild() {
	slots := make([]atomic.Pointer[series], 1<<bits.Len(uint(3*t.len()+1))) //nolint:gosec // A count is not negative.
	for s := range t.all() {
		place(slots, s)
	}
	t.used = t.len()
	t.slots.Store(&slots)
}

func place(slots []atomic.Pointer[series], s *series) {
	mask := uint64(len(slots)) - 1
	i := s.hash & mask
	for slots[i].Load() != nil {
		i = (i + 1) & mask
	}
	slots[i].Store(s)
}

func (t *table) all() iter.Seq[*series] {
	return func(yield func(*series) bool) {
		slots := t.slots.Load()
		for i := 0; slots != nil && i < len(*slots); i++ {
			if s := (*slots)[i].Load(); s != nil && s != tombstone && !yield(s) {
				return
			}
		}
	}
}
