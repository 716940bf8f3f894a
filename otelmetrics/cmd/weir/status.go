package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/otelmetrics/processor"
	"github.com/weir/weir/otelmetrics/queue"
)

const statusUsage = `Usage: weir status [flags]

Shows the position, backlog and delay of each writer in each partition. With -nats
it asks the queue and every processor on it, with -file it reads the file, and with
no queue given it asks one processor over HTTP.

  weir status
  weir status -nats nats://nats:4222 -json

It exits with 1 if there is a problem: a processor is not ready, or, on NATS,
a writer has no processor.
`

const (
	statusTimeout  = 15 * time.Second
	answersTimeout = 4 * time.Second // a processor may take two seconds to probe its backends
	maxStatusBytes = 16 << 20
)

type statusCommand struct {
	source
	url, urlCA string
	asJSON     bool
}

// statusReport is the output of -json.
type statusReport struct {
	Topic     string        `json:"topic"`
	Positions []positionRow `json:"positions"`
	// Usage is absent when a processor was asked.
	Usage      *usageRow         `json:"usage,omitempty"`
	Processors []processor.Stats `json:"processors"`
	Problems   []string          `json:"problems"`
}

type positionRow struct {
	Writer             string  `json:"writer"`
	Partition          int     `json:"partition"`
	Position           uint64  `json:"position"`
	Backlog            uint64  `json:"backlog"`
	OldestDelaySeconds float64 `json:"oldest_delay_seconds"`
}

type usageRow struct {
	Bytes    int64 `json:"bytes"`
	MaxBytes int64 `json:"max_bytes"`
}

func (c *statusCommand) define(flags *flag.FlagSet) string {
	c.source.define(flags)
	flags.StringVar(&c.url, "url", "", "the `URL` of a processor's -listen (default http://"+defaultListen+", if no queue is given)")
	flags.StringVar(&c.urlCA, "url-ca", "", "a PEM `file` of the authorities to trust for -url")
	flags.BoolVar(&c.asJSON, "json", false, "print JSON")
	return statusUsage
}

func (c *statusCommand) run(ctx context.Context, args []string, stdout, _ io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	report := statusReport{Positions: []positionRow{}, Processors: []processor.Stats{}, Problems: []string{}}
	hasQueueFlags, hasURLFlags := c.hasNATSFlags() || c.file+c.topic != "", c.url+c.urlCA != ""
	var err error
	switch {
	case len(args) > 0:
		err = errArguments
	case hasQueueFlags && hasURLFlags:
		err = badUsage("give -url or a queue, not both")
	case hasURLFlags || !hasQueueFlags && c.servers() == "":
		err = c.askProcessor(ctx, &report)
	default:
		err = c.with(ctx, opening{readOnly: true}, func(q queue.Queue) error { return c.askQueue(ctx, q, &report) })
	}
	if err != nil {
		return err
	}
	if c.asJSON {
		err = printJSON(stdout, report)
	} else {
		err = report.print(stdout)
	}
	if err == nil && len(report.Problems) > 0 {
		err = errors.New("not ready")
	}
	return err
}

func (c *statusCommand) askProcessor(ctx context.Context, report *statusReport) error {
	address := cmp.Or(c.url, defaultListen)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	address = strings.TrimSuffix(strings.TrimRight(address, "/"), "/status") + "/status"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || request.URL.Hostname() == "" {
		return badUsage("-url: write http://host:port or https://host:port")
	}
	config, err := trusting("-url-ca", c.urlCA)
	if err != nil {
		return err
	}
	client := &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if urlErr, failed := errors.AsType[*url.Error](err); failed {
		return fmt.Errorf("no processor answers at %s: %w", request.URL.Host, urlErr.Err)
	}
	defer response.Body.Close()
	var stats processor.Stats
	if json.NewDecoder(io.LimitReader(response.Body, maxStatusBytes)).Decode(&stats) != nil || stats.Topic == "" {
		return fmt.Errorf("the answer of %s (%s) is not a processor's status", request.URL.Host, printable(response.Status))
	}
	report.Topic = stats.Topic
	for _, p := range stats.Progress {
		report.Positions = append(report.Positions, positionRow{p.Writer, p.Partition, p.Position, p.Backlog, p.OldestDelaySeconds})
	}
	report.add(stats)
	return nil
}

func (c *statusCommand) askQueue(ctx context.Context, q queue.Queue, report *statusReport) error {
	positions, err := queue.Positions(ctx, q)
	if err != nil {
		return err
	}
	report.Topic, report.Usage = broker.DriverOf(q).Topic(), &usageRow{q.Stats().Bytes, q.Stats().MaxBytes}
	for _, p := range positions {
		row := positionRow{Writer: p.Subscriber, Partition: p.Partition, Position: p.Committed, Backlog: p.Backlog}
		if !p.Oldest.IsZero() {
			row.OldestDelaySeconds = max(time.Since(p.Oldest).Seconds(), 0)
		}
		report.Positions = append(report.Positions, row)
	}
	if c.file != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, answersTimeout)
	defer cancel()
	answers, err := broker.DriverOf(q).Announced(ctx)
	for _, answer := range answers {
		var stats processor.Stats
		if json.Unmarshal(answer, &stats) == nil {
			report.add(stats)
		}
	}
	report.findUnserved()
	return err
}

func (r *statusReport) add(stats processor.Stats) {
	r.Processors = append(r.Processors, stats)
	for _, problem := range stats.Problems {
		r.Problems = append(r.Problems, stats.Instance+": "+problem)
	}
}

func (r *statusReport) findUnserved() {
	if len(r.Processors) == 0 {
		r.Problems = append(r.Problems, "no processor is running")
		return
	}
	for _, row := range r.Positions {
		served := slices.ContainsFunc(r.Processors, func(s processor.Stats) bool {
			return slices.ContainsFunc(s.Progress, func(p processor.Progress) bool { return p.Writer == row.Writer })
		})
		problem := fmt.Sprintf("writer %s has no processor: start one, or run \"weir forget %[1]s\"", row.Writer)
		if !served && !slices.Contains(r.Problems, problem) {
			r.Problems = append(r.Problems, problem)
		}
	}
}

func (r *statusReport) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Topic %s", printable(r.Topic))
	if r.Usage != nil {
		fmt.Fprintf(table, " holds %.1f of %.1f MiB", float64(r.Usage.Bytes)/(1<<20), float64(r.Usage.MaxBytes)/(1<<20))
	}
	fmt.Fprint(table, "\n\nWRITER\tPARTITION\tPOSITION\tBACKLOG\tDELAY\n")
	for _, p := range r.Positions {
		delay := time.Duration(p.OldestDelaySeconds * float64(time.Second)).Round(100 * time.Millisecond)
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%v\n", printable(p.Writer), p.Partition, p.Position, p.Backlog, delay)
	}
	if len(r.Processors) > 0 {
		fmt.Fprint(table, "\nPROCESSOR\tREADY\tMESSAGES\tPOINTS\tDEAD LETTERS\n")
	}
	for _, s := range r.Processors {
		var messages, points, deadLetters int64
		for _, p := range s.Progress {
			messages, points, deadLetters = messages+p.Messages, points+p.Points, deadLetters+p.DeadLetters
		}
		fmt.Fprintf(table, "%s\t%t\t%d\t%d\t%d\n", printable(s.Instance), len(s.Problems) == 0, messages, points, deadLetters)
	}
	if len(r.Problems) > 0 {
		fmt.Fprintln(table, "\nProblems:")
	}
	for _, problem := range r.Problems {
		fmt.Fprintln(table, " ", printable(problem))
	}
	return table.Flush()
}
