"""Find the types of JSON objects, so that reading them drops no field and changes no value."""

import re
from collections.abc import Callable, Iterator

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DecimalType,
    DoubleType,
    NullType,
    StringType,
    StructType,
    VariantType,
)

from floodmark.pipeline.formats.json.fit import unlisted_field
from floodmark.pipeline.formats.json.values import decoded, problem_with
from floodmark.pipeline.schema.types import Path, check_case, contains, filled, mapped, readable

_DOUBLE_DIGITS = 15
_NAME_OR_OBJECT = re.compile(r"`[^`]*`|OBJECT<")


def complete_schema(records: DataFrame, known: StructType | None) -> StructType | None:
    """Return what is known, and whatever else the column `text` holds. VOID is still unknown."""
    text = functions.col("text")
    if (
        known is not None
        and not contains(known, NullType)
        and records.where(unlisted_field(text, known).isNotNull()).isEmpty()
    ):
        return known
    inferred = _infer(records.where(text.isNotNull() & problem_with(text, None).isNull()))
    if known is None or inferred is None:
        return known or inferred
    return filled(known, inferred)


def _infer(objects: DataFrame) -> StructType | None:
    text = functions.col("text")
    ((definition, leading_names),) = objects.agg(
        functions.schema_of_variant_agg(functions.try_parse_json(text)),
        functions.json_object_keys(functions.first(text)),
    ).collect()
    found = DataType.fromDDL(
        _NAME_OR_OBJECT.sub(lambda match: match[0] if match[0][0] == "`" else "STRUCT<", definition)
    )
    if not isinstance(found, StructType) or not found.fields:
        return None

    # Spark has sorted the fields by name, and made every fraction a decimal.
    names = dict.fromkeys(name for name in [*leading_names, *found.names] if name in found.names)
    exact = mapped(
        StructType([found[name] for name in names]),
        lambda kind, _: StringType() if isinstance(kind, VariantType) else kind,
    )
    check_case(objects.sparkSession, exact)
    too_long = _too_long_for_doubles(objects, exact)
    return mapped(
        exact,
        lambda kind, path: DoubleType() if _is_fraction(kind) and path not in too_long else kind,
    )


def _is_fraction(kind: DataType) -> bool:
    return isinstance(kind, DecimalType) and kind.scale > 0


def _too_long_for_doubles(objects: DataFrame, schema: StructType) -> set[Path]:
    suspects = dict(_long_fractions(schema, ()))
    if not suspects:
        return set()
    rows = objects.select(decoded(functions.col("text"), readable(schema)).alias("row"))

    def changes(kind: DataType) -> Callable[[Column], Column]:
        return lambda number: (
            ~number.cast("double").cast("string").try_cast(kind).eqNullSafe(number)
        )

    checks = (_any(functions.col("row"), path, changes(kind)) for path, kind in suspects.items())
    (changed,) = rows.agg(*map(functions.bool_or, checks)).collect()
    return {path for path, is_changed in zip(suspects, changed, strict=True) if is_changed}


def _long_fractions(kind: DataType, path: Path) -> Iterator[tuple[Path, DataType]]:
    if isinstance(kind, StructType):
        for field in kind:
            yield from _long_fractions(field.dataType, (*path, field.name))
    elif isinstance(kind, ArrayType):
        yield from _long_fractions(kind.elementType, (*path, None))
    elif isinstance(kind, DecimalType) and kind.scale and kind.precision > _DOUBLE_DIGITS:
        yield path, kind


def _any(value: Column, path: Path, test: Callable[[Column], Column]) -> Column:
    if not path:
        return test(value)
    if path[0] is None:
        return functions.exists(value, lambda item: _any(item, path[1:], test))
    return _any(value[path[0]], path[1:], test)
