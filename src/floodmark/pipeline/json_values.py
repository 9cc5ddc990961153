"""Rows as JSON objects, and JSON objects as rows."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import DoubleType, StringType, StructField, StructType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.schemas import named
from floodmark.pipeline.text_types import kinds_seen, narrowest_type

# By default Spark drops null fields, and cuts timestamps to milliseconds.
_WRITING = {
    "ignoreNullFields": "false",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


def encode_row(table: DataFrame) -> Column:
    return functions.to_json(functions.struct(*map(named, table.columns)), _WRITING)


def decode_rows(objects: DataFrame, schema: StructType) -> DataFrame:
    """Turn the column `text` into a table."""
    row = functions.from_json("text", schema, {"mode": "FAILFAST"})
    return objects.select(row.alias("row")).select("row.*")


def problem_with(text: Column, schema: StructType | None) -> Column:
    """Return why the text is not one JSON object that fits the schema, or null."""
    # Spark's parsers ignore whatever follows the first value, except inside an array.
    array = functions.concat(functions.lit("["), text, functions.lit("]"))
    values = functions.size(functions.try_parse_json(array).try_cast("array<variant>"))
    bare = functions.btrim(text, functions.lit(" \t\r\n"))
    is_object = bare.startswith("{") & bare.endswith("}") & values.eqNullSafe(1)
    problem = functions.when(~functions.is_valid_utf8(text), "not UTF-8 text").when(
        ~is_object, "not one whole JSON object with distinct field names"
    )
    if schema is None:
        return problem

    unlisted = functions.array_except(functions.json_object_keys(text), functions.lit(schema.names))
    misfit = "_" * max(map(len, schema.names)) + "misfit"
    parsed = functions.from_json(
        text,
        StructType([*schema.fields, StructField(misfit, StringType())]),
        {"columnNameOfCorruptRecord": misfit},
    )
    return problem.when(
        functions.size(unlisted) > 0,
        functions.concat(functions.lit("--schema lacks the field "), unlisted[0]),
    ).when(parsed[misfit].isNotNull(), "a value does not fit --schema")


def infer_schema(objects: DataFrame, leading_names: Sequence[str]) -> StructType:
    """Infer the schema of the column `text` from every row, with `leading_names` first."""
    spark = objects.sparkSession
    # PySpark's own reader would pass each row through Python on the way.
    encoder = spark._jvm.org.apache.spark.sql.Encoders.STRING()  # type: ignore[union-attr]
    texts = getattr(objects.select("text")._jdf, "as")(encoder)
    inferred = DataFrame(spark._jsparkSession.read().json(texts), spark).schema
    if not inferred.fields:
        raise FloodmarkError("the records have no fields")

    types = {field.name: field.dataType for field in inferred.fields}
    doubles = [name for name in types if isinstance(types[name], DoubleType)]
    types |= dict.fromkeys(_too_long_for_doubles(objects, doubles), StringType())
    # Spark sorts the fields by name.
    order = dict.fromkeys(name for name in [*leading_names, *types] if name in types)
    return StructType([StructField(name, types[name]) for name in order])


def _too_long_for_doubles(objects: DataFrame, names: Sequence[str]) -> list[str]:
    if not names:
        return []
    digits = decode_rows(objects, StructType([StructField(name, StringType()) for name in names]))
    (kinds,) = digits.agg(*(kinds_seen(named(name)) for name in names)).collect()
    return [
        name
        for name, seen in zip(names, kinds, strict=True)
        if isinstance(narrowest_type(seen), StringType)
    ]
