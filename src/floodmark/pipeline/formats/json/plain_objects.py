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

from floodmark.pipeline.schema.types import is_inferred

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


def plain_cells(text: Column, schema: StructType) -> Column:
    """Split a plain object at its commas. Any other text gives null."""
    if not has_plain_form(schema):
        return functions.lit(None).cast("array<string>")
    fields = (rf"\Q{_label(field.name)}\E(?:{_pattern(field.dataType)}|null)" for field in schema)
    is_plain = text.rlike(rf"\A\{{{','.join(fields)}\}}\z") & functions.is_valid_utf8(text)
    cells = functions.split(text, ",")
    for index, field in enumerate(schema):
        if field.dataType == DoubleType() and is_inferred(field):
            # A double is exact if it is short, or if Spark would write it just so.
            spelled = _spelled(cells, schema, index)
            is_exact = spelled.try_cast("double").cast("string") == spelled
            is_plain &= ~text.rlike(rf"\Q{_label(field.name)}\E-?[\d.]{{17}}") | is_exact
    return functions.when(is_plain, cells)


def plain_value(cells: Column, schema: StructType, index: int) -> Column:
    before, after = _around(schema, index)
    value = _spelled(cells, schema, index).cast(schema[index].dataType)
    return functions.when(cells[index] != f"{before}null{after}", value)


def _spelled(cells: Column, schema: StructType, index: int) -> Column:
    cell, is_quoted = cells[index], schema[index].dataType in _QUOTED
    before, after = _around(schema, index)
    start = len(before) + is_quoted + 1
    length = functions.length(cell) - (start - 1 + is_quoted + len(after))
    return cell.substr(functions.lit(start), length)


def _around(schema: StructType, index: int) -> tuple[str, str]:
    return "{" * (index == 0) + _label(schema[index].name), "}" * (index == len(schema) - 1)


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
