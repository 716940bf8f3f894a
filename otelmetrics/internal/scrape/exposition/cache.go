package exposition

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
)

// cache is the names and labels of the last collection, under one escaping scheme.
type cache struct {
	config   *Config
	namer    namer
	members  map[memberKey]*member
	families map[familyKey]*family
	info     *familyValues
	// peak is the most members since the maps were made. A map never shrinks by itself.
	peak int
}

type memberKey struct {
	scopeName, scopeVersion, schemaURL string
	scopeAttributes                    attribute.Distinct
	name, unit                         string
	kind                               Kind
	// repeat tells apart metrics that agree in all of the above, as a handle and a plain instrument can.
	repeat int
}

var familyTypes = map[Kind]dto.MetricType{
	Histogram: dto.MetricType_HISTOGRAM, Counter: dto.MetricType_COUNTER, UpDownCounter: dto.MetricType_GAUGE, Gauge: dto.MetricType_GAUGE,
}

// snapshot copies the values of metrics, and forgets whatever is not among them.
func (c *cache) snapshot(metrics []Metric, problems *problems) []*familyValues {
	c.namer.found = problems
	for i := range metrics {
		if err := c.admit(&metrics[i]); err != nil {
			problems.add("name", metrics[i].Name, "metric %q is left out: %w", metrics[i].Name, err)
		}
	}
	maps.DeleteFunc(c.families, func(_ familyKey, f *family) bool { return len(f.members) == 0 })
	maps.DeleteFunc(c.members, func(_ memberKey, m *member) bool { return m.points == nil })
	if c.peak = max(c.peak, len(c.members)); len(c.members) < c.peak/4 {
		c.members, c.families, c.peak = maps.Collect(maps.All(c.members)), maps.Collect(maps.All(c.families)), 0
	}

	values := make([]*familyValues, 0, len(c.families)+1)
	for _, f := range c.families {
		if v := f.read(problems); len(v.values) > 0 {
			values = append(values, v)
		}
		for _, m := range f.members {
			m.help, m.handle, m.points = "", false, nil
		}
		clear(f.members)
		f.members = f.members[:0]
	}
	if !c.config.WithoutTargetInfo {
		values = append(values, c.targetInfo())
	}
	// The order decides clashes. A name sorts before its suffixed forms, so a histogram wins over those.
	slices.SortFunc(values, func(a, b *familyValues) int {
		if c := strings.Compare(a.name, b.name); c != 0 {
			return c
		}
		return cmp.Compare(slices.Index(precedence, a.typ), slices.Index(precedence, b.typ))
	})
	return values
}

// admit makes a metric a member of its family for this collection.
func (c *cache) admit(metric *Metric) error {
	switch {
	case metric.Kind == 0:
		return errors.New("its type of data has no form in a scrape")
	case metric.Points.Len() == 0:
		return nil
	}
	scope := &metric.Scope
	key := memberKey{scope.Name, scope.Version, scope.SchemaURL, scope.Attributes.Equivalent(), metric.Name, metric.Unit, metric.Kind, 0}
	m := c.members[key]
	for m != nil && m.points != nil {
		key.repeat++
		m = c.members[key]
	}
	if m == nil {
		var err error
		if m, err = c.newMember(key, metric); err != nil {
			return err
		}
		c.members[key] = m
	}
	m.help, m.handle, m.points = metric.Description, metric.Handle, metric.Points
	m.family.members = append(m.family.members, m)
	return nil
}

func (c *cache) newMember(key memberKey, metric *Metric) (*member, error) {
	name, err := c.namer.metricName(metric)
	if err != nil {
		return nil, err
	}
	if name == otlptranslator.TargetInfoMetricName && !c.config.WithoutTargetInfo {
		return nil, fmt.Errorf("%s is the name of the resource's metric", name)
	}
	var scope []label
	if !c.config.WithoutScopeLabels {
		if scope, err = c.namer.scopeLabels(&metric.Scope); err != nil {
			return nil, fmt.Errorf("an attribute of its scope: %w", err)
		}
	}
	resource, err := c.namer.labelsOf(nil, "", &c.config.ResourceLabels)
	if err != nil {
		return nil, err
	}
	id := familyKey{name, familyTypes[metric.Kind]}
	if c.families[id] == nil {
		c.families[id] = &family{familyKey: id, table: new(table)}
	}
	return &member{
		memberKey: key, family: c.families[id], namer: &c.namer,
		fixed: c.namer.addLabels(slices.Clone(scope), resource, id.typ), scope: labelText(appendLabels(nil, scope...)),
	}, nil
}

func (c *cache) targetInfo() *familyValues {
	if c.info == nil {
		labels, _ := c.namer.labelsOf(nil, "", &c.config.Resource) // NewExposer took out what would fail
		t, _, _ := new(table).update(nil, []seriesLabels{{before: labelText(appendLabels(nil, labels...))}})
		const name = otlptranslator.TargetInfoMetricName
		c.info = &familyValues{familyKey: familyKey{name, dto.MetricType_GAUGE}, help: "Target metadata", origin: name, table: t, values: []float64{1}}
	}
	return c.info
}
