package health

import (
	"math"
	"strconv"
)

// card is a component, a part of the service, or a user's rule or chart on the page.
type card struct {
	ID         string            `json:"id"`
	Kind       string            `json:"kind"`
	Name       string            `json:"name"`
	Attributes map[string]string `json:"attributes"`
	Severity   Severity          `json:"severity,omitempty"`
	Closed     bool              `json:"closed,omitempty"`
	// NoData is set if a user's query finds no series. Notes say that, and what else the card cannot show.
	NoData bool     `json:"no_data,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	// Times are Unix milliseconds, one for each value of each line.
	Times  []int64 `json:"times"`
	Charts []chart `json:"charts"`
	Tables []table `json:"tables,omitempty"`
	// Failing and Busiest are routes, hosts or methods.
	Failing []route `json:"failing,omitempty"`
	Busiest []route `json:"busiest,omitempty"`
}

type chart struct {
	Title string `json:"title"`
	Unit  unit   `json:"unit"`
	Note  string `json:"note,omitempty"`
	Lines []line `json:"lines"`

	optional bool // it is left out while it has no value
	varying  bool // its lines come and go, and are offered in the order of their importance
}

// role is how a line is drawn, if not as an ordinary one.
type role string

const (
	roleLimit   role = "limit"
	roleFailure role = "failure"
)

// line has only its latest value until the board gives it its past.
type line struct {
	Name string `json:"name"`
	Role role   `json:"role,omitempty"`
	// Estimate is set for a quantile, which comes from buckets.
	Estimate bool   `json:"estimate,omitempty"`
	Values   values `json:"values"`

	key string // tells apart the lines of a varying chart, whose names may be cut
}

// latest returns the values of a line that has just been measured.
func latest(v float64, known bool) values {
	if !known {
		v = math.NaN()
	}
	return values{v}
}

// values has NaN where a value is unknown.
type values []float64

// MarshalJSON writes null for an unknown value, and fractions to four digits.
func (vs values) MarshalJSON() ([]byte, error) {
	out := []byte{'['}
	for i, v := range vs {
		if i > 0 {
			out = append(out, ',')
		}
		switch {
		case math.IsNaN(v) || math.IsInf(v, 0):
			out = append(out, "null"...)
		case math.Abs(v) >= 1000:
			out = strconv.AppendFloat(out, v, 'f', 0, 64)
		default:
			out = strconv.AppendFloat(out, v, 'g', 4, 64)
		}
	}
	return append(out, ']'), nil
}
