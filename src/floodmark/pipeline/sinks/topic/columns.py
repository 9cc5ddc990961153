"""Which columns of a table become a record's key, value, time and headers."""

from dataclasses import dataclass
from typing import TypeAlias

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import (
    ArrayType,
    BinaryType,
    DateType,
    MapType,
    StringType,
    StructType,
    TimestampNTZType,
    TimestampType,
)

from floodmark.errors import UsageError
from floodmark.pipeline.formats.format import ValueFormat
from floodmark.pipeline.formats.json.format import JSON
from floodmark.pipeline.formats.json.values import as_json
from floodmark.pipeline.schema.types import listed, named

Choice: TypeAlias = str | Column | None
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
    key: Choice = None
    timestamp: Choice = None
    headers: Choice = None
    value_format: ValueFormat = JSON

    def encode(self, table: DataFrame) -> DataFrame:
        """Return the columns that the sink takes. This runs nothing, so it checks a stream too."""
        if not table.columns or len(set(table.columns)) < len(table.columns):
            raise UsageError(f"the columns need distinct names, but are {listed(table.columns)}")
        columns = {"value": self.value_format.encode(table)}
        for role, convert in (("key", _key), ("timestamp", _timestamp), ("headers", _headers)):
            if (choice := getattr(self, role)) is not None:
                column = _chosen(table, role, choice)
                columns[role] = convert(column, table.select(column).schema[0].dataType)
        return table.select(*(column.alias(name) for name, column in columns.items()))


def for_packing(records: DataFrame) -> DataFrame:
    """Rows are sent in the order of `rank`, then as they stand. All but `value` may be left out."""
    # Text is bytes already, and a cast would copy it.
    return records.selectExpr(
        *(
            name if kind == "string" else f"CAST({name} AS {_PACKED_AS[name]}) AS {name}"
            for name, kind in records.dtypes
        )
    )


def _chosen(table: DataFrame, role: str, choice: str | Column) -> Column:
    if not isinstance(choice, str):
        return choice
    if choice not in table.columns:
        raise UsageError(f"the {role} {choice!r} is not among the columns {listed(table.columns)}")
    return named(choice)


def _key(column: Column, kind: object) -> Column:
    if isinstance(kind, BinaryType):
        return column
    if isinstance(kind, StructType | ArrayType | MapType):
        return as_json(column)
    if isinstance(kind, TimestampType):
        # A cast would depend on the session's time zone.
        return functions.btrim(as_json(functions.array(column)), functions.lit('[]"'))
    return column.cast("string")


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
