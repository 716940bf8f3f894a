package otlp

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// MaxRequestBytes stays under the 4 MiB that gRPC receivers take by default.
const MaxRequestBytes = 4<<20 - 64<<10

// Size is the size of a request, before compression. As a limit, zero points means any number.
type Size struct{ Bytes, Points int }

func (s Size) within(limit Size) bool {
	return s.Bytes <= limit.Bytes && (limit.Points == 0 || s.Points <= limit.Points)
}

// Split is [SplitTo] with no limit on points.
func Split(request []byte, limit int) (parts [][]byte, tooLarge int, err error) {
	return SplitTo(request, Size{Bytes: limit})
}

// SplitTo cuts a request into ones within the limit, oldest points first, each
// point with its resource, scope and metric. tooLarge counts the points that fit in no request.
func SplitTo(request []byte, limit Size) (parts [][]byte, tooLarge int, err error) {
	if limit.Points == 0 && len(request) <= limit.Bytes {
		return [][]byte{request}, 0, nil
	}
	whole, err := parse(request)
	if err != nil {
		return nil, 0, err
	}
	if (Size{Bytes: len(request), Points: whole.countPoints()}).within(limit) {
		return [][]byte{request}, 0, nil
	}
	for _, p := range whole.cut(limit) {
		if encoded := p.encode(); len(encoded) <= limit.Bytes {
			parts = append(parts, encoded)
		} else {
			tooLarge++
		}
	}
	return parts, tooLarge, nil
}

// cut fills parts up to the limit. A point that fits in none gets a part of its own.
func (p part) cut(limit Size) (parts []part) {
	var (
		current part
		size    Size
	)
	for _, r := range p.byTime() {
		from := 0
		for i, point := range r.points {
			grown := Size{Bytes: size.Bytes + len(point), Points: size.Points + 1}
			if i == 0 {
				grown.Bytes += r.overheadAfter(current)
			}
			if size.Points > 0 && !grown.within(limit) {
				if i > from {
					current = append(current, r.slice(from, i))
				}
				parts, current, from = append(parts, current), nil, i
				grown = Size{Bytes: r.overheadAfter(nil) + len(point), Points: 1}
			}
			size = grown
		}
		current = append(current, r.slice(from, len(r.points)))
	}
	if len(current) > 0 {
		parts = append(parts, current)
	}
	return parts
}

// overheadAfter returns the most bytes, besides its points, that r adds to the part.
func (r run) overheadAfter(p part) (bytes int) {
	for level, n := range r.path {
		if len(p) == 0 || p[len(p)-1].path[level] != n {
			bytes += framing + len(n.fields)
		}
	}
	return bytes
}

// CountPoints returns the number of data points in a request. It only steps over them.
func CountPoints(request []byte) (int, error) { return countPoints(request, requestLevel) }

func countPoints(message []byte, level int) (points int, err error) {
	// Every export passes through here, so the points that lead the data get a loop of their own.
	for level == dataLevel && len(message) > 0 && message[0] == pointsField<<3|byte(protowire.BytesType) {
		_, size := protowire.ConsumeBytes(message[1:])
		if size < 0 {
			break
		}
		points, message = points+1, message[1+size:]
	}
	err = eachField(message, func(f field) error {
		switch {
		case !f.isChildOf(level):
		case level == dataLevel:
			points++
		default:
			n, err := countPoints(f.content, level+1)
			points += n
			return err
		}
		return nil
	})
	return points, err
}

// HasDeltas reports whether a request has points that no later one makes up for.
func HasDeltas(request []byte) bool {
	whole, _ := parse(request) // what does not parse has no points
	return slices.ContainsFunc(whole, run.isDelta)
}
