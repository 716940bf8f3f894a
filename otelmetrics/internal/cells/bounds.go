package cells

import (
	"regexp"
	"strings"
)

var unitInName = regexp.MustCompile(`(?i)((nano|micro|milli|kilo|kibi|mega|mebi|giga|gibi)[_.-]?)?(seconds|bytes)$`)

// unitOf returns a metric's unit, or if it has none the one that its name ends in, as names do in Prometheus.
func unitOf(name, unit string) string {
	if unit != "" {
		return unit
	}
	return strings.NewReplacer("_", "", ".", "", "-", "").Replace(strings.ToLower(unitInName.FindString(name)))
}

// DefaultBounds returns the bounds for a histogram that names none. OpenTelemetry's
// own default suits milliseconds, and would put all seconds in one bucket.
func DefaultBounds(name, unit string) []float64 {
	switch unitOf(name, unit) {
	case "s", "seconds":
		return []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}
	case "By", "bytes":
		return []float64{
			1 << 6, 1 << 8, 1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18,
			1 << 20, 1 << 22, 1 << 24, 1 << 26, 1 << 28, 1 << 30,
		}
	}
	return []float64{0, 5, 10, 25, 50, 75, 100, 250, 500, 750, 1000, 2500, 5000, 7500, 10000}
}

// ValidBounds reports whether the bounds are finite and rising.
func ValidBounds(bounds []float64) bool {
	for i, bound := range bounds {
		if !Finite(bound) || i > 0 && bound <= bounds[i-1] {
			return false
		}
	}
	return true
}
