package health

import (
	"crypto/sha256"
	_ "embed" // the page
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/otelmetrics/internal/clients"
	"github.com/weir/weir/otelmetrics/internal/integration"
)

// state sums a status up. While alerts fire it is the worst severity.
type state string

const (
	stateQuiet   state = "no_alerts"
	stateNoData  state = "no_data"
	stateUnknown state = "unknown"
)

// status is the result of one evaluation. It is not changed once sealed.
type status struct {
	Service    string       `json:"service"`
	Time       time.Time    `json:"time,omitzero"`
	Interval   float64      `json:"interval"`
	Window     float64      `json:"window"`
	State      state        `json:"state"`
	Error      string       `json:"error,omitempty"`
	Alerts     []shownAlert `json:"alerts"`
	Advice     []Advice     `json:"advice"`
	Objectives []standing   `json:"objectives"`
	Components []card       `json:"components"`
	Omitted    int          `json:"omitted_components"`
	Series     seriesPanel  `json:"series"`

	encoded func() ([]byte, error)
}

// sealed encodes s at most once, and only if someone asks.
func (s *status) sealed() *status {
	s.encoded = sync.OnceValues(func() ([]byte, error) { return json.Marshal(s) })
	return s
}

// outdated returns a copy that says why no newer status comes.
func (s *status) outdated(why string) *status {
	old := *s
	old.State, old.Error = stateUnknown, why
	return old.sealed()
}

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageCSS string
	//go:embed page/format.js
	formatJS string
	//go:embed page/patch.js
	patchJS string
	//go:embed page/chart.js
	chartJS string
	//go:embed page/objective.js
	objectiveJS string
	//go:embed page/page.js
	pageJS string
)

// page is the text on both sides of the status, and a policy that allows its own script and style alone.
type page struct{ before, after, policy string }

var assembledPage = sync.OnceValue(func() page {
	// A browser hashes the text with its line ends as \n, whatever a checkout made of them.
	css, js := strings.ReplaceAll(pageCSS, "\r\n", "\n"), strings.ReplaceAll(formatJS+patchJS+chartJS+objectiveJS+pageJS, "\r\n", "\n")
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	before, after, _ := strings.Cut(strings.NewReplacer("/*STYLE*/", css, "/*SCRIPT*/", js).Replace(pageHTML), "/*STATUS*/")
	return page{before, after, "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; " +
		"script-src " + hash(js) + "; style-src " + hash(css)}
})

// Handler serves the status page, under whatever path it is mounted. It serves the
// same as JSON for ?format=json, a path that ends in .json, or an Accept header
// that asks for application/json and not for HTML. ?format=rules and ?format=dashboard
// serve what [Rules] and [Dashboard] give for the monitor's options.
//
// A request never causes a collection. As for a scrape, 64 are served at a time, and each
// client has 30 s to read. There is no authentication: mount it where you would mount /metrics.
func (m *Monitor) Handler() http.Handler {
	limited := clients.Limit(http.HandlerFunc(m.serve))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		integration.SkipRequest(r.Context())
		limited.ServeHTTP(w, r)
	})
}

func formatOf(r *http.Request) string {
	if format := r.URL.Query().Get("format"); format != "" {
		return format
	}
	if accept := r.Header.Get("Accept"); strings.HasSuffix(r.URL.Path, ".json") || strings.Contains(accept, "application/json") && !strings.Contains(accept, "text/html") {
		return "json"
	}
	return "html"
}

func (m *Monitor) serve(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the status page takes GET and HEAD", http.StatusMethodNotAllowed)
		return
	}
	var around page
	// Marshal escapes <, > and &, so the JSON cannot end the element that the page puts it in.
	write, contentType := m.status.Load().encoded, "application/json"
	switch formatOf(r) {
	case "json":
	case "html":
		around, contentType = assembledPage(), "text/html; charset=utf-8"
		w.Header().Set("Content-Security-Policy", around.policy)
	case "rules":
		write, contentType = m.rules, "text/plain; charset=utf-8" // a browser would download YAML
	case "dashboard":
		write = m.dashboard
	default:
		http.Error(w, "format is html, json, rules or dashboard", http.StatusBadRequest)
		return
	}
	body, err := write()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Add("Vary", "Accept")
	if r.Method == http.MethodGet {
		_, _ = fmt.Fprintf(w, "%s%s%s", around.before, body, around.after) // it fails if the client has gone
	}
}
