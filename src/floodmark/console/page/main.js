// Asks the console's server again and again, and keeps what the user has chosen.

import { button, element, quiet, show } from "./elements.js";
import { drawBrokers, drawExplanation, drawGroups, drawRecords, drawTimeline } from "./panels.js";
import { drawPartition } from "./partitions.js";
import { drawThroughput, noteTraffic } from "./throughput.js";

const PAUSE = 400;
const TURNS_BETWEEN_DETAILS = 4;
const byId = (id) => document.getElementById(id);
const chosen = { topic: location.hash.slice(1), page: 0, partition: 0, offset: undefined };
let state = { brokers: [], topics: [], troubled: [], partitions: [], timeline: [] };
let nodes = null;
let records = {};
let busy = false;
let turn = 0;

const token = new URLSearchParams(location.search).get("token") ?? "";

async function ask(path, query = {}, method = "GET") {
  const given = Object.entries({ ...query, token }).filter(([, value]) => value !== undefined);
  try {
    const reply = await fetch(`api/${path}?${new URLSearchParams(given)}`, { method });
    return reply.ok ? await reply.json() : { error: await reply.text() };
  } catch {
    return { error: "the console's server does not answer" };
  }
}

async function act(broker, action) {
  busy = true;
  draw();
  const reply = await ask(`brokers/${broker}/${action}`, {}, "POST");
  busy = false;
  if (!reply.error) nodes = reply;
  byId("notice").hidden = !reply.error;
  byId("notice").textContent = `Cannot ${action} broker ${broker}: ${reply.error}`;
  draw();
}

function choose(changes) {
  Object.assign(chosen, { offset: undefined }, changes);
  history.replaceState(null, "", `#${chosen.topic}`);
  turn = 0;
  draw();
}

function drawHealth() {
  const problems = state.error ? [`Out of touch: ${state.error}`] : state.problems;
  byId("health").className = state.error || state.critical ? "offline" : problems.length ? "under-replicated" : "healthy";
  show("health", problems, () => problems.join(" ") || "Healthy: every replica is in sync.");
  document.querySelector("main").classList.toggle("stale", Boolean(state.error));
}

function drawChoices() {
  show("topic", [state.topics, state.troubled], () =>
    state.topics.map((name) => new Option(state.troubled.includes(name) ? `${name} (unhealthy)` : name, name)),
  );
  if (byId("topic").value !== chosen.topic) byId("topic").value = chosen.topic;
  show("pages", [state.page, state.pages], ([page, pages]) =>
    pages > 1 && [
      button("Previous", () => choose({ page: (page + pages - 1) % pages })),
      element("span", "quiet", ` ${page + 1} of ${pages} `),
      button("Next", () => choose({ page: (page + 1) % pages })),
    ],
  );
  byId("records-title").textContent = state.topic ? `Records of ${state.topic}-${chosen.partition}` : "Records";
  byId("record-buttons").lastElementChild.setAttribute("aria-pressed", chosen.offset === undefined);
}

function draw() {
  drawHealth();
  drawChoices();
  const known = state.brokers.length ? state.brokers : Object.keys(nodes?.states ?? {}).map((id) => ({ id }));
  const brokers = state.error ? known.map((each) => ({ ...each, state: "unknown" })) : known;
  const controller = state.error ? null : state.controller;
  show("brokers", { brokers, controller, local: nodes?.states, busy }, (data) => drawBrokers(data, act));
  show("partitions", [state.partitions, chosen.partition], ([partitions, selected]) =>
    partitions.length
      ? partitions.map((each) => drawPartition(each, each.partition === selected, () => choose({ partition: each.partition })))
      : quiet("No topic yet. Try: floodmark topics create orders --partitions 3"),
  );
  const partition = state.partitions.find((each) => each.partition === chosen.partition);
  show("explanation", partition?.explanation ?? null, drawExplanation);
  const actions = (nodes?.journal ?? []).map(([at, text]) => [at, text, true]);
  show("timeline", [...actions, ...state.timeline].sort((a, b) => a[0] - b[0]).reverse(), drawTimeline);
}

async function refresh() {
  const asked = { topic: chosen.topic, page: chosen.page };
  const [reply, local] = await Promise.all([ask("state", asked), ask("nodes")]);
  if (!local?.error) nodes = local;
  if (asked.topic !== chosen.topic || asked.page !== chosen.page) return;
  state = reply.error ? { ...state, error: reply.error } : reply;
  if (!reply.error) {
    if (state.topic !== chosen.topic) turn = 0;
    Object.assign(chosen, { topic: state.topic, page: state.page });
    if (!state.partitions.some((each) => each.partition === chosen.partition)) {
      chosen.partition = state.partitions[0]?.partition ?? 0;
    }
    show("throughput", noteTraffic(state), drawThroughput);
  }
  draw();
  if (!reply.error && turn++ % TURNS_BETWEEN_DETAILS === 0) await refreshDetails();
}

async function refreshDetails() {
  const { topic, partition, offset } = chosen;
  const leaderless = state.partitions.find((each) => each.partition === partition)?.leader < 0;
  if (leaderless) records = { error: "the partition has no leader." };
  else records = topic ? await ask("records", { topic, partition, offset }) : { records: [] };
  show("records", records, drawRecords);
  show("groups", topic ? await ask("groups", { topic }) : { groups: [] }, drawGroups);
}

byId("topic").addEventListener("change", (event) => choose({ topic: event.target.value, page: 0, partition: 0 }));
byId("record-buttons").addEventListener("click", ({ target }) => {
  if (!target.dataset.move || records.first === undefined) return;
  const older = Math.max(records.first - records.size, records.start);
  const newer = records.stop < records.end ? records.stop : undefined;
  choose({ offset: { older, newer, live: undefined }[target.dataset.move] });
});

for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, PAUSE));
}
