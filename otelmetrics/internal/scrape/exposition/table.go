package exposition

import (
	"slices"
	"sort"
	"strings"
)

// seriesLabels is the labels of a series, in order. The scope's stand apart so that they are stored once.
type seriesLabels struct{ before, scope, after labelText }

// table is the labels of a family's series, sorted. It never changes once it is
// made, so snapshots share it. The place of a series in it is called its slot.
type table struct {
	text   labelText
	rows   []row
	scopes []labelText
}

// row is a series whose text starts where that of the row before ends.
type row struct {
	scopeAt, end uint32 // offsets in text
	scope        uint32 // index in scopes
}

func (t *table) start(slot int) uint32 {
	if slot == 0 {
		return 0
	}
	return t.rows[slot-1].end
}

func (t *table) labels(slot int) seriesLabels {
	r := t.rows[slot]
	return seriesLabels{t.text[t.start(slot):r.scopeAt], t.scopes[r.scope], t.text[r.scopeAt:r.end]}
}

func (t *table) appendLabels(b []byte, slot int) []byte {
	r := &t.rows[slot]
	if start := t.start(slot); start < r.scopeAt {
		b = append(b, t.text[start:r.scopeAt]...)
	}
	return append(append(b, t.scopes[r.scope]...), t.text[r.scopeAt:r.end]...)
}

// update returns a table of the series of t that are in use and the added ones, and the new slots of both.
// Series that Prometheus sees as one share a slot. Only the added series are sorted, so a small change costs about one copy.
func (t *table) update(uses []uint8, added []seriesLabels) (_ *table, keptSlots, addedSlots []int32) {
	b := tableBuilder{scopes: map[labelText]int{}}
	b.reserve(t, uses, added)
	keptSlots, addedSlots = make([]int32, len(t.rows)), make([]int32, len(added))
	next := 0 // the first row of t that is not dealt with
	keepUpTo := func(end int) {
		for ; next < end; next++ {
			if uses[next] > 0 {
				keptSlots[next] = b.add(t.labels(next))
			}
		}
	}
	var probe identifier
	sorted := sortByIdentity(added)
	for n, s := range sorted {
		if n > 0 && s.identity == sorted[n-1].identity {
			addedSlots[s.index] = addedSlots[sorted[n-1].index]
			continue
		}
		from := next
		skipped, exists := sort.Find(len(t.rows)-from, func(i int) int { return strings.Compare(s.identity, probe.identity(t.labels(from+i))) })
		keepUpTo(from + skipped)
		if addedSlots[s.index] = b.add(added[s.index]); exists {
			keptSlots[next] = addedSlots[s.index]
			next++
		}
	}
	keepUpTo(len(t.rows))
	b.table.text = labelText(b.text.String())
	return new(b.table), keptSlots, addedSlots
}

type tableBuilder struct {
	table  table
	text   strings.Builder
	scopes map[labelText]int
	scope  int // of the last row
}

// reserve allocates no more than the table needs, since it is kept for long.
func (b *tableBuilder) reserve(old *table, uses []uint8, added []seriesLabels) {
	rows, size := len(old.rows)+len(added), len(old.text)
	for slot, used := range uses {
		if used == 0 {
			s := old.labels(slot)
			rows, size = rows-1, size-len(s.before)-len(s.after)
		}
	}
	for _, s := range added {
		size += len(s.before) + len(s.after)
	}
	b.table.rows = make([]row, 0, rows)
	b.text.Grow(size)
}

//nolint:gosec // A family has fewer than 2³¹ series, and less than 4 GiB of labels.
func (b *tableBuilder) add(s seriesLabels) (slot int32) {
	t := &b.table
	if len(t.scopes) == 0 || s.scope != t.scopes[b.scope] {
		if _, known := b.scopes[s.scope]; !known {
			b.scopes[s.scope], t.scopes = len(t.scopes), append(t.scopes, s.scope)
		}
		b.scope = b.scopes[s.scope]
	}
	b.text.WriteString(string(s.before))
	scopeAt := b.text.Len()
	b.text.WriteString(string(s.after))
	t.rows = append(t.rows, row{uint32(scopeAt), uint32(b.text.Len()), uint32(b.scope)})
	return int32(len(t.rows) - 1)
}

// identifier gives the labels by which Prometheus tells a series from others: those whose value is not empty.
type identifier struct{ scope, scopeIdentity labelText }

func (id *identifier) identity(s seriesLabels) string {
	if s.scope != id.scope {
		id.scope, id.scopeIdentity = s.scope, s.scope.withoutEmpty()
	}
	return string(s.before.withoutEmpty() + id.scopeIdentity + s.after.withoutEmpty())
}

type identified struct {
	identity string
	index    int
}

func sortByIdentity(series []seriesLabels) []identified {
	var id identifier
	sorted := make([]identified, len(series))
	for i, s := range series {
		sorted[i] = identified{id.identity(s), i}
	}
	slices.SortFunc(sorted, func(a, b identified) int { return strings.Compare(a.identity, b.identity) })
	return sorted
}
