package health

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/otlptranslator"

	"github.com/weir/weir/otelmetrics/health/internal/query"
)

const defaultRunbookURL = "https://github.com/weir/weir/blob/main/docs/alerts.md"

type config struct {
	thresholds Thresholds
	runbookURL string
	rules      []Rule
	objectives []objective
	claimed    []string        // the names of their alerts
	without    map[string]bool // the names of Weir's alerts that are left out

	interval time.Duration
	onChange func([]Alert)
	charts   []ownChart

	names    query.Names
	selector query.Selector
	resource *resourceMetadata
}

// Option configures [New], [Rules] and [Dashboard]. Give all three the same ones: each uses those that concern it.
type Option interface {
	apply(*config) error
}

type option struct {
	name   string
	change func(*config) error
}

func (o option) apply(c *config) error {
	if err := o.change(c); err != nil {
		return fmt.Errorf("%s: %w", o.name, err)
	}
	return nil
}

func newConfig(opts []Option) (*config, error) {
	c := &config{thresholds: DefaultThresholds(), runbookURL: defaultRunbookURL, interval: 15 * time.Second, without: map[string]bool{}}
	var errs []error
	for _, opt := range opts {
		if opt != nil {
			errs = append(errs, opt.apply(c))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("health: %w", err)
	}
	return c, nil
}

// WithThresholds sets the thresholds. Fields left zero have their defaults.
func WithThresholds(t Thresholds) Option {
	return option{"WithThresholds", func(c *config) error {
		c.thresholds = t.withDefaults()
		return c.thresholds.validate()
	}}
}

// WithRunbookURL sets the page that alerts link to, with the alert's name in
// lower case as the fragment. The default is docs/alerts.md in Weir's repository,
// to which the alerts of [WithRules] and [WithObjectives] do not link.
func WithRunbookURL(page string) Option {
	return option{"WithRunbookURL", func(c *config) error {
		u, err := url.Parse(page)
		// Prometheus would read braces as a template.
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(page, "#{}") {
			return errors.New("the URL must start with http:// or https://, and have no # or braces")
		}
		c.runbookURL = u.String()
		return nil
	}}
}

// WithInterval sets the time between a monitor's evaluations, at least a
// millisecond. The default is 15 s.
func WithInterval(d time.Duration) Option {
	return option{"WithInterval", func(c *config) error {
		if c.interval = d; d < time.Millisecond {
			return fmt.Errorf("the interval is %v, and must be at least 1ms", d)
		}
		return nil
	}}
}

// WithOnChange has a monitor call f with all firing alerts whenever one starts
// or stops firing. Calls are made one at a time on a goroutine of their own, so f
// may be slow and may call the monitor. Of the changes made while f runs, it
// then gets the latest. By default, and with nil, nothing is called.
func WithOnChange(f func(firing []Alert)) Option {
	return option{"WithOnChange", func(c *config) error {
		c.onChange = f
		return nil
	}}
}

// WithSelector limits [Rules] and [Dashboard] to the series that meet PromQL label matchers,
// such as `job="shop", env=~"prod|stage"`. By default they look at all series.
func WithSelector(matchers string) Option {
	return option{"WithSelector", func(c *config) (err error) {
		c.selector, err = query.ParseSelector(matchers)
		return err
	}}
}

// WithPrometheusNames has [Rules] and [Dashboard] use the names that a scrape has under
// otelmetrics.WithPrometheusNamespace and otelmetrics.WithPrometheusTranslation.
// Either may be empty, for the default. A push gets no namespace, and is
// translated as Prometheus's own otlp.translation_strategy says.
func WithPrometheusNames(namespace string, t otlptranslator.TranslationStrategyOption) Option {
	return option{"WithPrometheusNames", func(c *config) (err error) {
		c.names, err = query.NewNames(namespace, t)
		return err
	}}
}

// WithPrometheusRule has [Rules] write a PrometheusRule resource of the Prometheus
// Operator. The namespace may be empty; the labels are those that the Prometheus
// resource's ruleSelector asks for. The default is a plain rule file.
func WithPrometheusRule(name, namespace string, labels map[string]string) Option {
	resource := &resourceMetadata{Name: name, Namespace: namespace, Labels: maps.Clone(labels)}
	return option{"WithPrometheusRule", func(c *config) error {
		c.resource = resource
		return resource.validate()
	}}
}
