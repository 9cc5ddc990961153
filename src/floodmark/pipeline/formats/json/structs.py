"""Turns the JSON values that a job has made back into structs, for a sink with types of its own."""

from collections.abc import Callable

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import NullType, StructType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.formats.json.format import JSON
from floodmark.pipeline.schema.types import as_inferred, contains, readable


def with_struct_values(
    records: DataFrame,
    schema: StructType | None,
    declared: Callable[[], StructType | None] = lambda: None,
) -> DataFrame:
    """`schema` has the values' types, as far as known. Tombstones alone may stay as they are."""
    if isinstance(records.schema["value"].dataType, StructType):
        return records
    all_fit = schema is not None and not contains(schema, NullType)
    if not all_fit:
        known = schema or declared()
        if (found := JSON.examine(records, known and as_inferred(known))) is None:
            if records.where("value IS NOT NULL").isEmpty():
                return records
            raise FloodmarkError("the rows have no fields to make a schema of")
        schema, all_fit = found
    assert schema is not None
    types = readable(schema)
    rows, fields = (
        JSON.decode_fitting(records, types) if all_fit else JSON.decode(records, types, None)
    )
    row = functions.struct(
        *(
            (functions.lit(None) if field.dataType == NullType() else each).alias(field.name)
            for field, each in zip(schema, fields, strict=True)
        )
    )
    return rows.withColumn("value", _unless_bad(row)).select(*records.columns)


def _unless_bad(row: Column) -> Column:
    failure = functions.raise_error(
        functions.concat(functions.lit("a row has no one type for a field: "), "problem")
    )
    return functions.when(functions.isnotnull("problem"), failure).when(
        functions.isnotnull("value"), row
    )
