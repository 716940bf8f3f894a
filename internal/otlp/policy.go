package otlp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Policy decides what a receiver's answers mean, for pushes and stored requests alike:
//
//   - A success, full or partial, is a delivery.
//   - A request that is too large is sent in halves. The size is remembered if the answer names it.
//   - A refusal while the receiver takes other data is about this data. It is narrowed
//     down to the metric, or to its new series, and that alone is given up.
//   - Anything else is an outage, and the data is kept. A request that is throttled
//     again and again is cut smaller.
//
// It is safe for concurrent use, and must not be copied.
type Policy struct {
	// Send makes one request. Its error is an *[Error].
	Send func(ctx context.Context, request []byte) (Partial, error)
	// Endpoint is named in errors.
	Endpoint string
	// Limit is what the user set. A single point that is over it is sent all the same.
	Limit Size
	// KeepRefusedResource makes a refused resource an outage. That suits a push,
	// which has only one. In a queue it would hold up the data of other resources.
	KeepRefusedResource bool

	learned learned
	history history
}

// Outcome says what became of a request's points.
type Outcome struct {
	// Accepted counts the points of the requests that the receiver took.
	Accepted int
	// Partial is what it said of those requests.
	Partial Partial
	// Refused is what was given up, or nil.
	Refused *RefusalError
	// Unsent is a request with the points to try again later. It is nil unless there is an error.
	Unsent []byte
}

// Add joins the outcome of a later attempt at what was unsent.
func (o *Outcome) Add(later Outcome) {
	o.Accepted += later.Accepted
	o.Partial.Add(later.Partial)
	o.Unsent = later.Unsent
	if o.Refused == nil {
		o.Refused = later.Refused
	} else if later.Refused != nil {
		o.Refused = &RefusalError{
			// Two encoded requests, one after the other, are one request.
			Request: slices.Concat(o.Refused.Request, later.Refused.Request), Points: o.Refused.Points + later.Refused.Points,
			endpoint: o.Refused.endpoint, subjects: slices.Concat(o.Refused.subjects, later.Refused.subjects), answer: o.Refused.answer,
		}
	}
}

// RefusalError is data that the receiver refused while it took other data.
type RefusalError struct {
	// Request holds the refused points and no others.
	Request []byte
	Points  int

	endpoint string
	subjects []string // what was refused
	answer   string   // to the first of them
}

func (r *RefusalError) Error() string {
	const named = 5
	subjects := strings.Join(r.subjects[:min(len(r.subjects), named)], ", ")
	if len(r.subjects) > named {
		subjects += fmt.Sprintf(" and %d more", len(r.subjects)-named)
	}
	return fmt.Sprintf("OTLP export to %s: the receiver takes other data, but refuses %s: %s", r.endpoint, subjects, r.answer)
}

// ErrUnfinished is wrapped by the error of a delivery that stopped narrowing down to keep
// within its bound on requests. The receiver works, and the next attempt gets further.
var ErrUnfinished = errors.New("many metrics are refused, and the search for them goes on at the next attempt")
