package metrictest

import (
	"github.com/weir/weir/otelmetrics/internal/binding"
	"github.com/weir/weir/semconv"
)

// failOnMistakes goes by the provider's own record, and not by the error handler,
// which tests that run in parallel share.
func (p *Provider) failOnMistakes() {
	p.t.Helper()
	if p.expectsMistakes.Load() {
		return
	}
	const hint = "(a test that means to do this says so by looking up %s)"
	if early := binding.EarlyRegistry(); p.global && early != nil {
		for _, mistake := range early.Mistakes() {
			if mistake.Lasting {
				p.t.Errorf("metrictest: before this test, as in a package-level variable: %s", mistake.Text)
			}
		}
	}
	for _, mistake := range p.registry.Mistakes() {
		p.t.Errorf("metrictest: %s\n"+hint, mistake.Text, semconv.WeirMeasurementInvalid.Name)
	}
}
