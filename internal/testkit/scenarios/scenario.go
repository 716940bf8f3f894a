// Package scenarios holds courses of events and the alerts that each must
// fire at the default thresholds. Tests run the same ones through the
// in-process monitor and through promtool.
package scenarios

import (
	"fmt"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/semconv"
)

// Length is how long every scenario lasts.
const Length = 25 * time.Minute

// Scenario is what some instances report, and what must fire. Nothing else may.
type Scenario struct {
	Name      string
	Instances map[string][]Series
	Fires     []Firing
}

// Course gives a series' value at a minute, or NaN while it is absent.
type Course func(minute float64) float64

// Series is one series. For a histogram, Value counts measurements that are all
// of the size Each; those of one metric and attributes add up.
type Series struct {
	Metric semconv.Metric
	Part   string // the value of the metric's first attribute
	Value  Course
	Each   float64
	// Partition is a processor's.
	Partition string
	// With has further attributes.
	With []attribute.KeyValue
}

// Attributes names the component "main", and gives it an attribute of a user's.
func (s Series) Attributes() []attribute.KeyValue {
	all := append([]attribute.KeyValue{attribute.String("tenant", "acme")}, s.With...)
	for _, a := range s.Metric.Identity {
		if a.Key == semconv.WeirQueuePartitionKey {
			all = append(all, a.Key.String(s.Partition))
		} else {
			all = append(all, a.Key.String("main"))
		}
	}
	if s.Part != "" {
		all = append(all, s.Metric.Attributes[0].Key.String(s.Part))
	}
	return all
}

// Firing is an alert that fires from one minute until another.
type Firing struct {
	Alert, Instance string
	From, Until     float64
}

// Want returns "alert instance" for all that must fire at the time, sorted. With a
// sample every step, a change may be seen a step early or late, and then sure is false.
func (s Scenario) Want(at, step time.Duration) (firing []string, sure bool) {
	for _, f := range s.Fires {
		if math.Abs(at.Minutes()-f.From) <= step.Minutes() || math.Abs(at.Minutes()-f.Until) <= step.Minutes() {
			return nil, false
		}
		if at.Minutes() > f.From && at.Minutes() < f.Until {
			firing = append(firing, fmt.Sprint(f.Alert, " ", f.Instance))
		}
	}
	slices.Sort(firing)
	return firing, true
}

const end = 1e6 // a minute that never comes

var absent = math.NaN()

func level(v float64) Course { return func(float64) float64 { return v } }

// during is v from one minute until another, and otherwise usual.
func during(from, until, v, usual float64) Course {
	return func(minute float64) float64 {
		if minute >= from && minute < until {
			return v
		}
		return usual
	}
}

// rising goes up by perMinute from one minute until another.
func rising(perMinute, from, until float64) Course {
	return func(minute float64) float64 { return math.Floor(perMinute * (min(max(minute, from), until) - from)) }
}

func steady(perMinute float64) Course { return rising(perMinute, 0, end) }

// restarted plays the series from their start again at a minute, as a new process would.
func restarted(at float64, series []Series) []Series {
	return warped(series, func(value Course, minute float64) float64 { return value(math.Mod(minute, at)) })
}

// reset has counters and histograms count from 0 again at a minute.
func reset(at float64, series []Series) []Series {
	series = slices.Clone(series)
	for i, s := range series {
		if s.Metric.Kind == semconv.KindCounter || s.Metric.Kind == semconv.KindHistogram {
			series[i].Value = func(minute float64) float64 { return s.Value(minute) - during(at, end, s.Value(at), 0)(minute) }
		}
	}
	return series
}

// between has the series only from one minute until another.
func between(from, until float64, series []Series) []Series {
	return warped(series, func(value Course, minute float64) float64 { return during(from, until, value(minute), absent)(minute) })
}

func warped(series []Series, warp func(Course, float64) float64) []Series {
	series = slices.Clone(series)
	for i, s := range series {
		series[i].Value = func(minute float64) float64 { return warp(s.Value, minute) }
	}
	return series
}
