// Pieces that several views use.

import { changeQuery, currentAddress } from "./addresses.js";
import { Failure } from "./api.js";
import { h } from "./elements.js";

export const redraw = () => dispatchEvent(new Event("redraw"));

export const number = (value) => (value === null ? "unknown" : value.toLocaleString("en"));
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const quiet = (...text) => h("p.quiet", text);
export const warning = (text) => text && h("p.warning", { role: "alert" }, sentence(text));
export const link = (href, ...text) => h("a", { href }, text);
export const tag = (text) =>
  h("span.tag", { class: text.replaceAll(" ", "-").toLowerCase() }, text);
export const panel = (id, title, ...children) =>
  h("section.panel", { id }, title && h("h2", title), children);
export const sentence = (text) =>
  `${text[0].toUpperCase()}${text.slice(1)}${/[.?]$/.test(text) ? "" : "."}`;

export function time(milliseconds, digits = 3) {
  const date = new Date(milliseconds);
  if (milliseconds < 0 || Number.isNaN(date.getTime())) return "no time";
  return date
    .toISOString()
    .replace("T", " ")
    .slice(0, digits ? -1 : -5);
}

const HIDDEN = /((?![\n\t])[\p{Cc}\p{Bidi_Control}\u200b\ufeff])/u;
const MAX_MARKED = 2000;

// Characters that cannot be seen, or that reorder text, are named. Line breaks and spaces stay.
export function visible(text) {
  const name = (each) => `U+${each.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  const parts = text.split(HIDDEN);
  // An element for each of very many would make the page slow.
  if (parts.length > 2 * MAX_MARKED)
    return parts.map((part, index) => (index % 2 ? `[${name(part)}]` : part)).join("");
  return parts.map((part, index) => (index % 2 ? h("span.control", name(part)) : part));
}

export const command = (text) =>
  h(
    "span.command",
    h("code", text),
    h("button", { type: "button", onclick: () => navigator.clipboard.writeText(text) }, "Copy"),
  );

export const facts = (pairs) =>
  h(
    "dl.facts",
    Object.entries(pairs).map(
      ([name, value]) => value !== undefined && h("div", h("dt", name), h("dd", value)),
    ),
  );

export const field = (label, name, attributes = {}, kind = "input") =>
  h(
    "label",
    h("span", label),
    h(kind, { name, autocomplete: "off", spellcheck: "false", ...attributes }),
  );

export const submitted = (use) => (event) => {
  event.preventDefault();
  use(Object.fromEntries(new FormData(event.target)), event.target);
};

// Something that a button does. It is not done twice at once, and its outcome stays on the page.
export class Action {
  busy = false;
  #outcome = null;

  async run(work) {
    if (this.busy) return;
    [this.busy, this.#outcome] = [true, null];
    redraw();
    try {
      const said = await work();
      this.#outcome = said ? () => h("p.healthy", { role: "status" }, said) : null;
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      this.#outcome = () => warning(error.message);
    } finally {
      this.busy = false;
      redraw();
    }
  }

  get outcome() {
    return this.#outcome?.();
  }
}

// A narrow window leaves out the columns that are `minor`.
export function table(headings, rows, key = (row, index) => index) {
  const kindOf = ({ numeric, minor }) =>
    [numeric && "numeric", minor && "minor"].filter(Boolean).join(" ");
  const cell = (row, column) => h("td", { class: kindOf(column) }, column.cell(row));
  return h(
    "div.scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((each) =>
            h("th", { class: kindOf(each), "aria-sort": each.order }, each.title),
          ),
        ),
      ),
      h(
        "tbody",
        rows.map((row, index) =>
          h(
            "tr",
            { "data-key": key(row, index) },
            headings.map((each) => cell(row, each)),
          ),
        ),
      ),
    ),
  );
}

// A table with a filter, which any column with a `value` can sort. The first column names the row.
export function list(noun, columns, rows, usualOrder) {
  const { filter = "", sort = usualOrder } = currentAddress().query;
  const descending = sort.startsWith("-");
  const sorted =
    columns.find((each) => each.value && each.title === sort.replace(/^-/, "")) ?? columns[0];
  const words = filter.toLowerCase().split(/\s+/);
  const shown = rows.filter((row) => {
    const text = columns
      .map((each) => each.text?.(row) ?? "")
      .join(" ")
      .toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) =>
    typeof a === "string" ? collator.compare(a, b) : (a ?? Infinity) - (b ?? Infinity) || 0;
  shown.sort((a, b) => compare(sorted.value(a), sorted.value(b)) * (descending ? -1 : 1));
  const change = (changes) => (changeQuery(changes), redraw());
  const headings = columns.map((each) => {
    const downwards = each === sorted ? !descending : each.numeric;
    const onclick = () => change({ sort: `${downwards ? "-" : ""}${each.title}` });
    const order = each === sorted && (descending ? "descending" : "ascending");
    return {
      ...each,
      order,
      title: each.value ? h("button", { onclick }, each.title) : each.title,
    };
  });
  const oninput = (event) => change({ filter: event.target.value });
  return [
    h(
      "div.bar",
      h("input", {
        type: "search",
        value: filter,
        oninput,
        placeholder: "Filter",
        "aria-label": `Filter the ${noun}s`,
      }),
      h("span.quiet.count", filter && `${number(shown.length)} of `, counted(rows.length, noun)),
    ),
    table(headings, shown, columns[0].text),
  ];
}

// Each line is a list of [x, y], with x from -span to 0.
export function chart(lines, span, label) {
  const peak = Math.max(
    1,
    ...Object.values(lines)
      .flat()
      .map(([, y]) => y),
  );
  const points = (line) =>
    line.map(([x, y]) => `${100 + (100 * x) / span},${42 - (40 * y) / peak}`).join(" ");
  return h(
    "svg.chart",
    { viewBox: "0 0 100 44", preserveAspectRatio: "none", role: "img", "aria-label": label },
    Object.entries(lines).map(([name, line]) =>
      h("polyline", { class: name, points: points(line) }),
    ),
  );
}
