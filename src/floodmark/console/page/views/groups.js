// The lists of groups and of pipeline jobs. A job shows its position as a group's offsets.

import { groupAddress, recordsAddress, topicAddress } from "../addresses.js";
import { get } from "../api.js";
import { h } from "../elements.js";
import { counted, link, list, number, panel, quiet, time, visible, warning } from "../widgets.js";

const MAX_TOPICS = 3;
const word = (title, name) => ({
  title,
  value: (each) => each[name],
  text: (each) => each[name],
  cell: (each) => each[name],
});
const named = (title) => ({
  ...word(title, "group"),
  cell: (each) => link(groupAddress(each.group), visible(each.group)),
});
const typeOf = (each) => (each.job ? "pipeline job" : each.type);
const TYPE = { title: "Type", minor: true, value: typeOf, text: typeOf, cell: typeOf };
const TOPICS = {
  minor: true,
  title: "Topics",
  text: (each) => each.topics.join(" "),
  cell: ({ topics }) => [
    topics
      .slice(0, MAX_TOPICS)
      .map((topic, index) => [index > 0 && ", ", link(topicAddress(topic), topic)]),
    topics.length > MAX_TOPICS && ` and ${topics.length - MAX_TOPICS} more`,
  ],
};
const LAG = {
  title: "Lag",
  numeric: true,
  value: (each) => each.lag,
  cell: (each) => number(each.lag),
};
const WORST = {
  title: "Furthest behind",
  cell: ({ worst, uncommitted, beyond_end: beyondEnd, error }) => [
    error ?? (worst && `${worst.topic}-${worst.partition}, by ${number(worst.lag)}`),
    uncommitted > 0 && h("span.quiet", ` (${counted(uncommitted, "partition")} not committed)`),
    beyondEnd > 0 && h("span.offline", ` ${counted(beyondEnd, "offset")} beyond the end`),
  ],
};
const MEMBERS = {
  title: "Members",
  minor: true,
  numeric: true,
  value: (each) => each.member_count,
  cell: (each) => each.member_count,
};

export function rejects({ rejects: text }) {
  const [, before, topic] = text.match(/^(.* in topic )(\S+)$/) ?? [];
  return topic ? [before, link(recordsAddress(topic), topic)] : text || "none";
}

function listView(title, noun, columns, belongs, whenEmpty) {
  function draw({ groups, gaps }) {
    const rows = groups.filter(belongs);
    const missing = gaps.map((each) => warning(`some may be missing: ${each}`));
    return panel(
      "groups",
      null,
      missing,
      rows.length ? list(noun, columns, rows, "-Lag") : quiet(whenEmpty),
    );
  }
  return { title, read: () => get("groups"), heading: () => h("h1", title), draw };
}

export const groupsView = () =>
  listView(
    "Groups",
    "group",
    [named("Group"), TYPE, { ...word("State", "state"), minor: true }, MEMBERS, TOPICS, LAG, WORST],
    () => true,
    "No group yet.",
  );

export function jobsView() {
  const checkpoint = {
    title: "Checkpoint",
    minor: true,
    text: (each) => each.job.checkpoint,
    cell: (each) => visible(each.job.checkpoint),
  };
  const columns = [
    named("Job"),
    TOPICS,
    LAG,
    { title: "Rejects", cell: (each) => rejects(each.job) },
    { title: "Last active (UTC)", cell: ({ job }) => job.active_ms > 0 && time(job.active_ms, 0) },
    checkpoint,
  ];
  return listView(
    "Jobs",
    "job",
    columns,
    (each) => each.job,
    "No job yet. One appears once sql or export has read a topic with --checkpoint.",
  );
}
