package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/otlptranslator"

	"github.com/weir/weir/otelmetrics/health"
)

const rulesUsage = `Usage: weir rules [flags]

Prints Weir's alerts as a Prometheus rule file, or as a PrometheusRule resource.

  weir rules > alerts.yaml
  weir rules -selector 'job="shop"' -upload-failure-ratio 1% -upload-latency 10s
  weir rules -format prometheusrule -label release=prometheus | kubectl apply -f -

Flags:
`

// runRules is the command "weir rules". It returns the exit code.
func runRules(args []string, stdout, stderr io.Writer) int {
	var settings rulesSettings
	flags := settings.flagSet()
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(stdout, rulesUsage)
		flags.SetOutput(stdout)
		flags.PrintDefaults()
		return 0
	}
	var rules []byte
	if err == nil {
		rules, err = settings.rules(flags)
	}
	if err != nil {
		fmt.Fprintf(stderr, "weir rules: %v\nRun \"weir rules -h\" for the flags.\n", err)
		return 2
	}
	if _, err := stdout.Write(rules); err != nil {
		fmt.Fprintf(stderr, "weir rules: %v\n", err)
		return 1
	}
	return 0
}

type rulesSettings struct {
	thresholds                          health.Thresholds
	format, name, namespace, runbookURL string
	metricNamespace, translation        string
	selectors                           []string
	labels                              map[string]string
}

func (s *rulesSettings) flagSet() *flag.FlagSet {
	f := flag.NewFlagSet("weir rules", flag.ContinueOnError)
	s.labels = map[string]string{}
	f.StringVar(&s.format, "format", "prometheus", "the `form` to print: prometheus, or prometheusrule for the Prometheus Operator")
	f.StringVar(&s.name, "name", "weir", "the PrometheusRule's `name`")
	f.StringVar(&s.namespace, "namespace", "", "the PrometheusRule's `namespace`")
	f.Func("label", "a `key=value` label of the PrometheusRule, for the Operator's ruleSelector; may be repeated", func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("the form is key=value")
		}
		s.labels[key] = value
		return nil
	})
	f.Func("selector", "label `matchers` that every series must meet, such as 'job=\"shop\",env=~\"prod|stage\"'; may be repeated", func(text string) error {
		// Checked here so that the message names the flag.
		if _, err := health.Rules(health.WithSelector(text)); err != nil {
			return errors.New(strings.TrimPrefix(err.Error(), "health: WithSelector: "))
		}
		if text = strings.TrimSpace(text); strings.HasPrefix(text, "{") {
			text = text[1 : len(text)-1]
		}
		if text = strings.TrimRight(text, ", \t\n"); text != "" {
			s.selectors = append(s.selectors, text)
		}
		return nil
	})
	f.StringVar(&s.runbookURL, "runbook-url", "", "the `URL` of your own copy of the runbook")
	f.StringVar(&s.metricNamespace, "prometheus-namespace", "", "the `prefix` of the metrics' names, as given to otelmetrics.WithPrometheusNamespace")
	f.StringVar(&s.translation, "prometheus-translation", string(otlptranslator.UnderscoreEscapingWithSuffixes),
		"the `strategy` by which names are translated; the others are UnderscoreEscapingWithoutSuffixes, NoUTF8EscapingWithSuffixes and NoTranslation")

	s.thresholds = health.DefaultThresholds()
	t := &s.thresholds
	f.Var((*ruleDuration)(&t.Window), "window", "the `duration` over which rates, quantiles and counts are taken")
	f.Var((*ruleRatio)(&t.HTTPErrorRatio), "http-error-ratio", "WeirHTTPErrorRateHigh, WeirGRPCErrorRateHigh: the `share` of requests that fail, as 0.05 or 5%")
	f.Var((*ruleAmount)(&t.HTTPMinRequests), "http-min-requests", "WeirHTTPErrorRateHigh, WeirGRPCErrorRateHigh: the least `number` of requests in a window")
	f.Var((*ruleRatio)(&t.FileDescriptorRatio), "file-descriptor-ratio", "WeirFileDescriptorsLow: the `share` of the limit that is in use")
	f.Var((*ruleDuration)(&t.DBPoolExhaustedFor), "db-pool-exhausted-for", "WeirDBPoolExhausted: the `duration` for which all connections are in use")
	f.Var((*ruleRatio)(&t.CPUThrottledRatio), "cpu-throttled-ratio", "WeirCPUThrottled: the `share` of periods that are throttled")
	f.Var((*ruleDuration)(&t.CPUThrottledFor), "cpu-throttled-for", "WeirCPUThrottled: the `duration` over that share")
	f.Var((*ruleRatio)(&t.MemoryRatio), "memory-ratio", "WeirMemoryNearLimit: the `share` of the limit that the working set takes")
	f.Var((*ruleDuration)(&t.MemoryFor), "memory-for", "WeirMemoryNearLimit: the `duration` over that share")
	f.Var((*ruleDuration)(&t.PermitLeakAfter), "permit-leak-after", "WeirPermitLeak: the `duration` without a release")
	f.Var((*ruleDuration)(&t.PermitMaxAge), "permit-max-age", "WeirPermitHeldTooLong: the `duration` that a permit may be held")
	f.Var((*ruleRatio)(&t.UploadFailureRatio), "upload-failure-ratio", "WeirUploadFailureRateHigh: the `share` of batches given up, as 0.05 or 5%")
	f.Var((*ruleDuration)(&t.UploadLatency), "upload-latency", "WeirUploadLatencyHigh: the p99 `duration`")
	f.Var((*ruleRatio)(&t.UploadBackpressureRatio), "upload-backpressure-ratio", "WeirUploadBackpressure: the `share` of the in-flight limit")
	f.Var((*ruleDuration)(&t.UploadBackpressureFor), "upload-backpressure-for", "WeirUploadBackpressure: the `duration` over that share")
	f.Var((*ruleAmount)(&t.UploadBacklogItems), "upload-backlog-items", "WeirUploadBacklog: the `number` of ready items")
	f.Var((*ruleDuration)(&t.UploadBacklogFor), "upload-backlog-for", "WeirUploadBacklog: the `duration` over that number")
	f.Var((*ruleAmount)(&t.TieringStaleness), "tiering-staleness", "WeirTieringBehind: the `number` of freshness targets that a table may lag")
	f.Var((*ruleAmount)(&t.TieringFailures), "tiering-failures", "WeirTieringFailing: the least `number` of failed rounds in every window")
	f.Var((*ruleDuration)(&t.TieringFailureWindow), "tiering-failure-window", "WeirTieringFailing: that window's `duration`; it fires after two")
	f.Var((*ruleDuration)(&t.StateStoreDownFor), "state-store-down-for", "WeirStateStoreDown: the `duration` that a store may be down")
	f.Var((*ruleRatio)(&t.ExportFailureRatio), "export-failure-ratio", "WeirExportFailing: the `share` of exports that fail")
	f.Var((*ruleDuration)(&t.ProcessorDelay), "processor-delay", "WeirProcessorDelayed: the `duration` that a message may wait")
	f.Var((*ruleDuration)(&t.SilentFor), "silent-for", "WeirStoppedReporting: the `duration` of silence")
	f.Var((*ruleDuration)(&t.ForgetAfter), "forget-after", "WeirStoppedReporting: the `duration` after which a silent job counts as retired")
	f.Var((*ruleDuration)(&t.StaleAfter), "stale-after", "the `duration` after which a gauge's last value is ignored; at least twice the scrape or push interval")
	return f
}

