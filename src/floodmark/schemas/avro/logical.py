"""Avro's logical types: the column that each is, and its JSON."""

from collections.abc import Callable
from typing import NamedTuple
from uuid import UUID

from floodmark.schemas import scalars
from floodmark.schemas.avro.types import Type
from floodmark.schemas.columns import MAX_DECIMAL_DIGITS
from floodmark.schemas.schema import Json

PER_SECOND = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}


class Logical(NamedTuple):
    column: str
    to_json: Callable[[Json], Json]
    from_json: Callable[[Json], Json]
    spark_has_it: bool


def logical_type(avro: Type) -> Logical | None:
    """One that is unknown, or does not suit its type, is ignored, as the specification asks."""
    name, kind = avro.properties.get("logicalType"), avro.kind
    if not isinstance(name, str):
        return None
    family, _, unit = name.rpartition("-")
    if name == "decimal" and kind in ("bytes", "fixed"):
        return _decimal(avro)
    if (name, kind) == ("date", "int"):
        return Logical("date", scalars.date_text, scalars.days_from, True)
    if (name, kind, avro.size) == ("uuid", "fixed", 16):
        return Logical(
            "string", lambda data: str(UUID(bytes=data)), lambda text: UUID(text).bytes, False
        )
    if (name, kind) in (("time-millis", "int"), ("time-micros", "long")):
        return Logical(
            "string",
            lambda units: scalars.time_text(units * 10**6 // PER_SECOND[unit]),
            lambda text: scalars.whole_units(scalars.day_micros_from(text), PER_SECOND[unit]),
            False,
        )
    if family in ("timestamp", "local-timestamp") and unit in PER_SECOND and kind == "long":
        return _timestamp(PER_SECOND[unit], local=family != "timestamp")
    return None


def _timestamp(per_second: int, *, local: bool) -> Logical:
    def from_json(value: Json) -> int:
        if type(value) is not int:
            return scalars.whole_units(scalars.micros_from(value), per_second)
        # It raises for a count that no reader could take for a time.
        scalars.timestamp_text(value * 10**6 // per_second)
        return value

    return Logical(
        "timestamp_ntz" if local else "timestamp",
        lambda units: scalars.timestamp_text(units * 10**6 // per_second, local=local),
        from_json,
        per_second <= PER_SECOND["micros"],
    )


def _decimal(avro: Type) -> Logical | None:
    precision, scale = avro.properties.get("precision"), avro.properties.get("scale", 0)
    if type(precision) is not int or type(scale) is not int:
        return None
    if not 0 <= scale <= precision <= scalars.MAX_SCALE or not precision:
        return None
    fits = precision <= MAX_DECIMAL_DIGITS
    digits = min(precision, MAX_DECIMAL_DIGITS)
    return Logical(
        # A value that needs more digits than Spark has is then a bad one.
        f"decimal({digits},{min(scale, digits)})",
        lambda data: scalars.decimal_of(data, scale),
        lambda value: scalars.unscaled_bytes(value, scale, precision, avro.size or None),
        fits,
    )
