// A card for each partition, with a bar for each replica.

import { element, number } from "./elements.js";

// A broker that is down tells nothing, so its bar stays where it was last seen.
const lastSeen = new Map();

export function drawPartition(partition, selected, onSelect) {
  const replicas = [...partition.replicas].sort((a, b) => a - b).map((id) => {
    const key = `${partition.topic}/${partition.partition}/${id}`;
    if (partition.views[id]) lastSeen.set(key, partition.views[id]);
    return { id, view: lastSeen.get(key), live: id in partition.views };
  });
  const views = replicas.map((each) => each.view).filter(Boolean);
  const start = Math.min(...views.map((view) => view.start_offset));
  const end = Math.max(start + 1, ...views.map((view) => view.end_offset));
  const scale = (offset) => (100 * Math.max(offset - start, 0)) / (end - start);
  const watermark = partition.views[partition.leader]?.high_watermark;
  const facts = [`epoch ${partition.leader_epoch}`, `ISR ${partition.isr.length} of ${replicas.length}`];
  if (watermark !== undefined) facts.push(`high watermark ${number(watermark)}`);

  const name = element("button", "name", `${partition.topic}-${partition.partition}`);
  name.setAttribute("aria-pressed", selected);
  name.addEventListener("click", onSelect);
  const card = element(
    "article",
    `partition${selected ? " selected" : ""}`,
    element(
      "div",
      "bar",
      name,
      element("span", `tag ${partition.condition}`, partition.condition),
      element("span", "quiet facts", facts.join(" · ")),
    ),
    replicas.map((each) => drawReplica(partition, each, scale, watermark)),
  );
  // Not a click: under load the card is redrawn between the press and the release.
  card.addEventListener("pointerdown", onSelect);
  return card;
}

function roleOf(partition, id) {
  if (id === partition.leader) return "leader";
  if (partition.isr.includes(id)) return "ISR";
  if (partition.elr.includes(id)) return "ELR";
  if (partition.last_known_elr.includes(id)) return "last ELR";
  return partition.adding.includes(id) ? "joining" : "out";
}

function drawReplica(partition, { id, view, live }, scale, watermark) {
  const track = element("div", "track");
  const place = (className, from, to, label) => {
    const piece = element("span", className, scale(to) - scale(from) > 7 && label);
    piece.style.left = `${scale(from)}%`;
    if (to !== from) piece.style.width = `${scale(to) - scale(from)}%`;
    track.append(piece);
    return piece;
  };
  if (view) {
    const epochs = view.epochs.length ? view.epochs : [{ start_offset: view.start_offset }];
    epochs.forEach(({ epoch, start_offset: from }, index) => {
      const to = epochs[index + 1]?.start_offset ?? view.end_offset;
      if (to <= from) return;
      const known = epoch !== undefined;
      const piece = place(`committed shade-${(epoch ?? 0) % 3}`, from, to, known && `e${epoch}`);
      if (known) piece.title = `Epoch ${epoch}: offsets ${number(from)} to ${number(to - 1)}`;
    });
    const committed = watermark ?? view.high_watermark;
    if (view.end_offset > committed) place("pending", committed, view.end_offset);
  }
  if (watermark !== undefined) place("watermark", watermark, watermark);
  const role = roleOf(partition, id);
  const row = element(
    "div",
    `replica${live ? "" : " absent"}`,
    element("span", "", `broker ${id}`),
    element("span", `tag role-${role.replace(" ", "-").toLowerCase()}`, role),
    track,
    element("span", "end", view ? number(view.end_offset) : "?"),
  );
  row.dataset.broker = id;
  row.lastChild.title = live ? "Its log's end" : "Its log's end, when it last answered";
  return row;
}
