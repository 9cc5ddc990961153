"""Decimals, times and bytes, between their JSON and the numbers that Avro and Protobuf store."""

import math
import re
import struct
from base64 import b64decode, b64encode
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from floodmark.schemas.schema import Json

EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)
MAX_SCALE = 1000
NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_FINER_THAN_MICROS = re.compile(r"[.,][0-9]{6}0*[1-9]")


def float_from(value: Json, *, single: bool) -> float:
    if math.isinf(number := float(value)) and value not in NOT_FINITE:
        raise OverflowError("it is too large")
    if single:
        # It raises for a number that is too large.
        struct.pack("<f", number)
    return number


def bytes_text(data: bytes) -> str:
    return b64encode(data).decode()


def bytes_from(text: str) -> bytes:
    return b64decode(text, validate=True)


def decimal_of(unscaled: bytes, scale: int) -> Decimal:
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}E{-scale}")


def unscaled_bytes(value: Json, scale: int, precision: int, size: int | None = None) -> bytes:
    if isinstance(value, bool) or abs((number := Decimal(value)).adjusted()) > MAX_SCALE:
        raise ValueError("it is no number that fits")
    numerator, denominator = number.as_integer_ratio()
    unscaled, rest = divmod(numerator * 10**scale, denominator)
    if rest or abs(unscaled) >= 10**precision:
        raise ValueError(f"it does not fit {precision} digits with {scale} places")
    return int(unscaled).to_bytes(size or unscaled.bit_length() // 8 + 1, signed=True)


def date_text(days: int) -> str:
    return (EPOCH.date() + timedelta(days)).isoformat()


def days_from(text: str) -> int:
    return (date.fromisoformat(text) - EPOCH.date()).days


def timestamp_text(micros: int, *, local: bool = False) -> str:
    return (EPOCH + micros * MICROSECOND).isoformat(timespec="microseconds") + (
        "" if local else "Z"
    )


def micros_from(text: str) -> int:
    """A time without a zone counts as UTC."""
    moment = datetime.fromisoformat(_to_the_microsecond(text))
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return (moment - EPOCH) // MICROSECOND


def time_text(micros: int) -> str:
    if not 0 <= micros < timedelta(days=1) // MICROSECOND:
        raise ValueError("a time of day is out of range")
    return (EPOCH + micros * MICROSECOND).time().isoformat()


def day_micros_from(text: str) -> int:
    return (
        datetime.combine(EPOCH, time.fromisoformat(_to_the_microsecond(text))) - EPOCH
    ) // MICROSECOND


def whole_units(micros: int, per_second: int) -> int:
    units, rest = divmod(micros * per_second, 10**6)
    if rest:
        raise ValueError("it has more places than its type")
    return units


def _to_the_microsecond(text: str) -> str:
    if _FINER_THAN_MICROS.search(text):
        raise ValueError("a time in text can have six places at most")
    return text
