"""A topic's records as a typed table, and the records that do not fit it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from pyspark.sql import Column, DataFrame, Observation, functions

from floodmark.pipeline.counts import Counts

METADATA = ("key", "partition", "offset", "timestamp", "headers")
_CHANGE_COLUMNS = {
    "_key": "key_text",
    "_partition": "partition",
    "_offset": "offset",
    "_deleted": "value IS NULL",
}
_EXCERPT_LENGTH = 120


@dataclass(frozen=True, slots=True)
class Decoded:
    records: DataFrame
    """What Spark's connector gives, with `problem` and the columns of `TopicFormats.with_keys`."""
    fields: Mapping[str, Column]
    keeps_tombstones: bool = False

    def as_changes(self) -> Self:
        """Make a row of each record, with its key, its place and whether it is a deletion."""
        fields = dict(self.fields)
        for name, expression in _CHANGE_COLUMNS.items():
            fields[free_name(name, fields)] = functions.expr(expression)
        return replace(self, fields=fields, keeps_tombstones=True)

    def with_problem(self, problem: Column) -> Self:
        records = self.records.withColumn("problem", functions.coalesce("problem", problem))
        return replace(self, records=records)

    def with_column(self, name: str, expression: str) -> Self:
        """Add to the good records a column that is computed from their fields."""
        ours = free_name("_record", self.fields)
        visible = {free_name("timestamp", self.fields): functions.col("timestamp"), **self.fields}
        columns = (column.alias(field) for field, column in visible.items())
        both = self.records.select(functions.struct("*").alias(ours), *columns)
        value = functions.when(functions.isnull(f"{ours}.problem"), functions.expr(expression))
        return replace(self, records=both.select(f"{ours}.*", value.alias(name)))

    def skipping_bad(self) -> Self:
        return replace(self, records=self.records.where(functions.isnull("problem")))

    def skipping_corrected(self) -> Self:
        """Leave out a bad record if its key has a later one, as compaction would."""
        last = functions.expr("max(offset) OVER (PARTITION BY partition, key)")
        records = self.records.withColumn("last_offset", last)
        kept = records.where("problem IS NULL OR key IS NULL OR offset = last_offset")
        return replace(self, records=kept.drop("last_offset"))

    def failing_on_bad(self) -> Self:
        """A bad record fails the query, whichever of its columns that reads."""
        is_good = functions.when(functions.isnull("problem"), True)
        return replace(self, records=self.records.where(is_good.otherwise(_failure())))

    def observed(self, observation: Observation) -> Self:
        return replace(self, records=self.records.observe(observation, *self._counts()))

    def count(self) -> Counts:
        return counts_of(self.records.agg(*self._counts()).collect()[0].asDict())

    def table(self, extras: Mapping[str, Column] | None = None) -> DataFrame:
        """Return the fields, then the `extras`."""
        columns = {**self.fields, **(extras or {})}
        rows = self.records if self.keeps_tombstones else self.records.where("value IS NOT NULL")
        return rows.select(*(column.alias(name) for name, column in columns.items()))

    def rejects(self) -> DataFrame:
        return self.records.where(functions.isnotnull("problem")).selectExpr(
            "topic", "partition", "offset", "key", "headers", "value AS bytes", "problem AS reason"
        )

    def _counts(self) -> list[Column]:
        is_row = "true" if self.keeps_tombstones else "value IS NOT NULL"
        return [
            functions.expr(f"count_if({is_row}) AS read"),
            functions.expr("count(problem) AS rejected"),
            functions.expr(f"count_if(NOT {is_row}) AS tombstones"),
        ]


def counts_of(row: Mapping[str, int | None]) -> Counts:
    return Counts(**{name: count or 0 for name, count in row.items()})


def metadata_column(name: str) -> Column:
    return functions.col("key_value" if name == "key" else name)


def free_name(name: str, taken: Iterable[str]) -> str:
    """A field of the values keeps its name, and the record's own column gains an underscore."""
    lower = {each.lower() for each in taken}
    while name in lower:
        name = f"_{name}"
    return name


def rejection() -> Column:
    details = functions.col("problem").alias("reason"), functions.col("value").alias("bytes")
    return functions.when(functions.isnotnull("problem"), functions.struct(*details))


def _failure() -> Column:
    # A value that begins with a schema's id is not text.
    text = (
        "if(left(value, 1) IN (X'00', X'01'), '0x' || hex(value), make_valid_utf8(string(value)))"
    )
    excerpt = f"left({text}, {_EXCERPT_LENGTH})"
    message = functions.expr(
        "format_string('topic %s, partition %d, offset %d: %s: %s', "
        f"topic, partition, offset, problem, {excerpt})"
    )
    return functions.raise_error(functions.regexp_replace(message, r"[\p{Cc}\u2028\u2029]", "?"))
