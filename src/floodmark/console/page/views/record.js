// One record in full, as JSON, text or hex.

import { recordsAddress } from "../addresses.js";
import { get } from "../api.js";
import { h } from "../elements.js";
import {
  counted,
  facts,
  link,
  number,
  panel,
  quiet,
  redraw,
  table,
  time,
  visible,
  warning,
} from "../widgets.js";
import { topicHeading } from "./topic.js";

const BYTES_A_LINE = 16;
const FORMS = { json: "JSON", text: "Text", hex: "Hex" };

export function recordView(topic, partition, offset) {
  const chosen = {};
  let record;

  function drawPart(name, title) {
    const forms = record[name];
    if (forms === null) return panel(name, title, h("i.quiet", "null"));
    const offered = Object.keys(FORMS).filter((form) => form === "hex" || form in forms);
    const shown = chosen[name] ?? offered[0];
    const button = (form) =>
      h(
        "button",
        {
          "aria-pressed": String(form === shown),
          onclick: () => ((chosen[name] = form), redraw()),
        },
        FORMS[form],
      );
    return panel(
      name,
      null,
      h(
        "div.bar",
        h("h2", title),
        h(
          "span.quiet",
          counted(forms.size, "byte"),
          forms.has_schema && ", decoded with its schema",
        ),
        h("span.actions", offered.map(button)),
      ),
      h(
        "pre",
        { class: shown, "data-key": shown },
        shown === "hex" ? (forms.dump ??= hexDump(forms.base64)) : visible(forms[shown]),
      ),
    );
  }

  const inline = (forms) =>
    forms === null
      ? h("i.quiet", "null")
      : h(
          "pre",
          "text" in forms
            ? visible(forms.text)
            : [h("i.quiet", "hex "), hex(bytesOf(forms.base64))],
        );
  const headerColumns = ["Name", "Value"].map((title, index) => ({
    title,
    cell: (pair) => inline(pair[index]),
  }));

  return {
    title: `${topic}-${partition} at ${offset}`,
    heading: () => topicHeading(topic),
    // A record does not change, so it is read once.
    read: async () => (record ??= await get("record", { topic, partition, offset })),
    draw: () => [
      panel(
        "place",
        null,
        facts({
          Partition: partition,
          Offset: number(Number(offset)),
          Time: `${time(record.timestamp)} UTC`,
        }),
        h(
          "p",
          link(recordsAddress(topic, { partition, from: offset }), "The records from here on"),
        ),
        warning(record.undecoded),
      ),
      drawPart("key", "Key"),
      drawPart("value", "Value"),
      panel(
        "headers",
        "Headers",
        record.headers.length ? table(headerColumns, record.headers) : quiet("None."),
      ),
    ],
  };
}

const bytesOf = (base64) => Array.from(atob(base64), (each) => each.charCodeAt(0));
const hex = (bytes) => bytes.map((each) => each.toString(16).padStart(2, "0")).join(" ");

function hexDump(base64) {
  const [bytes, lines] = [bytesOf(base64), []];
  for (let at = 0; at < bytes.length; at += BYTES_A_LINE) {
    const line = bytes.slice(at, at + BYTES_A_LINE);
    const letters = String.fromCharCode(...line).replace(/[^ -~]/g, ".");
    lines.push(
      `${at.toString(16).padStart(8, "0")}  ${hex(line).padEnd(3 * BYTES_A_LINE)} ${letters}`,
    );
  }
  return lines.join("\n");
}
