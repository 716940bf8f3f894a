package exposition

import (
	"encoding/hex"
	"errors"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/model"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

type exemplar struct {
	labels []byte // as in labelText
	value  float64
	time   time.Time
}

// exemplars translates the exemplars of a point, which are valid until the next call.
func (w *textWriter) exemplars(from []metricdata.Exemplar[float64]) []exemplar {
	w.translated = slices.Grow(w.translated[:0], len(from))[:len(from)]
	for i := range from {
		labels, _ := w.namer.appendExemplarLabels(w.translated[i].labels[:0], &from[i]) // a snapshot has none that fail
		w.translated[i] = exemplar{labels, from[i].Value, from[i].Time}
	}
	return w.translated
}

func (n *namer) appendExemplarLabels(b []byte, e *metricdata.Exemplar[float64]) ([]byte, error) {
	var labels []label
	drop := func(name string) { labels = slices.DeleteFunc(labels, func(l label) bool { return l.name == name }) }
	for _, kv := range e.FilteredAttributes {
		name, err := n.labels.Build(string(kv.Key))
		if err != nil {
			return nil, err
		}
		drop(name)
		labels = append(labels, label{name, kv.Value.String()})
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
	switch {
	case room < 0:
		return nil, errors.New("an ID is too long")
	case runes(labels) > room:
		return b, nil // the IDs matter most
	case slices.ContainsFunc(labels, func(l label) bool { return isReserved(l.name) }):
		return nil, errors.New("an attribute gives a label name that is reserved")
	case n.escaping != model.NoEscaping && slices.ContainsFunc(labels, label.needsQuotes):
		return b, nil // a quoted name would fail the whole scrape of a client that takes no UTF-8 names
	}
	return appendLabels(b, labels...), nil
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

func (w *textWriter) appendExemplar(b []byte, e *exemplar) []byte {
	if e == nil || len(e.labels) == 0 {
		return b
	}
	b = closeLabels(append(append(b, " # {"...), e.labels...))
	b = append(w.appendFloat(b, e.value), ' ')
	return w.appendFloat(b, float64(e.time.UnixNano())/1e9)
}
