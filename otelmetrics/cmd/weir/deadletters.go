package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/weir/weir/otelmetrics/queue"
)

const deadLettersUsage = `Usage: weir dead-letters [list] [flags]
       weir dead-letters replay|discard [flags] ID... | -all

Dead letters are messages that could not be decoded, or that a backend rejected for
good. A replay queues one again for the writer that gave it up. A discard is final.
A replay stops when the queue is full, and pushes nothing out of it.

  weir dead-letters -nats nats://nats:4222
  weir dead-letters replay -nats nats://nats:4222 -all -writer prometheus
  weir dead-letters discard -file /var/lib/shop/metrics 17 18
`

type deadLettersCommand struct {
	source
	writer      string
	all, asJSON bool
}

// letterRow is a line of the output of -json.
type letterRow struct {
	ID         uint64    `json:"id"`
	Time       time.Time `json:"time"`
	Subscriber string    `json:"writer"`
	Partition  int       `json:"partition"`
	Cause      string    `json:"cause"`
	Reason     string    `json:"reason"`
	Kind       string    `json:"kind"`
	Data       []byte    `json:"data"`
}

func (c *deadLettersCommand) define(flags *flag.FlagSet) string {
	c.source.define(flags)
	flags.StringVar(&c.writer, "writer", "", "with list or -all, only those of the writer with this `name`")
	flags.BoolVar(&c.all, "all", false, "replay or discard every dead letter")
	flags.BoolVar(&c.asJSON, "json", false, "list one JSON object a line, with the message in base64")
	return deadLettersUsage
}

func (c *deadLettersCommand) run(ctx context.Context, args []string, stdout, _ io.Writer) error {
	if len(args) == 0 || slices.Equal(args, []string{"list"}) {
		return c.with(ctx, opening{readOnly: true}, func(q queue.Queue) error { return c.list(ctx, q, stdout) })
	}
	act, done := queue.Replay, "Replayed"
	if args[0] == "discard" {
		act, done = queue.Discard, "Discarded"
	} else if args[0] != "replay" {
		return badUsage("the action is list, replay or discard, and only the last two take IDs")
	}
	ids, err := c.parseIDs(args[1:])
	if err != nil {
		return err
	}
	return c.with(ctx, opening{}, func(q queue.Queue) error {
		if c.all {
			if err := c.each(ctx, q, func(letter queue.DeadLetter) error {
				ids = append(ids, letter.ID)
				return nil
			}); err != nil {
				return err
			}
		}
		for i, id := range ids {
			if err := act(ctx, q, id); err != nil {
				return fmt.Errorf("after %d of %d: %w", i, len(ids), err)
			}
		}
		_, err := fmt.Fprintf(stdout, "%s %d.\n", done, len(ids))
		return err
	})
}

func (c *deadLettersCommand) parseIDs(args []string) (ids []uint64, err error) {
	switch {
	case c.all == (len(args) > 0):
		return nil, badUsage("give either IDs or -all")
	case c.writer != "" && !c.all:
		return nil, badUsage("-writer goes with -all, not with IDs")
	case c.asJSON:
		return nil, badUsage("-json goes only with list")
	}
	for _, arg := range args {
		id, err := strconv.ParseUint(arg, 10, 64)
		if err != nil {
			return nil, badUsage("an ID is a number from the first column of the list")
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

func (c *deadLettersCommand) each(ctx context.Context, q queue.Queue, visit func(queue.DeadLetter) error) error {
	for letter, err := range queue.DeadLetters(ctx, q) {
		if err == nil && (c.writer == "" || c.writer == letter.Subscriber) {
			err = visit(letter)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *deadLettersCommand) list(ctx context.Context, q queue.Queue, stdout io.Writer) error {
	if c.asJSON {
		return c.each(ctx, q, func(letter queue.DeadLetter) error { return printJSON(stdout, letterRow(letter)) })
	}
	table := tabwriter.NewWriter(stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tTIME\tWRITER\tPARTITION\tKIND\tBYTES\tCAUSE\tREASON")
	err := c.each(ctx, q, func(l queue.DeadLetter) error {
		_, err := fmt.Fprintf(table, "%d\t%s\t%s\t%d\t%s\t%d\t%s\t%s\n", l.ID, l.Time.UTC().Format(time.RFC3339),
			printable(l.Subscriber), l.Partition, printable(l.Kind), len(l.Data), printable(l.Cause), printable(l.Reason))
		return err
	})
	if err != nil {
		return err
	}
	return table.Flush()
}
