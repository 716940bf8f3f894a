package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/otelmetrics/queue"
)

const deleteUsage = `Usage: weir delete [flags]

Publishes a deletion. Each Prometheus writer carries it out after the data that was
queued before it, and then checks. It cannot be undone, and is harmless to repeat.

Names and values are matched whole, as text, and as Prometheus spells them:
jobs_done_total, not jobs.done, and job, not service.name. A histogram is its
_bucket, _sum and _count.

  weir delete -nats nats://nats:4222 -metric jobs_done_total -attr tenant=acme -wait 1m
  weir delete -nats nats://nats:4222 -all -start 2h -end 1h

If series survive, or none matches, the deletion becomes a dead letter that says so.
`

const waitPoll = 200 * time.Millisecond

type deleteCommand struct {
	source
	deletion queue.Deletion
	wait     time.Duration
}

func (c *deleteCommand) define(flags *flag.FlagSet) string {
	c.source.define(flags)
	d, now := &c.deletion, time.Now()
	d.Attributes = map[string]string{}
	repeated(flags, &d.Metrics, "metric", "delete only series with this `name`, or another one given")
	flags.Func("attr", "delete only series with this `key=value`, and all others given; may be repeated", func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if _, twice := d.Attributes[key]; !ok || twice {
			return errors.New("the form is key=value, with each key once")
		}
		d.Attributes[key] = value
		return nil
	})
	flags.BoolVar(&d.All, "all", false, "delete every series in the time range, whoever wrote it")
	flags.Func("start", "the first `time` to delete, in RFC 3339 or as a duration ago (default the beginning)", func(text string) (err error) {
		d.Start, err = parseTime(text, now)
		return err
	})
	flags.Func("end", "the last `time` to delete, likewise (default and at the latest, now)", func(text string) (err error) {
		d.End, err = parseTime(text, now)
		return err
	})
	flags.DurationVar(&c.wait, "wait", 0, "wait up to this `duration` for every writer, and exit with 1 if series survive or none matches")
	return deleteUsage
}

func (c *deleteCommand) check(args []string) error {
	d := broker.Deletion(c.deletion)
	if now := time.Now(); d.End.IsZero() || d.End.After(now) {
		d.End = now
	}
	switch err := d.Check(); {
	case len(args) > 0:
		return errArguments
	case len(d.Metrics)+len(d.Attributes) == 0 && !d.All:
		return badUsage("say what to delete, with -metric or -attr, or with -all")
	case err != nil:
		return usageError{err}
	case c.wait < 0:
		return badUsage("-wait must be positive")
	case c.wait > 0 && c.file != "":
		return badUsage("-wait does not go with -file: no processor can run while the file is open")
	}
	return nil
}

func (c *deleteCommand) run(ctx context.Context, args []string, stdout, _ io.Writer) error {
	if err := c.check(args); err != nil {
		return err
	}
	return c.with(ctx, opening{}, func(q queue.Queue) error {
		var newestLetter uint64
		if c.wait > 0 {
			for letter, err := range queue.DeadLetters(ctx, q) {
				if err != nil {
					return err
				}
				newestLetter = letter.ID
			}
		}
		published, err := queue.Delete(ctx, q, c.deletion)
		if err != nil {
			return err
		}
		fmt.Fprintf(stdout, "Published to %d partitions of %s, for samples up to %s.\n",
			broker.DriverOf(q).Partitions(), broker.DriverOf(q).Topic(), published.End.UTC().Format(time.RFC3339Nano))
		if c.wait == 0 {
			return nil
		}
		if err := waitForWriters(ctx, q, c.wait); err != nil {
			return fmt.Errorf("the deletion stays in the queue: %w", err)
		}
		if err := failuresOf(ctx, q, published, newestLetter); err != nil {
			return err
		}
		_, err = fmt.Fprintln(stdout, "Every writer that can delete has done so. OTLP writers cannot.")
		return err
	})
}

// waitForWriters waits until all that is in the queue now has been committed.
func waitForWriters(ctx context.Context, q queue.Queue, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	targets, err := queue.Positions(ctx, q)
	if err == nil && len(targets) == 0 {
		err = errors.New("no processor has read this topic yet")
	}
	for positions := slices.Clone(targets); err == nil; {
		targets = slices.DeleteFunc(targets, func(target queue.Position) bool {
			return slices.ContainsFunc(positions, func(p queue.Position) bool {
				return p.Subscriber == target.Subscriber && p.Partition == target.Partition && p.Committed >= target.Committed+target.Backlog
			})
		})
		if len(targets) == 0 {
			return nil
		}
		time.Sleep(waitPoll)
		if positions, err = queue.Positions(ctx, q); ctx.Err() != nil {
			return fmt.Errorf("writer %s has not reached it in partition %d", targets[0].Subscriber, targets[0].Partition)
		}
	}
	return err
}

// failuresOf returns the reasons of the dead letters, after the given one, that d became.
func failuresOf(ctx context.Context, q queue.Queue, d queue.Deletion, after uint64) error {
	var failures []error
	for letter, err := range broker.DriverOf(q).DeadLetters(ctx, after+1) {
		if err != nil {
			return err
		}
		if stored, err := broker.DecodeDeletion(letter.Data); err == nil && stored.End.Equal(d.End) && slices.Equal(stored.Metrics, d.Metrics) {
			failures = append(failures, fmt.Errorf("writer %s made it dead letter %d: %s", letter.Subscriber, letter.ID, printable(letter.Reason)))
		}
	}
	return errors.Join(failures...)
}
