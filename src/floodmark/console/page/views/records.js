// A topic's records: the newest, those from an offset or a time on, or those that a search finds.

import { currentAddress, recordAddress, recordsAddress } from "../addresses.js";
import { post } from "../api.js";
import { h } from "../elements.js";
import {
  Action,
  counted,
  field,
  link,
  number,
  panel,
  quiet,
  submitted,
  table,
  time,
  visible,
  warning,
} from "../widgets.js";
import { Search } from "./search.js";
import { topicHeading } from "./topic.js";

export function recordsView(topic) {
  const {
    key = "",
    text = "",
    field: path = "",
    partition = "",
    from = "",
  } = currentAddress().query;
  const search = new Search({
    topic,
    key,
    text,
    field: path,
    partition: partition || undefined,
    start: from,
  });
  const writing = new Action();
  search.more();

  function find(given) {
    const next = recordsAddress(topic, given);
    if (next === location.hash) dispatchEvent(new Event("hashchange"));
    else location.hash = next;
  }

  const searchForm = () =>
    h(
      "form.fields",
      { role: "search", onsubmit: submitted(find) },
      field("Text anywhere", "text", { value: text }),
      field("Key", "key", { value: key }),
      field("Field", "field", { value: path, placeholder: "customer.id=42" }),
      field("Partition", "partition", {
        value: partition,
        type: "number",
        min: 0,
        placeholder: "all",
      }),
      field("From offset or time (UTC)", "from", { value: from, placeholder: "2026-01-31 08:00" }),
      h("button", "Find"),
    );

  async function write(given) {
    const value = given.value.replaceAll("\r\n", "\n");
    await post("write", {
      topic,
      value,
      key: given.key || undefined,
      partition: given.partition || undefined,
      with_schema: "schema" in given,
    });
    if (!from) search.follow();
    return "The record is written.";
  }

  const writeForm = () =>
    h(
      "details.panel",
      h("summary", "Write a record"),
      h(
        "form.fields",
        {
          "aria-label": "Write a record",
          onsubmit: submitted((given) => writing.run(() => write(given))),
        },
        field("Key", "key", { placeholder: "none" }),
        field("Value", "value", { rows: 3 }, "textarea"),
        field("Partition", "partition", { type: "number", min: 0, placeholder: "by key" }),
        h(
          "label.check",
          h("input", {
            type: "checkbox",
            name: "schema",
            checked: search.records.some((each) => each.has_schema),
          }),
          "Encode this JSON with the topic's schema",
        ),
        h("button", "Write"),
      ),
      writing.outcome,
    );

  return {
    title: `Records of ${topic}`,
    heading: () => topicHeading(topic, "records"),
    leave: () => search.close(),
    draw: (_, { setup }) => [
      panel("search", null, searchForm()),
      !setup.read_only && writeForm(),
      drawResults(topic, search),
    ],
  };
}

function drawResults(topic, search) {
  const { records, remaining, isRunning, isFollowing, offsetsRead, wanted } = search;
  const total = offsetsRead + search.offsetsLeft;
  const columns = [
    { title: "Partition", numeric: true, minor: true, cell: (each) => each.partition },
    {
      title: "Offset",
      numeric: true,
      cell: (each) => link(recordAddress(topic, each.partition, each.offset), number(each.offset)),
    },
    { title: "Time (UTC)", minor: true, cell: (each) => h("time.quiet", time(each.timestamp)) },
    { title: "Key", cell: (each) => preview(each.key) },
    {
      title: "Value",
      cell: (each) => [
        preview(each.value),
        each.headers > 0 && h("span.quiet", counted(each.headers, "header")),
      ],
    },
  ];
  const isDone = remaining?.length === 0;
  const searched =
    search.isFiltered &&
    total > 0 &&
    (isDone
      ? ` Searched all ${number(total)} offsets.`
      : ` Searched ${number(offsetsRead)} of ${number(total)} offsets.`);
  const follow = () => (isFollowing ? search.stop() : search.follow());
  return panel(
    "records",
    null,
    h(
      "div.bar",
      h(
        "p",
        { id: "progress", role: "status" },
        remaining && [
          `${counted(records.length, "record")}, ${wanted.start ? "oldest" : "newest"} first.`,
          searched,
        ],
      ),
      isRunning && h("progress", { max: total, value: offsetsRead, "aria-label": "Search" }),
      h(
        "span.actions",
        isRunning && h("button.stop", { onclick: () => search.stop() }, "Stop"),
        !wanted.start &&
          h(
            "button.follow",
            { "aria-pressed": String(isFollowing), onclick: follow },
            "Follow live",
          ),
      ),
    ),
    warning(search.error),
    warning(search.undecoded),
    search.unreadable.length > 0 &&
      warning(
        `no leader answers for partition ${search.unreadable.join(", ")}, whose records have not been read yet`,
      ),
    search.isCut &&
      warning("more records came than are shown while following: press Find to see all"),
    search.heldBack.map(([index, start, end]) =>
      quiet(
        `In partition ${index}, a transaction is open at offset ${number(start)}. ` +
          `${counted(end - start, "offset")} from there on will show when it ends.`,
      ),
    ),
    records.length > 0
      ? table(columns, records, (each) => `${each.partition}/${each.offset}`)
      : isDone && quiet(search.isFiltered ? "No record matches." : "No committed records here."),
    remaining &&
      !isDone &&
      !isFollowing &&
      !search.isCut &&
      h(
        "p",
        h(
          "button",
          { onclick: () => isRunning || search.more(), "aria-disabled": String(isRunning) },
          search.isFiltered ? "Search on" : "More",
        ),
      ),
  );
}

function preview(shown) {
  if (shown === null) return h("i.quiet", "null");
  return h(
    "pre.preview",
    shown.hex === undefined ? visible(shown.text) : [h("i.quiet", "hex "), shown.hex],
    shown.is_cut && h("span.quiet", "…"),
  );
}
