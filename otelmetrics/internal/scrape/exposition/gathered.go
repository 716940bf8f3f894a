package exposition

import (
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/internal/attrs"
)

// gatheredNamer translates nothing, but escapes and checks names as the provider's namer does.
func gatheredNamer(escaping model.EscapingScheme, found *problems) *namer {
	return &namer{labels: otlptranslator.LabelNamer{UTF8Allowed: true}, escaping: escaping, found: found}
}

// family returns a mended family under the names that go on the wire. It shares the series that need no change.
func (n *namer) family(from *dto.MetricFamily) *dto.MetricFamily {
	origin, key := from.GetName(), familyKey{n.escape(from.GetName()), from.GetType()}
	family := &dto.MetricFamily{Name: &key.name, Help: from.Help, Type: from.Type, Unit: from.Unit, Metric: make([]*dto.Metric, 0, len(from.Metric))}
	if base, _ := key.openMetricsName(); from.GetUnit() != "" && !strings.HasSuffix(base, "_"+from.GetUnit()) {
		n.found.add("unit", origin, "the unit %q of metric %q is left out, because Prometheus takes only one that ends the name", from.GetUnit(), origin)
		family.Unit = nil
	}
	for _, m := range from.Metric {
		if m, err := n.series(origin, key, m); err != nil {
			n.found.addSeries(origin, err)
		} else {
			family.Metric = append(family.Metric, m)
		}
	}
	return family
}

func (n *namer) series(origin string, key familyKey, m *dto.Metric) (*dto.Metric, error) {
	var givenRoom, namedRoom, allRoom [16]label
	given := labelsOfPairs(givenRoom[:0], m.GetLabel())
	named := namedRoom[:0]
	for _, l := range given {
		name, err := n.labelName("", attribute.Key(l.name))
		if err != nil {
			return nil, err
		}
		named = append(named, label{name, l.value})
	}
	if named = joinLabels(named); len(named) < len(given) {
		n.found.add("joined", origin, "labels of metric %q have one name, so their values are joined", origin)
	}
	named = n.addLabels(allRoom[:0], named, key.typ)
	if err := key.checkLabels(named); err != nil {
		return nil, err
	}
	if slices.Equal(named, given) && len(exemplarsIn(m)) == 0 {
		return m, nil
	}
	m = proto.CloneOf(m)
	m.Label = appendPairs(nil, labelText(appendLabels(nil, named...)))
	for _, e := range exemplarsIn(m) {
		if err := n.renameExemplar(origin, *e); err != nil {
			n.found.addExemplar(origin, err)
			*e = nil
		}
	}
	if h := m.GetHistogram(); h != nil {
		h.Exemplars = slices.DeleteFunc(h.Exemplars, func(e *dto.Exemplar) bool { return e == nil })
	}
	return m, nil
}

func labelsOfPairs(labels []label, pairs []*dto.LabelPair) []label {
	for _, pair := range pairs {
		labels = append(labels, label{pair.GetName(), pair.GetValue()})
	}
	return labels
}

// exemplarsIn returns the fields of a series that hold an exemplar.
func exemplarsIn(m *dto.Metric) (fields []**dto.Exemplar) {
	if m.GetCounter().GetExemplar() != nil {
		fields = append(fields, &m.Counter.Exemplar)
	}
	for _, b := range m.GetHistogram().GetBucket() {
		if b.GetExemplar() != nil {
			fields = append(fields, &b.Exemplar)
		}
	}
	for i := range m.GetHistogram().GetExemplars() {
		fields = append(fields, &m.Histogram.Exemplars[i])
	}
	return fields
}

// renameExemplar also repairs text, since a registry checks nothing in an exemplar.
func (n *namer) renameExemplar(metric string, e *dto.Exemplar) error {
	var given metricdata.Exemplar[float64]
	for _, pair := range e.GetLabel() {
		given.FilteredAttributes = append(given.FilteredAttributes, attribute.String(attrs.RepairText(pair.GetName()), attrs.RepairText(pair.GetValue())))
	}
	labels, err := n.appendExemplarLabels(nil, metric, &given)
	e.Label = appendPairs(nil, labelText(labels))
	return err
}

// seriesSet has the series of a gathered family, by what Prometheus tells them apart by.
type seriesSet map[seriesID]struct{}

type seriesID struct {
	labels labelText
	ms     int64
}

// distinct removes, in place, the series that are in the set already, and adds the others to it.
func (s seriesSet) distinct(origin, name string, series []*dto.Metric, found *problems) []*dto.Metric {
	var labels []label
	var text []byte
	return slices.DeleteFunc(series, func(m *dto.Metric) bool {
		labels = labelsOfPairs(labels[:0], m.GetLabel())
		text = appendLabels(text[:0], labels...)
		id := seriesID{labelText(text).withoutEmpty(), m.GetTimestampMs()}
		_, taken := s[id]
		if s[id] = struct{}{}; taken {
			found.add("twice", origin, "a series of metric %q is left out, because another is %s{%s} to Prometheus too",
				origin, name, strings.TrimSuffix(string(id.labels), ","))
		}
		return taken
	})
}
