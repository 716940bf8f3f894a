// Package integration has what the packages that measure servers and clients
// share: their scopes, their bound on names, and the mark on Weir's own requests.
package integration

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/internal/binding"
	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// Settings are what a user's options give.
type Settings struct {
	Provider   metric.MeterProvider // nil is the global one
	Attributes []attribute.KeyValue
	Buckets    []float64 // of the duration; none is those of its definition
}

// Metrics are those of a server or a client.
type Metrics struct {
	Scope    *instrument.Scope
	Duration *instrument.HistogramVec
	Names    *Names
}

// Open returns the same scope and names for each call with the same duration, provider
// and attributes. Nothing closes a scope, so one for each call would leak in a program that
// makes a client for each request. Series and names expire after idle, unless it is 0.
func Open(scopeName string, duration semconv.Metric, idle time.Duration, s Settings) Metrics {
	global, provider := otel.GetMeterProvider(), s.Provider
	if provider == nil {
		provider = global
	}
	isComparable := reflect.ValueOf(provider).Comparable()
	isGlobal := isComparable && provider == global

	// These call the provider, so they are made outside the lock. What is not used is garbage.
	m := Metrics{Names: &Names{metric: duration.Name, idle: idle}, Scope: instrument.NewScope(scopeName,
		instrument.WithMeterProvider(provider), instrument.WithAttributes(s.Attributes...), instrument.WithExpiry(idle))}
	hosted := isWeir(provider, scopeName)
	m.Names.seriesExpire = func() bool { return hosted || isGlobal && isWeir(otel.GetMeterProvider(), scopeName) }

	if isComparable {
		attributes := attribute.NewSet(slices.Clone(s.Attributes)...)
		m.share(provider, key{metric: duration.Name, attributes: attributes.Equivalent(), global: isGlobal})
	}
	m.Duration = histogram(m.Scope, duration, s.Buckets)
	return m
}

func isWeir(provider metric.MeterProvider, scopeName string) bool {
	_, ok := provider.Meter(scopeName).(binding.HostedMeter)
	return ok
}

var reports report.Throttle

// histogram reports bounds that cannot be used and takes others, so that no request goes unrecorded.
func histogram(scope *instrument.Scope, m semconv.Metric, bounds []float64) *instrument.HistogramVec {
	finite := bounds
	if last := len(bounds) - 1; last >= 0 && math.IsInf(bounds[last], 1) {
		finite = bounds[:last]
	}
	if !cells.ValidBounds(finite) {
		reports.Report(m.Name, fmt.Errorf("%s: WithBuckets needs finite, rising bounds and got %v, so the default ones are used", m.Name, bounds))
	} else if len(bounds) > 0 {
		m.Buckets = bounds
	}
	vec := scope.HistogramVec(m)
	if clash, ok := errors.AsType[*cells.BoundsError](scope.Err()); ok { // which the scope has reported
		m.Buckets = append(slices.Clone(clash.InUse), math.Inf(1))
		return scope.HistogramVec(m)
	}
	return vec
}

// key identifies a provider that is a pointer without keeping it alive.
type key struct {
	kind       reflect.Type
	pointer    weak.Pointer[byte]
	value      metric.MeterProvider // of a provider that is no pointer
	global     bool                 // such a scope follows a later Setup
	metric     string
	attributes attribute.Distinct
}

type entry struct {
	scope weak.Pointer[instrument.Scope] // weak, because a scope can lead to its provider
	names *Names
}

// shared has an entry for as long as its provider lives.
var shared = struct {
	sync.Mutex
	entries map[key]*entry
}{entries: map[key]*entry{}}

// share replaces m's scope and names with the provider's earlier ones, or keeps them for later calls.
func (m *Metrics) share(provider metric.MeterProvider, k key) {
	var pointer *byte
	if v := reflect.ValueOf(provider); v.Kind() == reflect.Pointer {
		pointer = (*byte)(v.UnsafePointer())
		k.kind, k.pointer = v.Type(), weak.Make(pointer)
	} else {
		k.value = provider
	}

	shared.Lock()
	defer shared.Unlock()
	e := shared.entries[k]
	if e == nil {
		e = &entry{names: m.Names}
		if shared.entries[k] = e; pointer != nil {
			runtime.AddCleanup(pointer, forget, k)
		}
	}
	if earlier := e.scope.Value(); earlier != nil {
		m.Scope = earlier
	}
	e.scope, m.Names = weak.Make(m.Scope), e.names
}

func forget(k key) {
	shared.Lock()
	defer shared.Unlock()
	delete(shared.entries, k)
}
