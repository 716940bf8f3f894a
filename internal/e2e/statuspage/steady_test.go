package statuspage_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weir/weir/otelmetrics/health"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

func TestTheReadoutOfTheNewestValueStays(t *testing.T) {
	t.Parallel()
	b := openRestless(t)
	b.waitFor("status.components[0].times.length > 1")
	evaluate[bool](b.browser, fmt.Sprintf("(document.querySelector(%q).focus(), true)", lakeChart+" svg"))
	b.do(chromedp.KeyEvent(kb.End))
	b.assertSurvives("the readout", readout)
}

func TestTheWorstAlertsComeFirstAndWhatIsSelectedStays(t *testing.T) {
	t.Parallel()
	type depot struct{ Depot int }
	p := metrictest.New(t)
	backlog := instrument.GaugeBy[depot](instrument.NewScope("shop", instrument.WithMeterProvider(p)), semconv.Metric{Name: "shop.backlog"})
	set := func(i int, v float64) { backlog.With(depot{i}).Set(v) }
	for i := range 60 {
		set(i, float64(1000+10*i))
	}
	monitor := must(health.New(p, health.WithInterval(time.Second), health.WithRules(
		health.Rule{Name: "DepotBehind", Severity: health.Critical, When: health.Value(backlog.Metric()).By("depot").Over(100)},
		health.Rule{Name: "ShopBehind", When: health.Value(backlog.Metric()).Over(100)})))
	defer monitor.Close()
	b := open(t, serve(t, monitor.Handler()).URL+"/")
	b.waitText("#alerts li", `depot "59"`)
	b.waitText("#alerts li:nth-child(50)", "ShopBehind")
	b.waitText("#alerts li:last-child", "11 more")

	// stays selects from one element to another, and holds the selection until the page has drawn a change.
	stays := func(from, to string, change func(), drawn string) {
		t.Helper()
		before := evaluate[string](b, fmt.Sprintf(`(([from, to]) => {
			getSelection().setBaseAndExtent(from, 0, to, to.childNodes.length);
			return String(getSelection());
		})([%q, %q].map(selector => document.querySelector(selector)))`, from, to))
		change()
		b.waitFor(drawn)
		if after := evaluate[string](b, "String(getSelection())"); before == "" || after != before {
			t.Errorf("the selection was %q, and is %q", before, after)
		}
		evaluate[bool](b, "(getSelection().empty(), true)")
	}
	isAt := func(place, depot int) string {
		return fmt.Sprintf("status.alerts[%d].component == %q", place, strconv.Itoa(depot))
	}
	stays("#alerts li p", "#alerts li p", func() { set(59, 0) }, isAt(0, 58))
	b.waitText("#alerts li", `depot "58"`)
	stays("#alerts li:nth-child(1) p", "#alerts li:nth-child(2) p", func() { set(0, 1575) }, isAt(1, 0))
	b.waitText("#alerts li:nth-child(2)", `depot "0"`)
}
