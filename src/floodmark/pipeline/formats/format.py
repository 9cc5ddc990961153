"""The interface of a value format."""

from typing import Protocol

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import StructType


class ValueFormat(Protocol):
    """Works on records as Spark's Kafka connector gives them, whose `value` is bytes or null."""

    def infer(self, records: DataFrame, known: StructType | None) -> StructType | None:
        """Return the known types, and those of any other field that the records have."""

    def decode(self, records: DataFrame, schema: StructType) -> tuple[DataFrame, list[Column]]:
        """Return the records with a column `problem`, and a column of them for each field.

        `problem` says why a value does not fit the schema, and is otherwise null.
        """

    def encode(self, table: DataFrame) -> Column:
        """Return each row as a value, in bytes or text."""
