package health

import (
	"fmt"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

// advisor has the queries that advice is made from, and the details that only the monitor can add to an alert.
type advisor struct {
	Thresholds
	uploads uploadQueries
	tiering tieringQueries
	stores  storeQueries

	uploadFailures, refusals, sampleFailures, exportFailures []cause
	waiters, sampleAge, inMemory                             *query.Bound

	tableQueries tableQueries
	// tables are those of the latest collection, by their manager.
	tables map[query.Group][]table
}

// cause counts the events of one error.type.
type cause struct {
	errorType string
	count     *query.Bound
}

// bindFunc binds a query for each component.
type bindFunc func(query.Query) *query.Bound

func newAdvisor(t Thresholds, b *query.Binder) *advisor {
	bind := func(q query.Query) *query.Bound { return b.Bind(q.PerComponent()) }
	causes := func(m semconv.Metric, errorTypes ...string) (all []cause) {
		if errorTypes == nil {
			errorTypes = m.Attributes[0].Values
		}
		for _, errorType := range errorTypes {
			all = append(all, cause{errorType, bind(query.Increase(m, part(m, errorType)))})
		}
		return all
	}
	return &advisor{
		Thresholds: t, uploads: newUploadQueries(bind, t.Window), tiering: newTieringQueries(bind), stores: newStoreQueries(bind, t.Window),
		uploadFailures: causes(semconv.UploadFailures), refusals: causes(semconv.UploadRejections, refusals...),
		sampleFailures: causes(semconv.StatestoreSampleFailures), exportFailures: causes(semconv.WeirExportFailures),
		waiters: bind(query.Max(semconv.UploadWaiters)), sampleAge: bind(query.Max(semconv.StatestoreSampleAge)),
		inMemory: bind(query.Max(semconv.WeirQueueDiskPending)), tableQueries: newTableQueries(b),
	}
}

// advise is called once for each collection, before the details of alerts are asked for.
func (a *advisor) advise(now time.Time, components []component) (all []Advice) {
	a.tables = a.tableQueries.mostLagging()
	a.stores.noteGrowth(now)
	for _, c := range components {
		var found []Advice
		switch {
		case c.isOverflow():
		case c.kind == kindUploader:
			found = a.adviseUploader(c)
		case c.kind == kindTiering:
			found = a.adviseTiering(c)
		case c.kind == kindStateStore:
			found = a.adviseStore(c, now)
		}
		for _, advice := range found {
			advice.Component, advice.Attributes = c.name(), c.group.Map()
			all = append(all, advice)
		}
	}
	return all
}

// errorTypes says how a component failed. An error's own text may hold a password, and the page has no authentication.
func errorTypes(c component, causes []cause) string {
	var types []string
	for _, cause := range causes {
		if c.value(cause.count) > 0 {
			types = append(types, cause.errorType)
		}
	}
	if types == nil {
		return ""
	}
	return "The error.type was " + listed(types) + ", and the service's log has the errors."
}

func (a *advisor) uploadErrors(c component) string { return errorTypes(c, a.uploadFailures) }

func (a *advisor) sampleErrors(c component) string { return errorTypes(c, a.sampleFailures) }

func (a *advisor) exportErrors(c component) string { return errorTypes(c, a.exportFailures) }

// failedExports is a note for the card, from the first failure on. The alert waits for a second.
func (a *advisor) failedExports(c component) (notes []string) {
	if errors := a.exportErrors(c); c.kind == kindExporter && errors != "" {
		return []string{"An export failed " + inTheLast(a.Window) + ". " + errors}
	}
	return nil
}

func (a *advisor) refusalsByCause(c component) string {
	var causes []string
	for _, cause := range a.refusals {
		if n := c.value(cause.count); n > 0 {
			causes = append(causes, digits(n)+" "+refusalWords[cause.errorType])
		}
	}
	var refused, blocked string
	if causes != nil {
		refused = "It refused " + listed(causes) + "."
	}
	if n := c.value(a.waiters); n > 0 {
		blocked = "Callers blocked now: " + digits(n) + "."
	}
	return sentences(refused, blocked)
}

func (a *advisor) furthestBehind(c component) string {
	tables := a.tables[c.group]
	if len(tables) == 0 {
		return ""
	}
	return fmt.Sprintf("Table %s is the worst, %s behind.", quoted(tables[0].Name), unitSeconds.format(*tables[0].Lag))
}

// storeDownFor may reach back to before the monitor started.
func (a *advisor) storeDownFor(c component) time.Duration {
	return time.Duration(c.value(a.sampleAge) * float64(time.Second))
}

func (a *advisor) inMemoryOnly(c component) string {
	return "Messages in memory now: " + digits(c.value(a.inMemory)) + "."
}
