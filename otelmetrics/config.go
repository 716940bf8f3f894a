package otelmetrics

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/otelmetrics/internal/cells"
)

// config is the options, with what they leave open filled in from the environment.
type config struct {
	env      env.Source
	disabled bool

	serviceName string
	resources   []*resource.Resource

	pushConfig
	scrapeConfig

	producers       []sdkmetric.Producer
	views           []sdkmetric.View
	seriesLimit     int
	callbackTimeout time.Duration
	maxValueBytes   int
	exemplars       cells.ExemplarFilter
	withoutRuntime  bool
}

func newConfig(opts []Option) (*config, error) {
	c := &config{
		env: os.Getenv, seriesLimit: cells.DefaultSeriesLimit, maxValueBytes: cells.DefaultMaxValueBytes, callbackTimeout: 2 * time.Second,
	}
	var errs []error
	for _, opt := range opts {
		if opt != nil {
			errs = append(errs, opt.apply(c))
		}
	}
	var err error
	if c.disabled, err = c.env.First("OTEL_SDK_DISABLED").Bool(); c.disabled {
		// The switch has to work on the day that some other setting is what is wrong.
		c.listen = env.Setting{}
		return c, errors.Join(errs...)
	}
	errs = append(errs, err, c.chooseExporters(), c.readSchedule())
	filter, err := c.env.First("OTEL_METRICS_EXEMPLAR_FILTER").Choice("trace_based", "always_on", "always_off")
	c.exemplars = map[string]cells.ExemplarFilter{"always_on": cells.AlwaysOn, "always_off": cells.AlwaysOff}[filter]
	return c, errors.Join(append(errs, err)...)
}

func (c *config) chooseExporters() error {
	list := c.env.First("OTEL_METRICS_EXPORTER")
	names, err := list.Choices("otlp", "prometheus", "console", "logging", "none")
	if err != nil {
		return err
	}
	if len(names) > 1 && slices.Contains(names, "none") {
		return fmt.Errorf("%s: none stands alone; otherwise list any of otlp, prometheus, console", list.Name)
	}
	c.choosePushes(names)
	return c.chooseListener(names)
}
