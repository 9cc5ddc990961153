// What is wrong, the brokers, and what has happened.

import { partitionAddress } from "../addresses.js";
import { get, post } from "../api.js";
import { h } from "../elements.js";
import { Action, counted, link, number, panel, quiet, table, tag, time } from "../widgets.js";

const ACTIONS = {
  running: ["Kill", "Isolate"],
  isolated: ["Kill", "Restore"],
  killed: ["Restore"],
};
const fault = new Action();

export function overview() {
  return {
    read: () => get("events"),
    drawsWithoutData: true,
    draw: (events, context) => [
      context.cluster?.unhealthy.length > 0 && drawUnhealthy(context.cluster),
      drawBrokers(context),
      context.cluster &&
        quiet(
          link("#/topics", counted(context.cluster.topic_count, "topic")),
          `, with ${counted(context.cluster.partition_count, "partition")}.`,
        ),
      drawTimeline(events?.timeline ?? [], context.setup),
    ],
  };
}

function drawUnhealthy({ unhealthy, unhealthy_count: count }) {
  const name = (each) => `${each.topic}-${each.partition}`;
  const columns = [
    {
      title: "Partition",
      cell: (each) => link(partitionAddress(each.topic, each.partition), name(each)),
    },
    { title: "Condition", cell: (each) => tag(each.condition) },
    { title: "In sync", cell: (each) => each.isr.join(", ") || "none" },
    {
      title: "Brokers out of sync",
      cell: (each) => each.replicas.filter((id) => !each.isr.includes(id)).join(", "),
    },
  ];
  return panel(
    "unhealthy",
    "Unhealthy partitions, worst first",
    table(columns, unhealthy, name),
    count > unhealthy.length &&
      quiet(
        `And ${number(count - unhealthy.length)} more, in `,
        link("#/topics", "these topics"),
        ".",
      ),
  );
}

export function drawBrokers({ cluster, setup, isStale }) {
  const brokers = cluster?.brokers ?? Object.keys(setup.states).map((id) => ({ id: Number(id) }));
  const cards = brokers.map((broker) => {
    const told = isStale || !cluster ? "unknown" : broker.state;
    // One that was killed and serves again was started by hand, and is not ours to break.
    const own =
      setup.states[broker.id] === "killed" && told === "serving" ? null : setup.states[broker.id];
    const button = (action) => {
      const send = async () =>
        void (await post("fault", { broker: broker.id, action: action.toLowerCase() }));
      return h(
        "button",
        { "aria-disabled": String(fault.busy), onclick: () => fault.run(send) },
        action,
      );
    };
    const details = [
      broker.address,
      broker.rack,
      broker.address && `leads ${number(broker.leads)} of ${number(broker.replicas)}`,
    ];
    return h(
      "article.broker.panel",
      { "data-key": broker.id },
      h(
        "div.bar",
        h("h2", `Broker ${broker.id}`),
        tag(own && own !== "running" ? own : told),
        !isStale && broker.id === cluster?.controller && tag("controller"),
      ),
      h(
        "div.bar",
        quiet(details.filter(Boolean).join(" · ")),
        h("span.actions", (ACTIONS[own] ?? []).map(button)),
      ),
    );
  });
  return [h("section", { id: "brokers", "aria-label": "Brokers" }, cards), fault.outcome];
}

export function drawTimeline(events, { journal }) {
  const entries = [...journal.map(([at, text]) => [at, text, "action"]), ...events]
    .sort((a, b) => a[0] - b[0])
    .reverse();
  const entry = ([at, text, kind]) =>
    h(
      "li",
      { class: kind, "data-key": `${at} ${text}` },
      h("time.quiet", time(at, 0)),
      h("span", text),
    );
  return panel(
    "timeline",
    "Timeline",
    entries.length
      ? h("ol", { tabindex: 0 }, entries.map(entry))
      : quiet("These brokers keep no history."),
  );
}
