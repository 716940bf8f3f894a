package exposition

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/report"
)

// Config says how metrics are named and labelled.
type Config struct {
	// Namespace has been through the translation's LabelNamer.
	Namespace   string
	Translation otlptranslator.TranslationStrategyOption
	// Resource is the labels of target_info, and ResourceLabels those of every other series.
	Resource, ResourceLabels              attribute.Set
	WithoutScopeLabels, WithoutTargetInfo bool

	// Collect runs the callbacks of a collection, and returns the rest of it, which may be left uncalled.
	Collect func() Reader
}

// Reader calls use with the metrics of a collection, which are valid until use returns. It waits for no user code.
type Reader func(use func([]Metric))

// Exposer makes the snapshots of a provider.
type Exposer struct {
	config    Config
	converter *converter
	log       report.Throttle
	// tickets numbers the requests for a snapshot in the order of their arrival.
	tickets atomic.Uint64
	queues  map[model.EscapingScheme]*queue
}

// NewExposer reports the attributes of the resource that give no label, and leaves them out.
func NewExposer(config Config) (*Exposer, error) {
	converter, err := newConverter()
	if err != nil {
		return nil, err
	}
	e := &Exposer{
		config: config, converter: converter, queues: map[model.EscapingScheme]*queue{},
		log: report.Throttle{Interval: math.MaxInt64}, // a clash lasts as long as the program, and one report says all
	}
	var q *queue
	for _, escaping := range []model.EscapingScheme{model.NoEscaping, model.UnderscoreEscaping, model.DotsEscaping, model.ValueEncodingEscaping} {
		// A translation that escapes leaves nothing for the schemes to differ in.
		if q == nil || !config.Translation.ShouldEscape() {
			q = e.newQueue(escaping)
		}
		e.queues[escaping] = q
	}
	var found problems
	strictest := e.queues[model.UnderscoreEscaping].namer
	strictest.found = new(problems) // a scrape reports what it renames
	for _, set := range []*attribute.Set{&e.config.Resource, &e.config.ResourceLabels} {
		*set, _ = set.Filter(func(kv attribute.KeyValue) bool {
			_, err := strictest.labelName("", kv.Key)
			if err != nil {
				found.add("resource", string(kv.Key), "resource attribute %q is left out: %w", kv.Key, err)
			}
			return err == nil
		})
	}
	e.report(found)
	return e, nil
}

func (e *Exposer) newQueue(escaping model.EscapingScheme) *queue {
	return &queue{cache: cache{
		config: &e.config, members: map[memberKey]*member{}, families: map[familyKey]*family{},
		namer: namer{
			metrics:  otlptranslator.NewMetricNamer(e.config.Namespace, e.config.Translation),
			labels:   otlptranslator.LabelNamer{UTF8Allowed: !e.config.Translation.ShouldEscape()},
			escaping: escaping,
		},
	}}
}

// Snapshot collects. gathered returns the mended families to serve beside the provider's.
// It is called after the callbacks have run, and before anything is read.
func (e *Exposer) Snapshot(escaping model.EscapingScheme, gathered func() []*dto.MetricFamily) *Snapshot {
	var found problems
	defer func() { e.report(found) }()
	q, ticket := e.queues[escaping], e.tickets.Add(1)
	read, families := e.config.Collect(), gathered()
	own := q.serve(pending{ticket, read}, &found)
	snapshot := &Snapshot{exposer: e}
	snapshot.combine(families, own, escaping, &found)
	return snapshot
}

// problems is what a scrape could not show as it was recorded. They are reported once no lock is held.
type problems map[string]error

func (p *problems) add(kind, name, format string, args ...any) {
	if *p == nil {
		*p = problems{}
	}
	if key := kind + " " + name; (*p)[key] == nil {
		(*p)[key] = fmt.Errorf(format, args...)
	}
}

func (p *problems) addSeries(metric string, err error) {
	p.add("label", metric, "series of metric %q are left out: %w", metric, err)
}

func (e *Exposer) report(found problems) {
	for _, key := range slices.Sorted(maps.Keys(found)) {
		e.log.Report(key, fmt.Errorf("otelmetrics: in a scrape, %w", found[key]))
	}
}
