"""Where a JSON object and a schema disagree, in the ways that Spark's parser passes over."""

from collections.abc import Callable, Iterator

from pyspark.sql import Column, functions
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DateType,
    DecimalType,
    MapType,
    StringType,
    StructField,
    StructType,
    TimestampNTZType,
    TimestampType,
)

from floodmark.pipeline.schema.types import contains

_FIELDS = "map<string, variant>"


def unlisted_field(text: Column, schema: StructType, names: Column | None = None) -> Column:
    """Return the path of a field, at any depth, that the schema lacks; or null."""
    names = functions.json_object_keys(text) if names is None else names
    outer = _first_other(names, schema)
    if not any(contains(field.dataType, StructType) for field in schema):
        return outer
    return functions.coalesce(outer, _unlisted_within(functions.try_parse_json(text), schema, ""))


def cut_field(text: Column, schema: StructType) -> Column:
    """Return the path of a field whose type would drop some of its digits; or null."""
    if not (patterns := sorted(set(_excess_patterns(schema)))):
        return functions.lit(None).cast("string")
    # The pattern spares most objects another parse.
    suspect = text.rlike("|".join(patterns))
    return functions.when(suspect, _cut_within(functions.try_parse_json(text), schema, ()))


def unread_field(text: Column, row: Column) -> Column:
    """Return the name of a field that has a value in the text and none in the row; or null."""
    given = functions.map_filter(
        _fields_of(text), lambda _, value: value.isNotNull() & ~functions.is_variant_null(value)
    )
    read = functions.json_object_keys(functions.to_json(row, {"ignoreNullFields": "true"}))
    return functions.get(functions.array_except(functions.map_keys(given), read), 0)


def exact_value(text: Column, row: Column, field: StructField) -> Column:
    """Spark takes a fraction through a double on its way into a text column."""
    value = row[field.name]
    if field.dataType != StringType():
        return value
    exact = _fields_of(text)[field.name].cast("string")
    return functions.when(value.rlike(r"\A-?\d++\.\d++(?:E-?\d++)?\z"), exact).otherwise(value)


def _fields_of(text: Column) -> Column:
    return functions.try_parse_json(text).try_cast(_FIELDS)


def _first_other(names: Column, schema: StructType) -> Column:
    listed = functions.array(*map(functions.lit, schema.names)).cast("array<string>")
    return functions.get(functions.array_except(names, listed), 0)


def _unlisted_within(value: Column, kind: DataType, path: str) -> Column:
    if not isinstance(kind, StructType):
        return _in_items(value, kind, lambda item, inner: _unlisted_within(item, inner, path))

    def search(fields: Column) -> Column:
        inner = (
            _unlisted_within(fields[field.name], field.dataType, f"{path}{field.name}.")
            for field in kind
            if contains(field.dataType, StructType)
        )
        here = _first_other(functions.map_keys(fields), kind)
        return functions.coalesce(functions.concat(functions.lit(path), here), *inner)

    return _in_fields(value, search)


def _cut_within(value: Column, kind: DataType, path: tuple[str, ...]) -> Column:
    if isinstance(kind, ArrayType | MapType):
        return _in_items(value, kind, lambda item, inner: _cut_within(item, inner, path))
    if isinstance(kind, StructType):
        inner = [field for field in kind if any(_excess_patterns(field.dataType))]
        return _in_fields(
            value,
            lambda fields: functions.coalesce(
                *(
                    _cut_within(fields[each.name], each.dataType, (*path, each.name))
                    for each in inner
                )
            ),
        )
    spelled = value.try_cast("string")
    is_cut = spelled.rlike(next(_excess_patterns(kind)))
    if isinstance(kind, DecimalType):
        moves = spelled.try_cast(kind).cast("double") != spelled.try_cast("double")
        is_cut = functions.when(spelled.rlike("[eE]"), moves).otherwise(is_cut)
    return functions.when(is_cut, ".".join(path))


def _excess_patterns(kind: DataType) -> Iterator[str]:
    """Yield, for each type in this one that cuts or rounds, what it would lose."""
    if isinstance(kind, StructType):
        for field in kind:
            yield from _excess_patterns(field.dataType)
    elif isinstance(kind, ArrayType | MapType):
        yield from _excess_patterns(_item_type(kind))
    elif isinstance(kind, DateType):
        yield r"\d[T ][0:.]*+[1-9]"
    elif isinstance(kind, TimestampType | TimestampNTZType):
        yield r":\d\d\.\d{6}0*+[1-9]"
    elif isinstance(kind, DecimalType):
        yield rf"\.\d{{{kind.scale}}}0*+[1-9]|\d[eE]-"


def _in_fields(value: Column, search: Callable[[Column], Column]) -> Column:
    """As a function's argument, the object is taken apart once, and not again for each field."""
    return functions.transform(functions.array(value.try_cast(_FIELDS)), search)[0]


def _in_items(
    value: Column, kind: DataType, search: Callable[[Column, DataType], Column]
) -> Column:
    assert isinstance(kind, ArrayType | MapType)
    if isinstance(kind, MapType):
        items = functions.map_values(value.try_cast(_FIELDS))
    else:
        items = value.try_cast("array<variant>")
    inner = _item_type(kind)
    return functions.array_min(functions.transform(items, lambda item: search(item, inner)))


def _item_type(kind: ArrayType | MapType) -> DataType:
    return kind.valueType if isinstance(kind, MapType) else kind.elementType
