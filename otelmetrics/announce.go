package otelmetrics

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/internal/report"
)

// announce logs where metrics go, so that a wrong address can be seen without reading the settings.
func (p *Provider) announce(ctx context.Context) {
	var routes []string
	for _, push := range p.pushers {
		routes = append(routes, fmt.Sprintf("pushing to %s every %v", push, p.config.schedule.Interval))
	}
	if addr := p.PrometheusAddr(); addr != "" {
		routes = append(routes, "serving http://"+addr+"/metrics")
	}
	if p.config.notPushing != "" {
		routes = append(routes, p.config.notPushing)
	}
	if len(routes) > 0 {
		slog.InfoContext(ctx, "otelmetrics: "+strings.Join(routes, "; "))
	}
}

// reportUnusedOTLP speaks up when a push is configured but has nowhere to go.
func (c *config) reportUnusedOTLP() {
	unused := cmp.Or(c.otlp.Protocol, otlp.Variable(c.env, "PROTOCOL"), otlp.Variable(c.env, "HEADERS"),
		otlp.Variable(c.env, "CERTIFICATE"), otlp.Variable(c.env, "TEMPORALITY_PREFERENCE")).Name
	if unused == "" && (len(c.otlp.Headers) > 0 || c.otlp.HeadersFunc != nil || c.otlp.TLS != nil || c.otlp.Temporality != nil) {
		unused = "an OTLP option"
	}
	if unused != "" && len(c.exporters) == 0 {
		report.Handle(fmt.Errorf("otelmetrics: %s is set, but metrics are not pushed: "+
			"set OTEL_EXPORTER_OTLP_ENDPOINT, or say what you want in OTEL_METRICS_EXPORTER", unused))
	}
}

// reportConfigFile speaks up, since an SDK that does read the file ignores every other variable.
func (c *config) reportConfigFile() {
	if file := c.env.First("OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE"); file.IsSet() {
		report.Handle(fmt.Errorf("otelmetrics: %s is set, but the file is not read: use options or the other OTEL_* variables", file.Name))
	}
}
