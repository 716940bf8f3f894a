package health

import (
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/query"
)

// Severity says how soon someone should look.
type Severity string

// The severities.
const (
	// Critical means that requests fail, or that data has stopped moving or is being lost.
	Critical Severity = "critical"
	// Warning means that it may come to that.
	Warning Severity = "warning"
)

var urgency = map[Severity]int{Warning: 1, Critical: 2}

// Alert is an alert that fires for one component, or for one result of a [Rule] or an [Objective].
type Alert struct {
	// Name is the same as in Prometheus, such as "WeirPermitLeak".
	Name     string   `json:"name"`
	Severity Severity `json:"severity"`
	// Component is the component's name, and Attributes are all of its attributes.
	// For a rule of your own, Attributes are those of [Query.By], and Component
	// is their values joined by slashes, or the metric's name if there are none.
	Component  string            `json:"component"`
	Attributes map[string]string `json:"attributes"`
	// Labels are those of the [Rule] or the [Objective].
	Labels map[string]string `json:"labels,omitempty"`
	// Summary is the same for every component. Description has the name and the value.
	Summary     string `json:"summary"`
	Description string `json:"description"`
	// Value is what was measured: bytes, seconds, a count or a ratio. An infinite
	// one, as of a ratio whose whole is 0, is given as the largest finite number.
	// A quantile past the last bound of its histogram is given as that bound.
	Value float64 `json:"value"`
	// Since is when it began to fire.
	Since time.Time `json:"since"`
	// RunbookURL is empty for a rule of your own, unless [WithRunbookURL] was given.
	RunbookURL string `json:"runbook_url"`
	// Action says what to do next.
	Action string `json:"action"`
}

// rule defines an alert, for the monitor and for Prometheus.
type rule struct {
	name     string
	severity Severity
	wait     time.Duration // for which the condition must hold
	linger   time.Duration // for which it fires on after that
	unit     unit
	// The description may have {name}, {value}, {query} and {lasted}, which describe fills in.
	summary, description, action string

	labels map[string]string
	// when is the condition. It fires for each result, with that result's value.
	when query.Query
	// A rule has the kind of the components that it fires for, or else the id of the card that it leads to.
	kind kind
	card string

	origin  origin
	subject subject // is named if the rule cannot see its series, unless it is empty

	// least is how long the fault has lasted when the alert starts to fire. The
	// monitor adds the time since, or takes lasted if that is more.
	least  time.Duration
	lasted func(*advisor, component) time.Duration
	// detail is a sentence that only the monitor can add to the description.
	detail func(*advisor, component) string
}

type origin int

const (
	fromWeir origin = iota
	fromRule
	fromObjective
)

type subject struct{ noun, name string }

func (s subject) String() string { return s.noun + " " + quoted(s.name) }

// rulesOf returns Weir's rules, and then the user's rules and objectives.
func rulesOf(c *config) []rule {
	rules := slices.DeleteFunc(builtInRules(c.thresholds), func(r rule) bool { return c.without[r.name] })
	for _, r := range c.rules {
		rules = append(rules, r.defined())
	}
	for _, o := range c.objectives {
		rules = append(rules, o.rules()...)
	}
	return rules
}

func (r rule) runbook(page string) string {
	if r.origin != fromWeir && page == defaultRunbookURL {
		return ""
	}
	return page + "#" + strings.ToLower(r.name)
}

// describe fills in the description. The monitor gives values, and Prometheus gets templates.
// In both, text must be passed through quote to stay text.
func (r rule) describe(name, value, lasted string, quote func(string) string) string {
	var words string
	if r.origin == fromRule {
		words = quote(capitalized(r.when.First().Args[0].String()))
	}
	return strings.NewReplacer("{name}", name, "{value}", value, "{lasted}", lasted, "{query}", words).Replace(r.description)
}

// forValues names a result of the rule's query, as in ` for region "eu"`.
func (r rule) forValues(values []string, quote func(string) string) string {
	var pairs []string
	for i, key := range r.when.Keys() {
		pairs = append(pairs, quote(string(key))+" "+quoted(values[i]))
	}
	if pairs == nil {
		return ""
	}
	return " for " + strings.Join(pairs, " and ")
}

// quoted sets a name apart in a sentence. Unlike %q it leaves the name as it is.
func quoted(name string) string { return `"` + name + `"` }

func capitalized(sentence string) string { return strings.ToUpper(sentence[:1]) + sentence[1:] }

func asItIs(text string) string { return text }
