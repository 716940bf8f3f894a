package otelmetrics

import (
	"context"
	"fmt"
	"sync"

	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/otelmetrics/internal/scrape"
	"github.com/weir/weir/otelmetrics/internal/scrape/exposition"
)

func (p *Provider) newScrapeEndpoint(ctx context.Context) (*scrape.Endpoint, error) {
	c := p.config
	names, err := c.exposition(p.resource)
	if err != nil {
		return nil, err
	}
	names.Collect = p.collectForScrape
	settings := scrape.Settings{
		Config: names, Listen: c.listen, Registerer: c.registerer, Gatherers: c.gatherers, Disabled: c.disabled, Guard: &p.guard,
	}
	if !c.withoutRuntime {
		settings.Gathered = func(family string) { p.runtimeDuplicates.Note(family) }
	}
	return scrape.New(ctx, settings)
}

var scrapeBuffers = sync.Pool{New: func() any { return new(cells.Buffer) }}

// collectForScrape runs the callbacks, and returns the rest of the collection.
func (p *Provider) collectForScrape() exposition.Reader {
	if p.config.disabled {
		return func(use func([]exposition.Metric)) { use(nil) }
	}
	given := p.runCallbacks(context.Background())
	return func(use func([]exposition.Metric)) {
		buffer := scrapeBuffers.Get().(*cells.Buffer)
		defer scrapeBuffers.Put(buffer)
		buffer.Reset()
		c, err := p.read(given, p.pull, buffer)
		if err != nil {
			p.log.Report("scrape", fmt.Errorf("otelmetrics: scrape: %w", err))
		}
		use(append(exposition.FromSDK(p.scrape.WithoutBridged(c.scopes)), exposition.FromCells(c.handles)...))
		c.Delivered()
	}
}
