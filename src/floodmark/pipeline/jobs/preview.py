"""What an ingest would send. It writes nothing, not even to the checkpoint."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import functions

from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.location import Location
from floodmark.pipeline.sources.files.conventions import Conventions
from floodmark.pipeline.sources.files.row_checks import EXCERPT_LENGTH
from floodmark.pipeline.sources.files.sent import SentFiles
from floodmark.pipeline.sources.files.source import FileSource

_ROWS = 10
_BAD_ROWS = 5


@dataclass(frozen=True, slots=True)
class Preview:
    files: Sequence[str]
    types: dict[str, str | None]
    """None for a field of JSON that goes as it is."""
    values: Sequence[str]
    """Of the first records."""
    good: int
    bad: int
    first_bad: Sequence[str]
    decisions: Sequence[str]


def preview(source: FileSource, checkpoint_folder: Location | None) -> Preview:
    files, conventions = source.required_files(), Conventions()
    if checkpoint_folder is not None:
        checkpoint = Checkpoint(checkpoint_folder, "")
        sent = SentFiles(source.spark, checkpoint, checkpoint.next_batch())
        files, conventions = sent.unsent(files, remember=False), sent.conventions
    records = source.records(files, conventions)

    in_order = records.frame.withColumn("place", functions.monotonically_increasing_id())
    values = [row.value for row in in_order.orderBy("rank", "place").select("value").take(_ROWS)]
    types: dict[str, str | None] = {
        field.name: field.dataType.simpleString().upper() for field in records.schema or ()
    } or dict.fromkeys(name for value in values for name in json.loads(value, parse_int=str))
    first_bad = []
    if records.rejects is not None:
        text = f"left(text, {EXCERPT_LENGTH})"
        bad = records.rejects.selectExpr("file", "row", "reason", text).orderBy("file", "row")
        first_bad = ["{}, row {}: {}: {!r}".format(*each) for each in bad.take(_BAD_ROWS)]
    return Preview(
        list(map(str, files)),
        types,
        values,
        records.count,
        records.rejected,
        first_bad,
        [*records.decisions, *records.notes],
    )
