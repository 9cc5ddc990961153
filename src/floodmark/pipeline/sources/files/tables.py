"""Turn typed columns into a record's key and value."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, functions

from floodmark.pipeline.formats.json.values import encode_row
from floodmark.pipeline.schema.names import named
from floodmark.pipeline.sources.files.column_names import column_for
from floodmark.pipeline.sources.files.reading import Reading
from floodmark.pipeline.sources.files.row_checks import safe_length, size_problem


def key_column(reading: Reading, names: Sequence[str]) -> str | None:
    key = reading.options.key
    return None if key is None else column_for("--key", key, names)


def encoded(
    rows: DataFrame, names: Sequence[str], values: Sequence[Column], key: str | None
) -> DataFrame:
    """Add `key` and `value` to the rows, from these values under these names."""
    # The user's names are in scope while they are encoded, so ours hide under one that is not.
    ours = "_" * max(map(len, names)) + "ours"
    columns = [value.alias(name) for name, value in zip(names, values, strict=True)]
    table = rows.select(*columns, functions.struct("*").alias(ours))
    keys = functions.lit(None) if key is None else named(key)
    return table.select(
        f"{ours}.*", keys.cast("string").alias("key"), encode_row(table.drop(ours)).alias("value")
    )


def with_size_problem(
    reading: Reading, rows: DataFrame, text_bytes: Column, names: list[str]
) -> DataFrame:
    """Only rows with so much text that they may not fit are encoded to be measured."""
    if reading.max_bytes is None:
        return rows
    problem = functions.when(
        text_bytes > safe_length(reading.max_bytes, names),
        size_problem(reading.max_bytes, functions.col("key"), functions.col("value")),
    )
    return rows.withColumn("problem", functions.coalesce("problem", problem))
