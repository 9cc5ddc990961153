"""Rows as JSON objects, and JSON objects as rows."""

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructField, StructType

from floodmark.pipeline.plain_objects import has_plain_form, is_plain, plain_value
from floodmark.pipeline.schemas import contains, named

# By default Spark drops null fields, cuts timestamps to milliseconds, and uses the session's zone.
_WRITING = {
    "ignoreNullFields": "false",
    "timeZone": "UTC",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_READING = {"timeZone": "UTC", "allowSingleQuotes": "false"}
_NOT_AN_OBJECT = "not one whole JSON object with distinct field names"
_FIELDS = "map<string, variant>"


def as_json(column: Column) -> Column:
    return functions.to_json(column, _WRITING)


def encode_row(table: DataFrame) -> Column:
    return as_json(functions.struct(*map(named, table.columns)))


def decoded(text: Column, schema: StructType) -> Column:
    return functions.from_json(text, schema, _READING)


def decode_rows(objects: DataFrame, schema: StructType) -> DataFrame:
    """Turn the column `text`, which has no problem, into a table."""
    return objects.select(decoded(functions.col("text"), schema).alias("row")).select("row.*")


def problem_with(text: Column, schema: StructType | None) -> Column:
    """Return why the text is not one JSON object that fits the schema, or null."""
    names = functions.json_object_keys(text)
    if schema is None:
        return _malformed(text, names)
    return _problem(text, names, _attempt(text, schema), schema)


def with_rows(records: DataFrame, schema: StructType) -> DataFrame:
    """Add `problem`, and what `field_of` reads, from the column `text`."""
    text = functions.col("text")
    cells = functions.lit(None).cast("array<string>")
    if has_plain_form(schema):
        cells = functions.when(is_plain(text, schema), functions.split(text, ","))
    cut = _once(records, cells, "cells")
    needs_parsing = text.isNotNull() & functions.isnull("cells")
    parses = functions.struct(
        functions.json_object_keys(text).alias("names"), _attempt(text, schema).alias("row")
    )
    parsed = _once(cut, functions.when(needs_parsing, parses), "parsed")
    problem = _problem(text, functions.col("parsed.names"), functions.col("parsed.row"), schema)
    return parsed.withColumn("problem", functions.when(needs_parsing, problem))


def field_of(schema: StructType, index: int) -> Column:
    parsed, cells = functions.col("parsed.row")[schema[index].name], functions.col("cells")
    if not has_plain_form(schema):
        return parsed
    return functions.when(cells.isNull(), parsed).otherwise(plain_value(cells, schema, index))


def _once(records: DataFrame, column: Column, name: str) -> DataFrame:
    """Spark copies an expression into every filter on it, unless it comes out of a generator."""
    return records.select("*", functions.explode(functions.array(column)).alias(name))


def unlisted_field(text: Column, schema: StructType, names: Column | None = None) -> Column:
    """Return the path of a field, at any depth, that the schema lacks; or null."""
    names = functions.json_object_keys(text) if names is None else names
    outer = _first_other(names, schema)
    if not any(contains(field.dataType, StructType) for field in schema):
        return outer
    return functions.coalesce(outer, _unlisted_within(functions.try_parse_json(text), schema, ""))


def _problem(text: Column, names: Column, row: Column, schema: StructType) -> Column:
    unlisted = unlisted_field(text, schema, names)
    return functions.coalesce(
        _malformed(text, names),
        functions.concat(functions.lit("the schema lacks the field "), unlisted),
        functions.when(row[_misfit(schema)].isNotNull(), "a value does not fit the schema"),
    )


def _malformed(text: Column, names: Column) -> Column:
    # Spark's parsers ignore whatever follows the first value, except inside an array. That costs
    # another parse, which an object whose only closing brace is its last byte can do without.
    array = functions.concat(functions.lit("["), text, functions.lit("]"))
    values = functions.size(functions.try_parse_json(array).try_cast("array<variant>"))
    bare = functions.btrim(text, functions.lit(" \t\r\n"))
    is_flat = functions.octet_length(
        functions.substring_index(text, "}", 1)
    ) + 1 == functions.octet_length(text)
    is_object = (
        names.isNotNull()
        & (functions.size(functions.array_distinct(names)) == functions.size(names))
        & (is_flat | (bare.endswith("}") & values.eqNullSafe(1)))
    )
    return functions.when(~functions.is_valid_utf8(text), "not UTF-8 text").when(
        ~is_object, _NOT_AN_OBJECT
    )


def _misfit(schema: StructType) -> str:
    return "_" * max(map(len, schema.names), default=0) + "misfit"


def _attempt(text: Column, schema: StructType) -> Column:
    misfit = _misfit(schema)
    return functions.from_json(
        text,
        StructType([*schema.fields, StructField(misfit, StringType())]),
        _READING | {"columnNameOfCorruptRecord": misfit},
    )


def _first_other(names: Column, schema: StructType) -> Column:
    listed = functions.array(*map(functions.lit, schema.names)).cast("array<string>")
    return functions.get(functions.array_except(names, listed), 0)


def _unlisted_within(value: Column, kind: DataType, path: str) -> Column:
    if isinstance(kind, StructType):
        fields = value.try_cast(_FIELDS)
        inner = (
            _unlisted_within(fields[field.name], field.dataType, f"{path}{field.name}.")
            for field in kind
            if contains(field.dataType, StructType)
        )
        here = _first_other(functions.map_keys(fields), kind)
        return functions.coalesce(functions.concat(functions.lit(path), here), *inner)
    if isinstance(kind, MapType):
        items, item_kind = functions.map_values(value.try_cast(_FIELDS)), kind.valueType
    else:
        assert isinstance(kind, ArrayType)
        items, item_kind = value.try_cast("array<variant>"), kind.elementType
    return functions.array_min(
        functions.transform(items, lambda item: _unlisted_within(item, item_kind, path))
    )
