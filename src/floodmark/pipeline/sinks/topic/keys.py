"""A record's key, from one column or several."""

import json
from collections.abc import Sequence

from pyspark.sql import Column, functions
from pyspark.sql.types import (
    ArrayType,
    BinaryType,
    DataType,
    FractionalType,
    MapType,
    StructType,
    TimestampType,
)

from floodmark.pipeline.formats.json.values import as_json


def key_names(given: Sequence[str], columns: Sequence[str] = ()) -> list[str]:
    """`a,b` names two columns, unless there is one of that name."""
    return [
        name
        for each in given
        for name in ([each] if each in columns else map(str.strip, each.split(",")))
    ]


def plain_key(column: Column, kind: DataType) -> Column:
    if isinstance(kind, BinaryType):
        return column
    if isinstance(kind, StructType | ArrayType | MapType):
        return as_json(column)
    if isinstance(kind, TimestampType):
        # A cast would depend on the session's time zone.
        return functions.btrim(as_json(functions.array(column)), functions.lit('[]"'))
    return column.cast("string")


def table_key(column: Column, kind: DataType, name: str) -> Column:
    """In a table, null is a key like any other, and 10 stays the same key once it is 10.0."""
    key = plain_key(column, kind)
    if isinstance(kind, FractionalType):
        key = functions.coalesce(functions.try_parse_json(key).cast("string"), key)
    return functions.coalesce(
        key.cast("binary"), object_key(functions.lit("{}"), [name]).cast("binary")
    )


def object_key(row: Column, names: Sequence[str]) -> Column:
    """Return these fields of a JSON object as one. Equal numbers are spelled alike."""
    fields = functions.try_parse_json(row).cast("map<string, variant>")
    pairs = (
        functions.concat(
            functions.lit(json.dumps(name, ensure_ascii=False) + ":"),
            functions.coalesce(functions.to_json(fields[name]), functions.lit("null")),
        )
        for name in names
    )
    return functions.concat(
        functions.lit("{"), functions.concat_ws(",", *pairs), functions.lit("}")
    )
