package compat_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/e2e/servers"
)

func TestTheCommandKeepsItsFlagsAndExitCodes(t *testing.T) {
	t.Parallel()
	compare(t, func(v version, f *facts) func() {
		for _, command := range []string{"process", "status", "delete", "dead-letters", "forget", "rules"} {
			f.addFlags(command, v.run(t, "weir", command, "-h"))
		}
		for _, args := range [][]string{
			nil, {"-h"}, {"help", "status"}, {"unknown"}, {"status", "-unknown"}, {"delete", "-file", "absent"}, {"status", "-file", "absent"},
			{"process"}, {"forget"}, {"dead-letters", "replay", "-file", "absent"}, {"rules", "-window", "soon"},
		} {
			f.add(fmt.Sprintf("weir %q exits with %d", args, v.try(t, "weir", args...).code))
		}
		return func() {}
	}, "process has the flag -nats, with a value: true", "delete has the flag -all, with a value: false", "-listen (default", "rules has the flag -window")
}

func TestTheCommandKeepsItsAlerts(t *testing.T) {
	t.Parallel()
	type groups []struct {
		Name  string
		Rules []struct {
			Alert, For          string
			Labels, Annotations map[string]string
		}
	}
	compare(t, func(v version, f *facts) func() {
		for _, format := range []string{"prometheus", "prometheusrule"} {
			var file struct {
				Kind   string
				Groups groups
				Spec   struct{ Groups groups }
			}
			must(t, yaml.Unmarshal([]byte(v.run(t, "weir", "rules", "-format", format)), &file))
			for _, group := range append(file.Groups, file.Spec.Groups...) {
				for _, rule := range group.Rules {
					alert := fmt.Sprintf("%s %s: %s in group %s", format, file.Kind, rule.Alert, group.Name)
					f.add(fmt.Sprintf("%s waits %q, with the labels %v and the runbook %s", alert, rule.For, rule.Labels, rule.Annotations["runbook_url"]))
					for name := range rule.Annotations {
						f.add(alert + " has the annotation " + name)
					}
				}
			}
		}
		return func() {}
	}, "prometheus : WeirPermitLeak", "PrometheusRule: WeirStoppedReporting")
}

// fixedLines finds the headings of tables, and the sentences that a script may look for.
var fixedLines = regexp.MustCompile(`(?m)^([A-Z][A-Z ]+|Problems:|Topic \S+|(Replayed|Discarded) \d+\.$|Published to \d+ partitions of \S+|Every writer .*|Forgot .*)`)

// addCommand takes the exit code of a run of weir, and the fields or headings of its output.
func (f *facts) addCommand(t *testing.T, v version, place []string, args ...string) {
	t.Helper()
	r, command := v.try(t, "weir", append(args, place...)...), strings.Join(args, " ")+" "+place[0]
	f.add(fmt.Sprintf("%s exits with %d", command, r.code))
	if strings.Contains(command, "-json") {
		f.addJSON(t, command, r.stdout)
		return
	}
	for _, line := range fixedLines.FindAllString(r.stdout, -1) {
		f.add(command + " prints " + strings.Join(strings.Fields(line), " "))
	}
}

func (f *facts) addInspection(t *testing.T, v version, place ...string) {
	t.Helper()
	for _, command := range []string{"status", "dead-letters"} {
		f.addCommand(t, v, place, command)
		f.addCommand(t, v, place, command, "-json")
	}
}

func (f *facts) addActions(t *testing.T, v version, place ...string) {
	t.Helper()
	f.addCommand(t, v, place, "dead-letters", "replay", "1")
	f.addCommand(t, v, place, "dead-letters", "discard", "-all", "-writer", "otlp")
	f.addCommand(t, v, place, "dead-letters", "discard", "99")
	f.addCommand(t, v, place, "delete", "-metric", "number", "-attr", "job=shop", "-start", "1h")
	f.addCommand(t, v, place, "forget", "otlp")
}

func TestTheCommandKeepsItsOutputForASpool(t *testing.T) {
	t.Parallel()
	compare(t, func(v version, f *facts) func() {
		folder, _ := spoolOf(t, release)
		f.addInspection(t, v, "-file", folder)
		f.addActions(t, v, "-file", folder)
		return func() {}
	}, ".positions[].backlog", ".usage.max_bytes", "-json -file has .reason", "prints ID TIME WRITER", "prints Replayed 1.", "forget otlp -file exits with 0")
}

func TestTheProcessorKeepsItsRoutesMetricsAndStatus(t *testing.T) {
	t.Parallel()
	compare(t, func(v version, f *facts) func() {
		server := servers.StartNATS(t, "")
		b, addr, place := startBackend(t, takeRefuseFail(4, 8)), servers.FreeAddr(t), []string{"-nats", server.URL()}
		v.run(t, "service", "nats", server.URL(), "metrics", "0", "8")
		process := v.start(t, nil, "weir", "process", "-nats", server.URL(), "-otlp", b.endpoint, "-listen", addr)
		servers.WaitListening(t, addr)
		waitForDeadLetters(t, v, 4, place...)
		look := func(until string) {
			servers.Eventually(t, patience, func() error {
				for _, path := range []string{"/ping", "/readyz", "/status", "/metrics", "/absent"} {
					f.addRoute(t, addr, path)
				}
				return f.mentions(until)
			})
			f.addInspection(t, v, place...)
			f.addCommand(t, v, []string{"-url", addr}, "status", "-json")
		}
		look(fmt.Sprint("GET /readyz answers ", http.StatusOK))
		f.addCommand(t, v, place, "delete", "-all", "-wait", "1m")
		v.run(t, "service", "nats", server.URL(), "metrics", "8", "12")
		look(fmt.Sprint("GET /readyz answers ", http.StatusServiceUnavailable))
		servers.Eventually(t, patience, func() error {
			f.addRoute(t, addr, "/metrics")
			return f.mentions(`weir_processor_write_duration_seconds[error_type=unavailable`)
		})
		must(t, process.Signal(os.Interrupt))
		f.addActions(t, v, place...)
		return func() {}
	}, "/status has .progress[].error", ".processors[].progress[].dead_letters", "weir_processor_dead_letters_total", "prints PROCESSOR READY", "prints Every writer")
}
