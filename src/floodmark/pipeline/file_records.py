"""Turn files of any format into checked records: a key, and a JSON object as the value."""

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.errors import UsageError
from floodmark.pipeline.csv_files import read_csv_files
from floodmark.pipeline.failures import explained_failures
from floodmark.pipeline.input_files import Format, InputFiles, spark_paths
from floodmark.pipeline.json_values import decode_rows, encode_row, problem_with
from floodmark.pipeline.row_checks import check_rows, file_name
from floodmark.pipeline.schemas import listed, named


@dataclass(frozen=True, slots=True)
class Records:
    frame: DataFrame  # the columns `key` and `value`
    count: int
    kept_as_text: tuple[str, ...] = ()


def read_records(
    spark: SparkSession, files: InputFiles, key: str | None = None, schema: StructType | None = None
) -> Records:
    others = " or another of the files" if len(files.paths) > 1 else ""
    with explained_failures(f"cannot read {files.paths[0]}{others}"):
        match files.format:
            case Format.CSV:
                table = read_csv_files(spark, files.paths, schema)
                records = _encode(table.frame, table.count, key)
                return replace(records, kept_as_text=table.kept_as_text)
            case Format.JSON_LINES:
                return _read_json_lines(spark, files, key, schema)
            case Format.PARQUET:
                return _read_parquet(spark, files, key, schema)


def _encode(table: DataFrame, count: int, key: str | None) -> Records:
    if key is not None and key not in table.columns:
        raise UsageError(f"--key {key!r} is not among the columns {listed(table.columns)}")
    keys = functions.lit(None) if key is None else named(key)
    frame = table.select(keys.cast("string").alias("key"), encode_row(table).alias("value"))
    return Records(frame, count)


def _read_json_lines(
    spark: SparkSession, files: InputFiles, key: str | None, schema: StructType | None
) -> Records:
    text = functions.col("text")
    lines = (
        spark.read.text(spark_paths(files.paths))
        .select(file_name(), functions.col("value").alias("text"))
        .where(text.rlike(r"\S"))
    )
    rows = lines.withColumn("problem", problem_with(text, schema))
    if schema is not None:
        return _encode(decode_rows(lines, schema), check_rows(rows).rows, key)

    # Each line goes as it is, so no number loses a digit and no field its place.
    value = text.alias("value")
    if key is None:
        keyless = lines.select(functions.lit(None).cast("string").alias("key"), value)
        return Records(keyless, check_rows(rows).rows)
    has_key = functions.array_contains(functions.json_object_keys(text), key)
    summary = check_rows(rows, functions.count_if(has_key).alias("keyed"))
    if summary.rows and not summary.keyed:
        raise UsageError(f"--key {key!r} is not a field of any row")
    return Records(lines.select(functions.json_tuple(text, key).alias("key"), value), summary.rows)


def _read_parquet(
    spark: SparkSession, files: InputFiles, key: str | None, schema: StructType | None
) -> Records:
    if schema is not None:
        raise UsageError("--schema is for CSV and JSON Lines: a Parquet file has its own")
    # Without merging, Spark takes one file's columns and drops those that only the others have.
    table = spark.read.parquet(*spark_paths(files.paths), mergeSchema=True)
    return _encode(table, table.count(), key)
