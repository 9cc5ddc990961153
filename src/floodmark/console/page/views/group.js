// One group: its members, its lag in each partition, and the form that moves its offsets.

import { partitionAddress, recordsAddress } from "../addresses.js";
import { get, post } from "../api.js";
import { h } from "../elements.js";
import {
  Action,
  chart,
  counted,
  facts,
  field,
  link,
  list,
  number,
  panel,
  quiet,
  redraw,
  submitted,
  table,
  visible,
} from "../widgets.js";
import { rejects } from "./groups.js";

const MIN_SPAN = 20;
const nameOf = (each) => `${each.topic}-${each.partition}`;

export function groupView(group) {
  const resetting = new Action();
  let changes = null;
  let edits = 0;

  function dropPreview() {
    changes = null;
    edits++;
    redraw();
  }

  async function preview({ to, topic, partition }) {
    dropPreview();
    const askedAt = edits;
    const reply = await post("preview-reset", {
      group,
      to,
      topic: topic || undefined,
      partition: partition || undefined,
    });
    if (edits === askedAt) changes = reply.changes;
  }

  async function reset() {
    const previewed = changes;
    changes = null;
    await post("reset", { group, changes: previewed });
    return `Moved the offsets of ${counted(previewed.length, "partition")}.`;
  }

  const resetForm = () =>
    h(
      "details.panel",
      { id: "reset" },
      h("summary", "Reset the offsets"),
      h(
        "form.fields",
        {
          onsubmit: submitted((given) => resetting.run(() => preview(given))),
          oninput: dropPreview,
        },
        field("To earliest, latest, an offset, +N, -N or a time (UTC)", "to", { required: true }),
        field("Topic", "topic", { placeholder: "all" }),
        field("Partition", "partition", { type: "number", min: 0, placeholder: "all" }),
        h("button", "Preview"),
      ),
      changes && [
        drawChanges(changes),
        h("p", h("button", { onclick: () => resetting.run(reset) }, "Move these offsets")),
      ],
      resetting.outcome,
    );

  return {
    title: group,
    heading: () => h("h1", link("#/groups", "Groups"), " / ", visible(group)),
    read: () => get("group", { group }),
    draw: (report, { setup }) => [
      panel(
        "summary",
        null,
        facts({
          Type: report.job ? "pipeline job" : report.type,
          State: report.job ? undefined : report.state,
          Lag: number(report.lag),
          Checkpoint: report.job?.checkpoint,
          Rejects: report.job ? rejects(report.job) : undefined,
          Error: report.error ?? undefined,
        }),
      ),
      !setup.read_only && !report.job && resetForm(),
      panel("positions", null, drawPositions(report)),
      !report.job && panel("members", "Members", drawMembers(report.members)),
    ],
  };
}

function drawPositions({ positions, members, times }) {
  const owners = Map.groupBy(
    members.flatMap((member) => member.assignment.map((key) => [key.join("-"), member])),
    ([name]) => name,
  );
  const readers = (each) =>
    (owners.get(nameOf(each)) ?? []).map(([, member]) => member.client_id).join(", ");
  const span = Math.max(-times[0] || 0, MIN_SPAN);
  const course = (each) =>
    each.history.map((lag, index) => [times[index], lag]).filter(([, lag]) => lag !== null);
  const figure = (title, name) => ({
    title,
    numeric: true,
    value: (each) => each[name],
    cell: (each) => number(each[name]),
  });
  const next = (each) =>
    recordsAddress(each.topic, { partition: each.partition, from: each.offset ?? 0 });
  const columns = [
    {
      title: "Partition",
      value: nameOf,
      text: nameOf,
      cell: (each) => link(partitionAddress(each.topic, each.partition), nameOf(each)),
    },
    {
      ...figure("Committed", "offset"),
      cell: (each) => [
        link(next(each), each.offset === null ? "not committed" : number(each.offset)),
        each.offset > (each.end_offset ?? Infinity) && h("span.offline", " beyond the end"),
      ],
    },
    figure("End", "end_offset"),
    figure("Lag", "lag"),
    {
      title: `Last ${Math.round(span)} s`,
      cell: (each) => chart({ in: course(each) }, span, `The lag of ${nameOf(each)}`),
    },
    { title: "Read by", value: readers, text: readers, cell: (each) => visible(readers(each)) },
  ];
  return positions.length
    ? list("partition", columns, positions, "-Lag")
    : quiet("It has neither offsets nor partitions.");
}

function drawMembers(members) {
  const columns = [
    { title: "Client", cell: (each) => visible(each.client_id) },
    { title: "Host", cell: (each) => each.host },
    { title: "Partitions", numeric: true, cell: (each) => each.assignment.length },
    { title: "Member id", cell: (each) => visible(each.member_id) },
  ];
  return members.length ? table(columns, members, (each) => each.member_id) : quiet("None.");
}

function drawChanges(changes) {
  const effect = ({ old, new: now }) => {
    if (old === null || old === now) return "";
    return `${number(Math.abs(now - old))} ${now > old ? "skipped" : "read again"}`;
  };
  return table(
    [
      { title: "Partition", cell: nameOf },
      {
        title: "Is",
        numeric: true,
        cell: (each) => (each.old === null ? "not committed" : number(each.old)),
      },
      { title: "Would be", numeric: true, cell: (each) => number(each.new) },
      { title: "Effect", cell: effect },
    ],
    changes,
  );
}
