package component_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/component"
)

func TestAContextThatHasEndedGetsOneGracePeriod(t *testing.T) {
	for name, c := range map[string]struct {
		timeout   time.Duration
		cancelled bool
		want      time.Duration
	}{
		"timed out":                     {-time.Second, false, component.GracePeriod},
		"cancelled":                     {time.Hour, true, component.GracePeriod},
		"cancelled before its deadline": {time.Second, true, time.Second},
		"live":                          {time.Hour, false, time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			given, cancel := context.WithTimeout(t.Context(), c.timeout)
			if c.cancelled {
				cancel()
			}
			defer cancel()
			start := time.Now()
			shutdown, stop := component.WithGrace(given)
			defer stop()
			<-shutdown.Done()
			step, stop := component.WithBoundedGrace(shutdown)
			defer stop()
			if <-step.Done(); time.Since(start) != c.want {
				t.Errorf("%s: the shutdown had %v, want %v", name, time.Since(start), c.want)
			}
		})
	}
}
