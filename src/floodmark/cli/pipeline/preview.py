"""`floodmark ingest --preview`: show what would be sent."""

import json
from typing import TYPE_CHECKING

import msgspec

from floodmark.cli.tables import print_table, printable

if TYPE_CHECKING:
    from floodmark.pipeline.jobs.preview import Preview

_MAX_CELL_LENGTH = 40


def print_preview(preview: "Preview", *, as_json: bool) -> None:
    if as_json:
        report = {
            "files": preview.files,
            "columns": [{"name": name, "type": kind} for name, kind in preview.types.items()],
            "first_rows": list(map(msgspec.Raw, preview.values)),
            "rows": preview.good,
            "bad_rows": preview.bad,
            "first_bad_rows": preview.first_bad,
            "decisions": preview.decisions,
        }
        print(msgspec.json.encode(report).decode())
        return
    if preview.types:
        print_table(
            ["COLUMN", "TYPE"],
            [(name, kind or "as written") for name, kind in preview.types.items()],
        )
        print()
        rows = [msgspec.json.decode(value, type=dict[str, msgspec.Raw]) for value in preview.values]
        print_table(
            list(preview.types), [[_shown(row.get(name)) for name in preview.types] for row in rows]
        )
        print()
    for line in (*preview.decisions, *preview.first_bad):
        print(printable(line))
    bad = f" Bad rows: {preview.bad:,}; they stop a run without --rejects." if preview.bad else ""
    print(
        f"Files: {len(preview.files):,}. Rows to send: {preview.good:,}.{bad}\nNothing was written."
    )


def _shown(value: msgspec.Raw | None) -> str | None:
    text = "null" if value is None else bytes(value).decode()
    if text == "null":
        return None
    text = json.loads(text) if text.startswith('"') else text
    return text if len(text) <= _MAX_CELL_LENGTH else text[: _MAX_CELL_LENGTH - 1] + "…"
