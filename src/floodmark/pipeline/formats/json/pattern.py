"""A pattern for the JSON objects that surely fit a schema.

Most producers write the same fields in the same order, with unremarkable values. One match shows
that of an object in a fraction of the time that the checks of `fit.py` take. An object that does
not match may still fit, so the pattern leaves out whatever is in doubt.
"""

import json
from collections import Counter

from pyspark.sql.types import (
    ArrayType,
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

from floodmark.pipeline.formats.json.fit import matches

MAX_BYTES = 1024 * 1024
"""Far below the length at which Spark's parser refuses a string."""
MAX_PATTERN_BYTES = 40_000
"""Spark makes the pattern a constant of a Java class, and those end at 64 KB."""

# Java reads bytes that are not UTF-8 as U+FFFD. An escaped surrogate may lack its partner.
_STRING = r'"(?:[^"\\\x00-\x1f\ufffd]++|\\["\\/bfnrt]|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4})*+"'
# 29 February is left to the checks.
_DAY = (
    r"(?:19|2\d)\d\d-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])"
    r"|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
_TIME = rf"{_DAY}T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{{1,6}}+)?+"
_VALUES: dict[DataType, str] = {
    BooleanType(): "true|false",
    IntegerType(): r"0|-?+[1-9]\d{0,8}+",
    LongType(): r"0|-?+[1-9]\d{0,17}+",
    # A double holds any number of up to fifteen digits, so a longer one is left to the checks.
    DoubleType(): r"-?+(?![\d.]{16})(?:0|[1-9]\d*+)(?:\.\d++)?+",
    StringType(): _STRING,
    DateType(): f'"{_DAY}"',
    TimestampNTZType(): f'"{_TIME}"',
    TimestampType(): rf'"{_TIME}(?:Z|[+-](?:0\d|1[0-4]):[0-5]\d)"',
}


def surely_fits(text: str, schema: StructType) -> str:
    """Return SQL that is true only of an object in which the checks would find no problem."""
    pattern = rf"\A{_object(schema)}\z"
    if len(pattern.encode()) > MAX_PATTERN_BYTES:
        return "false"
    return f"(octet_length({text}) <= {MAX_BYTES} AND {matches(text, pattern)})"


def _object(schema: StructType) -> str:
    """Any field may be missing. One with a repeated name, or one that needs escapes, must be."""
    uses, comma_or_end = Counter(schema.names), r'(?:, ?+(?=")|(?=\}))'
    names = (
        (json.dumps(each.name, ensure_ascii=False), each.dataType)
        for each in schema
        if uses[each.name] == 1
    )
    fields = (
        rf"(?:\Q{name}\E: ?+{_value(kind)}{comma_or_end})?+"
        for name, kind in names
        if name.isprintable() and not set(name) & set("\\\ufffd")
    )
    return rf"\{{{''.join(fields)}\}}"


def _value(kind: DataType) -> str:
    if isinstance(kind, StructType):
        pattern = _object(kind)
    elif isinstance(kind, ArrayType):
        comma_or_end = r"(?:, ?+(?!\])|(?=\]))"
        pattern = rf"\[(?:{_value(kind.elementType)}{comma_or_end})*+\]"
    elif isinstance(kind, DecimalType):
        digits = kind.precision - kind.scale
        whole = rf"(?:0|[1-9]\d{{0,{digits - 1}}}+)" if digits else "0"
        pattern = f"-?+{whole}" + (rf"(?:\.\d{{1,{kind.scale}}}+)?+" if kind.scale else "")
    else:
        # A value of any rarer type, such as a map, sends its object to the checks.
        pattern = _VALUES.get(kind, "null")
    return f"(?:{pattern}|null)"
