"""Turn files of any format into checked records: a key, and a JSON object as the value."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

from floodmark.errors import UsageError
from floodmark.pipeline.schema.types import parse_schema
from floodmark.pipeline.sources.files.column_names import some_files
from floodmark.pipeline.sources.files.csv_files import read_csv_files
from floodmark.pipeline.sources.files.json_files import read_json_files
from floodmark.pipeline.sources.files.listing import InputFile
from floodmark.pipeline.sources.files.options import FileOptions, Format, format_of
from floodmark.pipeline.sources.files.parquet_files import folder_columns, read_parquet_files
from floodmark.pipeline.sources.files.reading import Reading, Records
from floodmark.pipeline.spark.errors import spark_errors

__all__ = ["Records", "read_records"]

_READERS: dict[Format, Callable[[Reading], Records]] = {
    Format.CSV: read_csv_files,
    Format.TSV: read_csv_files,
    Format.JSON: read_json_files,
    Format.JSONL: read_json_files,
    Format.PARQUET: read_parquet_files,
}


def read_records(
    spark: SparkSession,
    files: Sequence[InputFile],
    options: FileOptions,
    *,
    known: StructType | None = None,
    max_bytes: int | None = None,
    keep_going: bool = False,
) -> Records:
    """Check every row, and fail on the first bad one unless `keep_going`.

    A column takes its type in `known` if its values fit that unchanged. A row whose key and value
    are together longer than `max_bytes` is bad.
    """
    schema = parse_schema(options.schema)
    if not files:
        nothing = spark.range(0).selectExpr("string(NULL) key", "string(NULL) value", "0 rank")
        return Records(nothing, 0, schema)
    readers = {_READERS[format_of(str(file), options.format)]: file for file in files}
    if len(readers) > 1:
        examples = " and ".join(map(str, readers.values()))
        raise UsageError(f"give files of one format at a time, not {examples}")
    (read,) = readers

    reading = Reading(spark, files, options, schema, known or StructType(), max_bytes, keep_going)
    others = " or another of the files" if len(files) > 1 else ""
    with spark_errors(f"cannot read {files[0]}{others}"):
        records = read(reading)
    in_folders = [str(file) for file in files if folder_columns(file)]
    if in_folders and read is not read_parquet_files:
        note = f"{some_files(in_folders)}: name=value folders become columns only for Parquet."
        return replace(records, notes=(*records.notes, note))
    return records
