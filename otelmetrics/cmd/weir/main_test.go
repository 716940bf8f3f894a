package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/boltqueue"
	"github.com/weir/weir/otelmetrics/spool"
)

// weir runs a command line, checks its exit code and that it printed the texts, and returns its standard output.
func weir(t *testing.T, code int, line string, texts ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if got := run(t.Context(), strings.Fields(line), &stdout, &stderr); got != code {
		t.Errorf("weir %s: exit code %d, want %d\n%s%s", line, got, code, &stdout, &stderr)
	}
	printed := stdout.String() + stderr.String()
	if brokertest.WantError(t, errors.New(printed), texts...); strings.Contains(printed, "s3cret") {
		t.Errorf("weir %s printed a secret: %s", line, printed)
	}
	return stdout.String()
}

// inEmptyFolder keeps the tests' paths short, and their environment clean.
func inEmptyFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{natsVariable, "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"} {
		t.Setenv(name, "")
	}
}

func TestEveryCommandHasHelpOnStandardOutput(t *testing.T) {
	overview := weir(t, 0, "-h")
	for _, name := range []string{"process", "status", "delete", "dead-letters", "forget", "rules"} {
		help := weir(t, 0, name+" -h")
		if !strings.Contains(overview, "  "+name+" ") || !strings.HasPrefix(help, "Usage: weir "+name) || help != weir(t, 0, "help "+name) {
			t.Errorf("the help of %s is %q", name, help)
		}
	}
}

// Each of these is refused before anything is opened or dialled.
func TestBadUsageIsNamedAndExitsWith2(t *testing.T) {
	inEmptyFolder(t)
	for line, want := range map[string]string{ //nolint:gosec // The secrets are made up.
		"":                                                        "Usage",
		"-nats=nats://s3cret@localhost":                           "unknown command",
		"nats://u:s3cret@localhost":                               "unknown command",
		"rules nats://u:s3cret@localhost":                         "only flags",
		"process -otlp localhost":                                 "-nats or -file",
		"process -file q":                                         "-prometheus or -otlp",
		"process -file q -nats x":                                 "does not go with",
		"process -file q nats://s3cret@x":                         "only flags",
		"process -file q -otlp a -otlp b":                         "two writers are named otlp",
		"process -file q -otlp ftp://u:s3cret@":                   "unknown scheme",
		"process -file q -prometheus localhost":                   "http://",
		"process -file q -otlp a -tls-cert c":                     "go together",
		"process -file q -otlp a -listen 9465":                    "host:port",
		"process -file q -max-bytes 1TB":                          "256MiB",
		"process -file q -max-bytes 1KiB":                         "at least",
		"process -max-request-bytes 1KiB":                         "4KiB",
		"process -max-request-points 0":                           "at least 1",
		"process -file q -prometheus http://a -otlp-token-file t": "needs -otlp",
		"process -file q -partitions 65":                          "-partitions",
		"process -file q -topic a.b":                              "topic name",
		"status -nats nats://u:s3cret/x@host":                     "percent-encode",
		"status -file q -url x":                                   "not both",
		"delete -file q":                                          "-all",
		"delete -file q -start 1h":                                "-all",
		"delete -file q -all -metric up":                          "one or the other",
		"delete -file q -metric up down":                          "only flags",
		"delete -file q -attr job=":                               "empty",
		"delete -file q -attr a=1 -attr a=2":                      "each key once",
		"delete -file q -all -start 2026":                         "give a time",
		"delete -file q -all -start 1h -end 2h":                   "after its end",
		"dead-letters -file q replay":                             "IDs or -all",
		"dead-letters -file q discard -all 1":                     "IDs or -all",
		"dead-letters -file q purge":                              "list, replay or discard",
		"forget -file q":                                          "one writer",
	} {
		if out := weir(t, 2, line, want); out != "" {
			t.Errorf("weir %s printed %q on standard output", line, out)
		}
	}
}

func TestAMistypedFileIsAFailureAndIsNotMade(t *testing.T) {
	inEmptyFolder(t)
	weir(t, 1, "delete -all -file typo.db", "typo.db")
	weir(t, 1, "status -file .", "queue.db")
	if entries, _ := os.ReadDir("."); len(entries) > 0 {
		t.Errorf("made %v", entries)
	}
}

// lines passes on each line of a log.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// process runs "weir process" until stop, which checks that it exits with 0.
func process(t *testing.T, line string) (address string, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	log, exit := make(lines, 100), make(chan int, 1)
	go func() { exit <- run(ctx, strings.Fields("process -listen 127.0.0.1:0 "+line), io.Discard, log) }()
	for {
		select {
		case code := <-exit:
			t.Fatalf("exited with %d: %s", code, <-log)
		case text := <-log:
			if match := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(text); match != nil {
				stop = sync.OnceFunc(func() {
					cancel()
					brokertest.Equal(t, "exit code", <-exit, 0)
				})
				t.Cleanup(stop)
				return match[1], stop
			}
		}
	}
}

