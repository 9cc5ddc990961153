"""Rows as JSON objects, and JSON objects as rows."""

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import StringType, StructField, StructType

from floodmark.pipeline.formats.json.fit import cut_field, exact_value, unlisted_field, unread_field
from floodmark.pipeline.formats.json.plain_objects import has_plain_form, is_plain, plain_value
from floodmark.pipeline.schema.types import named

# By default Spark drops null fields, cuts timestamps to milliseconds, and uses the session's zone.
_WRITING = {
    "ignoreNullFields": "false",
    "timeZone": "UTC",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_READING = {"timeZone": "UTC", "allowSingleQuotes": "false"}
_NOT_AN_OBJECT = "not one whole JSON object with distinct field names"


def as_json(column: Column) -> Column:
    return functions.to_json(column, _WRITING)


def encode_row(table: DataFrame) -> Column:
    return as_json(functions.struct(*map(named, table.columns)))


def decoded(text: Column, schema: StructType) -> Column:
    return functions.from_json(text, schema, _READING)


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
    parsed = exact_value(functions.col("text"), functions.col("parsed.row"), schema[index])
    cells = functions.col("cells")
    if not has_plain_form(schema):
        return parsed
    return functions.when(cells.isNull(), parsed).otherwise(plain_value(cells, schema, index))


def _once(records: DataFrame, column: Column, name: str) -> DataFrame:
    """Spark copies an expression into every filter on it, unless it comes out of a generator."""
    return records.select("*", functions.explode(functions.array(column)).alias(name))


def _problem(text: Column, names: Column, row: Column, schema: StructType) -> Column:
    def about(field: Column, before: str, after: str = "") -> Column:
        return functions.concat(functions.lit(before), field, functions.lit(after))

    misfit = "does not fit the schema"
    return functions.coalesce(
        _malformed(text, names),
        about(unlisted_field(text, schema, names), "the schema lacks the field "),
        functions.when(
            row[_misfit(schema)].isNotNull(),
            functions.coalesce(
                about(unread_field(text, row), "the value of ", f" {misfit}"),
                functions.lit(f"a nested value {misfit}"),
            ),
        ),
        about(cut_field(text, schema), "the value of ", " has more digits than the schema keeps"),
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
