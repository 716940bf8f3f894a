package health

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/otelmetrics/health/internal/query"
)

// maxOwn is how many rules a user may add, how many objectives and how many charts.
const maxOwn = 500

// Rule is an alert of your own. Give it to [WithRules].
type Rule struct {
	// Name is the alert's, such as "OrdersFailing": letters, digits and
	// underscores, with no digit first. No two alerts may have the same one.
	Name string
	// Severity is Warning if it is left empty.
	Severity Severity
	// When is the condition. The alert fires once it has held for the time For.
	When Condition
	For  time.Duration
	// Summary says what is wrong, and Action what to do about it. Both are plain
	// text, never templates. The alert's description has the value and the attributes.
	Summary, Action string
	// Labels are added to the alert, for routing, such as {"team": "payments"}. The values are plain text.
	Labels map[string]string
}

// WithRules adds alerts of your own to Weir's, for [New] and for [Rules]. The status
// page charts the query of each. It may be given more than once, for up to 500 rules.
func WithRules(rules ...Rule) Option {
	rules = slices.Clone(rules)
	for i := range rules {
		rules[i].Labels = maps.Clone(rules[i].Labels)
	}
	return option{"WithRules", func(c *config) error {
		if n := len(c.rules) + len(rules); n > maxOwn {
			return fmt.Errorf("there are %d rules, and at most %d are allowed", n, maxOwn)
		}
		var errs []error
		for _, r := range rules {
			err := r.check()
			if err == nil {
				err = c.claim(r.Name)
			}
			if c.rules = append(c.rules, r); err != nil {
				errs = append(errs, fmt.Errorf("rule %q: %w", r.Name, err))
			}
		}
		return errors.Join(errs...)
	}}
}

var identifier = regexp.MustCompile(`^[a-zA-Z_]\w*$`)

func (r Rule) check() error {
	switch {
	case !identifier.MatchString(r.Name):
		return errors.New("the name must be letters, digits and underscores, with no digit first, such as OrdersFailing")
	case r.Severity != "" && r.Severity != Warning && r.Severity != Critical:
		return fmt.Errorf("the severity is %q, and must be %q or %q", r.Severity, Warning, Critical)
	case r.For != 0 && r.For < time.Millisecond:
		return fmt.Errorf("the time For is %v, and must be 0 or at least 1ms", r.For)
	case r.When.query.Op == 0:
		return errors.New("it has no condition: set When to a query's Over or Under")
	}
	return cmp.Or(r.When.query.Check(), checkAlert(r.When.query, r.Labels, r.Summary, r.Action))
}

// alertLabels are those that Prometheus or Weir puts on an alert.
var alertLabels = []string{"severity", "alertname", "alertstate", "job", "instance"}

func checkAlert(q query.Query, labels map[string]string, texts ...string) error {
	var byLabels []string
	for _, key := range q.Keys() {
		if byLabels = append(byLabels, query.Names{}.Label(key)); slices.Contains(alertLabels, string(key)) {
			return fmt.Errorf("it cannot be divided by %q, which is a label of the alert itself: choose a value with where, in one rule for each", key)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		switch {
		case !identifier.MatchString(name) || strings.HasPrefix(name, "__"):
			return fmt.Errorf("the label %q must be letters, digits and underscores, with no digit or __ first", name)
		case slices.Contains(alertLabels, name) || slices.Contains(byLabels, name):
			return fmt.Errorf("the alert has the label %q already", name)
		case labels[name] == "":
			return fmt.Errorf("the label %q is empty", name)
		}
		texts = append(texts, labels[name])
	}
	if slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) }) {
		return errors.New("its texts and labels must be valid UTF-8")
	}
	return nil
}

func (r Rule) defined() rule {
	first := r.When.query.First()
	u, side := unitOf(first.Args[0]), map[string]string{">": "over", "<": "under"}[first.Operator]
	if first.Args[0].Op == query.OpQuantile {
		side = "and so taken to be " + side
	}
	return rule{
		name: r.Name, severity: cmp.Or(r.Severity, Warning), wait: r.For, unit: u, labels: r.Labels,
		when: r.When.query, card: "rule " + r.Name, origin: fromRule, subject: subject{"Rule", r.Name},
		summary: cmp.Or(r.Summary, r.Name), action: r.Action,
		description: fmt.Sprintf("{query} is {value}{name}, %s the threshold of %s.", side, u.exact(first.X)),
	}
}

// WithoutAlerts leaves out Weir's own alerts of these names, such as "WeirHTTPErrorRateHigh"
// where an objective takes its place. With no name it leaves out all of them.
func WithoutAlerts(names ...string) Option {
	names = slices.Clone(names)
	return option{"WithoutAlerts", func(c *config) error {
		all := builtInNames()
		for _, name := range names {
			if !slices.Contains(all, name) {
				return fmt.Errorf("%q is none of Weir's alerts, which are %s", name, listed(all))
			}
		}
		for _, name := range all {
			c.without[name] = c.without[name] || len(names) == 0 || slices.Contains(names, name)
		}
		return nil
	}}
}

var builtInNames = sync.OnceValue(func() (names []string) {
	for _, r := range builtInRules(DefaultThresholds()) {
		names = append(names, r.name)
	}
	return names
})

// claim takes the names for a user's alerts.
func (c *config) claim(names ...string) error {
	for _, name := range names {
		if slices.Contains(c.claimed, name) || slices.Contains(builtInNames(), name) {
			return fmt.Errorf("another alert has the name %s", name)
		}
		c.claimed = append(c.claimed, name)
	}
	return nil
}

type ownChart struct {
	title string
	query query.Query
}

// WithChart adds a chart of the query to the dashboard and the status page, which has a line
// for each of its five highest results. The query of a [Rule] is charted without it. It may be
// given up to 500 times.
func WithChart(title string, q Query) Option {
	return option{"WithChart", func(c *config) error {
		switch {
		case strings.TrimSpace(title) == "":
			return errors.New("the title is empty")
		case len(c.charts) == maxOwn:
			return fmt.Errorf("at most %d charts are allowed", maxOwn)
		case slices.ContainsFunc(c.charts, func(other ownChart) bool { return other.title == title }):
			return fmt.Errorf("two charts have the title %q", title)
		}
		if err := q.query.Check(); err != nil {
			return fmt.Errorf("chart %q: %w", title, err)
		}
		c.charts = append(c.charts, ownChart{title, q.query})
		return nil
	}}
}
