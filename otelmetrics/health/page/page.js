// The cards, the alerts and the advice, and how they are kept up to date.

const MAX_FINDINGS = 50, MAX_UNJUDGED = 3;
// Each kind has the word before a card's name, and then the attributes that make that name.
const KINDS = {
  limiter: ["Limiter", "limiter.name"], uploader: ["Uploader", "uploader.name"], tiering: ["Tiering", "tiering.name"],
  statestore: ["State store", "statestore.name"], queue: ["Queue", "weir.queue.topic"],
  processor: ["Processor", "weir.queue.topic", "weir.processor.writer"], exporter: ["Exporter", "weir.exporter.name"],
  db_pool: ["Pool", "db.client.connection.pool.name"], rule: ["Rule"], objective: ["Objective"],
};
const NAME_KEYS = new Set([...Object.values(KINDS).flatMap(kind => kind.slice(1)), "weir.metric.name"]);
const ROUTES = {
  http_server: ["routes", "Requests"], http_client: ["hosts", "Requests"],
  grpc_server: ["methods", "Calls"], grpc_client: ["methods", "Calls"], db_client: ["operations", "Calls"],
};

let status = JSON.parse(byId("status").textContent);
let unreachable = ""; // why the last refresh failed
let answeredAt = Date.now();

// Tables

// drawTable takes rows that are a name and then a cell for each heading. On a phone a cell carries its heading.
function drawTable(headings, rows) {
  const cell = (content, i) => withAttributes(el("td", content?.nodeName === "METER" && "bar", content), { "data-label": headings[i] });
  return keyed(headings[0], el("table", "",
    el("thead", "", el("tr", "", ...headings.map(heading => el("th", "", heading)))),
    el("tbody", "", ...rows.map(({ key, isBad, cells }) => keyed(key, el("tr", isBad && "bad", ...cells.map(cell)))))));
}

const bar = share => withAttributes(el("meter", Number.isNaN(share) && "unset"), { value: share || 0, "aria-hidden": true });

function drawTieredTables(tables) {
  const staleness = table => table.target > 0 ? table.lag / table.target : null;
  const worst = Math.max(1, ...tables.map(staleness));
  return drawTable(["Most lagging tables", "", "Staleness", "Lag", "Target", "Waiting", "Backlog", "Failures"], tables.map(table => ({
    key: table.name,
    cells: [table.name, bar(staleness(table) / worst), format("factor", staleness(table)), format("seconds", table.lag),
      format("seconds", table.target), format("seconds", table.pending), format("count", table.backlog), format("count", table.failures)],
  })));
}

function drawRoutes(kind, adjective, routes) {
  const [noun, calls] = ROUTES[kind];
  return drawTable([`${adjective} ${noun}, last ${seconds(status.window)}`, calls, "Failed", "p99"], routes.map(route => ({
    key: route.name, isBad: route.failed > 0 && adjective === "Failing",
    cells: [route.name, format("whole", route.count), format("ratio", route.failed / route.count), format("seconds", route.p99, true)],
  })));
}

function drawSeries({ total, metrics }) {
  const isAmbiguous = metric => metrics.some(other => other !== metric && other.name === metric.name);
  return [
    el("p", "quiet", `${format("whole", total)} series in all. These metrics have the most:`),
    drawTable(["Metric", "", "Series", "Limit", "Attribute with most values", "Values"], metrics.map(metric => ({
      key: metric.scope + " " + metric.name, isBad: metric.overflowing,
      cells: [metric.name + (isAmbiguous(metric) ? ` (${metric.scope})` : ""), bar(metric.series / metric.limit),
        format("whole", metric.series) + (metric.overflowing ? " + overflow" : ""), format("whole", metric.limit),
        metric.attribute ?? "–", format("whole", metric.values)],
    }))),
  ];
}

// Cards

const anchorOf = cardID => cardID === "series" ? "series" : "card-" + encodeURIComponent(cardID.toWellFormed?.() ?? cardID);
const badge = (key, text) => keyed(key, el("span", "badge", text));
const staleBadge = frame => frame.isStale && keyed("stale", el("span", "badge unknown", "as of " + clock(frame.end)));

const otherAttributes = attributes =>
  Object.entries(attributes).filter(([key]) => !NAME_KEYS.has(key)).map(pair => pair.join("=")).join(" · ");

