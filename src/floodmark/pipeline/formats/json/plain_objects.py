"""A short cut for flat JSON objects that are spelled exactly as the pipeline writes them.

Spark's JSON functions need two parses to check an object and read it. One regular expression
proves such an object sound, and cutting it at its commas then reads it, about four times sooner.
Whatever the expression does not match takes the long way.
"""

import json

from pyspark.sql import Column, functions
from pyspark.sql.types import (
    BooleanType,
    DataType,
    DateType,
    DecimalType,
    DoubleType,
    IntegerType,
    LongType,
    StringType,
    StructType,
    TimestampNTZType,
    TimestampType,
)

# Java's regular expressions use the stack for each field.
_MAX_FIELDS = 200
# Days that exist in every year, from before which no calendar differs.
_DATE = (
    r"(?:1[6-9]|2\d)\d\d-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])"
    r"|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
_TIME = rf"{_DATE}T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d\.\d{{6}}"
_QUOTED: dict[DataType, str] = {
    StringType(): r'[^"\\,\x00-\x1f]*+',
    DateType(): _DATE,
    TimestampNTZType(): _TIME,
    TimestampType(): f"{_TIME}Z",
}
_BARE: dict[DataType, str] = {
    BooleanType(): "true|false",
    IntegerType(): r"-?[1-9]\d{0,8}+|0",
    LongType(): r"-?[1-9]\d{0,17}+|0",
    DoubleType(): r"-?(?:0|[1-9]\d{0,17}+)\.\d{1,20}+(?:E-?[1-9]\d?+)?+",
}


def has_plain_form(schema: StructType) -> bool:
    return 0 < len(schema) <= _MAX_FIELDS and all(
        _pattern(field.dataType)
        and "," not in field.name
        and _label(field.name) == f'"{field.name}":'
        for field in schema
    )


def is_plain(text: Column, schema: StructType) -> Column:
    fields = (rf"\Q{_label(field.name)}\E(?:{_pattern(field.dataType)}|null)" for field in schema)
    return text.rlike(rf"\A\{{{','.join(fields)}\}}\z") & functions.is_valid_utf8(text)


def plain_value(cells: Column, schema: StructType, index: int) -> Column:
    """Return one field of a plain object that was split at its commas."""
    field = schema[index]
    cell, is_quoted = cells[index], field.dataType in _QUOTED
    before = "{" * (index == 0) + _label(field.name)
    after = "}" * (index == len(schema) - 1)
    start = len(before) + is_quoted + 1
    length = functions.length(cell) - (start - 1 + is_quoted + len(after))
    value = cell.substr(functions.lit(start), length).cast(field.dataType)
    return functions.when(cell != f"{before}null{after}", value)


def _label(name: str) -> str:
    return json.dumps(name, ensure_ascii=False) + ":"


def _pattern(kind: DataType) -> str | None:
    if kind in _QUOTED:
        return f'"(?:{_QUOTED[kind]})"'
    if isinstance(kind, DecimalType):
        digits = kind.precision - kind.scale
        whole = rf"0|[1-9]\d{{0,{digits - 1}}}+" if digits else "0"
        return f"-?(?:{whole})" + (rf"\.\d{{{kind.scale}}}" if kind.scale else "")
    return _BARE.get(kind)
