// Chooses the view for the address, and keeps it and the cluster's health up to date.
//
// A view has a `title`, may `read` its data, which is then done again and again, and can `draw` it.

import { currentAddress } from "./addresses.js";
import { Feed, get } from "./api.js";
import { h, update } from "./elements.js";
import { groupView } from "./views/group.js";
import { groupsView, jobsView } from "./views/groups.js";
import { overview } from "./views/overview.js";
import { recordView } from "./views/record.js";
import { recordsView } from "./views/records.js";
import { subjectsView, subjectView } from "./views/schemas.js";
import { topicView } from "./views/topic.js";
import { topicsView } from "./views/topics.js";
import { link, quiet, sentence, warning } from "./widgets.js";

// In seconds. A reading takes longer while a broker is silent, which is no cause for alarm.
const MAX_AGE = 6;
const SECTIONS = {
  "": "Overview",
  topics: "Topics",
  groups: "Groups",
  jobs: "Jobs",
  schemas: "Schemas",
};
const VIEWS = {
  "": overview,
  topics: topicsView,
  "topics/*": topicView,
  "topics/*/partitions/*": topicView,
  "topics/*/records": recordsView,
  "topics/*/partitions/*/records/*": recordView,
  groups: groupsView,
  "groups/*": groupView,
  jobs: jobsView,
  schemas: subjectsView,
  "schemas/*": subjectView,
};
const missingView = () => ({ title: "Not found", draw: () => warning("there is no such page") });

const byId = (id) => document.getElementById(id);
const setup = new Feed(() => get("setup"), drawSoon);
const cluster = new Feed(() => get("cluster"), drawSoon);
let view,
  content,
  section,
  visits = 0,
  frame;

function navigate() {
  const { parts } = currentAddress();
  // Every second part is a name or a number.
  const pattern = parts.map((part, index) => (index % 2 ? "*" : part)).join("/");
  view?.leave?.();
  content?.stop();
  view = (Object.hasOwn(VIEWS, pattern) ? VIEWS[pattern] : missingView)(
    ...parts.filter((_, index) => index % 2),
  );
  content = view.read && new Feed(view.read, drawSoon);
  section = parts[0] ?? "";
  document.title = view.title ? `${view.title} · Floodmark` : "Floodmark";
  if (visits++) byId("view").focus({ preventScroll: true });
  draw();
}

function drawSoon() {
  frame ??= requestAnimationFrame(draw);
}

function draw() {
  cancelAnimationFrame(frame);
  frame = undefined;
  const current = (name) => name === section && "page";
  update(
    byId("sections"),
    Object.entries(SECTIONS).map(([name, title]) =>
      h("a", { href: `#/${name}`, "aria-current": current(name) }, title),
    ),
  );
  const isStale = drawHealth();
  const context = {
    setup: setup.value ?? { states: {}, journal: [], read_only: true },
    cluster: cluster.value,
    isStale,
  };
  const isReady = !content || content.value || view.drawsWithoutData;
  const isInBanner = isReady && content?.error?.message === cluster.error?.message;
  const problem = isInBanner ? undefined : content?.error?.message;
  update(
    byId("view"),
    h(
      "div.page",
      { "data-key": visits },
      view.heading?.(),
      warning(problem),
      isReady ? view.draw(content?.value, context) : !problem && quiet("Reading…"),
    ),
  );
}

function drawHealth() {
  const age = Math.max(cluster.age, content?.value ? content.age : 0);
  const isStale = Boolean(cluster.error) || cluster.age > MAX_AGE;
  const old = cluster.value && ` What is shown is ${Math.round(age)} s old.`;
  let [className, text] = ["healthy", "Healthy: every replica is in sync."];
  if (isStale) {
    const reason =
      cluster.error?.message ?? "the console's server, or the cluster, does not answer";
    [className, text] = ["offline", [`Out of touch. ${sentence(reason)}`, old]];
  } else if (!cluster.value) {
    [className, text] = ["quiet", "Connecting…"];
  } else if (cluster.value.problems.length) {
    className = cluster.value.critical ? "offline" : "under-replicated";
    text = [cluster.value.problems.join(" "), section !== "" && [" ", link("#/", "Show")]];
  }
  byId("health").className = className;
  update(byId("health"), text);
  byId("age").classList.toggle("offline", age > MAX_AGE);
  update(byId("age"), cluster.value && `As of ${Math.round(age)} s ago. `, "Times are in UTC.");
  byId("view").classList.toggle("stale", isStale || age > MAX_AGE);
  return isStale;
}

addEventListener("hashchange", navigate);
addEventListener("redraw", drawSoon);
setInterval(drawSoon, 1000);
navigate();
