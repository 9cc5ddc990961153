// Rates from the brokers' counters, for the last minute.

import { h } from "../elements.js";
import { chart, quiet } from "../widgets.js";

const SPAN = 60;
const SMOOTHING = 2;
let shownTopic, previous;
let samples = [];

export function noteTraffic(topic, traffic) {
  if (topic !== shownTopic) [shownTopic, previous, samples] = [topic, null, []];
  if (previous && traffic.at > previous.at) {
    // A broker that restarts counts from zero again.
    const grown = (way) =>
      Object.entries(traffic[way])
        .map(([id, count]) => Math.max(count - (previous[way][id] ?? count), 0))
        .reduce((sum, count) => sum + count, 0);
    samples.push({
      at: traffic.at,
      seconds: traffic.at - previous.at,
      in: grown("in"),
      out: grown("out"),
    });
  }
  samples = samples.filter((each) => each.at > traffic.at - SPAN);
  previous = traffic;
}

function rates(way, now) {
  return samples.map(({ at }, index) => {
    const near = samples.slice(Math.max(index + 1 - SMOOTHING, 0), index + 1);
    const total = (name) => near.reduce((sum, each) => sum + each[name], 0);
    return [at - now, total(way) / total("seconds")];
  });
}

function perSecond(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 3);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB"][power]}/s`;
}

export function drawThroughput(traffic) {
  if (!Object.keys(traffic.in).length) return quiet("These brokers do not report it.");
  if (!samples.length) return quiet("Measuring…");
  const lines = { in: rates("in", traffic.at), out: rates("out", traffic.at) };
  const span = Math.max(traffic.at - samples[0].at, SPAN / 6);
  const figures = Object.entries(lines).map(([way, points]) =>
    h("span", { class: way }, `${way} `, h("b", perSecond(points.at(-1)[1]))),
  );
  return [
    h("div.bar", figures, h("span.quiet.figures", `last ${Math.round(span)} s`)),
    chart(lines, span, "Bytes a second"),
  ];
}
