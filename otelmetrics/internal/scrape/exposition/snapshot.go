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
	entries []entry // sorted by name
}

// entry is a family of the provider's or of a gatherer's.
type entry struct {
	familyKey
	own      *familyValues
	gathered *dto.MetricFamily
	// baseTaken is set for a counter whose name without _total, which OpenMetrics would declare, is another family's.
	baseTaken bool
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
// A family of the same name and type as a gathered one adds its other series to that.
func (s *Snapshot) combine(gathered []*dto.MetricFamily, own []*familyValues, escaping model.EscapingScheme, found *problems) {
	s.entries = make([]entry, 0, len(gathered)+len(own))
	owners, series := make(map[string]int, cap(s.entries)), make(map[string]seriesSet, len(gathered))
	claim := func(e entry, origin string) {
		names := append(make([]string, 0, 4), e.name)
		for _, suffix := range suffixes[e.typ] {
			names = append(names, e.name+suffix)
		}
		for _, name := range names {
			i, taken := owners[name]
			if !taken {
				continue
			}
			if owner := &s.entries[i]; owner.familyKey == e.familyKey && owner.gathered != nil {
				owner.gathered.Metric = append(owner.gathered.Metric, series[e.name].distinct(origin, e.name, s.messageOf(&e).Metric, found)...)
			} else {
				found.add("clash", origin, "metric %q is left out, because the name %s is taken by the %s %s",
					origin, name, strings.ToLower(owner.typ.String()), owner.name)
			}
			return
		}
		for _, name := range names {
			owners[name] = len(s.entries)
		}
		if s.entries = append(s.entries, e); e.gathered != nil {
			series[e.name] = make(seriesSet, len(e.gathered.Metric))
			e.gathered.Metric = series[e.name].distinct(origin, e.name, e.gathered.Metric, found)
		}
	}
	namer := gatheredNamer(escaping, found)
	for _, given := range gathered {
		if family := namer.family(given); len(family.Metric) > 0 {
			claim(entry{familyKey: familyKey{family.GetName(), family.GetType()}, gathered: family}, given.GetName())
		}
	}
	for _, v := range own {
		claim(entry{familyKey: v.familyKey, own: v}, v.origin)
	}
	for i := range s.entries {
		if base, cut := s.entries[i].openMetricsName(); cut {
			_, s.entries[i].baseTaken = owners[base]
		}
	}
	if len(gathered) > 0 {
		slices.SortFunc(s.entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	}
}

func (s *Snapshot) messageOf(e *entry) *dto.MetricFamily {
	if e.gathered != nil {
		return e.gathered
	}
	return s.exposer.converter.family(e.own)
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
	var found problems
	defer func() { e.report(found) }()
	namer := gatheredNamer(model.NoEscaping, &found)
	namer.withoutColons = true // promhttp would not quote such a label name, and so fail its page
	entries := e.Snapshot(model.NoEscaping, func() []*dto.MetricFamily { return nil }).entries
	families := make([]*dto.MetricFamily, len(entries))
	for i, entry := range entries {
		if families[i] = e.converter.family(entry.own); !e.config.Translation.ShouldEscape() {
			families[i] = namer.family(families[i])
			families[i].Metric = seriesSet{}.distinct(entry.own.origin, entry.name, families[i].Metric, &found)
		}
	}
	return families
}
