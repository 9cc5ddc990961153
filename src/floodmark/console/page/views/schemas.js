// The registry's subjects, and one subject's versions with their differences.

import { currentAddress, subjectAddress } from "../addresses.js";
import { get } from "../api.js";
import { h } from "../elements.js";
import { facts, link, list, panel, quiet, visible } from "../widgets.js";

const COLUMNS = [
  {
    title: "Subject",
    value: String,
    text: String,
    cell: (name) => link(subjectAddress(name), visible(name)),
  },
];
const KINDS = { "+": "added", "-": "removed", "@": "quiet" };

export function subjectsView() {
  return {
    title: "Schemas",
    heading: () => h("h1", "Schemas"),
    read: () => get("subjects"),
    draw: ({ subjects }) =>
      panel(
        "subjects",
        null,
        subjects.length ? list("subject", COLUMNS, subjects, "Subject") : quiet("No schema yet."),
      ),
  };
}

export function subjectView(subject) {
  const { version, base } = currentAddress().query;

  const choices = (label, versions, chosen, query) =>
    h(
      "nav",
      { "aria-label": label },
      h("span.quiet", label),
      versions.map((each) =>
        h(
          "a",
          { href: subjectAddress(subject, query(each)), "aria-current": each === chosen && "true" },
          each,
        ),
      ),
    );

  function draw(found) {
    const others = found.versions.filter((each) => each !== found.version);
    const references = found.references.map((each) => [
      link(subjectAddress(each.subject, { version: each.version }), each.name),
      " ",
    ]);
    const lines = found.difference.map((line) =>
      h("span", { class: KINDS[line[0]] }, visible(`${line}\n`)),
    );
    return [
      panel(
        "summary",
        null,
        choices("Version", found.versions, found.version, (each) => ({ version: each })),
        facts({
          Type: found.type,
          Id: found.id,
          Compatibility: found.compatibility,
          References: references.length ? references : undefined,
        }),
      ),
      others.length > 0 &&
        panel(
          "difference",
          null,
          choices("Changes since version", others, found.base, (each) => ({
            version: found.version,
            base: each,
          })),
          found.base !== null &&
            (lines.length ? h("pre", lines) : quiet("Their text is the same.")),
        ),
      panel("schema", "Schema", h("pre", visible(found.text))),
    ];
  }

  return {
    title: subject,
    heading: () => h("h1", link("#/schemas", "Schemas"), " / ", visible(subject)),
    read: () => get("subject", { subject, version, base }),
    draw,
  };
}
