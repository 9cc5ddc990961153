"""A topic's records as a typed table, and the records that do not fit it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from pyspark.sql import Column, DataFrame, Observation, functions
from pyspark.sql.types import StructType

from floodmark.pipeline.counts import Counts

METADATA = ("key", "partition", "offset", "timestamp", "headers")
_EXCERPT_LENGTH = 120


@dataclass(frozen=True, slots=True)
class Decoded:
    records: DataFrame
    """What Spark's connector gives, and `problem`."""
    fields: Mapping[str, Column]

    def skipping_bad(self) -> Self:
        return replace(self, records=self.records.where(functions.isnull("problem")))

    def failing_on_bad(self) -> Self:
        """A bad record fails the query, whichever of its columns that reads."""
        is_good = functions.when(functions.isnull("problem"), True)
        return replace(self, records=self.records.where(is_good.otherwise(_failure())))

    def observed(self, observation: Observation) -> Self:
        return replace(self, records=self.records.observe(observation, *count_columns()))

    def table(self, extras: Mapping[str, Column] | None = None) -> DataFrame:
        """Return the fields, then the `extras`. Tombstones are no rows."""
        columns = {**self.fields, **(extras or {})}
        rows = self.records.where(functions.isnotnull("value"))
        return rows.select(*(column.alias(name) for name, column in columns.items()))

    def rejects(self) -> DataFrame:
        return self.records.where(functions.isnotnull("problem")).selectExpr(
            "topic", "partition", "offset", "key", "value AS bytes", "problem AS reason"
        )


def count_columns() -> list[Column]:
    return [
        functions.count("value").alias("read"),
        functions.count("problem").alias("rejected"),
        functions.count_if(functions.isnull("value")).alias("tombstones"),
    ]


def counts_of(row: Mapping[str, int | None]) -> Counts:
    return Counts(**{name: count or 0 for name, count in row.items()})


def metadata_column(name: str) -> Column:
    return functions.col(name).cast("string") if name == "key" else functions.col(name)


def metadata_name(source: str, schema: StructType) -> str:
    """A field of the values keeps its name, and the record's own column gains an underscore."""
    taken = {name.lower() for name in schema.names}
    while source in taken:
        source = f"_{source}"
    return source


def rejection() -> Column:
    details = functions.col("problem").alias("reason"), functions.col("value").alias("bytes")
    return functions.when(functions.isnotnull("problem"), functions.struct(*details))


def _failure() -> Column:
    excerpt = f"left(make_valid_utf8(string(value)), {_EXCERPT_LENGTH})"
    message = functions.format_string(
        "topic %s, partition %d, offset %d: %s: %s",
        "topic",
        "partition",
        "offset",
        "problem",
        functions.regexp_replace(functions.expr(excerpt), r"[\p{Cc}\u2028\u2029]", "?"),
    )
    return functions.raise_error(message)
