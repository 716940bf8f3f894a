package main

import (
	"fmt"
	"math"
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

// cost is the library's figure, less that of the same work with no library if it was measured.
func (r *results) cost(at row, library, unit string) float64 {
	if bare := r.median(at, "none", unit); !math.IsNaN(bare) {
		return r.median(at, library, unit) - bare
	}
	return r.median(at, library, unit)
}

func (r *results) printTargets() (allMet bool) {
	allMet = true
	check := func(at row, what string, got, atMost float64) {
		verdict := "yes"
		if math.IsNaN(got) || got > atMost {
			verdict, allMet = "**no**", false
		}
		fmt.Printf("| %s | %s | %s | %.2f | %g | %s |\n", at.work, at.cores, what, got, atMost, verdict)
	}
	fmt.Println("\n| Work | Cores | Measure | Result | At most | Met |\n|---|---|---|---|---|---|")
	for _, t := range ratioTargets {
		for cores := range strings.FieldsSeq(t.cores) {
			at, best, bestPeer := row{t.work, cores}, math.NaN(), ""
			for peer := range strings.FieldsSeq(t.peers) {
				if figure := r.cost(at, peer, unitOf(at)); math.IsNaN(best) || figure < best {
					best, bestPeer = figure, peer
				}
			}
			check(at, "Weir ÷ "+bestPeer, r.cost(at, "weir", unitOf(at))/best, t.atMost)
		}
	}
	for _, t := range growthTargets {
		large := row{t.large, "1"}
		check(large, "÷ "+t.small, r.figure(large, "weir")/r.figure(row{t.small, "1"}, "weir"), maxGrowth)
	}
	for _, t := range allocationTargets {
		at := row{t.work, "2"}
		check(at, "allocations", r.cost(at, "weir", t.unit), t.atMost)
	}
	objectives := row{"Objectives", "1"}
	check(objectives, "MB of heap more than rules", r.median(objectives, "weir", "heap-MB")-r.median(objectives, "rules", "heap-MB"), 2)
	return allMet
}
