"""Which columns of a table become a record's key, value, time and headers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import (
    ArrayType,
    BinaryType,
    BooleanType,
    DataType,
    DateType,
    MapType,
    StringType,
    StructType,
    TimestampNTZType,
    TimestampType,
)

from floodmark.errors import UsageError
from floodmark.pipeline.formats.json.values import as_json
from floodmark.pipeline.schema.names import listed, named
from floodmark.pipeline.sinks.topic.keys import key_names, object_key, plain_key, table_key

Choice: TypeAlias = str | Column | None
# A column of this name carries the key of the record that a row came from.
SOURCE_KEY = "_floodmark_key"
_HEADERS = "array<struct<key: string, value: binary>>"
_PACKED_AS = {
    "key": "binary",
    "value": "binary",
    "timestamp": "long",
    "headers": _HEADERS,
    "rank": "long",
}


@dataclass(frozen=True, slots=True)
class RecordColumns:
    key: Choice | Sequence[str] = None
    timestamp: Choice = None
    headers: Choice = None
    deleted: Choice = None
    """Where this is true, the record is a tombstone."""
    as_struct: bool = False
    """Leave each value a struct, for a sink that has a format of its own. Otherwise it is JSON."""

    def key_names(self, table: DataFrame) -> list[str] | None:
        """Return None if there is no key, or if it is computed."""
        if self.key is None or isinstance(self.key, Column):
            return None
        return key_names([self.key] if isinstance(self.key, str) else self.key, table.columns)

    def values(self, table: DataFrame) -> DataFrame:
        """Return the columns that go into a record's value."""
        omitted = {SOURCE_KEY, self.deleted if isinstance(self.deleted, str) else None}
        if omitted.isdisjoint(table.columns):
            return table
        return table.select(*(named(name) for name in table.columns if name not in omitted))

    def encode(self, table: DataFrame, *, compacted: bool = False) -> DataFrame:
        """Return the columns that the sink takes. This runs nothing, so it checks a stream too."""
        if not table.columns or len(set(table.columns)) < len(table.columns):
            raise UsageError(f"the columns need distinct names, but are {listed(table.columns)}")
        row = functions.struct(*map(named, self.values(table).columns))
        columns = {"value": row if self.as_struct else as_json(row)}
        if self.key is not None:
            columns["key"] = self.key_of(table, compacted=compacted)
        elif compacted or self.deleted is not None:
            raise UsageError("each record of a compacted topic, and each deletion, needs a key")
        for role, convert in (("timestamp", _timestamp), ("headers", _headers)):
            if (choice := getattr(self, role)) is not None:
                columns[role] = convert(*_typed(table, role, choice))
        if self.deleted is not None:
            is_deleted, kind = _typed(table, "deletion mark", self.deleted)
            if kind != BooleanType():
                raise UsageError("the column that marks deletions must be BOOLEAN")
            columns["value"] = functions.when(~is_deleted.eqNullSafe(True), columns["value"])
        return table.select(*(column.alias(name) for name, column in columns.items()))

    def key_of(self, table: DataFrame, *, compacted: bool) -> Column:
        if (names := self.key_names(table)) is not None and len(names) != 1:
            parts = (_typed(table, "key", name)[0] for name in names)
            return (
                object_key(as_json(functions.struct(*parts)), names)
                if names
                else functions.lit("{}")
            )
        choice = self.key if isinstance(self.key, Column) else (names or [])[0]
        column, kind = _typed(table, "key", choice)
        return (
            table_key(column, kind, names[0] if names else "key")
            if compacted
            else plain_key(column, kind)
        )


def for_packing(records: DataFrame) -> DataFrame:
    """Rows are sent in the order of `rank`, then as they stand. All but `value` may be left out."""
    # Text is bytes already, and a cast would copy it.
    return records.selectExpr(
        *(
            name if kind == "string" else f"CAST({name} AS {_PACKED_AS[name]}) AS {name}"
            for name, kind in records.dtypes
        )
    )


def _typed(table: DataFrame, role: str, choice: str | Column) -> tuple[Column, DataType]:
    if isinstance(choice, str) and choice not in table.columns:
        raise UsageError(f"the {role} {choice!r} is not among the columns {listed(table.columns)}")
    column = named(choice) if isinstance(choice, str) else choice
    return column, table.select(column).schema[0].dataType


def _timestamp(column: Column, kind: object) -> Column:
    if isinstance(kind, TimestampType):
        time = functions.unix_millis(column)
    elif isinstance(kind, TimestampNTZType | DateType):
        epoch = functions.lit("1970-01-01").cast("timestamp_ntz")
        time = functions.timestamp_diff("MILLISECOND", epoch, column.cast("timestamp_ntz"))
    else:
        raise UsageError("a record's timestamp must come from a TIMESTAMP or DATE column")
    early = functions.concat(functions.lit("a record's timestamp cannot be before 1970: "), column)
    return functions.when(time < 0, functions.raise_error(early)).otherwise(time)


def _headers(column: Column, kind: object) -> Column:
    if isinstance(kind, MapType) and isinstance(kind.valueType, StringType | BinaryType):
        return functions.map_entries(column).cast(_HEADERS)
    entry = kind.elementType if isinstance(kind, ArrayType) else None
    if isinstance(entry, StructType) and entry.names == ["key", "value"]:
        return column.cast(_HEADERS)
    raise UsageError("headers must be a map of text or bytes, or an array of (key, value) structs")
