"""Keyed records that a checkpoint keeps as Parquet, since compaction changes them in the topic."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from floodmark.pipeline.location import Location
from floodmark.pipeline.spark.filesystems import as_pattern


def save_rows(rows: DataFrame, folder: Location) -> DataFrame:
    """Return them as they are read from there."""
    folder.parent.make_folder()
    rows.write.parquet(folder.address, mode="overwrite")
    folder.sync_changes(since=0)
    folder.parent.sync()
    return rows.sparkSession.read.schema(rows.schema).parquet(as_pattern(folder.address))


def changes_between(old: DataFrame, new: DataFrame, compared: Sequence[str]) -> DataFrame:
    """Return the new and changed records, and a tombstone for each key that has vanished."""
    changed = new.join(old, ["key", *compared], "anti")
    vanished = old.select("key").join(new, "key", "anti")
    return changed.unionByName(vanished, allowMissingColumns=True)


def newer_than(records: DataFrame, ranges: Sequence[range]) -> DataFrame:
    listed = ", ".join(f"{span.stop}L" for span in (*ranges, range(0)))
    return records.where(f"offset >= coalesce(get(array({listed}), partition), 0)")
