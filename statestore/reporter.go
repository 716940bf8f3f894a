package statestore

import (
	"fmt"
	"math"
	"regexp"

	"github.com/weir/weir/internal/report"
)

// varying matches ports, request ids and the like, which differ between two
// messages about the same fault.
var varying = regexp.MustCompile(`\w*\d\w*`)

// reporter logs each distinct error once, until an attempt succeeds.
type reporter struct {
	subject  string
	throttle report.Throttle
}

func newReporter(subject string) *reporter {
	return &reporter{subject: subject, throttle: report.Throttle{Interval: math.MaxInt64}}
}

func (r *reporter) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", r.subject, err)
}

// observe takes the result of every attempt, and the stack if it panicked.
func (r *reporter) observe(err error, stack []byte) {
	if err == nil {
		r.throttle.Reset()
		return
	}
	err = r.wrap(err)
	kind := fmt.Sprintf("%.1000s", varying.ReplaceAllLiteralString(err.Error(), "0"))
	if stack != nil {
		err = fmt.Errorf("%w\n%s", err, stack)
	}
	r.throttle.Report(kind, err)
}