func TestProcessKeepsToTheLimitsAndRereadsItsToken(t *testing.T) {
	inEmptyFolder(t)
	testkit.CaptureErrors(t)
	q, err := boltqueue.Open("queue.db")
	brokertest.Must(t, err)
	brokertest.Must(t, errors.Join(
		queue.Publish(t.Context(), q, "shop", brokertest.Request(t, brokertest.Count(25)...)),
		queue.Publish(t.Context(), q, "shop", brokertest.Encode(t, brokertest.Gauges("shop", "wide", time.Now(), 3000, 1, 2))),
		q.Close(), os.WriteFile("token", []byte("expired\n"), 0o600)))
	arrived := make(chan int, 10)
	receiver := otlptest.Start(t, otlptest.GRPC, nil)
	receiver.SetAnswer(otlptest.RefuseIf(codes.Unauthenticated, func(r otlptest.Request) bool {
		if r.Header.Get("Authorization") == "Bearer s3cret" {
			arrived <- len(r.Points())
			return false
		}
		if err := os.WriteFile("token", []byte("\ufeffs3cret\r\n"), 0o600); err != nil {
			t.Error(err)
		}
		return true
	}))
	weir(t, 1, "process -file queue.db -otlp-token-file s3cret -otlp "+receiver.Addr, "-otlp-token-file")
	process(t, "-file queue.db -otlp-token-file token -max-request-points 10 -max-request-bytes 4KiB -otlp "+receiver.Addr)
	brokertest.Equal(t, "points of each request", []int{<-arrived, <-arrived, <-arrived, <-arrived, <-arrived}, []int{10, 10, 5, 1, 1})
}

func TestAnOperatorRescuesASpool(t *testing.T) {
	inEmptyFolder(t)
	testkit.CaptureErrors(t)
	var status atomic.Int64
	delivered := make(chan int64, 10)
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		if bytes.Contains(request, []byte(otlp.BlankScope)) {
			return
		}
		if code := int(status.Load()); code != http.StatusOK {
			http.Error(w, "no\x1b[2J", code)
			return
		}
		for _, value := range brokertest.Values(t, request) {
			delivered <- value
		}
	}))
	defer backend.Close()
	endpoint := backend.URL + "/v1/metrics"

	// Two exports are rejected, and a third meets an outage.
	exporter, err := spool.New(t.Context(), "spool", endpoint)
	brokertest.Must(t, err)
	for i, code := range []int64{400, 400, 503} {
		status.Store(code)
		brokertest.Must(t, exporter.Export(t.Context(), brokertest.Gauges("shop", "level", time.Now(), 0, int64(i+1))))
		for brokertest.Must(t, exporter.ForceFlush(t.Context())); code == 400 && exporter.Stats().Delivery.Backlog > 0; {
			brokertest.Must(t, exporter.ForceFlush(t.Context()))
		}
	}
	weir(t, 1, "status -file spool", "in use")
	brokertest.Must(t, exporter.Shutdown(t.Context()))

	var report statusReport
	brokertest.Must(t, json.Unmarshal([]byte(weir(t, 0, "status -json -file "+filepath.Join("spool", "queue.db"))), &report))
	if p := report.Positions; len(p) != 1 || p[0].Position != 2 || p[0].Backlog != 1 || p[0].OldestDelaySeconds <= 0 {
		t.Errorf("the positions are %+v", p)
	}
	if list := weir(t, 0, "dead-letters -file spool", "rejected", "400"); strings.Count(list, "\n") != 3 || strings.Contains(list, "\x1b") {
		t.Errorf("the list is %q", list)
	}
	weir(t, 0, "dead-letters discard 1 -file spool", "Discarded 1.")
	weir(t, 1, "dead-letters replay 1 -file spool", "no such dead letter")
	var letter letterRow
	brokertest.Must(t, json.Unmarshal([]byte(weir(t, 0, "dead-letters list -json -file spool")), &letter))
	brokertest.Equal(t, "the letter left", brokertest.Values(t, letter.Data), []int64{2})
	weir(t, 0, "dead-letters replay -all -writer other -file spool", "Replayed 0.")
	weir(t, 0, "dead-letters replay -all -file spool", "Replayed 1.")
	weir(t, 0, "delete -file spool -metric level", "Published to 1 partitions")

	address, stop := process(t, "-file spool -otlp "+endpoint+"?key=s3cret")
	weir(t, 1, "status -url "+address, "503", "not ready")
	stop()
	weir(t, 1, "status -url "+backend.URL, "not a processor's status")

	status.Store(http.StatusOK)
	address, stop = process(t, "-file spool -otlp "+endpoint)
	brokertest.Equal(t, "delivered", []int64{<-delivered, <-delivered}, []int64{3, 2})
	weir(t, 0, "status -url http://"+address+"/status", "WRITER", "otlp")
	stop()
	weir(t, 0, "forget otlp -file spool", "Forgot otlp.")
	weir(t, 1, "forget otlp -file spool", "no subscriber otlp")
}
