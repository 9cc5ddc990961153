"""What every format's reader is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from floodmark.pipeline.sources.files.column_names import ColumnNames
from floodmark.pipeline.sources.files.listing import InputFile
from floodmark.pipeline.sources.files.options import FileOptions


@dataclass(frozen=True, slots=True)
class Reading:
    spark: SparkSession
    files: Sequence[InputFile]  # A file's index here is its rank.
    options: FileOptions
    schema: StructType | None  # from --schema
    known: StructType
    max_bytes: int | None
    keep_going: bool

    def column_names(self) -> ColumnNames:
        return ColumnNames((self.schema or self.known).names)


@dataclass(frozen=True, slots=True)
class Records:
    # The good rows: `key`, `value` and the `rank` of their file. Ordered by Spark's partition and
    # the position in it, a file's rows are in the file's order.
    frame: DataFrame
    count: int
    schema: StructType | None  # None for JSON that goes as it is
    rejects: DataFrame | None = None  # `file`, `row`, `bytes` and `reason`
    rejected: int = 0
    notes: tuple[str, ...] = ()
