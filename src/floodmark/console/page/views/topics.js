// The list of topics, and the form for a new one.

import { partitionAddress, recordsAddress, topicAddress } from "../addresses.js";
import { Failure, get, post } from "../api.js";
import { h } from "../elements.js";
import {
  Action,
  command,
  field,
  link,
  list,
  number,
  panel,
  quiet,
  submitted,
  tag,
} from "../widgets.js";

const WORST_FIRST = [
  "offline",
  "unreadable",
  "under-min-isr",
  "damaged",
  "under-replicated",
  "unknown",
  "healthy",
];
const figure = (title, name) => ({
  title,
  numeric: true,
  value: (each) => each[name],
  cell: (each) => number(each[name]),
});
const COLUMNS = [
  {
    title: "Topic",
    value: (each) => each.name,
    text: (each) => each.name,
    cell: (each) => link(topicAddress(each.name), each.name),
  },
  {
    title: "Condition",
    // Users' own topics come before those of the coordinators and the registry.
    value: (each) => 2 * WORST_FIRST.indexOf(each.condition) + each.name.startsWith("_"),
    text: (each) => each.condition,
    cell: (each) => [
      tag(each.condition),
      each.unhealthy > 0 && [
        " ",
        link(
          partitionAddress(each.name, each.worst),
          `${number(each.unhealthy)} of ${number(each.partitions)}`,
        ),
      ],
    ],
  },
  figure("Partitions", "partitions"),
  figure("Replicas", "replicas"),
  figure("Offsets held", "offsets"),
  {
    title: "",
    cell: (each) =>
      h(
        "a",
        { href: recordsAddress(each.name), "aria-label": `Records of ${each.name}` },
        "Records",
      ),
  },
];

export function topicsView() {
  const creation = new Action();

  async function create({ name, partitions, settings }) {
    const pairs = settings
      .split("\n")
      .filter((line) => line.trim())
      .map((line) => line.match(/^([^=]+)=(.*)$/));
    if (pairs.includes(null))
      throw new Failure("each setting is a line such as retention.ms=60000");
    const here = location.hash;
    await post("create-topic", {
      name: name.trim(),
      partitions: partitions || undefined,
      settings: Object.fromEntries(pairs.map(([, key, value]) => [key.trim(), value.trim()])),
    });
    if (location.hash === here) location.hash = topicAddress(name.trim());
  }

  const form = () =>
    h(
      "details.panel",
      h("summary", "Create a topic"),
      h(
        "form.fields",
        { onsubmit: submitted((given) => creation.run(() => create(given))) },
        field("Name", "name", { required: true }),
        field("Partitions", "partitions", { type: "number", min: 1, placeholder: "default" }),
        field(
          "Settings, one a line",
          "settings",
          { rows: 1, placeholder: "retention.ms=60000" },
          "textarea",
        ),
        h("button", "Create"),
      ),
      creation.outcome,
    );

  return {
    title: "Topics",
    read: () => get("topics"),
    heading: () => h("h1", "Topics"),
    draw: ({ topics }, { setup }) => [
      !setup.read_only && form(),
      panel(
        "topics",
        null,
        topics.length
          ? list("topic", COLUMNS, topics, "Condition")
          : quiet("No topic yet. Try ", command(`floodmark topics create orders${setup.options}`)),
      ),
    ],
  };
}
