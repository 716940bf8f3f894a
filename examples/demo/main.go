// Demo runs Weir's whole pipeline on real files, with no server to install.
//
// It reads a folder over and over under a limiter, uploads what it reads to file
// sinks, tiers those files into per-table archives, and keeps its progress in a
// monitored bbolt store. It also calls a small HTTP API of its own, which calls a
// gRPC backend, and borrows from a connection pool. Its metrics are served at /metrics,
// go through a durable queue and its processor,
// and are pushed too if OTEL_EXPORTER_OTLP_ENDPOINT is set. The
// status page is at /, and -fault breaks a component to show its alert.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

type settings struct {
	addr, dir, state string
	duration         time.Duration
	fault            fault
}

func main() {
	var s settings
	flag.StringVar(&s.addr, "addr", "", "`host:port` to serve on (default 127.0.0.1:9464, or a free port if that is taken)")
	flag.StringVar(&s.dir, "dir", "", "`folder` to read (default: the Go installation's source tree)")
	flag.StringVar(&s.state, "state", "", "`folder` to work in and resume from (default: a temporary one, removed at the end)")
	flag.DurationVar(&s.duration, "duration", 0, "stop after this long (default: at Ctrl-C)")
	flag.Var(&s.fault, "fault", "`name` of a fault to start after 3 s: "+strings.Join(faults, ", "))
	if flag.Parse(); flag.NArg() > 0 || s.duration < 0 {
		fmt.Fprintln(os.Stderr, "demo takes no arguments besides its flags, and no negative -duration")
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	if err := run(ctx, s, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings, out io.Writer) (err error) {
	if s.dir == "" {
		root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
		if err != nil {
			return fmt.Errorf("cannot find the Go installation, so give -dir: %w", err)
		}
		s.dir = filepath.Join(strings.TrimSpace(string(root)), "src")
	}
	files, err := listFiles(s.dir)
	if err != nil {
		return fmt.Errorf("-dir: %w", err)
	}
	listener, err := listen(ctx, s.addr)
	if err != nil {
		return fmt.Errorf("-addr: %w", err)
	}
	defer listener.Close()

	p := &pipeline{fault: s.fault, console: newConsole(out), started: time.Now()}
	defer func() { err = errors.Join(err, p.close(ctx)) }()
	if err := p.open(ctx, s.state); err != nil {
		return err
	}
	if err := p.startWeb(ctx); err != nil {
		return err
	}
	if err := p.startPool(ctx); err != nil {
		return err
	}
	p.serve(listener)
	p.console.say("Status page: http://%s/\nMetrics:     http://%[1]s/metrics\nReading %d files of %s. Ctrl-C stops.",
		listener.Addr(), len(files), s.dir)

	working := ctx
	if s.duration > 0 {
		var cancel context.CancelFunc
		working, cancel = context.WithTimeout(ctx, s.duration)
		defer cancel()
	}
	return p.work(working, files)
}
