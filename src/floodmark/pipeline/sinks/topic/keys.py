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
        key = _shortest(key)
    return functions.coalesce(
        key.cast("binary"), object_key(functions.lit("{}"), [name]).cast("binary")
    )


def object_key(row: Column, names: Sequence[str]) -> Column:
    """Return these fields of a JSON object as one. Equal numbers are spelled alike."""
    fields = functions.try_parse_json(row).cast("map<string, variant>")
    pairs = (
        functions.concat(
            functions.lit(json.dumps(name, ensure_ascii=False) + ":"),
            functions.coalesce(_shortest(functions.to_json(fields[name])), functions.lit("null")),
        )
        for name in names
    )
    return functions.concat(
        functions.lit("{"), functions.concat_ws(",", *pairs), functions.lit("}")
    )


def field_key(row: Column, name: str, key: Column) -> Column:
    """Return the table key of a JSON object whose field of this name gives the plain `key`."""
    field = functions.try_parse_json(row).cast("map<string, variant>")[name]
    is_text = functions.schema_of_variant(field) == "STRING"
    return functions.coalesce(
        functions.when(is_text, key).otherwise(_shortest(key)), object_key(row, [name])
    )


def _shortest(text: Column) -> Column:
    """Spell 10.0 as 10, and 1.0E7 as 10000000. Whatever is no number stays as it is."""
    digits = functions.when(
        text.rlike(r"\A-?\d\.\d+E\d+\z"), text.try_cast("decimal(38, 18)").cast("string")
    )
    plain = functions.coalesce(digits, text)
    return functions.regexp_replace(plain, r"\A(-?\d+)(?:\.0+|(\.\d*[1-9])0*)\z", "$1$2")
