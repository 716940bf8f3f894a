package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// ratioTargets hold Weir's figure to a multiple of the best of the peers named.
// If the work has a run with no library, "none", its figure is first taken from both.
var ratioTargets = []struct {
	work, cores, peers string
	atMost             float64
}{
	{"Counter", "1 2", "victoria client_golang otel", 1.1},
	{"Counter", "2", "atomic", 1},
	{"Lookup", "1", "client_golang", 0.6},
	{"Lookup", "2", "client_golang", 1},
	{"Family", "1", "client_golang", 0.4},
	{"Histogram", "1 2", "client_golang", 0.7},
	{"Histogram", "1", "victoria", 1.15},
	{"Histogram", "2", "atomic", 1},
	{"SteadyHistogram", "1", "victoria", 1.1},
	{"SteadyHistogram", "1", "client_golang", 0.7},
	{"Exponential", "1 2", "client_golang", 0.7},
	{"ViewedHistogram", "1", "no_view", 1.15},
	{"PlainAdd", "1", "otel", 1.1},
	{"HTTPServer", "1 2", "otelhttp", 0.15},
	{"HTTPClient", "1 2", "otelhttp", 0.15},
	{"GRPCServer", "1", "otelgrpc", 0.15},
	{"Acquire", "1 2", "semaphore", 1.15},
	{"Submit", "1 2", "bundler batcher", 0.33},
	{"SubmitTo", "1 2", "submit", 3},
	{"Scrape10k", "1 2", "victoria", 0.5},
	{"Scrape10k", "2", "otel", 1.15},
	{"ScrapeOpenMetrics10k", "1 2", "victoria", 0.5},
	{"ScrapeGzip10k", "1 2", "client_golang", 0.15},
	{"ScrapeHistograms1k", "1 2", "client_golang", 0.2},
	{"ScrapeExponential1k", "1", "client_golang", 0.6},
	{"ScrapePlain10k", "1 2", "otel", 0.35},
	{"Objectives", "1", "rules", 2},
	{"PushGRPC", "1 2", "stock", 0.7},
	{"PushHTTP", "1 2", "stock", 0.2},
	{"PushSpool", "1 2", "stock", 0.2},
	{"CounterMemory", "2", "client_golang", 0.7},
	{"HistogramMemory", "2", "client_golang", 0.7},
}

// growthTargets hold the time for ten times the series to maxGrowth times that for the smaller work.
var growthTargets = []struct{ small, large string }{
	{"Scrape10k", "Scrape100k"},
	{"ScrapeOpenMetrics10k", "ScrapeOpenMetrics100k"},
	{"ScrapeGzip10k", "ScrapeGzip100k"},
	{"ScrapeHistograms1k", "ScrapeHistograms10k"},
	{"ScrapePlain10k", "ScrapePlain100k"},
}

const maxGrowth = 15

var allocationTargets = []struct {
	work, unit string
	atMost     float64
}{
	{"Counter", "allocs/op", 0},
	{"Lookup", "allocs/op", 0},
	{"Family", "allocs/op", 0},
	{"Histogram", "allocs/op", 0},
	{"Exponential", "allocs/op", 0},
	{"HTTPServer", "allocs/op", 1},
	{"HTTPClient", "allocs/op", 1},
	{"GRPCServer", "allocs/op", 2},
	{"Acquire", "allocs/op", 0},
	{"Submit", "allocs/item", 0.05},
	{"Scrape10k", "allocs/op", 500},
	{"ScrapeOpenMetrics10k", "allocs/op", 500},
}

// costs are the library's figures, less those of the same work with no library if it was measured.
func (r *results) costs(at row, library, unit string) []float64 {
	costs, bare := slices.Clone(r.samples[key{at, library, unit}]), r.samples[key{at, "none", unit}]
	for i := range min(len(costs), len(bare)) {
		costs[i] -= bare[i]
	}
	return costs
}

// ratio divides run by run before it takes the median, so that a slow spell of the machine cancels out.
func ratio(ours, theirs []float64) float64 {
	ratios := make([]float64, min(len(ours), len(theirs)))
	for i := range ratios {
		ratios[i] = ours[i] / theirs[i]
	}
	return median(ratios)
}

// printTargets gives figures for the first number of cores, and a result for each.
func (r *results) printTargets() (allMet bool) {
	allMet = true
	check := func(work, cores, weir, against string, atMost float64, results ...float64) {
		var shown []string
		for _, got := range results {
			text := fmt.Sprintf("%.2f", got)
			if math.IsNaN(got) || got > atMost {
				text, allMet = "**"+text+", missed**", false
			}
			shown = append(shown, text)
		}
		fmt.Printf("| %s | %s | %s | %s | %s | %g |\n", work, strings.ReplaceAll(cores, " ", ", "), weir, against, strings.Join(shown, ", "), atMost)
	}
	fmt.Println("\n| Work | Cores | Weir | Against | Result | At most |\n|---|---|---|---|---|---|")
	for _, t := range ratioTargets {
		var weir, against string
		var ratios []float64
		for cores := range strings.FieldsSeq(t.cores) {
			at := row{t.work, cores}
			costs := func(library string) []float64 { return r.costs(at, library, unitOf(at)) }
			best := slices.MinFunc(strings.Fields(t.peers), func(a, b string) int { return cmp.Compare(median(costs(a)), median(costs(b))) })
			weir, against = cmp.Or(weir, show(at, median(costs("weir")))), cmp.Or(against, best+" "+show(at, median(costs(best))))
			ratios = append(ratios, ratio(costs("weir"), costs(best)))
		}
		check(t.work, t.cores, weir, against, t.atMost, ratios...)
	}
	for _, t := range growthTargets {
		large := row{t.large, "1"}
		check(t.large, "1", show(large, r.figure(large, "weir")), t.small, maxGrowth, r.figure(large, "weir")/r.figure(row{t.small, "1"}, "weir"))
	}
	for _, t := range allocationTargets {
		check(t.work, "2", "", "allocations", t.atMost, median(r.costs(row{t.work, "2"}, "weir", t.unit)))
	}
	objectives := row{"Objectives", "1"}
	check("Objectives", "1", "", "MB more than rules", 2, r.median(objectives, "weir", "heap-MB")-r.median(objectives, "rules", "heap-MB"))
	return allMet
}
