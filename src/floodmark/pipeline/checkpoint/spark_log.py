"""Reads the files in which Structured Streaming plans its batches."""

import json
from collections.abc import Iterable

from floodmark.pipeline.checkpoint.store import Checkpoint


def planned_ends(checkpoint: Checkpoint, batch: int, topic: str) -> list[int]:
    """Return where a batch ends in each partition; nothing before the first."""
    # A version and the query's settings come first, then a line for each source.
    return [] if batch < 0 else _offsets_in(checkpoint.plan_text(batch).splitlines()[2:], topic)


def planned_watermark_ms(checkpoint: Checkpoint, batch: int) -> int:
    if batch < 0:
        return 0
    return int(json.loads(checkpoint.plan_text(batch).splitlines()[1])["batchWatermarkMs"])


def initial_offsets(checkpoint: Checkpoint, topic: str) -> list[int]:
    return _offsets_in(initial_offset_files(checkpoint).values(), topic)


def initial_offset_files(checkpoint: Checkpoint) -> dict[str, str]:
    """Return the text of each source's file, by its path within the log."""
    paths = (f"sources/{name}/0" for name in (checkpoint.log / "sources").names())
    files = {path: checkpoint.log / path for path in paths}
    return {path: file.read_bytes().decode() for path, file in files.items() if file.exists()}


def _offsets_in(texts: Iterable[str], topic: str) -> list[int]:
    for text in texts:
        try:
            offsets = json.loads(text[text.find("{") :])[topic]
            return [int(offsets[str(index)]) for index in range(len(offsets))]
        except (KeyError, TypeError, ValueError):
            continue  # another source's
    return []
