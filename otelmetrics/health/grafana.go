package health

import (
	"fmt"
	"regexp"
	"strings"
)

// These types are the part of Grafana's dashboard JSON that Weir writes. Every version of Grafana imports schema 39.
type (
	grafanaDashboard struct {
		UID           string   `json:"uid,omitempty"`
		Title         string   `json:"title"`
		Tags          []string `json:"tags"`
		SchemaVersion int      `json:"schemaVersion"`
		Refresh       string   `json:"refresh"`
		GraphTooltip  int      `json:"graphTooltip"`
		Time          struct {
			From string `json:"from"`
			To   string `json:"to"`
		} `json:"time"`
		Templating struct {
			List []grafanaVariable `json:"list"`
		} `json:"templating"`
		Annotations struct{}       `json:"annotations"`
		Panels      []grafanaPanel `json:"panels"`
	}
	grafanaVariable struct {
		Type       string         `json:"type"`
		Name       string         `json:"name"`
		Label      string         `json:"label"`
		Query      string         `json:"query"`
		Datasource *grafanaSource `json:"datasource,omitempty"`
		Refresh    int            `json:"refresh,omitempty"`
		Sort       int            `json:"sort,omitempty"`
		Multi      bool           `json:"multi,omitempty"`
		IncludeAll bool           `json:"includeAll,omitempty"`
	}
	grafanaSource struct {
		Type string `json:"type"`
		UID  string `json:"uid"`
	}
	grafanaPanel struct {
		Type        string `json:"type"`
		ID          int    `json:"id"`
		Title       string `json:"title"`
		Description string `json:"description,omitempty"`
		GridPos     struct {
			X int `json:"x"`
			Y int `json:"y"`
			W int `json:"w"`
			H int `json:"h"`
		} `json:"gridPos"`
		Datasource  *grafanaSource  `json:"datasource,omitempty"`
		FieldConfig *grafanaFields  `json:"fieldConfig,omitempty"`
		Targets     []grafanaTarget `json:"targets,omitempty"`
		// Only a row has these. One that is open is followed by its panels, and one that is collapsed holds them.
		Collapsed *bool          `json:"collapsed,omitempty"`
		Panels    []grafanaPanel `json:"panels,omitzero"`
	}
	grafanaFields struct {
		Defaults struct {
			Unit  string `json:"unit"`
			Color struct {
				Mode string `json:"mode"`
			} `json:"color"`
			Decimals int `json:"decimals,omitempty"`
		} `json:"defaults"`
		Overrides [0]struct{} `json:"overrides"`
	}
	grafanaTarget struct {
		RefID        string `json:"refId"`
		Expr         string `json:"expr"`
		LegendFormat string `json:"legendFormat"`
		Interval     string `json:"interval"`
		Instant      bool   `json:"instant,omitempty"`
	}
)

var grafanaPrometheus = &grafanaSource{"prometheus", "${datasource}"}

var grafanaUnits = map[unit]string{
	unitCount: "short", unitNumber: "short", unitFactor: "short", unitRatio: "percentunit", unitBytes: "bytes",
	unitSeconds: "s", unitMilliseconds: "ms", unitPerSecond: "ops", unitBytesPerSecond: "binBps",
}

func newDashboard(jobsQuery string) *grafanaDashboard {
	const sharedCrosshair, whenTheRangeChanges, alphabetical = 1, 2, 1
	d := &grafanaDashboard{Title: "Weir", Tags: []string{"weir"}, SchemaVersion: 39, Refresh: "30s", GraphTooltip: sharedCrosshair}
	d.Time.From, d.Time.To = "now-1h", "now"
	d.Templating.List = []grafanaVariable{{Type: "datasource", Name: "datasource", Label: "Data source", Query: "prometheus"}, {
		Type: "query", Name: "job", Label: "Job", Query: inGrafanaQuery.Replace(jobsQuery), Datasource: grafanaPrometheus,
		Refresh: whenTheRangeChanges, Sort: alphabetical, Multi: true, IncludeAll: true,
	}}
	return d
}

// newPanel takes plain text, and PromQL in which the dollar of Grafana's variables is grafanaDollar.
func newPanel(title, description string, u unit, targets ...grafanaTarget) grafanaPanel {
	p := grafanaPanel{
		Type: "timeseries", Title: inGrafanaTitle.Replace(title), Description: asMarkdown(description),
		Datasource: grafanaPrometheus, FieldConfig: &grafanaFields{}, Targets: targets,
	}
	p.FieldConfig.Defaults.Unit, p.FieldConfig.Defaults.Color.Mode = grafanaUnits[u], "palette-classic"
	for i := range targets {
		// A push comes once a minute by default, and $__rate_interval must span several.
		targets[i].RefID, targets[i].Expr, targets[i].Interval = string(rune('A'+i)), inGrafanaQuery.Replace(targets[i].Expr), "1m"
	}
	return p
}

// asFigure has a panel show its latest value alone, which is also all that Prometheus then computes.
func (p grafanaPanel) asFigure(decimals int) grafanaPanel {
	p.Type, p.FieldConfig.Defaults.Decimals, p.Targets[0].Instant = "stat", decimals, true
	return p
}

// addRow lays the panels out in lines of equal widths. Grafana does not query a row while it is collapsed.
func (d *grafanaDashboard) addRow(title string, collapsed bool, panels []grafanaPanel) {
	const gridWidth, mostAcross, height = 24, 4, 8
	if len(panels) == 0 {
		return
	}
	row := grafanaPanel{Type: "row", ID: 1, Title: title, Collapsed: &collapsed, Panels: []grafanaPanel{}}
	if n := len(d.Panels); n > 0 {
		last := d.Panels[n-1]
		row.ID, row.GridPos.Y = last.ID+len(last.Panels)+1, last.GridPos.Y+last.GridPos.H
	}
	row.GridPos.W, row.GridPos.H = gridWidth, 1
	lines := (len(panels) + mostAcross - 1) / mostAcross
	across := (len(panels) + lines - 1) / lines
	for i := range panels {
		p := &panels[i]
		p.ID, p.GridPos.W, p.GridPos.H = row.ID+1+i, gridWidth/across, height
		p.GridPos.X, p.GridPos.Y = i%across*p.GridPos.W, row.GridPos.Y+1+i/across*height
	}
	if collapsed {
		row.Panels, panels = panels, nil
	}
	d.Panels = append(append(d.Panels, row), panels...)
}

// grafanaDollar cannot come from a user, whose text is quoted in PromQL.
const grafanaDollar = "\x00"

// Grafana takes $x, ${x} and [[x]] for variables, and has no escape for them. In a query they
// can only be in a string, which has escapes of its own. In a title an invisible word joiner breaks them.
var (
	inGrafanaQuery = strings.NewReplacer("$", `\x24`, "[[", `[\x5b`, grafanaDollar, "$")
	inGrafanaTitle = strings.NewReplacer("$", "$\u2060", "[", "[\u2060")
	markup         = regexp.MustCompile("[$&<>*_~`#|!@\\[\\]\\\\\r\n]|:/")
)

// asMarkdown writes as character references whatever could be markup or a variable.
func asMarkdown(text string) string {
	return markup.ReplaceAllStringFunc(text, func(found string) string { return fmt.Sprintf("&#%d;%s", found[0], found[1:]) })
}