function drawCard(card, frame) {
  const charts = card.charts.map(chart => drawChart({ key: card.id + "\n" + chart.title, chart, times: card.times, frame }));
  const standings = status.objectives.filter(standing => standing.card === card.id);
  const tables = [standings.length > 1 && drawStandings(standings), card.tables && drawTieredTables(card.tables),
    card.failing && drawRoutes(card.kind, "Failing", card.failing), card.busiest && drawRoutes(card.kind, "Busiest", card.busiest)];
  const article = el("article", ["card", card.severity, card.charts.length <= 3 && !ROUTES[card.kind] && "small"].filter(Boolean).join(" "),
    keyed("title", el("div", "title",
      el("h3", "", KINDS[card.kind] && el("span", "kind", KINDS[card.kind][0] + " "), card.name),
      card.severity && badge("severity", card.severity),
      card.closed && badge("closed", "closed"),
      card.no_data && badge("no data", "no data"),
      staleBadge(frame),
      el("span", "meta", otherAttributes(card.attributes)))),
    ...(card.notes ?? []).map(note => keyed("problem", el("p", "problem", note))),
    standings.length > 0 && drawStanding(standings[0]),
    keyed("charts", el("div", "charts", ...charts)),
    ...card.charts.filter(chart => chart.note).map(chart => keyed("note", el("p", "note", chart.note))),
    tables.some(Boolean) && keyed("tables", el("div", "tables", ...tables)));
  return keyed(card.id, withAttributes(article, { id: anchorOf(card.id), tabindex: -1 }));
}

// Alerts and advice

const link = (href, text, className) => withAttributes(el("a", className, text), { href });
const hasCard = id => id === "series" || status.components.some(card => card.id === id);
const keyOf = (name, { component, attributes }) => JSON.stringify([name, component, attributes]);

const drawAlert = alert => keyed(keyOf(alert.name, alert), el("li", alert.severity,
  el("div", "title",
    el("strong", "", hasCard(alert.card) ? link("#" + anchorOf(alert.card), alert.name, "to-card") : alert.name),
    badge("severity", alert.severity),
    el("span", "meta", `since ${clock(alert.since)} `, alert.runbook_url && link(alert.runbook_url, "Runbook"))),
  el("p", "", alert.summary !== alert.name && el("span", "", alert.summary + " "), el("span", "", alert.description)),
  el("p", "action", alert.action && el("b", "", "Next: "), alert.action),
  el("p", "quiet", !/^(rule|objective) /.test(alert.card) && otherAttributes(alert.attributes))));

const drawAdvice = advice => keyed(keyOf(advice.finding, advice), el("li", advice.finding === "too_little_data" ? "" : "tip",
  el("p", "", advice.message), el("p", "quiet", advice.action), el("p", "quiet", otherAttributes(advice.attributes))));

// That there is too little data comes last, and must not push the cards down when it is so of many components.
function drawAllAdvice() {
  const unjudged = status.advice.filter(a => a.finding === "too_little_data"), findings = status.advice.filter(a => a.finding !== "too_little_data");
  return drawList([...findings, ...unjudged], drawAdvice, status.alerts.length ? "The next steps are in the alerts." : "Nothing to change.",
    Math.min(MAX_FINDINGS, findings.length + MAX_UNJUDGED));
}

// A list that is cut keeps the worst results of every alert, which come first, so that one alert cannot hide the others.
function drawAllAlerts(none) {
  const seen = new Map(), ranked = status.alerts.map(alert => ({ alert, rank: seen.set(alert.name, (seen.get(alert.name) ?? 0) + 1).get(alert.name) }));
  const shown = new Set(ranked.sort((a, b) => a.rank - b.rank).slice(0, MAX_FINDINGS).map(({ alert }) => alert));
  return drawList(status.alerts.toSorted((a, b) => shown.has(b) - shown.has(a)), drawAlert, none);
}

function drawList(items, draw, none, most = MAX_FINDINGS) {
  const more = items.length - most;
  return [...items.slice(0, most).map(draw),
    more > 0 && el("li", "quiet", `The JSON has ${more} more.`), !items.length && el("li", "quiet", none)];
}

