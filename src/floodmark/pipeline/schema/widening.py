"""Chooses a type for a field's values, given the type that it has had so far."""

from dataclasses import dataclass

from pyspark.sql.types import (
    ByteType,
    DataType,
    DecimalType,
    DoubleType,
    IntegerType,
    LongType,
    NullType,
    ShortType,
    StringType,
    TimestampNTZType,
    TimestampType,
)

MAX_DIGITS = 38
# Each holds every number of up to so many digits.
INTEGER_DIGITS: dict[DataType, int] = {ByteType(): 2, ShortType(): 4, IntegerType(): 9}
# A decimal that has to grow gets room for this many whole digits, so that it seldom must again.
_WHOLE_DIGITS = 19
# One value with very many places must not leave a sum without room.
_DIGITS_FOR_SUMS = 10


@dataclass(frozen=True, slots=True)
class Values:
    """What the values of one field have in common, leaving out nulls."""

    has_numbers: bool = False
    has_quoted_numbers: bool = False
    are_longs: bool = True
    fit_doubles: bool = True
    whole_digits: int = 0
    scale: int = 0
    are_times: bool = False
    are_local_times: bool = False


def type_for(values: Values, known: DataType) -> DataType:
    """Among numbers, text that is no number stays a bad value: it must not make them all text."""
    if isinstance(known, NullType) and not values.has_numbers:
        if values.are_local_times:
            return TimestampNTZType()
        return TimestampType() if values.are_times else StringType()
    can_widen = isinstance(known, NullType | LongType | DoubleType | DecimalType)
    if not (can_widen or known in INTEGER_DIGITS):
        return known
    if isinstance(known, DecimalType) or values.has_quoted_numbers:
        return _decimal(values, known)
    if not values.has_numbers:
        return known
    if values.are_longs and not isinstance(known, DoubleType):
        return known if values.whole_digits <= INTEGER_DIGITS.get(known, -1) else LongType()
    are_long_integers = not values.scale and _WHOLE_DIGITS <= values.whole_digits <= MAX_DIGITS
    fit_doubles = values.fit_doubles and (known == DoubleType() or not are_long_integers)
    return DoubleType() if fit_doubles else _decimal(values, known)


def _decimal(values: Values, known: DataType) -> DataType:
    """A number with more digits than this can hold is a bad value."""
    whole, scale = values.whole_digits, values.scale
    if isinstance(known, DecimalType):
        if whole <= known.precision - known.scale and scale <= known.scale:
            return known
        whole, scale = max(whole, known.precision - known.scale), max(scale, known.scale)
    least_scale = known.scale if isinstance(known, DecimalType) else 0
    whole = min(whole, MAX_DIGITS - least_scale)
    room = max(whole, min(whole + _DIGITS_FOR_SUMS, _WHOLE_DIGITS))
    scale = max(min(scale, MAX_DIGITS - room), least_scale)
    return DecimalType(min(max(whole, _WHOLE_DIGITS) + scale, MAX_DIGITS), scale)
