"""Give a column of text a type, but only if no value changes by it."""

import enum

from pyspark.sql import Column, functions
from pyspark.sql.types import BooleanType, DataType, DoubleType, LongType, StringType

# These mean "missing" only outside text columns: NA is also Namibia.
_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan")
_BOOLEANS = ("true", "True", "TRUE", "false", "False", "FALSE")

# No leading zero or plus sign: 00501 and +4420 are codes.
_SHORT_INTEGER = r"\A *+-?(?:0|[1-9]\d{0,14}+) *+\z"
_INTEGER = r"\A-?[1-9]\d*\z"
_NUMBER = r"\A-?((0|[1-9]\d*)(\.\d+)?|\.\d+)([eE][-+]?[0-2]?\d{1,2})?\z"
_THREE_DECIMALS = r"\A-?[1-9]\d{0,2}\.\d{3}\z"
_FORMATTED_NUMBER = r"\A-?[\d.]++,[\d.,]++\z"
_DOUBLE_DIGITS = 15


class _Kind(enum.IntFlag):
    MISSING = 0
    SHORT_INTEGER = 1
    LONG_INTEGER = 2  # more digits than a double holds
    FRACTION = 4
    BOOLEAN = 8
    TEXT = 16
    THREE_DECIMALS = 32  # 1.234, which is over a thousand where the comma marks decimals
    FORMATTED_NUMBER = 64  # 1,5 or 1,234.5


def kinds_seen(text: Column) -> Column:
    """Aggregate a column into the number that `narrowest_type` takes."""
    value = functions.trim(text)
    long_or_text = functions.when(
        value.try_cast("bigint").isNotNull(), _Kind.LONG_INTEGER.value
    ).otherwise(_Kind.TEXT.value)
    return functions.bit_or(
        functions.when(text.rlike(_SHORT_INTEGER), _Kind.SHORT_INTEGER.value)
        .when(is_missing(text), _Kind.MISSING.value)
        .when(value.isin(*_BOOLEANS), _Kind.BOOLEAN.value)
        .when(value.rlike(_FORMATTED_NUMBER), _Kind.FORMATTED_NUMBER.value)
        .when(~value.rlike(_NUMBER), _Kind.TEXT.value)
        .when(value.rlike(_INTEGER), long_or_text)
        .when(value.rlike(_THREE_DECIMALS), _Kind.THREE_DECIMALS.value)
        .when(_fits_double(value), _Kind.FRACTION.value)
        .otherwise(_Kind.TEXT.value)
    )


def narrowest_type(kinds: int | None, *, points_may_group: bool = False) -> DataType:
    if not kinds:
        return StringType()
    seen = _Kind(kinds)
    if seen in _Kind.SHORT_INTEGER | _Kind.LONG_INTEGER:
        return LongType()
    if seen in _Kind.SHORT_INTEGER | _Kind.FRACTION | _Kind.THREE_DECIMALS:
        return StringType() if points_may_group and _Kind.FRACTION not in seen else DoubleType()
    return BooleanType() if seen == _Kind.BOOLEAN else StringType()


def holds_numbers(kinds: int) -> bool:
    return _Kind(kinds) not in _Kind.TEXT | _Kind.BOOLEAN


def is_missing(text: Column) -> Column:
    return text.isNull() | functions.trim(text).isin(*_MISSING)


def converted(text: Column, data_type: DataType) -> Column:
    """Return the text as that type: null if it is missing or does not fit."""
    if isinstance(data_type, StringType):
        return text
    return functions.when(~is_missing(text), functions.trim(text).try_cast(data_type))


def _fits_double(number: Column) -> Column:
    """A longer number fits if the double prints the same digits, as when a program wrote it."""

    def digits(text: Column) -> Column:
        return functions.btrim(functions.regexp_replace(text, r"[eE].*|\D", ""), functions.lit("0"))

    return (functions.length(digits(number)) <= _DOUBLE_DIGITS) | (
        digits(number.try_cast("double").cast("string")) == digits(number)
    )
