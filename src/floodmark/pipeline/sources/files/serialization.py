"""Turn typed columns into a record's key and value."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, functions

from floodmark.pipeline.formats.json.values import encode_row
from floodmark.pipeline.schema.names import named
from floodmark.pipeline.sources.files.scan import FileScan


def serialized(
    scan: FileScan, rows: DataFrame, names: Sequence[str], values: Sequence[Column]
) -> DataFrame:
    """Add `value` to the rows, from these values under these names, and a `key` of one column."""
    # The user's names are in scope while they are encoded, so ours hide under one that is not.
    ours = "_" * max(map(len, names)) + "ours"
    columns = [value.alias(name) for name, value in zip(names, values, strict=True)]
    table = rows.select(*columns, functions.struct("*").alias(ours))
    keys = scan.key_columns(names)
    key = named(keys[0]) if len(keys) == 1 else functions.lit(None)
    return table.select(
        f"{ours}.*", key.cast("string").alias("key"), encode_row(table.drop(ours)).alias("value")
    )
