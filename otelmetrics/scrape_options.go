package otelmetrics

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/attrs"
	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/otelmetrics/internal/scrape/exposition"
)

// scrapeConfig is the settings of the scrape.
type scrapeConfig struct {
	listen     env.Setting
	registerer prometheus.Registerer
	gatherers  []prometheus.Gatherer

	namespace                             string
	translation                           otlptranslator.TranslationStrategyOption
	resourceLabels                        attribute.Filter
	withoutScopeLabels, withoutTargetInfo bool
}

// WithPrometheusAddr serves /metrics on host:port. By default nothing listens.
func WithPrometheusAddr(addr string) Option {
	return set(func(c *config) { c.listen = env.Option("WithPrometheusAddr", addr) })
}

// WithPrometheusRegisterer adds the provider's metrics to a client_golang
// registry until Shutdown, so that a service keeps its one /metrics endpoint.
// A registry takes one live provider.
//
// If r is also a Gatherer, [Provider.Handler] serves all that it holds. That is faster
// than promhttp, and survives a collector that hangs or a name that both sides use.
// To push the registry's metrics too, also give it to [WithPrometheusGatherer].
//
// A gatherer, producer or callback of the provider may gather r, and then does not get the
// provider's metrics. It must call Gather in its own goroutine: through another, as in a wrapper
// with a timeout, the provider's series are pushed a second time under their Prometheus names.
//
// A process or runtime metric of Weir's is left out if the registry has one of that name. If
// only promhttp reads the registry, that is checked once, at its first scrape.
func WithPrometheusRegisterer(r prometheus.Registerer) Option {
	if r == nil {
		return refuse(errors.New("WithPrometheusRegisterer: the registerer is nil"))
	}
	return set(func(c *config) { c.registerer = r })
}

// WithPrometheusGatherer adds the metrics of a client_golang registry, such as
// prometheus.DefaultGatherer, to scrapes, pushes and [Provider.Collect]. A scrape gets
// its families untranslated: views and the other Prometheus options do not apply.
// A push gets them cumulative, whatever its temporality, and under the scope of contrib's
// Prometheus bridge. Values that cannot be true are mended or left out, and reported.
//
// It is guarded as a callback is: if it returns an error, the families that it did return are used,
// and one slow collector delays its whole registry. It may be the registry of [WithPrometheusRegisterer].
// The option can be given several times. If two gatherers have the same series, the earlier wins.
func WithPrometheusGatherer(g prometheus.Gatherer) Option {
	if g == nil {
		return refuse(errors.New("WithPrometheusGatherer: the gatherer is nil"))
	}
	return set(func(c *config) { c.gatherers = append(c.gatherers, g) })
}

// WithPrometheusNamespace puts namespace and an underscore before the scraped name of
// every metric but target_info. Give health.WithPrometheusNames the same namespace.
func WithPrometheusNamespace(namespace string) Option {
	return set(func(c *config) { c.namespace = env.Clean(namespace) })
}

// WithPrometheusTranslation sets how a scrape names metrics and labels. The default,
// otlptranslator.UnderscoreEscapingWithSuffixes, turns the counter http.requests into
// http_requests_total. Give health.WithPrometheusNames the same strategy.
func WithPrometheusTranslation(strategy otlptranslator.TranslationStrategyOption) Option {
	known := []otlptranslator.TranslationStrategyOption{
		otlptranslator.UnderscoreEscapingWithSuffixes, otlptranslator.UnderscoreEscapingWithoutSuffixes,
		otlptranslator.NoUTF8EscapingWithSuffixes, otlptranslator.NoTranslation,
	}
	if strategy != "" && !slices.Contains(known, strategy) {
		return refuse(fmt.Errorf("WithPrometheusTranslation(%q): the strategy must be one of %v", strategy, known))
	}
	return set(func(c *config) { c.translation = strategy })
}

// WithPrometheusResourceLabels makes the resource's attributes that filter accepts labels
// of every scraped series. By default they are only in target_info.
func WithPrometheusResourceLabels(filter attribute.Filter) Option {
	return set(func(c *config) { c.resourceLabels = filter })
}

// WithoutPrometheusScopeLabels leaves the otel_scope_* labels out of a scrape.
// Series that differ only in their scope are then merged, which is reported.
func WithoutPrometheusScopeLabels() Option {
	return set(func(c *config) { c.withoutScopeLabels = true })
}

// WithoutPrometheusTargetInfo leaves target_info, which holds the resource, out of a scrape.
func WithoutPrometheusTargetInfo() Option {
	return set(func(c *config) { c.withoutTargetInfo = true })
}

func (c *config) exposition(r *resource.Resource) (exposition.Config, error) {
	config := exposition.Config{
		// The default is named here, so that a change of the exporter's cannot rename what dashboards query.
		Translation: cmp.Or(c.translation, otlptranslator.UnderscoreEscapingWithSuffixes),
		Resource:    *r.Set(), WithoutScopeLabels: c.withoutScopeLabels, WithoutTargetInfo: c.withoutTargetInfo || c.disabled,
	}
	if c.resourceLabels != nil {
		config.ResourceLabels, _ = r.Set().Filter(c.resourceLabels)
	}
	if c.namespace != "" {
		var err error
		namer := otlptranslator.LabelNamer{UTF8Allowed: !config.Translation.ShouldEscape()}
		if config.Namespace, err = namer.Build(attrs.RepairText(c.namespace)); err != nil {
			return config, fmt.Errorf("WithPrometheusNamespace(%q): %w", c.namespace, err)
		}
	}
	return config, nil
}

// chooseListener takes the names in OTEL_METRICS_EXPORTER.
func (c *config) chooseListener(names []string) error {
	host, port := c.env.First("OTEL_EXPORTER_PROMETHEUS_HOST"), c.env.First("OTEL_EXPORTER_PROMETHEUS_PORT")
	switch {
	case c.listen.IsSet():
	case slices.Contains(names, "prometheus"):
		if _, err := strconv.ParseUint(cmp.Or(port.Value, "0"), 10, 16); err != nil {
			return fmt.Errorf("%s: %q is not a port from 0 to 65535", port.Name, port.Value)
		}
		c.listen = env.Setting{
			Name:  "OTEL_EXPORTER_PROMETHEUS_HOST and OTEL_EXPORTER_PROMETHEUS_PORT",
			Value: net.JoinHostPort(cmp.Or(strings.Trim(host.Value, "[]"), "localhost"), cmp.Or(port.Value, "9464")),
		}
	case len(names) == 0 && cmp.Or(port, host).IsSet():
		report.Handle(fmt.Errorf("otelmetrics: %s has no effect without OTEL_METRICS_EXPORTER=prometheus", cmp.Or(port, host).Name))
	}
	return nil
}
