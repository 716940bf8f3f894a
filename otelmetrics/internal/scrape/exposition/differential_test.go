package exposition_test

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/scrapetest"
	"github.com/weir/weir/otelmetrics/internal/points"
	"github.com/weir/weir/otelmetrics/internal/scrape/exposition"
)

var strategies = []otlptranslator.TranslationStrategyOption{
	otlptranslator.UnderscoreEscapingWithSuffixes, otlptranslator.UnderscoreEscapingWithoutSuffixes,
	otlptranslator.NoUTF8EscapingWithSuffixes, otlptranslator.NoTranslation,
}

// compare scrapes one exposer several times while its series come and go. Each answer must be that of a new
// stock exporter, unless the generator's lists have something for which that gives an unreadable scrape.
func compare(t *testing.T, g *generator, likeStock bool) {
	service := strings.ToValidUTF8(pick(g, g.texts...), "?")
	r := resource.NewSchemaless(attribute.String("service.name", service), attribute.Int("region", 1), attribute.String("otel.scope.nb", "among the scope's"))
	config := exposition.Config{
		Translation: pick(g, strategies...), Namespace: pick(g, "", "shop", "shop_"),
		Resource: *r.Set(), WithoutScopeLabels: g.IntN(3) == 0, WithoutTargetInfo: g.IntN(3) == 0,
	}
	opts := []otelprometheus.Option{otelprometheus.WithTranslationStrategy(config.Translation), otelprometheus.WithNamespace(config.Namespace)}
	if config.WithoutScopeLabels {
		opts = append(opts, otelprometheus.WithoutScopeInfo())
	}
	if config.WithoutTargetInfo {
		opts = append(opts, otelprometheus.WithoutTargetInfo())
	}
	if filter := pick(g, nil, attribute.NewAllowKeysFilter("service.name"), attribute.NewDenyKeysFilter()); filter != nil {
		config.ResourceLabels, _ = r.Set().Filter(filter)
		opts = append(opts, otelprometheus.WithResourceAsConstantLabels(filter))
	}
	if config.Translation.ShouldEscape() {
		g.keys = append(g.keys, "http_route", "http-route", "a:b") // the first two are joined with http.route
	}
	ours, shapes, escaping := newHandler(t, config), g.shapes(), pick(g, scrapetest.Escapings...)
	// The stock exporter quotes an exemplar's names even for a scraper that cannot read them.
	g.legacyExemplars = !config.Translation.ShouldEscape() && !strings.HasSuffix(escaping, model.AllowUTF8)
	var cleaner points.Cleaner
	for round := range 4 {
		g.signed, ours.handles = round%2 == 1, round < 2
		ours.scopes = g.collect(shapes)
		cleaner.Clean(ours.scopes, math.MaxInt, nil) // as the provider does
		scrapetest.Values(t, ours, scrapetest.Protobuf+escaping, "")
		if !likeStock {
			scrapetest.Values(t, ours, scrapetest.Text+escaping, "")
			continue
		}
		stock := scrapetest.Stock(t, r, ours.scopes, opts...)
		for _, format := range slices.Sorted(maps.Values(scrapetest.Formats)) {
			if !g.signed || format != scrapetest.OpenMetrics {
				scrapetest.AssertSame(t, stock, ours, format+escaping)
			}
		}
	}
}

func TestEveryFormatIsTheStockExporters(t *testing.T) {
	seeds := uint64(120)
	if testkit.Race {
		seeds = 12 // it runs in one goroutine, and ten times slower
	}
	for seed := range seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { compare(t, newGenerator(seed), true) })
	}
}

// FuzzScrape mixes its text and number into the lists of the differential test.
func FuzzScrape(f *testing.F) {
	f.Add(uint64(1), "name", "s", "key", "text", 0.3)
	f.Add(uint64(2), "ü.total", "1", "a b", "\\\"\n", -1e300)
	f.Add(uint64(3), "x\xff", "\xfe", "k\xff", "\xff", 1.0)
	f.Add(uint64(4), "", "/", "le", "", 5e5)
	f.Add(uint64(5), "_", "{", "otel.scope.name", "x", 1e6)
	f.Add(uint64(6), ".", "", "_", "", 2.0)
	f.Fuzz(func(t *testing.T, seed uint64, name, unit, key, text string, number float64) {
		g := newGenerator(seed)
		g.names, g.units, g.keys = []string{name}, []string{unit, ""}, []string{key, "plain"}
		g.texts, g.numbers = []string{text, "x"}, []float64{number, 1}
		compare(t, g, !strings.ContainsAny(name, "0123456789") && !strings.Contains(name+unit+key, "\x00") && stockTakes(key))
	})
}

// stockTakes reports whether a key is clear of the cases in which we give a readable scrape and the stock exporter does not.
func stockTakes(key string) bool {
	translated, _ := new(otlptranslator.LabelNamer).Build(key)
	for _, name := range []string{translated, model.EscapeName(key, model.UnderscoreEscaping)} {
		if slices.Contains([]string{"le", "id", "uid", "plain", "nb", "region", "service_name", "http_route", "schema_url", "trace_id", "span_id"}, name) ||
			name == model.MetricNameLabel && key != name || strings.Contains(name, "otel_scope") {
			return false
		}
	}
	return !strings.Contains(key, ":")
}
