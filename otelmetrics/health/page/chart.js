// Charts, and their readout by mouse, touch and keys.

const WIDTH = 1000, HEIGHT = 100; // of a chart's own coordinates
// The time that the reader has chosen on each chart, with the values then: the newest point is soon replaced.
const readouts = new Map();

// roundUp gives a chart's top, so that the scale does not move with every point.
function roundUp(v, unit) {
  const base = unit.startsWith("bytes") ? 1024 ** Math.floor(Math.log2(v) / 10) : 1;
  const power = base * 10 ** Math.floor(Math.log10(v / base));
  const rounded = power * ([1, 1.5, 2, 3, 4, 5, 6, 8].find(step => step * power >= v) ?? 10);
  return base > 1 && rounded === 1000 * base ? 1024 * base : rounded;
}

function scaleOf(lines, unit) {
  const valuesOf = isLimit => lines.filter(line => (line.role === "limit") === isLimit).flatMap(line => line.values);
  const highest = Math.max(0, ...valuesOf(false)), limit = Math.max(0, ...valuesOf(true));
  const lowest = Math.min(0, ...valuesOf(false), ...valuesOf(true));
  // A limit far above the values would flatten them. It is then only in the legend.
  const reachesLimit = limit > 0 && limit >= highest && (highest === 0 || highest > limit / 50);
  return {
    top: reachesLimit ? limit : highest > 0 ? roundUp(highest, unit) : lowest < 0 ? 0 : 1,
    bottom: lowest < 0 ? -roundUp(-lowest, unit) : 0,
  };
}

// runs splits a line where values are unknown.
function runs(values, x, y) {
  const all = [[]];
  values.forEach((v, i) => v === null ? all.push([]) : all.at(-1).push([x(i).toFixed(1), y(v).toFixed(1)]));
  return all.filter(run => run.length);
}

function drawLines(lines, x, { top, bottom }) {
  const y = v => HEIGHT * (top - v) / (top - bottom), paths = [];
  // The last path is on top. That is a failure's, which often runs along the line of the total.
  const ordinary = lines.filter(line => line.role !== "failure").reverse();
  const failures = lines.filter(line => line.role === "failure"), failing = failures.filter(line => line.values.some(v => v > 0));
  // A red line at 0 would cry wolf.
  const idle = ordinary.length ? [] : failures.filter(line => !failing.includes(line)).map(line => ({ ...line, style: "idle" }));
  for (const line of [...ordinary, ...idle, ...failing]) {
    const parts = runs(line.values.map(v => v > top ? null : v), x, y);
    if (line.style === "line0") {
      paths.unshift(shape("path", { class: "area line0", d: parts.map(run => `M${run[0][0]},${y(0)}L${run.join("L")}V${y(0)}Z`).join("") }));
    }
    paths.push(shape("path", { class: line.style, d: parts.map(run => `M${run.join("L")}h0`).join("") }));
  }
  return paths;
}

const nearest = (times, time) => times.reduce((best, t, i) => Math.abs(t - time) < Math.abs(times[best] - time) ? i : best, 0);

const readoutAt = ({ chart, times }, i) => ({ time: times[i], values: new Map(chart.lines.map(line => [line.name, line.values[i]])) });

function drawChart(model) {
  const { key, chart, times, frame } = model;
  let colors = 0;
  const lines = chart.lines
    .map(line => ({ ...line, style: line.role ?? "line" + colors++ }))
    .filter(line => line.values.some(v => v !== null));
  const scale = scaleOf(lines, chart.unit);
  const xOf = time => WIDTH * Math.max(0, 1 - (frame.end - time) / frame.span);

  const isPointed = readouts.has(key), { time, values } = readouts.get(key) ?? readoutAt(model, times.length - 1);
  const valueOf = line => format(chart.unit, values.get(line.name), line.estimate);
  const when = isPointed || frame.isStale ? clock(time) : "now";
  const plot = shape("svg", {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", tabindex: 0, role: "slider", "aria-label": chart.title,
    "aria-valuemin": 0, "aria-valuemax": times.length - 1, "aria-valuenow": nearest(times, time),
    "aria-valuetext": [when, ...lines.map(line => `${line.name} ${valueOf(line)}`)].join(", "),
  });
  plot.append(...drawLines(lines, i => xOf(times[i]), scale), shape("path", { class: "cursor", d: isPointed ? `M${xOf(time)},0V${HEIGHT}` : "" }));

  const legend = lines.map(line => keyed(line.name, el("li", line.style, line.name + " ", el("b", "", valueOf(line)))));
  const range = (scale.bottom < 0 ? format(chart.unit, scale.bottom) + " to " : "") + format(chart.unit, scale.top);
  const figure = el("figure", "", el("figcaption", "", chart.title),
    el("ul", "legend", ...lines.length ? legend : [el("li", "none", "nothing measured")]),
    el("div", "top", lines.length > 0 && range), plot,
    el("div", "axis", el("span", "", `−${frame.span / 60000} min`), el("span", isPointed && "pointed", when)));
  figure.model = model;
  return keyed(chart.title, figure);
}

// showReadout moves the readout of a chart to the point nearest to a time. Without a time it ends the readout.
function showReadout(figure, time) {
  const { key, times } = figure.model;
  if (time === undefined) readouts.delete(key);
  else readouts.set(key, readoutAt(figure.model, nearest(times, time)));
  patch(figure, [...drawChart(figure.model).childNodes]);
}

function onChart(type, handle) {
  // Capturing also gets the events that do not bubble.
  document.addEventListener(type, event => {
    if (event.target.matches?.("figure svg")) handle(event, event.target.parentNode);
  }, true);
}

function point(event, figure) {
  const box = event.target.getBoundingClientRect(), { end, span } = figure.model.frame;
  showReadout(figure, end - span * (box.right - event.clientX) / box.width);
}

onChart("pointermove", point);
onChart("pointerdown", point);
// A finger leaves as soon as it is lifted. Its readout stays until something else is touched.
onChart("pointerleave", (event, figure) => event.pointerType === "mouse" && showReadout(figure));
onChart("pointercancel", (_, figure) => showReadout(figure));
onChart("blur", (event, figure) => document.activeElement !== event.target && showReadout(figure));
onChart("keydown", (event, figure) => {
  const { key, times } = figure.model, last = times.length - 1;
  const at = readouts.has(key) ? nearest(times, readouts.get(key).time) : last;
  const to = { ArrowLeft: Math.max(at - 1, 0), ArrowRight: Math.min(at + 1, last), Home: 0, End: last, Escape: -1 }[event.key];
  if (to === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  showReadout(figure, times[to]);
});
document.addEventListener("pointerdown", event => {
  for (const figure of document.querySelectorAll("figure")) {
    if (readouts.has(figure.model.key) && !figure.contains(event.target)) showReadout(figure);
  }
});

