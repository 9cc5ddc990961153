"""Messages that stand for one value, such as a time or a decimal: their column, and their JSON."""

from collections.abc import Callable
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple

from google.protobuf import json_format

from floodmark.schemas import scalars
from floodmark.schemas.columns import MAX_DECIMAL_DIGITS, digits_of
from floodmark.schemas.json_text import dump
from floodmark.schemas.protobuf.printing import options_of
from floodmark.schemas.schema import Json

DECIMAL, TIMESTAMP = "confluent.type.Decimal", "google.protobuf.Timestamp"
WRAPPERS = "google/protobuf/wrappers.proto"
USUAL_SCALE = 18
NANOS = 10**9


class WellKnown(NamedTuple):
    column: str
    to_json: Callable[[Any], Json]
    fill: Callable[[Any, Json], object]
    is_json_text: bool = False
    """It may hold anything, so its column has the JSON as text."""


def _fill(message: Any, **fields: Json) -> None:
    message.SetInParent()
    for name, value in fields.items():
        setattr(message, name, value)


def _fill_timestamp(message: Any, text: str) -> None:
    seconds, micros = divmod(scalars.micros_from(text), 10**6)
    _fill(message, seconds=seconds, nanos=1000 * micros)


def _fill_duration(message: Any, seconds: Json) -> None:
    nanos = int.from_bytes(scalars.unscaled_bytes(seconds, 9, 21), signed=True)
    whole = int(Decimal(seconds))
    _fill(message, seconds=whole, nanos=nanos - whole * NANOS)


def _fill_date(message: Any, text: str) -> None:
    day = date.fromisoformat(text)
    _fill(message, year=day.year, month=day.month, day=day.day)


def _fill_time(message: Any, text: str) -> None:
    seconds, micros = divmod(scalars.day_micros_from(text), 10**6)
    _fill(
        message,
        hours=seconds // 3600,
        minutes=seconds // 60 % 60,
        seconds=seconds % 60,
        nanos=1000 * micros,
    )


def _fill_decimal(column: str, message: Any, value: Json) -> None:
    precision, most_places = digits_of(column)
    # It raises for a number that a table could not read back.
    scalars.unscaled_bytes(value, most_places, precision)
    scale = min(max(-int(Decimal(value).as_tuple().exponent), 0), scalars.MAX_SCALE)
    _fill(message, value=scalars.unscaled_bytes(value, scale, scalars.MAX_SCALE), scale=scale)


_FREE_FORM = WellKnown(
    "string",
    json_format.MessageToDict,
    lambda message, value: json_format.Parse(dump(value), message),
    True,
)
_BY_NAME = {
    TIMESTAMP: WellKnown(
        "timestamp",
        lambda each: scalars.timestamp_text(each.seconds * 10**6 + each.nanos // 1000),
        _fill_timestamp,
    ),
    "google.protobuf.Duration": WellKnown(
        "decimal(21,9)",
        lambda each: Decimal(each.seconds * NANOS + each.nanos).scaleb(-9),
        _fill_duration,
    ),
    "google.type.Date": WellKnown(
        "date", lambda each: date(each.year, each.month, each.day).isoformat(), _fill_date
    ),
    "google.type.TimeOfDay": WellKnown(
        "string",
        lambda each: scalars.time_text(
            ((each.hours * 60 + each.minutes) * 60 + each.seconds) * 10**6 + each.nanos // 1000
        ),
        _fill_time,
    ),
    **{f"google.protobuf.{name}": _FREE_FORM for name in ("Struct", "Value", "ListValue")},
}


def well_known(field: Any) -> WellKnown | None:
    if field.message_type.full_name != DECIMAL:
        return _BY_NAME.get(field.message_type.full_name)
    column = _decimal_column(field)
    return WellKnown(
        column,
        lambda each: scalars.decimal_of(each.value, each.scale),
        partial(_fill_decimal, column),
    )


@lru_cache(maxsize=1024)
def _decimal_column(field: Any) -> str:
    """Each value has its own scale, unless Confluent's `field_meta` gives the field one."""
    options = options_of(field.GetOptions(), field.file.pool).ListFields()
    given = next((dict(value.params) for each, value in options if each.name == "field_meta"), {})
    precision, scale = (given.get(name, "") for name in ("precision", "scale"))
    digits = (
        min(int(precision) or MAX_DECIMAL_DIGITS, MAX_DECIMAL_DIGITS)
        if precision.isdecimal()
        else MAX_DECIMAL_DIGITS
    )
    return f"decimal({digits},{min(int(scale) if scale.isdecimal() else USUAL_SCALE, digits)})"
