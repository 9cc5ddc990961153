"""How an aggregate that rewrites its rows is kept in a topic."""

from dataclasses import replace

from pyspark.sql import Column, DataFrame

from floodmark.errors import UsageError, warn
from floodmark.pipeline.checkpoint.store import Checkpoint, Options
from floodmark.pipeline.location import Location
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.spark.grouping import grouping_of

_KEYS = "keys"


def has_table_keys(checkpoint: Location) -> bool:
    """A job that began under version 1 keeps its keys as they were, or a group would have two."""
    return Checkpoint.recorded_option(checkpoint, _KEYS) != ""


def keys_option(has_them: bool) -> Options:
    return {_KEYS: "for tables" if has_them else None}


def keyed_by_group(
    result: DataFrame, columns: RecordColumns, target: Target, output_mode: str
) -> RecordColumns:
    """Make the target a table if each group has a key of its own, by default its columns."""
    if output_mode == "append" or (grouping := grouping_of(result)) is None:
        if output_mode == "complete":
            target.keep_for_ever()
        return columns
    keyed = columns if columns.key is not None else replace(columns, key=grouping.default_key())
    names = keyed.key_names(result)
    if names is not None and grouping.is_key(names) and not grouping.drops_groups:
        target.make_table(required=False)
        return keyed

    if grouping.drops_groups:
        reason = "a stream cannot delete a group that HAVING or LIMIT drops later"
    else:
        reason = "its key is not made of all its grouping columns, and only those"
    if target.is_compacted() and not isinstance(columns.key, Column):
        raise UsageError(f"topic {target.name} is compacted, but the result is no table: {reason}")
    target.keep_for_ever()
    warn(f"topic {target.name} gets a new row whenever a group changes, and is no table: {reason}")
    return keyed
