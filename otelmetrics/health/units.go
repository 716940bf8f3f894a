package health

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/history"
	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

// unit says how a value is written, here, in a Prometheus template and on the page.
type unit string

const (
	unitCount          unit = "count"
	unitNumber         unit = "number" // may have a fraction
	unitFactor         unit = "factor"
	unitRatio          unit = "ratio"
	unitBytes          unit = "bytes"
	unitSeconds        unit = "seconds"
	unitMilliseconds   unit = "milliseconds"
	unitPerSecond      unit = "per_second"
	unitBytesPerSecond unit = "bytes_per_second"
)

func unitOf(q query.Query) unit {
	switch {
	case q.Op == query.OpRatio && unitOf(q.Args[0]) == unitOf(q.Args[1]):
		return unitRatio
	case q.Metric == nil:
		return unitNumber
	case q.Op == query.OpRate && q.Metric.Kind == semconv.KindCounter && q.Metric.Unit == "By":
		return unitBytesPerSecond
	case q.Op == query.OpRate:
		return unitPerSecond
	case q.Metric.Unit == "By":
		return unitBytes
	case q.Metric.Unit == "s":
		return unitSeconds
	case q.Metric.Unit == "ms":
		return unitMilliseconds
	}
	return unitNumber
}

// format writes a measured value, and exact a threshold, which rounding would misstate.
func (u unit) format(v float64) string { return u.write(v, 3) }

func (u unit) exact(v float64) string { return u.write(v, 6) }

// estimate writes a quantile, and claims no more than its buckets tell.
func (u unit) estimate(e history.Estimate) string {
	switch {
	case e.Exponential || e.Low == e.High:
		return "about " + u.format(e.Value)
	case math.IsInf(e.High, 1):
		return "more than " + u.exact(e.Low)
	}
	return "between " + u.exact(e.Low) + " and " + u.exact(e.High)
}

func (u unit) write(v float64, significant int) string {
	if math.IsInf(v, 0) {
		return "infinite"
	}
	switch u {
	case unitRatio:
		if v > 0.99 && v < 1 {
			significant = max(significant, 5) // 99.95% is not 100%
		}
		return rounded(100*v, significant) + "%"
	case unitBytes:
		names := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
		for math.Abs(v) >= 1024 && len(names) > 1 {
			v, names = v/1024, names[1:]
		}
		return rounded(v, significant) + " " + names[0]
	case unitBytesPerSecond:
		return unitBytes.write(v, significant) + "/s"
	case unitPerSecond:
		return rounded(v, significant) + "/s"
	case unitMilliseconds:
		return unitSeconds.write(v/1000, significant)
	case unitSeconds:
		return seconds(v, significant)
	default:
		return rounded(v, significant)
	}
}

// seconds writes 20ms, 2.5s, 5m or 1h 5m: from a minute on, the two largest units.
func seconds(v float64, significant int) string {
	switch {
	case v > 0 && v < 1:
		return rounded(1000*v, significant) + "ms"
	case v < 60:
		return rounded(v, significant) + "s"
	}
	large, small, names := 86400.0, 3600.0, "dh"
	if v < 3600 {
		large, small, names = 60, 1, "ms"
	} else if v < 86400 {
		large, small, names = 3600, 60, "hm"
	}
	text := digits(math.Floor(v/large)) + names[:1]
	if rest := math.Floor(math.Mod(v, large) / small); rest > 0 {
		text += " " + digits(rest) + names[1:]
	}
	return text
}

func span(d time.Duration) string { return unitSeconds.exact(d.Seconds()) }

func inTheLast(window time.Duration) string { return "in the last " + span(window) }

func digits(v float64) string { return rounded(v, 3) }

// rounded writes so many significant digits, or the whole number if that has more.
func rounded(v float64, significant int) string {
	size := math.Abs(v)
	if size >= 1e15 || size > 0 && size < 1e-9 {
		return strconv.FormatFloat(v, 'g', significant, 64)
	}
	if size == 0 || size >= math.Pow10(significant-1) {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	scale := math.Pow10(significant - 1 - int(math.Floor(math.Log10(size))))
	return strconv.FormatFloat(math.Round(v*scale)/scale, 'f', -1, 64)
}

func (u unit) template() string {
	const number = `{{ $value | printf "%.6g" }}`
	return map[unit]string{
		unitCount:          `{{ $value | printf "%.0f" }}`,
		unitNumber:         number,
		unitFactor:         `{{ $value | printf "%.1f" }}`,
		unitRatio:          "{{ $value | humanizePercentage }}",
		unitBytes:          "{{ $value | humanize1024 }}B",
		unitSeconds:        "{{ $value | humanizeDuration }}",
		unitMilliseconds:   number + "ms",
		unitPerSecond:      "{{ $value | humanize }}/s",
		unitBytesPerSecond: "{{ $value | humanize1024 }}B/s",
	}[u]
}

// sentences joins those that are not empty.
func sentences(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(s string) bool { return s == "" }), " ")
}

// listed writes "a, b and c".
func listed(items []string) string {
	if n := len(items); n > 1 {
		return strings.Join(items[:n-1], ", ") + " and " + items[n-1]
	}
	return strings.Join(items, "")
}
