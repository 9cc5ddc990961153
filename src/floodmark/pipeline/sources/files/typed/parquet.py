"""Parquet files. Spark reads those whose types it knows, and pyarrow the others."""

import re
from typing import Any

import pyarrow
import pyarrow.parquet

from floodmark.pipeline.sources.files.streams import Stream
from floodmark.pipeline.sources.files.typed.arrow_types import HAS_INTERVALS, spark_knows

_SPARKS_CODECS = {"UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD"}
_BEYOND_SPARK = re.compile(r"\w+ (?:Interval|Geometry|Geography)|BYTE_ARRAY Decimal")
_ROWS_IN_A_BATCH = 10_000


def read(stream: Stream) -> Any:
    file = _open(stream)
    if "(Variant" in str(file.schema):
        raise ValueError(
            "it has a VARIANT beside a type that Spark lacks; save the VARIANT as JSON"
        )
    has_intervals = any(each.endswith(" Interval") for each in _leaf_types(file))
    schema = file.schema_arrow.with_metadata({HAS_INTERVALS: ""} if has_intervals else {})
    return pyarrow.RecordBatchReader.from_batches(schema, file.iter_batches(_ROWS_IN_A_BATCH))


def is_empty(stream: Stream) -> bool:
    return not _open(stream).metadata.num_rows


def declaration_for_spark(stream: Stream) -> str | None:
    """Return the columns as the file declares them, or None if Spark would fail or misread it."""
    file = _open(stream)
    groups = map(file.metadata.row_group, range(min(file.num_row_groups, 1)))
    codecs = {group.column(at).compression for group in groups for at in range(group.num_columns)}
    if (
        codecs <= _SPARKS_CODECS
        and not any(_BEYOND_SPARK.match(each) for each in _leaf_types(file))
        and all(map(spark_knows, file.schema_arrow))
    ):
        # The first line is the object's address in memory.
        return str(file.schema).partition("\n")[2]
    return None


def _open(stream: Stream) -> Any:
    # Nanoseconds do not span the years that the old INT96 timestamps can hold.
    return pyarrow.parquet.ParquetFile(
        stream, coerce_int96_timestamp_unit="us", page_checksum_verification=True
    )


def _leaf_types(file: Any) -> list[str]:
    columns = map(file.schema.column, range(len(file.schema)))
    return [f"{column.physical_type} {column.logical_type}" for column in columns]
