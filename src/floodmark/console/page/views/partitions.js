// A card for each partition, with a bar for each replica.

import { partitionAddress } from "../addresses.js";
import { h } from "../elements.js";
import { number, tag } from "../widgets.js";

// A broker that is down tells nothing, so its bar stays where it was last seen.
const lastSeen = new Map();

export function drawPartition(partition, selected) {
  const replicas = partition.replicas
    .toSorted((a, b) => a - b)
    .map((id) => {
      const key = `${partition.topic}/${partition.partition}/${id}`;
      if (partition.views[id]) lastSeen.set(key, partition.views[id]);
      return { id, view: lastSeen.get(key), live: id in partition.views };
    });
  const views = replicas.map((each) => each.view).filter(Boolean);
  const start = Math.min(...views.map((view) => view.start_offset));
  const end = Math.max(start + 1, ...views.map((view) => view.end_offset));
  const scale = (offset) => (100 * Math.max(offset - start, 0)) / (end - start);
  const watermark = partition.views[partition.leader]?.high_watermark;
  const facts = [
    `epoch ${partition.leader_epoch}`,
    `ISR ${partition.isr.length} of ${replicas.length}`,
  ];
  if (partition.condition === "unknown") facts.push("as last known");
  if (watermark !== undefined) facts.push(`high watermark ${number(watermark)}`);

  const href = partitionAddress(partition.topic, partition.partition);
  return h(
    "article.partition",
    { class: selected && "selected", "data-key": partition.partition },
    h(
      "div.bar",
      h(
        "a.name",
        { href, "aria-current": selected && "true" },
        `${partition.topic}-${partition.partition}`,
      ),
      tag(partition.condition),
      h("span.quiet.figures", facts.join(" · ")),
    ),
    replicas.map((each) => drawReplica(partition, each, scale, watermark)),
  );
}

function roleOf(partition, id) {
  if (id === partition.leader) return "leader";
  if (partition.isr.includes(id)) return "ISR";
  if (partition.elr.includes(id)) return "ELR";
  if (partition.last_known_elr.includes(id)) return "last ELR";
  return partition.adding.includes(id) ? "joining" : "out";
}

function drawReplica(partition, { id, view, live }, scale, watermark) {
  const piece = (className, from, to, label, title) => {
    const width = scale(to) - scale(from);
    const style = `left: ${scale(from)}%;${to === from ? "" : ` width: ${width}%;`}`;
    return h("span", { class: className, style, title }, width > 7 && label);
  };
  const pieces = [];
  if (view) {
    const epochs = view.epochs.length ? view.epochs : [{ start_offset: view.start_offset }];
    epochs.forEach(({ epoch, start_offset: from }, index) => {
      const to = epochs[index + 1]?.start_offset ?? view.end_offset;
      const known = epoch !== undefined;
      const title = known && `Epoch ${epoch}: offsets ${number(from)} to ${number(to - 1)}`;
      if (to > from)
        pieces.push(
          piece(`committed shade-${(epoch ?? 0) % 3}`, from, to, known && `e${epoch}`, title),
        );
    });
    const committed = watermark ?? view.high_watermark;
    if (view.end_offset > committed) pieces.push(piece("pending", committed, view.end_offset));
  }
  if (watermark !== undefined) pieces.push(piece("watermark", watermark, watermark));
  return h(
    "div.replica",
    { class: !live && "absent", "data-key": id },
    h("span", `broker ${id}`),
    tag(roleOf(partition, id)),
    h("div.track", pieces),
    h(
      "span.numeric",
      { title: live ? "Its log's end" : "Its log's end, when it last answered" },
      view ? number(view.end_offset) : "?",
    ),
  );
}
