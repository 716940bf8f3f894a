"use strict";
// The page's scripts are joined in this order: format.js, patch.js, chart.js, objective.js, page.js.
// This one writes numbers and times.

const digits = v => String(Math.abs(v) >= 100 ? Math.round(v) : Number(v.toPrecision(Math.abs(v) < 1 ? 2 : 3)));

function scaled(v, base, names) {
  let i = 0;
  for (; Math.abs(v) >= base && i < names.length - 1; i++) v /= base;
  return digits(v) + names[i];
}

function seconds(v) {
  if (v < 0) return "-" + seconds(-v);
  if (v === 0) return "0 s";
  if (v < 1e-3) return digits(v * 1e6) + " µs";
  if (v < 1) return digits(v * 1e3) + " ms";
  if (v < 120) return digits(v) + " s";
  if (v < 7200) return digits(v / 60) + " min";
  return v < 172800 ? digits(v / 3600) + " h" : digits(v / 86400) + " d";
}

const count = v => Math.abs(v) < 1e4 ? digits(v) : scaled(v, 1000, ["", "k", "M", "G", "T", "P", "E"]);
const bytes = v => scaled(v, 1024, [" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"]);
const percent = share => Number((100 * share).toPrecision(12));
const UNITS = {
  count, bytes, seconds, number: count,
  whole: v => Math.round(v).toLocaleString("en"),
  milliseconds: v => seconds(v / 1000),
  ratio: v => (v > 0.99 && v < 1 ? percent(1 - (1 - v).toPrecision(2)) : count(100 * v)) + "%", // 99.999% is not 100%
  factor: v => count(v) + "×",
  per_second: v => count(v) + "/s",
  bytes_per_second: v => bytes(v) + "/s",
};
const format = (unit, v, isEstimate) => v == null ? "–" : (isEstimate ? "≈\u00a0" : "") + UNITS[unit](v);
const clock = time => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
const plural = (n, word) => `${n} ${word}${n === 1 ? "" : "s"}`;

