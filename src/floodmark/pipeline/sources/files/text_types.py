"""Tell what a text can be read as without changing its value, and read it so."""

import enum

from pyspark.sql.types import (
    DataType,
    DateType,
    TimestampNTZType,
    TimestampType,
)

from floodmark.pipeline.sources.files.options import DateOrder, DecimalMark


class Kind(enum.IntFlag):
    """What a value can be read as. A column can be read as whatever all its values can."""

    EMPTY = enum.auto()
    MISSING = enum.auto()
    BOOLEAN = enum.auto()

    # Each is followed by what it fits, since `_number_kinds` multiplies by it.
    POINT_NUMBER = enum.auto()
    POINT_LONG = enum.auto()
    POINT_DOUBLE = enum.auto()
    COMMA_NUMBER = enum.auto()
    COMMA_LONG = enum.auto()
    COMMA_DOUBLE = enum.auto()
    PLAIN_NUMBER = enum.auto()  # as Spark's casts read it
    IP_ADDRESS = enum.auto()  # 192.168.100.200 only looks as if points grouped its thousands

    DATE = enum.auto()
    LOCAL_TIME = enum.auto()
    INSTANT = enum.auto()
    ISO = enum.auto()
    DAY_FIRST = enum.auto()
    MONTH_FIRST = enum.auto()

    SAME_EITHER_WAY = enum.auto()  # 12 with either decimal mark; 01/01/2024 in either order
    LOOKS_TYPED = enum.auto()  # also 00501, 12 % and 1/2/24


ANYTHING = ~Kind(0)
NUMBERS = {DecimalMark.POINT: Kind.POINT_NUMBER, DecimalMark.COMMA: Kind.COMMA_NUMBER}
ORDERS = {DateOrder.DMY: Kind.DAY_FIRST, DateOrder.MDY: Kind.MONTH_FIRST}

# These mean "missing" only outside text columns: NA is also Namibia.
_MISSING = "('', 'NA', 'N/A', 'n/a', '#N/A', 'NULL', 'null', 'NaN', 'nan')"
_BOOLEANS = "('true', 'True', 'TRUE', 'false', 'False', 'FALSE')"
_DOUBLE_DIGITS = 15
# A plain space is not among them: 555 123 456 is a telephone number.
_GROUPING = r"\x{a0}\x{202f}\x{2019}\x{27}"
_EXPONENT = r"(?:[eE][-+]?[0-2]?\d{1,2})?"
_TIME = r"[T ]\d\d?:\d\d(?::\d\d(?:\.\d{1,6}0{0,3})?)?"
_ZONE = r"(?:Z| ?UTC| ?[-+]\d\d(?::?\d\d)?)"
_ISO_DATE = r"(?!0000)\d{4}-\d\d-\d\d"
_YEAR_FIRST = r"\A([12]\d{3})/(\d\d?)/(\d\d?)"
_YEAR_LAST = r"\A(\d\d?)([-./])(\d\d?)\2([12]\d{3})"
_LOOKS_TYPED = rf"\A(?=\D*+\d)[-+\d\h.,:/()%eETZ\p{{Sc}}\x{{2212}}{_GROUPING}]++(?:[AP]M)?\z"
_INTEGER = (
    Kind.POINT_NUMBER | Kind.POINT_LONG | Kind.POINT_DOUBLE
    | Kind.COMMA_NUMBER | Kind.COMMA_LONG | Kind.COMMA_DOUBLE
    | Kind.PLAIN_NUMBER | Kind.SAME_EITHER_WAY | Kind.LOOKS_TYPED
)  # fmt: skip
_ISO = Kind.ISO | Kind.DAY_FIRST | Kind.MONTH_FIRST | Kind.SAME_EITHER_WAY


