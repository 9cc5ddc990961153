"""Find the types of JSON objects, so that reading them drops no field and changes no value."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame, functions
from pyspark.sql.types import (
    DataType,
    DecimalType,
    DoubleType,
    NullType,
    NumericType,
    StringType,
    StructField,
    StructType,
    VariantType,
)

from floodmark.pipeline.formats.json import fit
from floodmark.pipeline.formats.json.values import is_object
from floodmark.pipeline.schema.merging import filled
from floodmark.pipeline.schema.names import literal
from floodmark.pipeline.schema.types import (
    Path,
    as_inferred,
    chosen_names,
    leaves,
    mapped,
    overlaid,
)
from floodmark.pipeline.schema.widening import Values, type_for

_DOUBLE_DIGITS = 15
_NAME_OR_OBJECT = re.compile(r"`[^`]*`|OBJECT<")
_LOCAL_TIME = r"\A\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6}0{0,3})?"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d)"


def complete_schema(records: DataFrame, known: StructType | None) -> StructType | None:
    """Return what is known, widened and extended for the column `text`. VOID is still unknown."""
    objects = records.where(functions.isnotnull("text") & is_object())
    found, sample = _shape(objects)
    if found is None:
        return known
    chosen, types = chosen_names(known), dict(leaves(known or StructType()))
    seen = dict(leaves(found))
    doubtful = [
        path
        for path, kind in seen.items()
        if path[0] not in chosen and _is_doubtful(kind, types.get(path), _at(sample, path))
    ]
    values = _survey(objects, doubtful)

    def choose(kind: DataType, path: Path) -> DataType:
        if path in values:
            return type_for(values[path], types.get(path, NullType()))
        if path in types and types[path] != NullType():
            return types[path]
        # A variant holds every short fraction as a decimal.
        return DoubleType() if isinstance(kind, DecimalType) else kind

    merged = filled(known or StructType(), mapped(found, lambda kind, _: _as_text(kind)))
    if chosen and chosen.issuperset((known or StructType()).names):
        # Giving a column its type should not move it to the front.
        merged = overlaid(found, merged)
    return as_inferred(mapped(merged, choose), chosen)


def _as_text(kind: DataType) -> DataType:
    return StringType() if isinstance(kind, VariantType) else kind


def _shape(objects: DataFrame) -> tuple[StructType | None, Any]:
    """Return all fields, in the order of the first object, and that object."""
    ((definition, first),) = objects.selectExpr(
        "schema_of_variant_agg(try_parse_json(text))", "first(text)"
    ).collect()
    found = DataType.fromDDL(
        _NAME_OR_OBJECT.sub(lambda match: match[0] if match[0][0] == "`" else "STRUCT<", definition)
    )
    if not isinstance(found, StructType) or not found.fields:
        return None, None
    sample = json.loads(first, parse_int=str, parse_float=str)
    names = dict.fromkeys(name for name in [*sample, *found.names] if name in found.names)
    return StructType([StructField(name, found[name].dataType) for name in names]), sample


def _is_doubtful(found: DataType, known: DataType | None, sample: object) -> bool:
    """Return whether the type depends on more than the kinds of the values."""
    if known not in (None, NullType()):
        return isinstance(known, NumericType) and not isinstance(found, NullType)
    if isinstance(found, StringType):
        return not isinstance(sample, str) or re.match(_LOCAL_TIME, sample) is not None
    if isinstance(found, DecimalType):
        return found.precision > _DOUBLE_DIGITS
    return isinstance(found, VariantType | DoubleType)


def _survey(objects: DataFrame, paths: list[Path]) -> Mapping[Path, Values]:
    if not paths:
        return {}
    tagged = (
        f"transform({_values_at('object', path)}, v -> named_struct('path', {index}, 'v', v))"
        for index, path in enumerate(paths)
    )
    spelled = "try_cast(v AS STRING)"
    is_bare = fit.is_number("kind")
    values = (
        objects.selectExpr("explode(array(try_parse_json(text))) AS object")
        .selectExpr(f"inline(flatten(array_compact(array({', '.join(tagged)}))))")
        .selectExpr("path", "schema_of_variant(v) AS kind", f"{spelled} AS s")
        .where("kind != 'VOID'")
        .selectExpr(
            "*",
            f"{is_bare} AS bare",
            f"kind = 'STRING' AND {fit.matches('s', fit.NUMBER)} AS quoted",
        )
    )
    measures = {
        "has_numbers": "bool_or(bare)",
        "has_quoted_numbers": "bool_or(quoted)",
        "are_longs": "bool_and(NOT bare OR kind = 'BIGINT')",
        "fit_doubles": f"bool_and(NOT (bare AND {fit.changes_as_double('s')}))",
        "whole_digits": f"max(if(bare OR quoted, {fit.whole_digits_of('s')}, 0))",
        "scale": f"max(if(bare OR quoted, {fit.scale_of('s')}, 0))",
        "are_times": _all_times(f"{_LOCAL_TIME}{_ZONE}?"),
        "are_local_times": _all_times(_LOCAL_TIME),
    }
    columns = (functions.expr(f"{measure} AS {name}") for name, measure in measures.items())
    rows = values.groupBy("path").agg(*columns).collect()
    return {paths[row.path]: Values(**{name: row[name] for name in measures}) for row in rows}


def _all_times(pattern: str) -> str:
    is_time = fit.matches("s", pattern + r"\z")
    return f"bool_and({is_time} AND try_cast(s AS TIMESTAMP) IS NOT NULL)"


def _values_at(value: str, path: Path) -> str:
    """Return SQL for an array of the variants at this path."""
    if not path:
        return f"array({value})"
    if path[0] is not None:
        return _values_at(f"{fit.fields_of(value)}[{literal(path[0])}]", path[1:])
    item = f"item{len(path)}"
    inner = (
        f"transform(try_cast({value} AS ARRAY<VARIANT>), {item} -> {_values_at(item, path[1:])})"
    )
    return f"flatten(array_compact({inner}))"


def _at(value: Any, path: Path) -> object:
    for step in path:
        if step is None:
            value = value[0] if isinstance(value, list) and value else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value
