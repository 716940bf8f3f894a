package processor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/otelmetrics/internal/integration"
)

const (
	probeTimeout = 2 * time.Second
	// probeLife keeps requests for the status from becoming as many to the backend.
	probeLife = time.Second
)

// Stats is a snapshot of a [Manager], and as JSON the answer of /status.
type Stats struct {
	// Instance is the host's name and the process's number.
	Instance string `json:"instance"`
	Topic    string `json:"topic"`
	// Problems says why the manager is not ready, and is empty if it is.
	Problems []string `json:"problems"`
	// Progress is sorted by partition and writer.
	Progress []Progress `json:"progress"`
}

// Progress is the state of one writer in one partition. Position, backlog and
// oldest delay are the queue's, as of about a second ago; the rest is this manager's.
type Progress struct {
	Writer    string `json:"writer"`
	Partition int    `json:"partition"`
	// Position is the number of the last message that needs no more delivery.
	Position uint64 `json:"position"`
	// Backlog counts the messages after it.
	Backlog uint64 `json:"backlog"`
	// OldestDelaySeconds is the age of the first of those, and LatestDelaySeconds the time
	// from publication to commit of the last message written. Both are 0 with no backlog.
	OldestDelaySeconds float64 `json:"oldest_delay_seconds"`
	LatestDelaySeconds float64 `json:"latest_delay_seconds"`

	Messages       int64 `json:"messages"`
	Points         int64 `json:"points"`
	RejectedPoints int64 `json:"rejected_points"`
	DeadLetters    int64 `json:"dead_letters"`
	// Error is why the processor is stuck, while it is. For a writer of your own it has only the error.type.
	Error string `json:"error,omitempty"`
}

// Stats does no I/O, so it knows of a backend's outage only once a write has failed.
func (m *Manager) Stats() Stats {
	stats := Stats{Instance: m.instance, Topic: m.driver.Topic(), Problems: []string{}}
	if m.reading.Err() != nil {
		stats.Problems = append(stats.Problems, "shutting down")
	}
	if err := m.queueError(); err != nil {
		stats.Problems = append(stats.Problems, "queue: "+err.Error())
	}
	for _, p := range m.processors {
		progress := p.progress()
		if stats.Progress = append(stats.Progress, progress); progress.Error != "" {
			stats.Problems = append(stats.Problems, fmt.Sprintf("writer %s, partition %d: %s", p.name, p.partition, progress.Error))
		}
	}
	return stats
}

func (p *processor) progress() Progress {
	s := p.snapshot()
	oldest, latest := s.delays()
	progress := Progress{
		Writer: p.name, Partition: p.partition, Position: s.committed, Backlog: s.backlog,
		OldestDelaySeconds: oldest.Seconds(), LatestDelaySeconds: latest.Seconds(),
		Messages: s.messages, Points: s.points, RejectedPoints: s.rejectedPoints, DeadLetters: s.undecodable + s.rejected,
	}
	switch running := age(s.writingSince); {
	case s.queueErr != nil:
		progress.Error = s.queueErr.Error()
	case s.writeErr != nil && p.manager.probes[p.name] != nil:
		progress.Error = s.writeErr.Error()
	case s.writeErr != nil:
		// The status has no access control, and only Weir's own writers keep secrets out of their errors.
		class, _ := classify(s.writeErr)
		progress.Error = fmt.Sprintf("the write failed (%s); the log has the error", class)
	case running > p.manager.config.writeTimeout:
		progress.Error = fmt.Sprintf("a write has ignored its timeout, and has run for %v", running.Round(time.Second))
	}
	return progress
}

// probedStats also asks the backends that no failing write has spoken for.
// An idle or standby instance would otherwise never learn of an outage.
func (m *Manager) probedStats() Stats {
	stats := m.Stats()
	names := slices.Sorted(maps.Keys(m.probes))
	errs := make([]error, len(names))
	var probing sync.WaitGroup
	for i, name := range names {
		failing := slices.ContainsFunc(stats.Progress, func(p Progress) bool { return p.Writer == name && p.Error != "" })
		if !failing && m.reading.Err() == nil {
			probing.Go(func() { errs[i] = m.probes[name].check(m.reading) })
		}
	}
	probing.Wait()
	for i, err := range errs {
		if err != nil {
			stats.Problems = append(stats.Problems, fmt.Sprintf("writer %s: %v", names[i], err))
		}
	}
	return stats
}

type probe struct {
	target prober

	mu      sync.Mutex
	expires time.Time
	err     error
}

func (p *probe) check(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().After(p.expires) {
		p.err = call(ctx, probeTimeout, p.target.probe)
		_, wait := classify(p.err)
		p.expires = time.Now().Add(max(probeLife, wait))
	}
	return p.err
}

func (m *Manager) statusJSON() []byte {
	text, _ := json.Marshal(m.probedStats()) // strings and finite numbers always encode
	return append(text, '\n')
}

// Handler serves the manager's status, and no action. It has no access control.
//
//	GET /ping    200 while the process answers
//	GET /readyz  200 if the queue and every writer work, else 503 and the reasons
//	GET /status  Stats, as JSON
//
// For the last two, an [OTLPWriter] or [PrometheusWriter] sends its backend an
// empty request, at most once a second.
func (m *Manager) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ping", func(w http.ResponseWriter, _ *http.Request) { answer(w, "text/plain", http.StatusOK, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if problems := m.probedStats().Problems; len(problems) > 0 {
			answer(w, "text/plain", http.StatusServiceUnavailable, strings.Join(problems, "\n")+"\n")
			return
		}
		answer(w, "text/plain", http.StatusOK, "ok\n")
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, "application/json", http.StatusOK, string(m.statusJSON()))
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		integration.SkipRequest(r.Context())
		mux.ServeHTTP(w, r)
	})
}

func answer(w http.ResponseWriter, contentType string, status int, body string) {
	w.Header().Set("Content-Type", contentType+"; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // a client that left needs no answer
}
