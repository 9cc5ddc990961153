"""Gives values a later type: more fields, or wider ones."""

import functools
from collections.abc import Callable, Mapping
from typing import TypeAlias

from pyspark.sql import Column, functions
from pyspark.sql.types import ArrayType, DataType, DecimalType, MapType, StringType, StructType

from floodmark.pipeline.schema.types import Path
from floodmark.schemas.json_text import dump
from floodmark.schemas.schema import Json

Defaults: TypeAlias = Mapping[Path, Json]
"""What a field holds where it is missing, if not null."""


def converted(
    value: Column, old: DataType, new: DataType, name: str = "", defaults: Defaults | None = None
) -> Column:
    """A value that would change fails. `defaults` are by paths that begin with `name`."""
    return with_leaves_converted(
        value, old, new, functools.partial(_unchanged, name), defaults, (name,)
    )


def with_leaves_converted(
    value: Column,
    old: DataType,
    new: DataType,
    convert: Callable[[Column, DataType, DataType], Column],
    defaults: Defaults | None = None,
    path: Path = (),
) -> Column:
    """Fields are matched by name."""

    def within(value: Column, old: DataType, new: DataType, step: str | None = None) -> Column:
        return with_leaves_converted(value, old, new, convert, defaults, (*path, step))

    if old.simpleString() == new.simpleString():
        return value
    if isinstance(old, ArrayType) and isinstance(new, ArrayType):
        return functions.transform(
            value, lambda item: within(item, old.elementType, new.elementType)
        )
    if isinstance(old, MapType) and isinstance(new, MapType):
        return functions.transform_values(
            value, lambda _, item: within(item, old.valueType, new.valueType)
        )
    if isinstance(old, StructType) and isinstance(new, StructType):
        fields = [
            within(value[each.name], old[each.name].dataType, each.dataType, each.name).alias(
                each.name
            )
            if each.name in old.names
            else default_of(each.dataType, defaults, (*path, each.name)).alias(each.name)
            for each in new
        ]
        return functions.when(value.isNotNull(), functions.struct(*fields))
    return convert(value, old, new)


def default_of(kind: DataType, defaults: Defaults | None, path: Path) -> Column:
    if (default := (defaults or {}).get(path)) is None:
        return functions.lit(None).cast(kind)
    row = StructType().add("value", kind)
    return functions.from_json(functions.lit(dump({"value": default})), row)["value"]


def _unchanged(name: str, value: Column, old: DataType, new: DataType) -> Column:
    message = f"an earlier value of {name} does not fit {new.simpleString().upper()}: "
    advice = "; --types sets another type"
    failure = functions.raise_error(
        functions.concat(functions.lit(message), value.cast("string"), functions.lit(advice))
    )
    if isinstance(old, StructType | ArrayType | MapType) or isinstance(
        new, StructType | ArrayType | MapType
    ):
        return functions.when(value.isNotNull(), failure).cast(new)
    result = value.try_cast(new)
    is_kept = result.isNotNull()
    if old != StringType():
        is_kept &= result.try_cast(old).eqNullSafe(value)
    elif isinstance(new, DecimalType):
        # Text may spell the same number in another way.
        is_kept &= result.cast("double") == value.try_cast("double")
    return functions.when(value.isNull() | is_kept, result).otherwise(failure)
