package compat_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
)

// facts are what a user can rely on in a program's output, each as a line of text.
// Today's code may add facts, and must keep all of the release's.
type facts struct {
	mu  sync.Mutex
	set map[string]bool
}

// upgraded takes a fact of the release through the steps of docs/upgrading.md.
func upgraded(fact string) (now string, holds bool) {
	const contrib = "go.opentelemetry.io/contrib/instrumentation/runtime"
	if strings.Contains(fact, contrib) {
		fact = strings.NewReplacer(contrib, "github.com/weir/weir/otelmetrics/runtime", "https://opentelemetry.io/schemas/1.45.0", "").Replace(fact)
	}
	return fact, !strings.Contains(fact, "http_route=/metrics") && !strings.Contains(fact, `http.route=string_value:"/metrics"`)
}

func (f *facts) add(fact string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.set == nil {
		f.set = map[string]bool{}
	}
	f.set[fact] = true
}

func (f *facts) sorted() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.set))
}

// lacks returns an error that lists the wanted facts that f does not have.
func (f *facts) lacks(wanted []string) error {
	have := f.sorted()
	var missing []string
	for _, fact := range wanted {
		if fact, holds := upgraded(fact); holds && !slices.Contains(have, fact) {
			missing = append(missing, fact)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("today's code lacks %d of the release's %d facts:\n%s", len(missing), len(wanted), strings.Join(missing, "\n"))
	}
	return nil
}

// mentions returns an error unless each text is in a fact. It keeps a comparison from passing because both sides are empty.
func (f *facts) mentions(texts ...string) error {
	all := strings.Join(f.sorted(), "\n")
	for _, text := range texts {
		if !strings.Contains(all, text) {
			return fmt.Errorf("no fact mentions %s", text)
		}
	}
	return nil
}

// varies is true of a key whose value differs from run to run, or from build to build.
func varies(key string) bool {
	return strings.Contains(key, "version") || strings.Contains(key, "instance") || strings.HasSuffix(key, "port")
}

func pair(key, value string) string {
	if varies(key) {
		return key
	}
	return key + "=" + value
}

// addScrape takes each series with all its labels, because a new label would make it another series.
// Only target_info may gain labels, as the resource grows.
func (f *facts) addScrape(t *testing.T, page string) {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page))
	must(t, err)
	for name, family := range families {
		for _, series := range family.GetMetric() {
			var labels []string
			for _, label := range series.GetLabel() {
				labels = append(labels, pair(label.GetName(), label.GetValue()))
			}
			if name == "target_info" {
				for _, label := range labels {
					f.add("target_info has " + label)
				}
				continue
			}
			var bounds []float64
			for _, bucket := range series.GetHistogram().GetBucket() {
				bounds = append(bounds, bucket.GetUpperBound())
			}
			f.add(fmt.Sprint("scraped ", family.GetType(), " ", name, slices.Sorted(slices.Values(labels)), bounds))
		}
	}
}

func attributeTexts(attributes []*commonpb.KeyValue) (texts []string) {
	for _, a := range attributes {
		texts = append(texts, pair(a.GetKey(), strings.Join(strings.Fields(a.GetValue().String()), "")))
	}
	return slices.Sorted(slices.Values(texts))
}

func (f *facts) addPush(request *collectorpb.ExportMetricsServiceRequest) {
	for _, resource := range request.GetResourceMetrics() {
		for _, text := range attributeTexts(resource.GetResource().GetAttributes()) {
			f.add("the resource has " + text)
		}
		for _, scope := range resource.GetScopeMetrics() {
			for _, m := range scope.GetMetrics() {
				metric := fmt.Sprintf("pushed %s in %q by %s%v: ", m.GetName(), m.GetUnit(), scope.GetScope().GetName(), attributeTexts(scope.GetScope().GetAttributes()))
				for _, series := range seriesOf(m) {
					f.add(metric + series)
				}
			}
		}
	}
}

func seriesOf(m *metricspb.Metric) (series []string) {
	for _, p := range m.GetGauge().GetDataPoints() {
		series = append(series, fmt.Sprintf("gauge %T %v", p.GetValue(), attributeTexts(p.GetAttributes())))
	}
	for sum, i := m.GetSum(), 0; i < len(sum.GetDataPoints()); i++ {
		p := sum.GetDataPoints()[i]
		series = append(series, fmt.Sprintf("sum %T %v monotonic=%t %v", p.GetValue(), sum.GetAggregationTemporality(), sum.GetIsMonotonic(), attributeTexts(p.GetAttributes())))
	}
	for _, p := range m.GetHistogram().GetDataPoints() {
		series = append(series, fmt.Sprintf("histogram %v %v %v", m.GetHistogram().GetAggregationTemporality(), p.GetExplicitBounds(), attributeTexts(p.GetAttributes())))
	}
	return series
}

// addJSON takes the path and type of each field, in a text of one or more JSON values.
func (f *facts) addJSON(t *testing.T, source, text string) {
	t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var value any
		must(t, decoder.Decode(&value))
		f.addValue(source+" has ", value)
	}
}

func (f *facts) addValue(path string, value any) {
	switch value := value.(type) {
	case nil: // an unknown number in a chart
		return
	case map[string]any:
		if strings.HasSuffix(path, ".alerts[].attributes") || strings.HasSuffix(path, ".advice[].attributes") {
			break // a busy machine adds alerts of other components
		}
		for key, field := range value {
			f.addValue(path+"."+key, field)
		}
	case []any:
		for _, element := range value {
			f.addValue(path+"[]", element)
		}
	}
	f.add(fmt.Sprintf("%s of type %T", path, value))
}

// addRoute takes the status and the media type of the answer to a GET, and the facts in its body.
func (f *facts) addRoute(t *testing.T, addr, path string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr+path, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	mediaType, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	f.add(fmt.Sprintf("GET %s answers %d with %s", path, response.StatusCode, mediaType))
	switch {
	case path == "/metrics":
		f.addScrape(t, string(body))
	case mediaType == "application/json":
		f.addJSON(t, path, string(body))
	}
}

var (
	flagHelp    = regexp.MustCompile(`(?m)^  (-\S+)( \S+)?\s+(.*)$`)
	flagDefault = regexp.MustCompile(`\(default ("[^"]*"|\d[^ )]*)\)$`)
)

// addFlags takes each flag of a help text, whether it has a value, and its default.
func (f *facts) addFlags(command, help string) {
	for _, flag := range flagHelp.FindAllStringSubmatch(help, -1) {
		f.add(fmt.Sprintf("%s has the flag %s, with a value: %t", command, flag[1], flag[2] != ""))
		if byDefault := flagDefault.FindString(flag[3]); byDefault != "" {
			f.add(fmt.Sprintf("%s has the flag %s %s", command, flag[1], byDefault))
		}
	}
}
