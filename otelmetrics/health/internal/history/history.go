// Package history keeps the past of metrics, from one collection after another,
// in the [Stream] that each query asks for. It is not safe for concurrent use.
package history

import (
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// Store holds the streams of one source. The zero value is ready for use.
type Store struct {
	feeds map[string]*feed // by the metric's name
	clock clock
}

// Watch returns a stream that each later call of Add feeds.
func (s *Store) Watch(selection Selection) *Stream {
	if s.feeds == nil {
		s.feeds = map[string]*feed{}
	}
	f := s.feeds[selection.Metric]
	if f == nil {
		f = &feed{series: map[scopeKey]map[attribute.Distinct]seriesTotal{}}
		s.feeds[selection.Metric] = f
	}
	stream := &Stream{
		Selection: selection, clock: &s.clock, feed: f, tracks: map[Group]*track{},
		matched: longAgo, refused: longAgo, overflowed: longAgo, lackedBound: longAgo,
	}
	f.streams = append(f.streams, stream)
	f.withBuckets = f.withBuckets || selection.Measure == Buckets || selection.Measure == Above
	return stream
}

// Add takes in a collection.
func (s *Store) Add(now time.Time, rm metricdata.ResourceMetrics) {
	s.clock.advance(now)
	for _, scope := range rm.ScopeMetrics {
		for _, m := range scope.Metrics {
			if f := s.feeds[m.Name]; f != nil {
				f.read(&s.clock, scope.Scope, m)
			}
		}
	}
	for _, f := range s.feeds {
		f.settle(s.clock.now)
	}
}

// moment is the time since a store's first collection. It is a third of the size of a time.Time.
type moment time.Duration

// longAgo is before everything.
const longAgo moment = math.MinInt64

// clock has the times of a store's collections.
type clock struct {
	first         time.Time
	previous, now moment
	collections   int
}

func (c *clock) advance(now time.Time) {
	if c.collections++; c.collections == 1 {
		c.first = now
	}
	c.previous, c.now = c.now, c.at(now)
}

// at gives longAgo for the zero time.
func (c *clock) at(t time.Time) moment { return moment(t.Sub(c.first)) }

func (c *clock) ago(d time.Duration) moment { return c.now - moment(d) }
