package health

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

const (
	httpServerCard = "http_server"
	grpcServerCard = "grpc_server"
	containerCard  = "container"
	processCard    = "process"
	maxRoutes      = 5 // in each of a card's two tables
)

// cardSpec is a card of which a process has one, while one of its queries has data.
type cardSpec struct {
	id, name string
	charts   []chartSpec
	routes   *routesSpec // may be nil
}

// routesSpec is the tables of one side of HTTP or gRPC, which is known by its histogram of durations.
type routesSpec struct {
	duration semconv.Metric
	// The values of keys, joined by separator, name a route.
	keys      []attribute.Key
	separator string
}

func callCard(id, name, noun string, routes routesSpec) cardSpec {
	all, failed := query.Rate(routes.duration), query.Failures(routes.duration)
	return cardSpec{id, name, []chartSpec{
		plot(noun, unitPerSecond, lineOf("all", all), lineOf("failed", failed).as(roleFailure)),
		plot("Failures", unitRatio, lineOf("failed", query.Ratio(failed, all)).as(roleFailure)),
		plot("Duration", unitSeconds, quantiles(routes.duration)...),
	}, &routes}
}

// callCards show the service's own work.
var callCards = []cardSpec{
	callCard(httpServerCard, "HTTP server", "Requests",
		routesSpec{semconv.HTTPServerRequestDuration, []attribute.Key{semconv.HTTPRequestMethodKey, semconv.HTTPRouteKey}, " "}),
	callCard("http_client", "HTTP client", "Requests",
		routesSpec{semconv.HTTPClientRequestDuration, []attribute.Key{semconv.ServerAddressKey, "server.port"}, ":"}),
	callCard(grpcServerCard, "gRPC server", "Calls", routesSpec{semconv.RPCServerCallDuration, []attribute.Key{semconv.RPCMethodKey}, ""}),
	callCard("grpc_client", "gRPC client", "Calls", routesSpec{semconv.RPCClientCallDuration, []attribute.Key{semconv.RPCMethodKey}, ""}),
	callCard("db_client", "Database", "Operations", routesSpec{dbOperationDuration, []attribute.Key{"db.operation.name", "db.collection.name"}, " "}),
}

// dbOperationDuration is recorded by libraries that wrap a driver, such as otelsql and otelpgx.
var dbOperationDuration = semconv.Metric{Name: "db.client.operation.duration", Kind: semconv.KindHistogram, Unit: "s"}

// platformCards show what the service runs on.
var platformCards = []cardSpec{{id: "runtime", name: "Go runtime", charts: []chartSpec{
	plot("Goroutines", unitCount, gauge("live", semconv.GoGoroutineCount)),
	plot("Memory", unitBytes, gauge("used", semconv.GoMemoryUsed), gauge("heap goal", semconv.GoMemoryGCGoal),
		gauge("limit", semconv.GoMemoryLimit).as(roleLimit)),
	plot("Allocation", unitBytesPerSecond, rate("allocated", semconv.GoMemoryAllocated)),
	plot("Garbage collections", unitPerSecond, rate("cycles", semconv.GoMemoryGCCycles)),
	plot("GC pauses", unitSeconds, quantiles(semconv.GoMemoryGCPauseDuration)...),
	plot("Scheduler latency", unitSeconds, quantiles(semconv.GoScheduleDuration)...),
}}, {id: processCard, name: "Process", charts: []chartSpec{
	plot("CPU, in cores", unitNumber, rate("user", semconv.ProcessCPUTime, part(semconv.ProcessCPUTime, "user")),
		rate("system", semconv.ProcessCPUTime, part(semconv.ProcessCPUTime, "system")), gauge("limit", semconv.ProcessCgroupCPULimit).as(roleLimit)),
	plot("Resident memory", unitBytes, gauge("resident", semconv.ProcessMemoryUsage)),
	plot("File descriptors", unitCount, gauge("open", semconv.ProcessUnixFileDescriptorCount),
		gauge("limit", semconv.ProcessUnixFileDescriptorLimit).as(roleLimit)),
	plot("Threads", unitCount, gauge("live", semconv.ProcessThreadCount)),
	plot("Uptime", unitSeconds, gauge("up", semconv.ProcessUptime)),
}}, {id: containerCard, name: "Container", charts: []chartSpec{
	plot("Memory", unitBytes, gauge("working set", semconv.ProcessCgroupMemoryWorkingSet), gauge("limit", semconv.ProcessCgroupMemoryLimit).as(roleLimit)),
	plot("Throttled periods", unitRatio, lineOf("throttled",
		query.Share(query.Rate(semconv.ProcessCgroupCPUThrottledPeriods), query.Rate(semconv.ProcessCgroupCPUPeriods))).as(roleFailure)),
	plot("CPU withheld, in cores", unitNumber, rate("withheld", semconv.ProcessCgroupCPUThrottledTime).as(roleFailure)),
}}}

type boundCard struct {
	cardSpec
	charts []boundChart
	// These have a result for each route, over the whole window. They are nil without routes.
	calls, failures, p99 *query.Bound
}

func bindCards(specs []cardSpec, b *query.Binder, smoothing time.Duration) (cards []boundCard) {
	for _, spec := range specs {
		c := boundCard{cardSpec: spec, charts: bindCharts(spec.charts, b, smoothing, func(q query.Query) query.Query { return q })}
		if r := spec.routes; r != nil {
			c.calls, c.failures = b.Bind(query.Increase(r.duration).By(r.keys...)), b.Bind(query.Failures(r.duration).Counted().By(r.keys...))
			c.p99 = b.Bind(query.Quantile(0.99, r.duration).ForChart().By(r.keys...))
		}
		cards = append(cards, c)
	}
	return cards
}

// appendMeasured adds the cards that have data.
func appendMeasured(cards []card, bound []boundCard) []card {
	for _, b := range bound {
		hasCalls := b.calls != nil && b.calls.HasData()
		if !hasCalls && !slices.ContainsFunc(b.charts, func(c boundChart) bool { return c.hasData() }) {
			continue
		}
		c := card{ID: b.id, Kind: b.id, Name: b.name, Attributes: map[string]string{}}
		for _, chart := range b.charts {
			// What the platform does not measure gets no chart.
			chart.optional = chart.optional || !hasCalls && !chart.hasData()
			c.Charts = append(c.Charts, chart.measure(""))
		}
		if hasCalls {
			if c.Failing, c.Busiest = b.top(b.failures), b.top(b.calls); b.calls.Room() != 0 {
				c.Notes = append(c.Notes, "The tables may miss some rows: there are too many to follow.")
			}
		}
		cards = append(cards, c)
	}
	return cards
}

// route is what one route, host or method did in the window.
type route struct {
	Name   string   `json:"name"`
	Count  float64  `json:"count"`
	Failed float64  `json:"failed"`
	P99    *float64 `json:"p99"`
}

func (b boundCard) top(by *query.Bound) (routes []route) {
	results := by.Eval()
	for _, group := range query.Ranked(results, true) {
		if results[group] <= 0 || len(routes) == maxRoutes {
			break
		}
		r := route{Name: b.routeName(group), P99: known(b.p99.At(group))}
		r.Count, _ = b.calls.At(group)
		r.Failed, _ = b.failures.At(group)
		routes = append(routes, r)
	}
	return routes
}

func (b boundCard) routeName(group query.Group) string {
	values := group.Values(b.routes.keys)
	if b.id == httpServerCard {
		values[1] = cmp.Or(values[1], "(no route)")
	}
	return cmp.Or(shortened(strings.Trim(strings.Join(values, b.routes.separator), b.routes.separator)), "(unknown)")
}
