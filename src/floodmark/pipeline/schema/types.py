"""Column names, and the schemas that users give and topics carry. VOID is a type not yet known."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias

from pyspark.errors import PySparkException
from pyspark.sql import Column, SparkSession, functions
from pyspark.sql.types import (
    ArrayType,
    ByteType,
    CharType,
    DataType,
    DecimalType,
    IntegerType,
    LongType,
    MapType,
    NullType,
    ShortType,
    StringType,
    StructField,
    StructType,
    UserDefinedType,
    VarcharType,
)

from floodmark.errors import UsageError
from floodmark.pipeline.spark.errors import root_cause

Path: TypeAlias = tuple[str | None, ...]
"""Field names from the top down. None stands for the items of an array or a map."""

_INTEGERS: list[DataType] = [ByteType(), ShortType(), IntegerType(), LongType()]
_MAX_DIGITS = 38


def named(name: str) -> Column:
    """Return the column of exactly this name, which Spark would split at its dots."""
    return functions.col(quoted(name))


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))


def differing_in_case(names: Sequence[str]) -> list[str]:
    """SQL ignores case, and JSON does not."""
    counts = Counter(name.lower() for name in names)
    return [name for name in names if counts[name.lower()] > 1]


def check_case(spark: SparkSession, schema: StructType) -> None:
    alike = differing_in_case(schema.names)
    if alike and str(spark.conf.get("spark.sql.caseSensitive")).lower() != "true":
        raise UsageError(
            f"the fields {listed(alike)} differ only in case: set spark.sql.caseSensitive to true"
        )


def parse_schema(definition: str | StructType | None) -> StructType | None:
    if not isinstance(definition, str):
        return definition and plain(definition)
    try:
        schema = DataType.fromDDL(definition)
    except PySparkException as error:
        raise UsageError(f"--schema is not valid: {root_cause(error)}") from error
    if not isinstance(schema, StructType):
        raise UsageError("--schema takes names with their types, as in 'id BIGINT, day DATE'")
    if len(set(schema.names)) < len(schema.names):
        raise UsageError("--schema names a column twice")
    return plain(schema)


def mapped(schema: StructType, change: Callable[[DataType, Path], DataType]) -> StructType:
    """Change each type that holds no other. All become nullable, and lose their metadata."""

    def fields(kind: StructType, path: Path) -> StructType:
        return StructType(
            [StructField(each.name, visit(each.dataType, (*path, each.name))) for each in kind]
        )

    def visit(kind: DataType, path: Path) -> DataType:
        if isinstance(kind, StructType) and kind.fields:
            return fields(kind, path)
        if isinstance(kind, ArrayType):
            return ArrayType(visit(kind.elementType, (*path, None)))
        if isinstance(kind, MapType):
            return MapType(StringType(), visit(kind.valueType, (*path, None)))
        if isinstance(kind, UserDefinedType):
            return visit(kind.sqlType(), path)
        return change(kind, path)

    return fields(schema, ())


def plain(schema: StructType) -> StructType:
    """Return the schema by which Spark can read back the JSON that it wrote for this one."""
    return mapped(
        schema, lambda kind, _: StringType() if isinstance(kind, CharType | VarcharType) else kind
    )


def readable(schema: StructType) -> StructType:
    """Any value can be read as text, and Parquet cannot hold a struct without fields."""

    def or_text(kind: DataType, _: Path) -> DataType:
        return StringType() if kind in (NullType(), StructType()) else kind

    return mapped(schema, or_text)


def contains(kind: DataType, wanted: type[DataType]) -> bool:
    if isinstance(kind, wanted):
        return True
    if isinstance(kind, StructType):
        return any(contains(field.dataType, wanted) for field in kind)
    if isinstance(kind, ArrayType):
        return contains(kind.elementType, wanted)
    return isinstance(kind, MapType) and contains(kind.valueType, wanted)


def filled(known: StructType, found: StructType) -> StructType:
    """Keep the known types, and take what they lack from the others."""
    return _merge_fields(known, found, lambda first, _: first)


def agreed(schemas: Sequence[StructType]) -> StructType:
    """Return types that hold the values of all the schemas, and VOID where they conflict."""
    merged = StructType()
    for schema in schemas:
        merged = _merge_fields(merged, schema, _wider)
    return mapped(merged, lambda kind, _: NullType() if isinstance(kind, _Conflict) else kind)


class _Conflict(DataType):
    pass


def _wider(first: DataType, second: DataType) -> DataType:
    if first in _INTEGERS and second in _INTEGERS:
        return max(first, second, key=_INTEGERS.index)
    if isinstance(first, DecimalType) and isinstance(second, DecimalType):
        scale = max(first.scale, second.scale)
        digits = scale + max(first.precision - first.scale, second.precision - second.scale)
        if digits <= _MAX_DIGITS:
            return DecimalType(digits, scale)
    return first if first == second else _Conflict()


_Choose: TypeAlias = Callable[[DataType, DataType], DataType]


def _merge_fields(first: StructType, second: StructType, choose: _Choose) -> StructType:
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
            return _merge_fields(first, second, choose)
        case ArrayType(elementType=one), ArrayType(elementType=another):
            return ArrayType(_merge(one, another, choose))
        case MapType(valueType=one), MapType(valueType=another):
            return MapType(StringType(), _merge(one, another, choose))
    return choose(first, second)
