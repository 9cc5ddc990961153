"""The interface of a value format."""

from typing import Protocol

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import StructType


class ValueFormat(Protocol):
    """Works on records as Spark's Kafka connector gives them, whose `value` is bytes or null."""

    def all_fit(self, records: DataFrame, schema: StructType) -> bool:
        """Return whether `decode` would find no problem."""

    def infer(self, records: DataFrame, known: StructType | None) -> StructType | None:
        """Return the known types, widened and extended for whatever else the records hold."""

    def decode(
        self, records: DataFrame, schema: StructType, usage: StructType | None
    ) -> tuple[DataFrame, list[Column]]:
        """Return the records with a column `problem`, and a column of them for each field.

        `problem` says why a value does not fit the schema, and is otherwise null. With a
        `usage` (see `schema/usage.py`), no other field counts. The columns have the types of
        `with_distinct_names(schema)`.
        """

    def decode_fitting(
        self, records: DataFrame, schema: StructType
    ) -> tuple[DataFrame, list[Column]]:
        """As `decode`, but sooner, for records that are known to fit."""

    def encode(self, table: DataFrame) -> Column:
        """Return each row as a value, in bytes or text."""
