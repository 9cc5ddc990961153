"""The schemas that users give and topics carry. VOID is a type not yet known."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeAlias

from pyspark.errors import PySparkException
from pyspark.sql.types import (
    ArrayType,
    CharType,
    DataType,
    MapType,
    NullType,
    StringType,
    StructField,
    StructType,
    UserDefinedType,
    VarcharType,
)

from floodmark.errors import UsageError
from floodmark.pipeline.spark.errors import root_cause
from floodmark.schemas.schema import ColumnPath

Path: TypeAlias = ColumnPath

_INFERRED = "floodmark.inferred"
_HOLDS_NUMBERS = "floodmark.holds_numbers"


def text_with_numbers(name: str) -> StructField:
    """Return a text field in which a number is no bad value, though nobody has asked for text."""
    return StructField(name, StringType(), True, {_HOLDS_NUMBERS: True})


def is_inferred(field: StructField) -> bool:
    """Nobody has asked for this field's type, so no value may be rounded or turned into text."""
    return bool(field.metadata.get(_INFERRED))


def as_inferred(schema: StructType, chosen: Collection[str] = ()) -> StructType:
    """Mark all fields but the chosen ones."""
    marks = (
        {} if each.name in chosen or _HOLDS_NUMBERS in each.metadata else {_INFERRED: True}
        for each in schema
    )
    return StructType(
        [StructField(f.name, f.dataType, True, mark) for f, mark in zip(schema, marks, strict=True)]
    )


def from_version_1(schema: StructType) -> StructType:
    """A version 1 checkpoint does not say which types were inferred. Its text may hold numbers."""
    return as_inferred(
        schema, [each.name for each in schema if contains(each.dataType, StringType)]
    )


def chosen_names(schema: StructType | None) -> set[str]:
    return {each.name for each in schema or () if not is_inferred(each)}


def overlaid(schema: StructType, types: StructType) -> StructType:
    """Give some fields other types. Those that the schema lacks come last."""
    return StructType(list(({f.name: f for f in schema} | {f.name: f for f in types}).values()))


def parse_schema(definition: str | StructType | None, flag: str = "--schema") -> StructType | None:
    if not isinstance(definition, str):
        return definition and plain(definition)
    try:
        schema = DataType.fromDDL(definition)
    except PySparkException as error:
        raise UsageError(f"{flag} is not valid: {root_cause(error)}") from error
    if not isinstance(schema, StructType):
        raise UsageError(f"{flag} takes names with their types, as in 'id BIGINT, day DATE'")
    if len(set(schema.names)) < len(schema.names):
        raise UsageError(f"{flag} names a column twice")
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

    return as_inferred(mapped(schema, or_text), chosen_names(schema))


def leaves(kind: DataType, path: Path = ()) -> Iterator[tuple[Path, DataType]]:
    if isinstance(kind, StructType):
        for field in kind:
            yield from leaves(field.dataType, (*path, field.name))
    elif isinstance(kind, ArrayType):
        yield from leaves(kind.elementType, (*path, None))
    elif isinstance(kind, MapType):
        yield from leaves(kind.valueType, (*path, None))
    else:
        yield path, kind


def contains(kind: DataType, wanted: type[DataType]) -> bool:
    if isinstance(kind, wanted):
        return True
    if isinstance(kind, StructType):
        return any(contains(field.dataType, wanted) for field in kind)
    if isinstance(kind, ArrayType):
        return contains(kind.elementType, wanted)
    return isinstance(kind, MapType) and contains(kind.valueType, wanted)
