package binding

import "github.com/weir/weir/otelmetrics/internal/cells"

// EarlyMistakes returns the mistakes that were made before any global provider
// was set, such as those in package-level variables.
func EarlyMistakes() []cells.Mistake {
	if _, early, _ := global.others(nil); early != nil {
		return early.Mistakes()
	}
	return nil
}
