"""Rows as JSON objects, and JSON objects as rows."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import DoubleType, StringType, StructField, StructType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.schemas import named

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
    return objects.select(_decoded(schema).alias("row")).select("row.*")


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


def infer_table(objects: DataFrame, leading_names: Sequence[str]) -> DataFrame:
    """Turn the column `text` into a table, typed from every row, with `leading_names` first."""
    spark = objects.sparkSession
    # PySpark's own reader would pass each row through Python on the way.
    encoder = spark._jvm.org.apache.spark.sql.Encoders.STRING()  # type: ignore[union-attr]
    texts = getattr(objects.select("text")._jdf, "as")(encoder)
    schema = DataFrame(spark._jsparkSession.read().json(texts), spark).schema
    if not schema.fields:
        raise FloodmarkError("the records have no fields")

    # Spark has sorted the fields by name.
    names = dict.fromkeys(name for name in [*leading_names, *schema.names] if name in schema.names)
    rows = objects.select("text", _decoded(schema).alias("row"))
    columns = {name: functions.col("row")[name] for name in names}
    doubles = [field.name for field in schema.fields if isinstance(field.dataType, DoubleType)]
    if too_long := _too_long_for_doubles(objects, doubles):
        rows = rows.withColumn("digits", _digits(too_long))
        columns |= {name: functions.col("digits")[name] for name in too_long}
    return rows.select(*(column.alias(name) for name, column in columns.items()))


def _decoded(schema: StructType) -> Column:
    return functions.from_json("text", schema, {"mode": "FAILFAST"})


def _digits(names: Sequence[str]) -> Column:
    """Return these fields as text. `from_json` would pass their numbers through a double."""
    as_text = StructType([StructField(name, StringType()) for name in names])
    return functions.parse_json("text").cast(as_text)


def _too_long_for_doubles(objects: DataFrame, names: Sequence[str]) -> list[str]:
    if not names:
        return []
    digits = objects.select(_digits(names).alias("digits"))
    (kinds,) = digits.agg(*(kinds_seen(functions.col("digits")[name]) for name in names)).collect()
    return [
        name
        for name, seen in zip(names, kinds, strict=True)
        if isinstance(narrowest_type(seen), StringType)
    ]
