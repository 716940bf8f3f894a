package otelmetrics

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/internal/push"
)

// pusher is a push with the reader that it collects from.
type pusher struct {
	*push.Pusher
	reader *reader
}

// newPushers makes a pusher for each exporter that was asked for, and starts none.
func newPushers(c *config) (pushers []*pusher, _ error) {
	if c.disabled {
		return nil, nil
	}
	add := func(p *push.Pusher) { pushers = append(pushers, &pusher{p, newPushReader(p.Exporter())}) }
	if c.pushOTLP {
		p, err := push.NewOTLP(c.otlp, c.schedule)
		if err != nil {
			return nil, err
		}
		add(p)
	}
	if c.console {
		exporter, err := stdoutmetric.New(stdoutmetric.WithWriter(os.Stdout))
		if err != nil {
			return nil, err
		}
		add(push.New("console", "the console", exporter, c.schedule))
	}
	for _, exporter := range c.exporters {
		kind := strings.TrimPrefix(fmt.Sprintf("%T", exporter), "*")
		name := kind
		for n := 2; slices.ContainsFunc(pushers, func(p *pusher) bool { return p.Name() == name }); n++ {
			name = fmt.Sprintf("%s/%d", kind, n)
		}
		add(push.New(name, name, exporter, c.schedule))
	}
	return pushers, nil
}

func (p *Provider) startPush(to *pusher) {
	collect := func(ctx context.Context) (metricdata.ResourceMetrics, func(), error) {
		rm, collection, err := p.collect(ctx, to.reader)
		return rm, collection.Delivered, err
	}
	to.Start(collect, func(opts ...instrument.Option) *instrument.Scope { return selfScope(p, opts...) })
}
