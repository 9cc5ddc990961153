"""The interface of a value format."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import StructType

from floodmark.pipeline.schema.merging import widened
from floodmark.pipeline.schema.types import Path, as_inferred, chosen_names, overlaid
from floodmark.schemas.schema import Json


class Found(NamedTuple):
    schema: StructType
    all_fit: bool = False
    """The records have been examined, and `decode_fitting` will do for them."""


class ValueFormat(Protocol):
    """Works on records as Spark's Kafka connector gives them, whose `value` is bytes or null."""

    def declared(self) -> StructType | None:
        """Return the types that the format itself knows, without a look at all records."""

    def keep_names(self, columns: StructType) -> None:
        """Go on calling the fields so, even if a later version of their schema renames them."""
        return

    def defaults(self) -> Mapping[Path, Json]:
        """Return what columns hold for the records that are older than they are, unless null."""
        return {}

    def examine(self, records: DataFrame, known: StructType | None) -> Found | None:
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


def with_declared(known: StructType | None, declared: StructType | None) -> StructType:
    """Widen the known types for those that a schema declares. Those that the user chose stay."""
    chosen = chosen_names(known)
    given = StructType([each for each in known or () if each.name in chosen])
    return as_inferred(
        overlaid(widened(known or StructType(), declared or StructType()), given), chosen
    )
