// Rates from the brokers' counters, for the last minute.

import { element, quiet } from "./elements.js";

const SPAN = 60_000;
const SMOOTHING = 4;
const SVG = "http://www.w3.org/2000/svg";
let topic, previous;
let samples = [];

export function noteTraffic(state) {
  if (state.topic !== topic) [topic, previous, samples] = [state.topic, null, []];
  const now = performance.now();
  if (previous?.traffic && state.traffic) {
    // A broker that restarts counts from zero again.
    const grown = (way) =>
      Object.entries(state.traffic[way])
        .map(([id, count]) => Math.max(count - (previous.traffic[way][id] ?? count), 0))
        .reduce((sum, count) => sum + count, 0);
    samples.push({ at: now, seconds: (now - previous.at) / 1000, in: grown("in"), out: grown("out") });
  }
  samples = samples.filter((each) => each.at > now - SPAN);
  previous = { at: now, traffic: state.traffic };
  return now;
}

function rates(way) {
  return samples.map(({ at }, index) => {
    const near = samples.slice(Math.max(index + 1 - SMOOTHING, 0), index + 1);
    const total = (name) => near.reduce((sum, each) => sum + each[name], 0);
    return { at, rate: total(way) / total("seconds") };
  });
}

function perSecond(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 3);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB"][power]}/s`;
}

export function drawThroughput(now) {
  if (!previous.traffic) return quiet("No topic is chosen.");
  if (!Object.keys(previous.traffic.in).length) return quiet("These brokers do not report it.");
  const lines = { in: rates("in"), out: rates("out") };
  const peak = Math.max(1, ...Object.values(lines).flat().map((each) => each.rate));
  const span = Math.max(now - (samples[0]?.at ?? now), SPAN / 6);
  const chart = document.createElementNS(SVG, "svg");
  chart.setAttribute("viewBox", "0 0 100 44");
  chart.setAttribute("preserveAspectRatio", "none");
  const figures = Object.entries(lines).map(([way, points]) => {
    const line = chart.appendChild(document.createElementNS(SVG, "polyline"));
    const places = points.map((each) => [100 - (100 * (now - each.at)) / span, 42 - (40 * each.rate) / peak]);
    line.setAttribute("points", places.join(" "));
    line.setAttribute("class", way);
    return element("span", way, `${way} `, element("b", "", perSecond(points.at(-1)?.rate ?? 0)));
  });
  const scale = element("span", "quiet", `last ${Math.round(span / 1000)} s`);
  return [element("div", "bar", figures, scale), chart];
}
