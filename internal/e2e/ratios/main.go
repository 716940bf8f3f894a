// Command ratios runs the benchmarks of package peers and prints, as Markdown,
// each figure beside its peers and each ratio beside its target. It exits with
// status 1 if a target is missed. Run it on a quiet machine.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// runs are the benchmarks, grouped by how they are run.
var runs = []struct {
	pattern, cpus string
	fixed         string // a -benchtime of its own, for a run that is made once
	pkg           string // if it is not peers
	perCall       bool   // a call takes microseconds at most, so short runs do
}{
	{pattern: "^Benchmark(Counter|Lookup|Family|Histogram|Exponential|HTTPServer|HTTPClient|GRPCServer|Acquire)$", cpus: "1,2", perCall: true},
	{pattern: "^BenchmarkSubmit(To)?$", cpus: "1,2"}, // a short run would mostly time the first use of its buffers
	{pattern: "^Benchmark(Scrape(10k|OpenMetrics10k|Gzip10k|Histograms1k|Plain10k)|PushGRPC|PushHTTP|PushSpool)$", cpus: "1,2"},
	{pattern: "^Benchmark(ExpiringCounter|SteadyHistogram|ViewedHistogram|PlainAdd|Handler)$", cpus: "1", perCall: true},
	{pattern: "^BenchmarkScrape(.*100k|Histograms10k|Zstd10k|Changing10k)$/^weir$", cpus: "1"},
	{pattern: "^BenchmarkScrape(Protobuf10k|Exponential1k)$", cpus: "1"},
	{pattern: "^Benchmark(Counter|Histogram)Memory$", cpus: "2", fixed: "1x"},
	{pattern: "^BenchmarkObjectives$", cpus: "1", pkg: "otelmetrics/health"},
}

// shortRuns is how many runs share the time of a perCall benchmark's round. The closer in time two
// libraries run, the more alike the machine is for both.
const shortRuns = 5

func main() {
	rounds := flag.Int("rounds", 9, "times to run each benchmark; the median counts")
	benchtime := flag.Duration("benchtime", 300*time.Millisecond, "time for each benchmark in a round")
	flag.Parse()
	r, err := measure(max(*rounds, 1), *benchtime)
	if err != nil {
		log.Fatal(err)
	}
	r.printFigures()
	if !r.printTargets() {
		os.Exit(1)
	}
}

// measure goes round by round, so that a noisy spell hits all libraries alike.
func measure(rounds int, benchtime time.Duration) (*results, error) {
	dir, err := os.MkdirTemp("", "weir-ratios-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	const module = "github.com/weir/weir/"
	if out, err := exec.Command("go", "test", "-c", "-o", dir, module+"internal/e2e/peers", module+"otelmetrics/health").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, out)
	}
	r := &results{samples: map[key][]float64{}}
	for round := range rounds {
		log.Printf("round %d of %d", round+1, rounds)
		for _, run := range runs {
			if run.fixed != "" && round > 0 {
				continue
			}
			program := filepath.Join(dir, filepath.Base(cmp.Or(run.pkg, "peers"))+".test")
			times, each := 1, benchtime
			if run.perCall {
				times, each = shortRuns, benchtime/shortRuns
			}
			for range times {
				for cpu := range strings.SplitSeq(run.cpus, ",") {
					out, err := exec.Command(program, "-test.run=^$", "-test.bench="+run.pattern, "-test.cpu="+cpu,
						"-test.benchtime="+cmp.Or(run.fixed, each.String())).CombinedOutput()
					if err != nil {
						return nil, fmt.Errorf("%w\n%s", err, out)
					}
					r.parse(string(out))
				}
			}
		}
	}
	return r, nil
}

type row struct{ work, cores string }

type key struct {
	row
	library, unit string
}

type results struct {
	samples   map[key][]float64
	rows      []row
	libraries map[row][]string
}

// parse reads lines such as "BenchmarkCounter/weir-2  100  1.5 ns/op  0 allocs/op".
func (r *results) parse(output string) {
	if r.libraries == nil {
		r.libraries = map[row][]string{}
	}
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		if len(fields) < 4 || !strings.HasPrefix(line, "Benchmark") {
			continue
		}
		work, library, _ := strings.Cut(strings.TrimPrefix(fields[0], "Benchmark"), "/")
		library, cores, _ := strings.Cut(library, "-")
		at := row{work, cmp.Or(cores, "1")}
		if r.libraries[at] == nil {
			r.rows = append(r.rows, at)
		}
		if !slices.Contains(r.libraries[at], library) {
			r.libraries[at] = append(r.libraries[at], library)
		}
		for pair := range slices.Chunk(fields[2:], 2) {
			if value, err := strconv.ParseFloat(pair[0], 64); err == nil && len(pair) == 2 {
				k := key{at, library, pair[1]}
				r.samples[k] = append(r.samples[k], value)
			}
		}
	}
}

// median is NaN for what was not measured, which meets no target.
func median(samples []float64) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func (r *results) median(at row, library, unit string) float64 {
	return median(r.samples[key{at, library, unit}])
}

func unitOf(at row) string {
	if strings.HasSuffix(at.work, "Memory") {
		return "B/series"
	}
	return "ns/op"
}

func (r *results) figure(at row, library string) float64 { return r.median(at, library, unitOf(at)) }

func show(at row, v float64) string {
	switch {
	case unitOf(at) != "ns/op":
		return fmt.Sprintf("%.0f B", v)
	case v >= 1e7:
		return fmt.Sprintf("%.1f ms", v/1e6)
	case v >= 1e5:
		return fmt.Sprintf("%.2f ms", v/1e6)
	case v >= 1e4:
		return fmt.Sprintf("%.1f µs", v/1e3)
	case v >= 100:
		return fmt.Sprintf("%.0f ns", v)
	default:
		return fmt.Sprintf("%.1f ns", v)
	}
}

func (r *results) printFigures() {
	fmt.Println("| Work | Cores | Weir | Peers |\n|---|---|---|---|")
	for _, at := range r.rows {
		var peers []string
		for _, library := range r.libraries[at] {
			if library != "weir" {
				peers = append(peers, library+" "+show(at, r.figure(at, library)))
			}
		}
		fmt.Printf("| %s | %s | %s | %s |\n", at.work, at.cores, show(at, r.figure(at, "weir")), strings.Join(peers, ", "))
	}
}
