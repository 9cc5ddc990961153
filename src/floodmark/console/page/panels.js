// The brokers, and the panels beside the partitions.

import { button, element, number, quiet, time } from "./elements.js";

const ACTIONS = { running: ["kill", "isolate"], isolated: ["kill", "restore"], killed: ["restore"] };

export function drawBrokers({ brokers, controller, local, busy }, act) {
  return brokers.map((broker) => {
    // One that was killed and serves again was started by hand, and is not ours to break.
    const own = local?.[broker.id] === "killed" && broker.state === "serving" ? null : local?.[broker.id];
    const state = own && own !== "running" && broker.state !== "serving" ? own : broker.state;
    const buttons = (ACTIONS[own] ?? []).map((action) => {
      const made = button(action[0].toUpperCase() + action.slice(1), () => act(broker.id, action));
      made.disabled = busy;
      return made;
    });
    const card = element(
      "article",
      "broker panel",
      element(
        "div",
        "bar",
        element("h2", "", `Broker ${broker.id}`),
        element("span", `tag ${state === "serving" ? "healthy" : "offline"}`, state),
        broker.id === controller && element("span", "tag role-isr", "controller"),
      ),
      element(
        "div",
        "bar",
        quiet([broker.address, broker.rack, broker.address && `leads ${broker.leads} of ${broker.replicas}`].filter(Boolean).join(" · ")),
        element("span", "actions", buttons),
      ),
    );
    card.dataset.broker = broker.id;
    return card;
  });
}

export function drawExplanation(explanation) {
  if (!explanation) return quiet("No partition is chosen.");
  return [
    element("p", "headline", explanation.headline),
    ...explanation.reasons.map((text) => element("p", "", text)),
    ...explanation.advice.map((text) => element("p", "advice", text)),
  ];
}

export function drawGroups({ groups, error }) {
  if (error) return quiet(`Unknown: ${error}`);
  if (!groups.length) return quiet("No group has offsets in this topic.");
  return groups.map(([name, lag]) =>
    element("div", "lag", element("span", "", name), element("b", "", lag === null ? "?" : number(lag))),
  );
}

export function drawTimeline(entries) {
  return entries.map(([at, text, isAction]) =>
    element("li", isAction && "action", element("time", "quiet", time(at)), element("span", "", text)),
  );
}

// Control characters and those that reorder text are spelled out.
const visible = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
const content = (text) => (text === null ? element("i", "quiet", "null") : visible(text));

export function drawRecords({ records, error }) {
  if (error) return quiet(`Cannot read: ${error}`);
  if (!records.length) return quiet("No committed records here.");
  const rows = records.toReversed().map((record) =>
    element(
      "tr",
      "",
      element("td", "", number(record.offset)),
      element("td", "quiet", time(record.timestamp)),
      element("td", "text", content(record.key)),
      element(
        "td",
        "text",
        content(record.value),
        record.headers.map(([name, value]) => element("div", "quiet", content(name), ": ", content(value))),
      ),
    ),
  );
  const names = ["Offset", "Time", "Key", "Value"].map((name) => element("th", "", name));
  return element("table", "", element("tr", "", names), rows);
}
