// One topic: its partitions, why the chosen one is as it is, its traffic and its readers.

import { groupAddress, partitionAddress, recordsAddress, topicAddress } from "../addresses.js";
import { Failure, get } from "../api.js";
import { h } from "../elements.js";
import { command, link, number, panel, quiet, table, visible, warning } from "../widgets.js";
import { drawBrokers, drawTimeline } from "./overview.js";
import { drawPartition } from "./partitions.js";
import { drawThroughput, noteTraffic } from "./throughput.js";

const MAX_LINKS = 30;

export const topicHeading = (topic, tab) =>
  h(
    "div.bar.heading",
    h("h1", link("#/topics", "Topics"), " / ", topic),
    h(
      "nav",
      { "aria-label": "Topic" },
      h(
        "a",
        { href: topicAddress(topic), "aria-current": tab === "partitions" && "page" },
        "Partitions",
      ),
      h(
        "a",
        { href: recordsAddress(topic), "aria-current": tab === "records" && "page" },
        "Records",
      ),
    ),
  );

export function topicView(topic, partition = "0") {
  let groups, isAsking;

  // The groups take longer in an outage, and the partitions must not wait for them.
  async function readGroups() {
    isAsking = true;
    try {
      groups = await get("groups", { topic });
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      groups = { groups: [], gaps: [error.message] };
    }
    isAsking = false;
  }

  async function read() {
    if (!isAsking) readGroups();
    const state = await get("topic", { topic, partition });
    noteTraffic(topic, state.traffic);
    return state;
  }

  function draw(state, context) {
    const chosen = state.partitions.find((each) => each.partition === Number(partition));
    return [
      drawBrokers(context),
      h(
        "div.columns",
        panel(
          "partitions",
          null,
          drawPages(topic, state),
          state.partitions.map((each) => drawPartition(each, each === chosen)),
        ),
        h(
          "div.column",
          drawExplanation(chosen, context.setup),
          panel("throughput", "Clients' traffic", drawThroughput(state.traffic)),
          panel("groups", "Group lag", drawGroups(groups)),
          drawTimeline(state.timeline, context.setup),
        ),
      ),
    ];
  }

  return { title: topic, read, draw, heading: () => topicHeading(topic, "partitions") };
}

function drawPages(topic, { partitions, count, page_size: size, unhealthy }) {
  const [first, next] = [partitions[0].partition, partitions.at(-1).partition + 1];
  const to = (index, text) => link(partitionAddress(topic, index), text);
  return [
    h(
      "div.bar",
      h(
        "h2",
        count > size ? `Partitions ${first} to ${next - 1} of ${number(count)}` : "Partitions",
      ),
      first > 0 && to(first - size, "Previous"),
      next < count && to(next, "Next"),
      h(
        "span.legend",
        h("span", h("i.committed"), "committed, by epoch"),
        h("span", h("i.pending"), "not yet"),
        h("span", h("i.watermark"), "high watermark"),
      ),
    ),
    count > size &&
      unhealthy.length > 0 &&
      h(
        "p.bar",
        "Unhealthy:",
        unhealthy.slice(0, MAX_LINKS).map((index) => to(index, index)),
        unhealthy.length > MAX_LINKS && "…",
      ),
  ];
}

function drawExplanation({ topic, partition, explanation }, { options }) {
  const advice = (text) => {
    const [, before, suggested] = text.match(/^(.*?: )(floodmark .*)$/) ?? [];
    return h("p.advice", suggested ? [before, command(suggested)] : text);
  };
  return panel(
    "explanation",
    "Explanation",
    h("p.headline", explanation.headline),
    explanation.reasons.map((text) => h("p", text)),
    explanation.advice.map(advice),
    h("p", link(recordsAddress(topic, { partition }), "Its records")),
    h("p", command(`floodmark explain ${topic} --partition ${partition}${options ?? ""}`)),
  );
}

function drawGroups(reading) {
  if (!reading) return quiet("Reading…");
  const columns = [
    { title: "Group", cell: (each) => link(groupAddress(each.group), visible(each.group)) },
    { title: "Lag", numeric: true, cell: (each) => number(each.lag) },
  ];
  const { groups, gaps } = reading;
  return [
    gaps.map(warning),
    groups.length
      ? table(columns, groups, (each) => each.group)
      : !gaps.length && quiet("No group reads this topic."),
  ];
}
