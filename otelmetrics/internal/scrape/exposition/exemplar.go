package exposition

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// exemplar is fit for every format.
type exemplar struct {
	labels []byte // as in labelText
	value  float64
	time   time.Time // zero if a gatherer gave none
}

// appendExemplarLabels names the attributes of an exemplar of a metric as those of a series are named, and adds its IDs.
func (n *namer) appendExemplarLabels(b []byte, metric string, e *metricdata.Exemplar[float64]) ([]byte, error) {
	var labels []label
	var reserved error // counts only if the labels fit, as in exporters/prometheus
	drop := func(name string) { labels = slices.DeleteFunc(labels, func(l label) bool { return l.name == name }) }
	for _, kv := range e.FilteredAttributes {
		name, err := n.labelName("", kv.Key)
		if strings.Trim(name, "_") == "" {
			return nil, fmt.Errorf("attribute %q gives no label name", kv.Key)
		}
		drop(name)
		labels, reserved = append(labels, label{name, n.withoutNUL(kv.Value.String(), "an exemplar of metric", metric)}), cmp.Or(reserved, err)
	}
	room := prometheus.ExemplarMaxRunes
	for _, id := range [...]struct {
		name  string
		bytes []byte
	}{{otlptranslator.ExemplarTraceIDKey, e.TraceID}, {otlptranslator.ExemplarSpanIDKey, e.SpanID}} {
		if len(id.bytes) > 0 {
			drop(id.name)
			b = append(hex.AppendEncode(append(append(b, id.name...), `="`...), id.bytes), `",`...)
			room -= len(id.name) + hex.EncodedLen(len(id.bytes))
		}
	}
	if runes(labels) <= room {
		return appendLabels(b, labels...), reserved
	}
	labels = slices.DeleteFunc(labels, func(l label) bool {
		return l.name != otlptranslator.ExemplarTraceIDKey && l.name != otlptranslator.ExemplarSpanIDKey
	})
	if runes(labels) > room {
		return nil, errors.New("an ID is too long")
	}
	n.found.add("long exemplar", metric, "an exemplar of metric %q has more than %d characters, so it keeps only its trace and span IDs",
		metric, prometheus.ExemplarMaxRunes)
	return appendLabels(b, labels...), nil
}

func (p *problems) addExemplar(metric string, err error) {
	p.add("exemplar", metric, "exemplars of metric %q are left out: %w", metric, err)
}

func runes(labels []label) (n int) {
	for _, l := range labels {
		n += utf8.RuneCountInString(l.name) + utf8.RuneCountInString(l.value)
	}
	return n
}

// lastInBucket returns the last of the exemplars that fall in a bucket, or nil.
func lastInBucket(exemplars []exemplar, bounds []float64, bucket int) *exemplar {
	for i := len(exemplars) - 1; i >= 0; i-- {
		e := &exemplars[i]
		if (bucket == 0 || e.value > bounds[bucket-1]) && (bucket == len(bounds) || e.value <= bounds[bucket]) {
			return e
		}
	}
	return nil
}
