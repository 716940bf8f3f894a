// Package example_test runs examples/service as a team would: under load, scraped and pushing, and on call for it.
package example_test

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	_ "modernc.org/sqlite" // to break the service's database

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/brokertest"
)

const anOrder = `{"item": "tea", "cents": 450}`

var must = brokertest.Must

// The job of a scraped series is Prometheus's, and that of a pushed one the service's name.
var jobs = []string{"weir", "shop"}

type shop struct {
	*servers.Process
	api, rpc, admin, database string
	placed, failed, calls     atomic.Int64
}

func TestTheServicePagesFromItsObjectiveAndLosesNothingAtItsStop(t *testing.T) {
	s := &shop{api: servers.FreeAddr(t), rpc: servers.FreeAddr(t), admin: servers.FreeAddr(t), database: filepath.Join(t.TempDir(), "shop 1.db")}
	prometheus, collector := servers.StartDeploy(t, s.admin)
	s.start(t, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+collector.GRPC, "OTEL_METRIC_EXPORT_INTERVAL=2000")
	prometheus.ReplaceRules(s.get(t, "/status?format=rules"))

	stopLoad := s.load(t)
	for _, job := range jobs {
		prometheus.WaitValue(fmt.Sprintf(`count_over_time(shop_checkouts_total{job=%q,outcome="placed"}[1m]) >= bool 3`, job), 1)
	}
	if alerts, err := prometheus.Query(`ALERTS{alertname=~".*Burn"}`); len(alerts) > 0 || err != nil || len(s.alerts(t)) > 0 {
		t.Fatalf("a sound service has the alerts %v, and in Prometheus %v: %v", s.alerts(t), alerts, err)
	}

	s.execute(t, "ALTER TABLE orders RENAME TO lost")
	servers.Eventually(t, 3*time.Minute, func() error {
		if alerts := s.alerts(t); alerts["AvailabilityFastBurn"] != "shop" {
			return fmt.Errorf("the alerts and their teams are %v", alerts)
		}
		return nil
	})
	servers.Eventually(t, 2*time.Minute, func() error { // Prometheus evaluates an objective once a minute
		alerts, err := prometheus.Query(`ALERTS{alertname="AvailabilityFastBurn",alertstate="firing",severity="critical",team="shop"}`)
		if err == nil && len(alerts) != len(jobs) {
			err = fmt.Errorf("Prometheus has %v, want an alert for each of %v", alerts, jobs) //nolint:staticcheck // a proper name
		}
		return err
	})
	s.execute(t, "ALTER TABLE lost RENAME TO orders")

	stopLoad()
	for _, job := range jobs {
		s.wantTotals(prometheus, job)
	}
	prometheus.WaitValue(`db_client_connection_limit{job="shop",db_client_connection_pool_name="orders"}`, 4)

	s.stopDuringARequest(t)
	s.wantTotals(prometheus, "shop")
}

func (s *shop) start(t *testing.T, env ...string) {
	t.Helper()
	program := filepath.Join(t.TempDir(), "service")
	build := exec.CommandContext(t.Context(), "go", "build", "-C", filepath.Join(servers.RepoRoot(t), "examples", "service"), "-o", program)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	s.Process = servers.Start(t, program, env, "-http", s.api, "-grpc", s.rpc, "-admin", s.admin, "-db", s.database)
	for _, addr := range []string{s.api, s.rpc, s.admin} {
		servers.WaitListening(t, addr)
	}
}

func (s *shop) get(t *testing.T, path string) []byte {
	t.Helper()
	body, err := servers.Get(t.Context(), "http://"+s.admin+path)
	must(t, err)
	return body
}

// alerts returns the team of each alert that fires in the process.
func (s *shop) alerts(t *testing.T) map[string]string {
	t.Helper()
	var status struct {
		Alerts []struct {
			Name   string
			Labels map[string]string
		}
	}
	must(t, json.Unmarshal(s.get(t, "/status?format=json"), &status))
	teams := map[string]string{}
	for _, alert := range status.Alerts {
		teams[alert.Name] = alert.Labels["team"]
	}
	return teams
}

func (s *shop) execute(t *testing.T, statement string) {
	t.Helper()
	db, err := sql.Open("sqlite", s.database+"?_pragma=busy_timeout(10000)")
	must(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), statement)
	must(t, err)
}

// load has four customers order over HTTP and ask over gRPC, until stop is called.
func (s *shop) load(t *testing.T) (stop func()) {
	t.Helper()
	conn, err := grpc.NewClient(s.rpc, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	ordering, cancel := context.WithCancel(context.Background())
	var customers sync.WaitGroup
	for range 4 {
		customers.Go(func() {
			for ; ordering.Err() == nil; time.Sleep(40 * time.Millisecond) {
				response, err := http.Post("http://"+s.api+"/orders", "application/json", strings.NewReader(anOrder))
				if err != nil {
					t.Error(err)
					return
				}
				s.count(response)
				// On the wire an Int64Value is a GetOrderRequest. Failed calls are measured too.
				_ = conn.Invoke(context.Background(), "/shop.Orders/GetOrder", wrapperspb.Int64(1), &emptypb.Empty{})
				s.calls.Add(1)
			}
		})
	}
	stop = func() {
		cancel()
		customers.Wait()
		_ = conn.Close()
	}
	t.Cleanup(stop)
	return stop
}

func (s *shop) count(response *http.Response) {
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	if response.StatusCode == http.StatusCreated {
		s.placed.Add(1)
	} else {
		s.failed.Add(1)
	}
}

func (s *shop) wantTotals(prometheus *servers.Prometheus, job string) {
	for query, want := range map[string]*atomic.Int64{
		`shop_checkouts_total{job=%q,outcome="placed"}`:                                                           &s.placed,
		`shop_checkouts_total{job=%q,outcome="failed"}`:                                                           &s.failed,
		`http_server_request_duration_seconds_count{job=%q,http_route="/orders",http_response_status_code="201"}`: &s.placed,
		`sum(rpc_server_call_duration_seconds_count{job=%q,rpc_method="shop.Orders/GetOrder"})`:                   &s.calls,
	} {
		prometheus.WaitValue(fmt.Sprintf(query, job), float64(want.Load()))
	}
}

// stopDuringARequest sends SIGTERM while a handler waits for its request's body.
func (s *shop) stopDuringARequest(t *testing.T) {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.api)
	must(t, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST /orders HTTP/1.1\r\nHost: shop\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(anOrder))
	must(t, err)
	answers := bufio.NewReader(conn)
	goAhead, err := http.ReadResponse(answers, nil)
	must(t, err)
	must(t, goAhead.Body.Close())

	stopped := make(chan error, 1)
	go func() { stopped <- s.Signal(syscall.SIGTERM) }()
	servers.Eventually(t, time.Minute, func() error {
		if late, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.api); err == nil {
			_ = late.Close()
			return fmt.Errorf("%s still takes connections", s.api)
		}
		return nil
	})
	_, err = io.WriteString(conn, anOrder)
	must(t, err)
	response, err := http.ReadResponse(answers, nil)
	must(t, err)
	if s.count(response); response.StatusCode != http.StatusCreated {
		t.Errorf("the request under way got %s", response.Status)
	}
	must(t, <-stopped)
}