// A click anywhere in an alert leads to its card, unless the click starts or ends a selection.
let hadSelection, pendingJump;
byId("alerts").addEventListener("pointerdown", () => {
  clearTimeout(pendingJump);
  hadSelection = !getSelection().isCollapsed;
});
byId("alerts").addEventListener("click", event => {
  const toCard = event.target.closest("li")?.querySelector(".to-card");
  if (!toCard || hadSelection || event.target.closest("a")) return;
  pendingJump = setTimeout(() => getSelection().isCollapsed && toCard.click(), 300); // a double click may follow
});

// The page

const problem = () => unreachable || status.error;

function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function drawHeader() {
  const state = problem() ? "unknown" : status.state;
  const words = { unknown: "Out of date", no_data: "No data", no_alerts: "No alerts" }[state] ?? plural(status.alerts.length, "alert") + " firing";
  document.title = [words, status.service, "Weir"].filter(Boolean).join(" · ");
  document.body.classList.toggle("stale", state === "unknown");
  byId("state").className = "badge " + state;
  byId("notice").hidden = !problem();
  setText("service", status.service);
  setText("state", words);
  setText("updated", status.time ? "Updated " + clock(status.time) : "");
  setText("notice", problem() ? problem() + (status.time ? ` This is the state at ${clock(status.time)}.` : "") : "");
}

// The header stays at the top of the window, and must not cover the card that a link leads to.
function keepClearOfHeader() {
  document.documentElement.style.scrollPaddingTop = document.querySelector("header").offsetHeight + 8 + "px";
}

function draw() {
  drawHeader();
  const quiet = problem() ? "None was firing." : status.components.length ? "None is firing." : "There is nothing to evaluate yet.";
  patch(byId("alerts"), drawAllAlerts(quiet));
  patch(byId("advice"), drawAllAdvice());

  // The time axis grows with the history, a minute at a time, up to 15.
  const end = Date.parse(status.time), start = Math.min(end, ...status.components.map(card => card.times[0]));
  const minutes = Math.min(15, Math.ceil((end - start) / 60000) || 1);
  const frame = { end, span: minutes * 60000, isStale: Boolean(problem() && status.time) };
  setText("span", minutes === 1 ? "last minute" : `last ${minutes} minutes`);
  patch(byId("cards"), status.components.map(card => drawCard(card, frame)));
  byId("omitted").hidden = status.components.length > 0 && !status.omitted_components;
  setText("omitted", status.omitted_components
    ? `${plural(status.omitted_components, "more component")} without a card. Their alerts and advice are above.` : "None has reported.");

  byId("series").hidden = !status.series.metrics.length;
  byId("usage").className = "panel " + (status.series.severity ?? "");
  patch(byId("usage"), [staleBadge(frame), ...drawSeries(status.series)]);
}

async function refresh() {
  const shown = [status.time, problem()].join();
  try {
    const url = new URL(location.href);
    url.username = url.password = url.hash = ""; // fetch refuses the first two, and the browser has them already
    url.searchParams.set("format", "json");
    const response = await fetch(url, { signal: AbortSignal.timeout(5000) });
    if (!response.ok) throw new Error(`status ${response.status}`);
    const next = await response.json();
    if (!next.components) throw new Error("its answer is not a status");
    [status, unreachable, answeredAt] = [next, "", Date.now()];
  } catch (error) {
    unreachable = `The service does not answer (${error.message}).`;
  }
  if (shown === [status.time, problem()].join()) return;
  // A hidden tab shows only its title.
  if (document.hidden) drawHeader();
  else draw();
}

let timer, isRefreshing = false;

async function poll() {
  if (isRefreshing) return;
  clearTimeout(timer);
  isRefreshing = true;
  await refresh().finally(() => {
    isRefreshing = false;
    schedule();
  });
}

function schedule() {
  timer = setTimeout(poll, 1000 * Math.min(Math.max(status.interval, 1), 5));
}

document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  // A browser slows or stops the timers of a hidden tab.
  if (Date.now() - answeredAt > 15000) unreachable ||= "The page was asleep, and is asking the service again.";
  draw();
  poll();
});

// Selected text stands still, so the reader is told, and it catches up when the selection ends.
document.addEventListener("selectionchange", () => {
  const wasHolding = !byId("holding").hidden;
  byId("holding").hidden = getSelection().isCollapsed;
  if (wasHolding && byId("holding").hidden) draw();
});

draw();
keepClearOfHeader();
new ResizeObserver(keepClearOfHeader).observe(document.querySelector("header")); // it wraps when a phone is turned
byId(location.hash.slice(1))?.scrollIntoView();
schedule();
