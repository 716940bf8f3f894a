package otlptest

import (
	"context"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
)

// Faulty is a receiver that breaks at random, for spells of some requests. Its
// seed decides the spells. It answers any HTTP status or gRPC code, a web page or
// nothing; resets; loses its answer; limits sizes, bursts or series; is over its quota; or refuses one metric.
type Faulty struct {
	// Receiver has the address and what was accepted. Leave its SetAnswer, Stop and Start alone.
	*Receiver
	working http.Handler
	refuses string

	mu     sync.Mutex
	random *rand.Rand
	spell  func() fault
	left   int // requests of the spell
	healed bool
	counts map[string]int
}

// fault is what happens to one request: either handler takes its place, or answer decides it.
type fault struct {
	kind    string
	handler http.HandlerFunc
	answer  Answer
}

type answerKey struct{}

// StartFaulty returns a running receiver, in plain text. refuses is the name of the metric that it
// refuses in some spells. In others it takes no new series of that metric, or of Weir's own.
func StartFaulty(t testing.TB, protocol string, seed uint64, refuses string) *Faulty {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &Faulty{
		Receiver: &Receiver{Addr: listener.Addr().String(), t: t, protocol: protocol},
		refuses:  refuses, random: rand.New(rand.NewPCG(seed, 0)), counts: map[string]int{},
	}
	f.SetAnswer(func(ctx context.Context, r Request) (*collectorpb.ExportMetricsPartialSuccess, error) {
		if answer, _ := ctx.Value(answerKey{}).(Answer); answer != nil {
			return answer(ctx, r)
		}
		return nil, nil
	})
	if f.working = f.Receiver; protocol == GRPC {
		// gRPC is served by net/http here, so that it can meet the faults of a proxy too.
		server := grpc.NewServer()
		collectorpb.RegisterMetricsServiceServer(server, f.Receiver)
		f.working = server
		t.Cleanup(server.Stop)
	}
	server := &http.Server{Handler: http.HandlerFunc(f.serve), Protocols: new(http.Protocols), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close(); <-served })
	return f
}

// Heal ends the faults for good.
func (f *Faulty) Heal() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.healed = true
}

// Faults returns how many requests met each kind of fault.
func (f *Faulty) Faults() map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.counts)
}

func (f *Faulty) serve(w http.ResponseWriter, r *http.Request) {
	if fault := f.next(); fault.handler != nil {
		fault.handler(w, r)
	} else {
		f.working.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), answerKey{}, fault.answer)))
	}
}

func (f *Faulty) next() fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.healed {
		return fault{}
	}
	if f.left == 0 {
		f.startSpell()
	}
	f.left--
	fault := f.spell()
	f.counts[fault.kind]++
	return fault
}

func (f *Faulty) startSpell() {
	if f.left = 1 + f.random.IntN(3); f.random.IntN(2) == 0 {
		f.left = 10 + f.random.IntN(50)
	}
	same := f.randomFault()
	switch f.spell = func() fault { return same }; {
	case f.random.IntN(6) == 0:
		f.spell = f.randomFault // another for each request
	case same.kind == "silence":
		f.left = min(f.left, 3) // each takes real time
	}
}

func (f *Faulty) randomFault() fault {
	refusal := []codes.Code{codes.InvalidArgument, codes.Internal, codes.PermissionDenied}[f.random.IntN(3)]
	switch f.random.IntN(17) {
	case 0, 1, 2:
		return f.randomStatus()
	case 3:
		return fault{kind: "web page", handler: func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "<!DOCTYPE html><title>Sign in</title>")
		}}
	case 4:
		return fault{kind: "silence", handler: func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			select {
			case <-r.Context().Done():
			case <-time.After(100 * time.Millisecond):
			}
			panic(http.ErrAbortHandler)
		}}
	case 5:
		return fault{kind: "reset", handler: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }}
	case 6:
		return fault{kind: "lost answer", handler: func(_ http.ResponseWriter, r *http.Request) {
			f.working.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}}
	case 7:
		return fault{kind: "limit on bytes", answer: LimitBytes(4<<10 + f.random.IntN(16<<10))}
	case 8:
		return fault{kind: "limit on points", answer: LimitPoints(20+f.random.IntN(200), refusal)}
	case 9, 10:
		return fault{kind: "refused metric", answer: RefuseMetrics(refusal, f.refuses)}
	case 11:
		return fault{kind: "quota", answer: OverQuota}
	case 12:
		return fault{kind: "limit on bursts", answer: LimitBurst(60+f.random.IntN(100), 0)}
	case 13:
		stored := f.Totals("")
		return fault{kind: "limit on series", answer: f.LimitSeries(func(series string) bool {
			_, known := stored[series]
			return known || !strings.HasPrefix(series, f.refuses) && !strings.HasPrefix(series, "weir.")
		})}
	}
	return fault{kind: "none"}
}

func (f *Faulty) randomStatus() fault {
	if code := 1 + f.random.IntN(16); f.protocol == GRPC && f.random.IntN(3) > 0 {
		return fault{kind: "status", handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Grpc-Status", strconv.Itoa(code))
		}}
	}
	// The three that can also be about the data come more often than the others.
	statuses := []int{400, 413, 500, 300 + f.random.IntN(9), 400 + f.random.IntN(32), 400 + f.random.IntN(32), 500 + f.random.IntN(30)}
	status := statuses[f.random.IntN(len(statuses))]
	return fault{kind: "status", handler: func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "broken", status) }}
}
