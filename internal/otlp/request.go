package otlp

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Requests are taken apart and put together in their encoded form, which is
// fast and keeps fields that this version does not know. The field numbers are
// those of opentelemetry-proto's metrics.proto, which are frozen.
const (
	resourcesField   = 1 // of ExportMetricsServiceRequest
	resourceField    = 1 // of ResourceMetrics
	scopesField      = 2 // of ResourceMetrics
	metricsField     = 2 // of ScopeMetrics
	nameField        = 1 // of Metric
	pointsField      = 1 // of every kind of data
	temporalityField = 2 // of Sum, Histogram and ExponentialHistogram
	timeField        = 3 // of every kind of data point

	// The kinds of data, as fields of Metric.
	gaugeField, sumField, histogramField, exponentialField, summaryField = 5, 7, 9, 10, 11

	deltaTemporality = 1
	// framing is the most that a field's tag and length take.
	framing = 1 + 5
)

// The levels of a request, from the outside in.
const (
	requestLevel = iota
	resourceLevel
	scopeLevel
	metricLevel
	dataLevel
	levels
)

// childFields lists, for each level, the fields that hold the next.
var childFields = [levels][]protowire.Number{
	{resourcesField}, {scopesField}, {metricsField},
	{gaugeField, sumField, histogramField, exponentialField, summaryField},
	{pointsField},
}

// attributesFields gives, for each kind of data, the field of its points that holds their attributes.
var attributesFields = map[protowire.Number]protowire.Number{gaugeField: 7, sumField: 7, histogramField: 9, exponentialField: 1, summaryField: 7}

// node is one message of a request, without its children.
type node struct {
	number protowire.Number // of the field that holds it
	fields []byte
}

// run is data points of one metric.
type run struct {
	path   [levels]*node // the messages that the points stand in
	first  int           // the place of the first point in the request
	points [][]byte      // each with its tag and length

	startsMetric bool
	repeated     bool // see repeatDeltas
}

// part is some of a request's data points.
type part []run

func parse(request []byte) (part, error) {
	var p parser
	if err := p.read(request, requestLevel, 0); err != nil {
		return nil, err
	}
	return p.runs, nil
}

type parser struct {
	path   [levels]*node
	points int
	runs   part
}

func (p *parser) read(message []byte, level int, number protowire.Number) error {
	n := &node{number: number}
	p.path[level] = n
	var points [][]byte
	err := eachField(message, func(f field) error {
		switch {
		case !f.isChildOf(level):
			n.fields = append(n.fields, f.whole...)
		case level == dataLevel:
			points = append(points, f.whole)
		default:
			return p.read(f.content, level+1, f.number)
		}
		return nil
	})
	if len(points) > 0 {
		p.runs = append(p.runs, run{path: p.path, first: p.points, points: points, startsMetric: true})
		p.points += len(points)
	}
	return err
}

// encode returns a request with the points in their original order, or nil if there are none.
func (p part) encode() []byte {
	if len(p) == 0 {
		return nil
	}
	return appendMessage(nil, slices.SortedStableFunc(slices.Values(p), func(a, b run) int { return a.first - b.first }), requestLevel)
}

// appendMessage appends the message at the level that all the runs stand in.
func appendMessage(out []byte, runs part, level int) []byte {
	out = append(out, runs[0].path[level].fields...)
	if level == dataLevel {
		for _, r := range runs {
			for _, point := range r.points {
				out = append(out, point...)
			}
		}
		return out
	}
	for len(runs) > 0 {
		child, n := runs[0].path[level+1], 1
		for n < len(runs) && runs[n].path[level+1] == child {
			n++
		}
		out = protowire.AppendTag(out, child.number, protowire.BytesType)
		out, runs = protowire.AppendBytes(out, appendMessage(nil, runs[:n], level+1)), runs[n:]
	}
	return out
}

func (p part) countPoints() (n int) {
	for _, r := range p {
		n += len(r.points)
	}
	return n
}

// picker divides a run. Either result may have no points.
type picker func(run) (picked, rest run)

// byRun picks the runs that match, whole.
func byRun(matches func(run) bool) picker {
	return func(r run) (picked, rest run) {
		if matches(r) {
			return r, run{}
		}
		return run{}, r
	}
}

// divide returns the points that are picked, and the others.
func (p part) divide(pick picker) (picked, others part) {
	for _, r := range p {
		yes, no := pick(r)
		if len(yes.points) > 0 {
			picked = append(picked, yes)
		}
		if len(no.points) > 0 {
			others = append(others, no)
		}
	}
	return picked, others
}

// byTime returns the runs, oldest first. Parts must be sent in that order:
// Prometheus writes target_info at the times of each request's points, and by
// default refuses a request in which that series would go back in time.
func (p part) byTime() part {
	return slices.SortedStableFunc(slices.Values(p), func(a, b run) int { return cmp.Compare(a.time(), b.time()) })
}

func (r run) slice(from, to int) run {
	r.first, r.points, r.startsMetric = r.first+from, r.points[from:to:to], r.startsMetric && from == 0
	return r
}

func (r run) name() string { return string(find(r.path[metricLevel].fields, nameField).content) }

// resource returns the encoded Resource.
func (r run) resource() []byte { return find(r.path[resourceLevel].fields, resourceField).content }

// time returns that of the first point, in Unix nanoseconds.
func (r run) time() uint64 {
	t, _ := protowire.ConsumeFixed64(find(find(r.points[0], pointsField).content, timeField).content)
	return t
}

func (r run) isDelta() bool {
	temporality, _ := protowire.ConsumeVarint(find(r.path[dataLevel].fields, temporalityField).content)
	return temporality == deltaTemporality
}

type field struct {
	number         protowire.Number
	kind           protowire.Type
	whole, content []byte
}

func (f field) isChildOf(level int) bool {
	return f.kind == protowire.BytesType && slices.Contains(childFields[level], f.number)
}

// find returns the message's field of that number, or an empty one.
func find(message []byte, number protowire.Number) (found field) {
	_ = eachField(message, func(f field) error { // a malformed point is for the receiver to refuse
		if f.number == number {
			found = f
		}
		return nil
	})
	return found
}

func eachField(message []byte, visit func(field) error) error {
	for len(message) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(message)
		f, size := field{number: number, kind: kind}, tagSize
		switch {
		case tagSize < 0:
		case kind == protowire.BytesType:
			f.content, size = protowire.ConsumeBytes(message[tagSize:])
		default:
			size = protowire.ConsumeFieldValue(number, kind, message[tagSize:])
			f.content = message[tagSize : tagSize+max(size, 0)]
		}
		if size < 0 {
			return fmt.Errorf("not an OTLP request: %w", protowire.ParseError(size))
		}
		size += tagSize
		f.whole = message[:size]
		if err := visit(f); err != nil {
			return err
		}
		message = message[size:]
	}
	return nil
}
