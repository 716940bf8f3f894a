package exposition

import (
	"cmp"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"go.opentelemetry.io/otel/attribute"
)

// familyKey is a Prometheus name and type.
type familyKey struct {
	name string
	typ  dto.MetricType
}

// family is the metrics, of any scope, that give one Prometheus name and type.
type family struct {
	familyKey
	table *table
	// members is those of the current collection.
	members []*member
}

// member is what is remembered of one metric from scrape to scrape.
type member struct {
	memberKey
	family *family
	namer  *namer
	// fixed is the labels of the scope and the resource, and scope is the text of the former.
	fixed []label
	scope labelText
	// err says why the metric, or some of its series, are left out.
	err error

	// sets and slots are in the order of the last collection's points.
	sets  []attribute.Distinct
	slots []int32
	// slotOf is kept only for a metric whose order has changed without its series changing.
	slotOf map[attribute.Distinct]int32

	// These are of the current collection, and zero between collections.
	help   string
	handle bool
	points Points
}

// Slots of points that are not in the table.
const (
	unknown = -1 - iota // not rendered yet
	refused             // has a key that gives no label
)

// locate finds the slot of each point, and reports whether all were known.
func (m *member) locate() bool {
	n, same := m.points.Len(), 0
	for same < min(n, len(m.sets)) && m.points.Key(same) == m.sets[same] {
		same++
	}
	if same == n && n == len(m.sets) {
		return true
	}
	slotOf, sets, slots := m.slotOf, m.sets, m.slots
	if slotOf == nil {
		slotOf = make(map[attribute.Distinct]int32, len(sets)-same)
		for i := same; i < len(sets); i++ {
			slotOf[sets[i]] = slots[i]
		}
	}
	if n != len(sets) {
		m.sets, m.slots, m.slotOf = make([]attribute.Distinct, n), make([]int32, n), nil
		copy(m.sets, sets[:same])
		copy(m.slots, slots[:same])
	}
	allKnown := true
	for i := same; i < n; i++ {
		m.sets[i] = m.points.Key(i)
		slot, known := slotOf[m.sets[i]]
		if !known {
			slot, allKnown = unknown, false
		}
		m.slots[i] = slot
	}
	if allKnown && n == len(sets) && m.slotOf == nil {
		m.slotOf = make(map[attribute.Distinct]int32, n)
		for i, set := range m.sets {
			m.slotOf[set] = m.slots[i]
		}
	}
	return allKnown
}

func (m *member) render(set *attribute.Set) (seriesLabels, error) {
	// The first scrape renders every series, so this makes little garbage.
	var ownRoom, allRoom [16]label
	var textRoom [512]byte
	own, err := m.namer.labelsOf(ownRoom[:], "", set)
	if err != nil {
		return seriesLabels{}, err
	}
	labels := m.namer.addLabels(append(allRoom[:0], m.fixed...), own, m.family.typ)
	if err := m.family.checkLabels(labels); err != nil {
		return seriesLabels{}, err
	}
	at, _ := slices.BinarySearchFunc(labels, scopePrefix, func(l label, name string) int { return strings.Compare(l.name, name) })
	b := appendLabels(textRoom[:0], labels[:at]...)
	scopeAt := len(b)
	b = appendLabels(b, labels[at:]...)
	scopeEnd := scopeAt + len(m.scope)
	if scopeEnd > len(b) || labelText(b[scopeAt:scopeEnd]) != m.scope {
		return seriesLabels{before: labelText(b)}, nil // another label sorts among the scope's
	}
	return seriesLabels{labelText(b[:scopeAt]), m.scope, labelText(b[scopeEnd:])}, nil
}

// place gives every point a slot, and returns how many points each slot has: 1, or 2 for more.
func (f *family) place() []uint8 {
	slices.SortStableFunc(f.members, func(a, b *member) int {
		return cmp.Or(strings.Compare(a.scopeName, b.scopeName), strings.Compare(string(a.scope), string(b.scope)),
			strings.Compare(a.name, b.name), strings.Compare(a.unit, b.unit), cmp.Compare(a.kind, b.kind),
			strings.Compare(a.scopeVersion, b.scopeVersion), strings.Compare(a.schemaURL, b.schemaURL))
	})
	current := true
	for _, m := range f.members {
		current = m.locate() && current
	}
	uses := f.countUses()
	if !current || slices.Contains(uses, 0) {
		f.rebuild(uses)
		uses = f.countUses()
	}
	return uses
}

func (f *family) countUses() []uint8 {
	uses := make([]uint8, len(f.table.rows))
	for _, m := range f.members {
		for _, slot := range m.slots {
			if slot >= 0 {
				uses[slot] = min(uses[slot]+1, 2)
			}
		}
	}
	return uses
}

// rebuild replaces the table with one that has the new series, and not those that left.
func (f *family) rebuild(uses []uint8) {
	var added []seriesLabels
	for _, m := range f.members {
		added = slices.Grow(added, max(len(m.slots)-len(uses), 0))
		for i, slot := range m.slots {
			if slot != unknown {
				continue
			}
			if labels, err := m.render(m.points.Attributes(i)); err != nil {
				m.slots[i], m.err = refused, err
			} else {
				added = append(added, labels)
			}
		}
	}
	var keptSlots, addedSlots []int32
	f.table, keptSlots, addedSlots = f.table.update(uses, added)
	for _, m := range f.members {
		m.slotOf = nil
		for i, slot := range m.slots {
			if slot == unknown {
				m.slots[i], addedSlots = addedSlots[0], addedSlots[1:]
			} else if slot != refused {
				m.slots[i] = keptSlots[slot]
			}
		}
	}
}
