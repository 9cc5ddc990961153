"""Joins the schemas that one topic has had."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from pyspark.sql.types import (
    ArrayType,
    ByteType,
    DataType,
    DateType,
    DecimalType,
    DoubleType,
    FloatType,
    IntegerType,
    LongType,
    MapType,
    NullType,
    ShortType,
    StringType,
    StructField,
    StructType,
    TimestampNTZType,
)

from floodmark.pipeline.schema.types import contains, mapped
from floodmark.pipeline.schema.widening import MAX_DIGITS

_INTEGERS: list[DataType] = [ByteType(), ShortType(), IntegerType(), LongType()]
_WIDER = ((FloatType(), DoubleType()), (DateType(), TimestampNTZType()))


def filled(known: StructType, found: StructType) -> StructType:
    """Keep the known types, and take what they lack from the others."""
    return merged_by(known, found, lambda first, _: first)


def widened(known: StructType, other: StructType) -> StructType:
    """Widen the known types to hold the others' values too, where there is such a type."""

    def choose(first: DataType, second: DataType) -> DataType:
        return first if isinstance(wider := _wider(first, second), _Conflict) else wider

    return merged_by(known, other, choose)


def agreed(schemas: Sequence[StructType]) -> StructType:
    """Return types that hold the values of all the schemas, and VOID where they conflict."""
    merged = StructType()
    for schema in schemas:
        merged = merged_by(merged, schema, _wider)
    return mapped(merged, lambda kind, _: NullType() if isinstance(kind, _Conflict) else kind)


def common_type(first: DataType, second: DataType) -> DataType | None:
    """Return the type that holds the values of both, if there is one."""
    merged = _merge(first, second, _wider)
    return None if contains(merged, _Conflict) else merged


class _Conflict(DataType):
    pass


def _wider(first: DataType, second: DataType) -> DataType:
    if first in _INTEGERS and second in _INTEGERS:
        return max(first, second, key=_INTEGERS.index)
    for narrow, wide in _WIDER:
        if (first, second) in ((narrow, wide), (wide, narrow)):
            return wide
    if (first in _INTEGERS) != (second in _INTEGERS):
        if DoubleType() in (first, second) or FloatType() in (first, second):
            return DoubleType()
        first, second = (DecimalType(19, 0) if one in _INTEGERS else one for one in (first, second))
    if isinstance(first, DecimalType) and isinstance(second, DecimalType):
        scale = max(first.scale, second.scale)
        digits = scale + max(first.precision - first.scale, second.precision - second.scale)
        if digits <= MAX_DIGITS:
            return DecimalType(digits, scale)
    return first if first == second else _Conflict()


_Choose: TypeAlias = Callable[[DataType, DataType], DataType]


def merged_by(first: StructType, second: StructType, choose: _Choose) -> StructType:
    """`choose` gives the type of each plain field that both have."""
    types = {field.name: field.dataType for field in first}
    for field in second:
        types[field.name] = _merge(types.get(field.name, NullType()), field.dataType, choose)
    return StructType([StructField(name, kind) for name, kind in types.items()])


def _merge(first: DataType, second: DataType, choose: _Choose) -> DataType:
    match first, second:
        case (NullType(), other) | (other, NullType()):
            return other
        case StructType(), StructType():
            assert isinstance(first, StructType) and isinstance(second, StructType)
            return merged_by(first, second, choose)
        case ArrayType(elementType=one), ArrayType(elementType=another):
            return ArrayType(_merge(one, another, choose))
        case MapType(valueType=one), MapType(valueType=another):
            return MapType(StringType(), _merge(one, another, choose))
    return choose(first, second)