def kinds_of(text: str) -> str:
    """Return SQL for the `Kind` of the SQL expression `text`. The commonest cases come first."""
    value = f"trim({text})"
    day_first, month_first = (iso_time(value, order) for order in DateOrder)
    # No leading zero or plus sign: 00501 and +4420 are codes.
    return rf"""CASE
        WHEN {text} IS NULL OR {text} = '' THEN {ANYTHING:d}
        WHEN {text} < ':' AND {text} RLIKE r'\A-?(?:0|[1-9]\d{{0,14}}+)\z' THEN {_INTEGER:d}
        WHEN {value} IN {_MISSING} THEN {ANYTHING ^ Kind.EMPTY:d}
        WHEN {value} IN {_BOOLEANS} THEN {Kind.BOOLEAN:d}
        WHEN {text} >= 'A' AND {text} < '~' THEN 0
        WHEN {value} RLIKE r'\A{_ISO_DATE}(?:{_TIME}{_ZONE}?)?\z' THEN {Kind.LOOKS_TYPED:d} | IF(
            try_cast({value} AS TIMESTAMP) IS NULL, 0, {_ISO:d} | CASE
                WHEN octet_length({value}) = 10 THEN {Kind.DATE:d}
                WHEN endswith({value}, 'Z') OR {value} RLIKE r':\d\d[\d.]*+{_ZONE}\z'
                    THEN {Kind.INSTANT:d}
                ELSE {Kind.LOCAL_TIME:d} END)
        WHEN {value} RLIKE r'\A-?(?:0|[1-9]\d{{0,6}}+)\.(?:\d\d?+|\d{{4,8}}+)\z' THEN
            {Kind.POINT_NUMBER | Kind.POINT_DOUBLE | Kind.PLAIN_NUMBER | Kind.LOOKS_TYPED:d}
        WHEN {value} RLIKE r'(?:{_YEAR_LAST}|{_YEAR_FIRST})(?:{_TIME})?\z' THEN {Kind.LOOKS_TYPED:d}
            | IF(contains({value}, ':'), {Kind.LOCAL_TIME:d}, {Kind.DATE:d})
            | IF(try_cast({day_first} AS TIMESTAMP_NTZ) IS NULL, 0, {Kind.DAY_FIRST:d})
            | IF(try_cast({month_first} AS TIMESTAMP_NTZ) IS NULL, 0, {Kind.MONTH_FIRST:d})
            | IF({day_first} = {month_first}, {Kind.SAME_EITHER_WAY:d}, 0)
        WHEN {value} RLIKE r'{_LOOKS_TYPED}'
            THEN {Kind.LOOKS_TYPED:d}
            | {_number_kinds(value, DecimalMark.POINT)} | {_number_kinds(value, DecimalMark.COMMA)}
            | IF({value} RLIKE r'\A[-+\d.eE]++\z', {Kind.PLAIN_NUMBER:d}, 0)
            | IF({value} RLIKE r'[.,]', 0, {Kind.SAME_EITHER_WAY:d})
            | IF({value} RLIKE r'\A\d++(?:\.[12]\d\d){{3}}\z', {Kind.IP_ADDRESS:d}, 0)
        ELSE 0
    END"""


def time_type(kinds: Kind) -> DataType | None:
    if not kinds & (Kind.DAY_FIRST | Kind.MONTH_FIRST):
        return None
    types = {
        Kind.DATE: DateType(),
        Kind.LOCAL_TIME: TimestampNTZType(),
        Kind.INSTANT: TimestampType(),
    }
    return next((types[kind] for kind in types if kind in kinds), None)


def fits_long(kinds: Kind, mark: DecimalMark) -> bool:
    return bool(kinds & (NUMBERS[mark] << 1))


def fits_double(kinds: Kind, mark: DecimalMark) -> bool:
    return bool(kinds & (NUMBERS[mark] << 2))


def unless_missing(text: str) -> str:
    return f"IF(trim({text}) IN {_MISSING}, NULL, trim({text}))"


def plain_number(value: str, mark: DecimalMark) -> str:
    """Return SQL for the number as Spark's casts read it, or null if it is not one."""
    return f"IF({_is_number(value, mark)}, {_ungrouped(value, mark)}, NULL)"


def iso_time(value: str, order: DateOrder) -> str:
    parts = "$4-$3-$1" if order is DateOrder.DMY else "$4-$1-$3"
    year_last = f"regexp_replace({value}, r'{_YEAR_LAST}', '{parts}')"
    return f"regexp_replace({year_last}, r'{_YEAR_FIRST}', '$1-$2-$3')"


def _is_number(value: str, mark: DecimalMark) -> str:
    point, comma = (r"\.", ",") if mark is DecimalMark.POINT else (",", r"\.")
    whole = rf"(?:0|[1-9]\d{{0,2}}(?:[{comma}{_GROUPING}]\d{{3}})++|[1-9]\d*+)"
    fraction = rf"{point}\d++"
    return rf"{value} RLIKE r'\A[-\x{{2212}}]?(?:{whole}(?:{fraction})?|{fraction}){_EXPONENT}\z'"


def _ungrouped(value: str, mark: DecimalMark) -> str:
    marks = ".," if mark is DecimalMark.POINT else ",."
    return rf"translate({value}, '\u2212{marks}\u00a0\u202f\u2019\u0027', '-.')"


def _number_kinds(value: str, mark: DecimalMark) -> str:
    """A long number fits a double that prints the same digits, as when a program wrote it."""

    def digits(text: str) -> str:
        return rf"btrim(regexp_replace({text}, r'[eE].*|\D', ''), '0')"

    number = _ungrouped(value, mark)
    printed = f"string(try_cast({number} AS DOUBLE))"
    return rf"""IF({_is_number(value, mark)}, {NUMBERS[mark]:d} * (1
        + IF({number} RLIKE r'\A-?\d++\z' AND try_cast({number} AS BIGINT) IS NOT NULL, 2, 0)
        + IF(length({value}) <= {_DOUBLE_DIGITS} OR {digits(printed)} = {digits(value)}
            OR (length({digits(value)}) <= {_DOUBLE_DIGITS} AND length({value}) < 300),
            4, 0)), 0)"""
