package exposition

import (
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
)

// Snapshot is the content of one scrape, in which nothing clashes. It can be written in any format.
type Snapshot struct {
	exposer *Exposer
	namer   *namer
	entries []entry // sorted by name
}

// entry is a family of the provider's or of a gatherer's.
type entry struct {
	familyKey
	own      *familyValues
	gathered *dto.MetricFamily
}

// precedence is the order in which types win a name.
var precedence = []dto.MetricType{dto.MetricType_HISTOGRAM, dto.MetricType_COUNTER, dto.MetricType_GAUGE}

// suffixes are those of the series that a type adds to its family's name.
var suffixes = map[dto.MetricType][]string{
	dto.MetricType_HISTOGRAM:       {"_bucket", "_sum", "_count"},
	dto.MetricType_GAUGE_HISTOGRAM: {"_bucket", "_sum", "_count"},
	dto.MetricType_SUMMARY:         {"_sum", "_count"},
}

// combine lists the families whose names are free. Gathered ones come first, as they are to be served as they are.
func (s *Snapshot) combine(gathered []*dto.MetricFamily, own []*familyValues, escaping model.EscapingScheme, found *problems) {
	s.entries = make([]entry, 0, len(gathered)+len(own))
	owners := make(map[string]int, cap(s.entries))
	claim := func(e entry, origin string) {
		names := append(make([]string, 0, 4), e.name)
		for _, suffix := range suffixes[e.typ] {
			names = append(names, e.name+suffix)
		}
		for _, name := range names {
			if i, taken := owners[name]; taken {
				if owner := &s.entries[i]; owner.familyKey == e.familyKey && owner.gathered != nil && e.own != nil {
					owner.gathered = s.join(owner.gathered, e.own, found)
				} else {
					found.add("clash", origin, "metric %q is left out, because the name %s is taken by the %s %s",
						origin, name, strings.ToLower(owner.typ.String()), owner.name)
				}
				return
			}
		}
		for _, name := range names {
			owners[name] = len(s.entries)
		}
		s.entries = append(s.entries, e)
	}
	for _, family := range gathered {
		family = model.EscapeMetricFamily(family, escaping)
		claim(entry{familyKey: familyKey{family.GetName(), family.GetType()}, gathered: family}, family.GetName())
	}
	for _, v := range own {
		claim(entry{familyKey: v.familyKey, own: v}, v.origin)
	}
	if len(gathered) > 0 {
		slices.SortFunc(s.entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	}
}

// join returns a gathered family with the provider's series of the same name and type, but for those that it has already.
func (s *Snapshot) join(gathered *dto.MetricFamily, own *familyValues, found *problems) *dto.MetricFamily {
	identity := func(m *dto.Metric) string {
		var labels []label
		for _, pair := range m.GetLabel() {
			labels = append(labels, label{pair.GetName(), pair.GetValue()})
		}
		return string(labelText(appendLabels(nil, labels...)).withoutEmpty())
	}
	taken := map[string]bool{}
	for _, m := range gathered.GetMetric() {
		taken[identity(m)] = true
	}
	joined := &dto.MetricFamily{Name: gathered.Name, Help: gathered.Help, Type: gathered.Type, Unit: gathered.Unit, Metric: slices.Clone(gathered.Metric)}
	for _, m := range s.exposer.converter.family(own).GetMetric() {
		if labels := identity(m); taken[labels] {
			found.add("gathered", own.origin, "a series of metric %q is left out, because a gatherer has %s{%s} too",
				own.origin, own.name, strings.TrimSuffix(labels, ","))
		} else {
			joined.Metric = append(joined.Metric, m)
		}
	}
	return joined
}

// keep drops all families but those named.
func (s *Snapshot) keep(names []string, escaping model.EscapingScheme) {
	wanted := make(map[string]bool, len(names))
	for _, name := range names {
		wanted[escapeName(name, escaping)] = true
	}
	s.entries = slices.DeleteFunc(s.entries, func(e entry) bool { return !wanted[e.name] })
}

// Families collects, and returns the provider's metrics as a prometheus.Gatherer would.
func (e *Exposer) Families() []*dto.MetricFamily {
	entries := e.Snapshot(model.NoEscaping, func() []*dto.MetricFamily { return nil }).entries
	families := make([]*dto.MetricFamily, len(entries))
	for i, entry := range entries {
		families[i] = e.converter.family(entry.own)
	}
	return families
}
