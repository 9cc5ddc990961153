"""Turn files of any format into checked records: a key, and a JSON object as the value."""

from collections.abc import Callable, Iterator, Sequence

from pyspark.sql import SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from floodmark.errors import UsageError
from floodmark.pipeline.schema.types import parse_schema
from floodmark.pipeline.sources.files.column_names import matching
from floodmark.pipeline.sources.files.conventions import Conventions
from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.json.reader import read_json
from floodmark.pipeline.sources.files.options import FileOptions, Format, format_of, is_archive
from floodmark.pipeline.sources.files.scan import FileScan, Records, remote_stream
from floodmark.pipeline.sources.files.streams import members_of
from floodmark.pipeline.sources.files.typed.reader import read_typed
from floodmark.pipeline.sources.files.untyped.reader import read_untyped
from floodmark.pipeline.spark.errors import spark_errors

__all__ = ["Records", "read_records"]

_READERS: dict[Format, Callable[[FileScan], Records]] = {
    Format.CSV: read_untyped,
    Format.TSV: read_untyped,
    Format.WORKBOOK: read_untyped,
    Format.JSON: read_json,
    Format.JSONL: read_json,
    Format.PARQUET: read_typed,
    Format.ARROW: read_typed,
    Format.ORC: read_typed,
    Format.AVRO: read_typed,
}


def read_records(
    spark: SparkSession,
    files: Sequence[InputFile],
    options: FileOptions,
    *,
    key: Sequence[str] = (),
    known: StructType | None = None,
    conventions: Conventions | None = None,
    max_bytes: int | None = None,
    keep_going: bool = False,
) -> Records:
    """Check every row, and fail on the first bad one unless `keep_going`.

    A column takes its type in `known` if its values fit that unchanged. A row whose key and value
    are together longer than `max_bytes` is bad. A key of several columns is left null.
    """
    schema = parse_schema(options.schema)
    if not files:
        nothing = spark.range(0).selectExpr("string(NULL) key", "string(NULL) value", "0 rank")
        return Records(nothing, 0, schema)
    files = list(_unpacked(spark, files))
    readers = {
        read_typed if file.table else _READERS[format_of(str(file), options.format)]: file
        for file in files
    }
    if len(readers) > 1:
        examples = " and ".join(map(str, readers.values()))
        raise UsageError(f"give files of one format at a time, not {examples}")
    (read,) = readers

    scan = FileScan(
        spark,
        files,
        options,
        schema and _with_folder_columns(schema, files),
        key,
        known or StructType(),
        conventions or Conventions(),
        max_bytes,
        keep_going,
    )
    others = " or another of the files" if len(files) > 1 else ""
    with spark_errors(f"cannot read {files[0]}{others}", unless_ours=True):
        return read(scan)


def _unpacked(spark: SparkSession, files: Sequence[InputFile]) -> Iterator[InputFile]:
    for file in files:
        if is_archive(file.address) and not file.table:
            yield from members_of(file, remote_stream(spark, file))
        else:
            yield file


def _with_folder_columns(schema: StructType, files: Sequence[InputFile]) -> StructType:
    """A schema need not name what is not in the files themselves."""
    names = dict.fromkeys(name for file in files for name in file.folder_columns())
    others = (StructField(name, StringType()) for name in names if not matching(name, schema.names))
    return StructType([*schema, *others])