func (s *rulesSettings) rules(flags *flag.FlagSet) ([]byte, error) {
	if flags.NArg() > 0 {
		return nil, errors.New("it takes only flags, and prints the rules to standard output")
	}
	if t := s.thresholds; t.ForgetAfter <= t.SilentFor {
		return nil, fmt.Errorf("-forget-after (%v) must be longer than -silent-for (%v)", model.Duration(t.ForgetAfter), model.Duration(t.SilentFor))
	}
	opts := []health.Option{
		health.WithThresholds(s.thresholds), health.WithSelector(strings.Join(s.selectors, ",")),
		health.WithPrometheusNames(s.metricNamespace, otlptranslator.TranslationStrategyOption(s.translation)),
	}
	if s.runbookURL != "" {
		opts = append(opts, health.WithRunbookURL(s.runbookURL))
	}
	var err error
	switch strings.ToLower(s.format) {
	case "prometheusrule":
		opts = append(opts, health.WithPrometheusRule(s.name, s.namespace, s.labels))
	case "prometheus":
		flags.Visit(func(f *flag.Flag) {
			switch f.Name {
			case "name", "label":
				err = fmt.Errorf("-%s needs -format prometheusrule", f.Name)
			case "namespace":
				err = errors.New("-namespace needs -format prometheusrule; for a prefix of the metrics' names, use -prometheus-namespace")
			}
		})
	default:
		err = fmt.Errorf("-format is prometheus or prometheusrule, not %q", s.format)
	}
	if err != nil {
		return nil, err
	}
	rules, err := health.Rules(opts...)
	if err != nil {
		inFlags := strings.NewReplacer("health: ", "", "WithRunbookURL", "-runbook-url", "WithPrometheusRule: ", "",
			"WithPrometheusNames: the ", "-prometheus-")
		return nil, errors.New(inFlags.Replace(err.Error()))
	}
	return rules, nil
}

// ruleDuration reads Prometheus's durations, such as 1d, and Go's, such as 1.5h.
type ruleDuration time.Duration

func (d *ruleDuration) String() string { return model.Duration(*d).String() }

func (d *ruleDuration) Set(text string) error {
	parsed, err := time.ParseDuration(text)
	if prometheus, prometheusErr := model.ParseDuration(text); prometheusErr == nil {
		parsed, err = time.Duration(prometheus), nil
	}
	if err != nil || parsed < time.Millisecond {
		return errors.New("give a duration of 1ms or more, such as 90s, 5m or 1d")
	}
	*d = ruleDuration(parsed)
	return nil
}

type ruleRatio float64

func (r *ruleRatio) String() string { return strconv.FormatFloat(float64(*r), 'f', -1, 64) }

func (r *ruleRatio) Set(text string) error {
	if number, isPercent := strings.CutSuffix(text, "%"); isPercent {
		text = number + "e-2" // dividing by 100 would round twice
	}
	v, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(v) || v <= 0 || v >= 1 {
		return errors.New("give a share over 0 and under 1, such as 0.05 or 5%")
	}
	*r = ruleRatio(v)
	return nil
}

type ruleAmount float64

func (a *ruleAmount) String() string { return strconv.FormatFloat(float64(*a), 'f', -1, 64) }

func (a *ruleAmount) Set(text string) error {
	v, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(v) || v <= 0 || math.IsInf(v, 1) {
		return errors.New("give a number over 0")
	}
	*a = ruleAmount(v)
	return nil
}
