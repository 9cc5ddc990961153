"""Column names and other text of the user's, in SQL and in messages."""

import itertools
from collections.abc import Sequence

from pyspark.sql import Column, functions
from pyspark.sql.types import (
    ArrayType,
    DataType,
    MapType,
    StructField,
    StructType,
)


def named(name: str) -> Column:
    """Return the column of exactly this name, which Spark would split at its dots."""
    return functions.col(quoted(name))


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))


def literal(text: str) -> str:
    """Return a SQL expression for any text, whatever the session makes of backslashes."""
    if text.isprintable() and not set(text) & set("'\\$"):
        return f"'{text}'"
    return f"string(X'{text.encode(errors='replace').hex()}')"


def differ_in_case(names: Sequence[str]) -> bool:
    """SQL ignores case, and JSON does not."""
    return len({name.lower() for name in names}) < len(set(names))


def with_distinct_names(schema: StructType) -> StructType:
    """Of `color` and `Color`, at any depth, the second becomes `Color_1`."""

    def visit(kind: DataType) -> DataType:
        if isinstance(kind, ArrayType):
            return ArrayType(visit(kind.elementType), kind.containsNull)
        if isinstance(kind, MapType):
            return MapType(kind.keyType, visit(kind.valueType), kind.valueContainsNull)
        return with_distinct_names(kind) if isinstance(kind, StructType) else kind

    own, taken, fields = {name.lower() for name in schema.names}, set[str](), []
    for field in schema:
        name = field.name
        if name.lower() in taken:
            names = (f"{name}_{number}" for number in itertools.count(1))
            name = next(each for each in names if each.lower() not in own | taken)
        taken.add(name.lower())
        fields.append(StructField(name, visit(field.dataType), field.nullable, field.metadata))
    return StructType(fields)
