"""Keeps a table healthy while a job goes on writing to it. It touches only that job's own files."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from pyspark.sql import SparkSession

from floodmark.pipeline.schema.names import named
from floodmark.pipeline.sinks.table.files import FILE, ROWS_IN_A_KEYED_FILE, TableFiles
from floodmark.pipeline.sinks.table.table import (
    Change,
    DataFile,
    Version,
    is_made_by,
)

BATCHES_BETWEEN = 10
SMALL_BYTES = 32 * 1024 * 1024
FILES_TO_MERGE = 8
MAX_BYTES_AT_ONCE = 512 * 1024 * 1024


def merge_small_files(spark: SparkSession, store: TableFiles, version: Version) -> None:
    small = _worth_merging(store, version)
    if small and version.why_not_rewritable() is None:
        rows = store.read(spark, version, small).drop(FILE)
        if not store.is_keyed:
            tasks = math.ceil(sum(each.size for each in small) / (4 * SMALL_BYTES))
            rows = (
                rows.repartition(tasks, *map(named, version.partition_by))
                if version.partition_by
                else rows.coalesce(tasks)
            )
        change = Change(
            version.schema, version.partition_by, store.write(rows, version.partition_by), small
        )
        # Another writer may have come first. The next turn then tries again.
        now = store.table.load()
        if (
            now
            and now.schema == version.schema
            and set(small) <= set(now.files())
            and now.why_not_rewritable() is None
        ):
            store.table.replace_files(now, change, store.job_id)


def _worth_merging(store: TableFiles, version: Version) -> Sequence[DataFile]:
    """Only files of a like size are merged, so that a row is written a few times in all."""
    most_rows = ROWS_IN_A_KEYED_FILE / 2 if store.is_keyed else math.inf
    alike: dict[object, list[DataFile]] = defaultdict(list)
    for each in version.files():
        if (
            is_made_by(store.job_id, each.address)
            and each.size < SMALL_BYTES
            and (rows := each.rows or 1) < most_rows
        ):
            alike[each.partition, int(math.log(max(rows, 1000), FILES_TO_MERGE))].append(each)
    chosen, room = [], MAX_BYTES_AT_ONCE
    for each in (one for group in alike.values() if len(group) >= FILES_TO_MERGE for one in group):
        if (room := room - each.size) >= 0:
            chosen.append(each)
    return chosen


def delete_unused_files(store: TableFiles, version: Version) -> None:
    """A file goes if it was unused at two looks that lie the table's retention apart."""
    folder = store.table.folder()
    assert folder is not None
    record, now = store.own("unused"), time.time()
    # The time has a file of its own, so that most calls need not read the long list.
    looked = store.own("looked")
    earlier: set[str] = set()
    with suppress(ValueError):
        if looked.exists() and now - float(looked.read_bytes()) < version.retention_seconds:
            return
        earlier = (
            set(json.loads(record.read_bytes())) if looked.exists() and record.exists() else earlier
        )
    in_use = version.names_in_use()
    unused = [
        each
        for each in folder.walk()
        if is_made_by(store.job_id, each.name) and each.name not in in_use
    ]
    for each in unused:
        if each.name in earlier:
            each.delete()
    looked.write_text(str(now))
    record.write_text(json.dumps([each.name for each in unused if each.name not in earlier]))
