"""Has Spark write and read a table's data files."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import BooleanType, DateType, IntegralType, StringType, StructType

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.identifiers import new_id
from floodmark.pipeline.location import HIDDEN_PREFIXES, Location
from floodmark.pipeline.schema.names import listed, named
from floodmark.pipeline.sinks.folder import folders_between
from floodmark.pipeline.sinks.table.table import (
    KEY,
    WORK_FOLDER,
    DataFile,
    Table,
    Version,
    data_file_name,
)
from floodmark.pipeline.sources.files.streams import stream_of
from floodmark.pipeline.spark.filesystems import as_pattern
from floodmark.pipeline.spark.literals import small_table
from floodmark.pipeline.spark.sessions import temporary_settings

FILE = "_floodmark_file"
"""A column with the number of the file that a row was read from."""
ROWS_IN_A_KEYED_FILE = 250_000
"""One changed key has its whole file written again."""
_SETTINGS = {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}
_PARTITION_TYPES = (StringType, IntegralType, BooleanType, DateType)
_NULL = "null"


@dataclass(frozen=True, slots=True)
class TableFiles:
    table: Table
    job_id: str
    is_keyed: bool
    """Each file then holds a narrow range of keys, so that a change touches few of them."""

    def write(self, rows: DataFrame, partition_by: Sequence[str]) -> list[DataFile]:
        """Return new files, which are in place and on disk, and not yet part of the table."""
        staging = self.own("staging") / new_id()
        folders = {
            f"floodmark_{number}": self._folder_name(rows, name)
            for number, name in enumerate(partition_by)
        }
        stored = rows.withColumns(folders) if folders else rows
        if not self.table.keeps_partition_columns:
            stored = stored.drop(*partition_by)
        if self.is_keyed:
            stored = stored.repartitionByRange(*folders, KEY).sortWithinPartitions(*folders, KEY)
        writer = stored.write.partitionBy(*folders).option(
            "maxRecordsPerFile", ROWS_IN_A_KEYED_FILE * self.is_keyed
        )
        try:
            (staging / "intact").write_text("")
            with temporary_settings(rows.sparkSession, _SETTINGS):
                writer.parquet((staging / "files").address)
            written = [
                each for each in (staging / "files").walk() if _is_data(staging / "files", each)
            ]
            if not (staging / "intact").exists():
                raise FloodmarkError(f"another copy of this job is writing to {self.table}")
            found = [self._move_in(staging / "files", each, partition_by) for each in written]
        finally:
            with suppress(FloodmarkError):
                staging.delete()
        return [each for each in found if each is not None]

    def read(self, spark: SparkSession, version: Version, files: Sequence[DataFile]) -> DataFrame:
        """Return their rows, with FILE."""
        if reason := version.why_not_rewritable():
            raise FloodmarkError(
                f"{self.table} can only be appended to, in the types that it has: {reason}"
            )
        outside = {name: number for number, name in enumerate(version.partition_by)}
        stored = StructType([each for each in version.schema if each.name not in outside])
        paths = [as_pattern(each.address) for each in files]
        rows = spark.read.schema(stored).option("recursiveFileLookup", True).parquet(*paths)
        places = [
            {"path": each.address, "number": number, "partition": each.partition}
            for number, each in enumerate(files)
        ]
        known = small_table(spark, places, "path STRING, number INT, partition ARRAY<STRING>")
        known = known.select(functions.struct("*").alias(FILE))
        path = functions.replace(
            rows.metadataColumn("_metadata")["file_path"], functions.lit("+"), functions.lit("%2B")
        )
        path = functions.regexp_replace(functions.url_decode(path), "^file:/+", "file:/")
        rows = rows.withColumn("_floodmark_path", path).join(
            known, named("_floodmark_path") == known[FILE]["path"], "left"
        )
        # Were Spark to spell a path in another way, an inner join would drop its rows unseen.
        place = functions.coalesce(
            FILE, functions.raise_error("rows came from a file that the table does not list")
        )
        columns = (
            place["partition"][outside[each.name]].cast(each.dataType)
            if each.name in outside
            else named(each.name)
            for each in version.schema
        )
        named_columns = (
            each.alias(name) for each, name in zip(columns, version.schema.names, strict=True)
        )
        return rows.select(*named_columns, place["number"].alias(FILE))

    def discard_staged(self) -> None:
        """A copy of the job may be writing there, and must notice before it misses a file."""
        staging = self.own("staging")
        for name in staging.names():
            (staging / name / "intact").delete()
        staging.delete()

    def own(self, name: str) -> Location:
        """Return a file or folder for this job's work, where the table's readers do not look."""
        folder = self.table.folder()
        assert folder is not None
        return folder / WORK_FOLDER / f"{name}-{self.job_id}"

    def _folder_name(self, rows: DataFrame, name: str) -> Column:
        """In hex, since Spark's own names for folders take some text for null."""
        text = named(name).cast("string")
        if not self.table.keeps_partition_columns:
            problem = (
                f"Delta would read the empty text in partition column {name} as null: replace it "
                "with sql first"
            )
            text = functions.when(text == "", functions.raise_error(problem)).otherwise(text)
        return functions.coalesce(
            functions.concat(functions.lit("x"), functions.hex(text)), functions.lit(_NULL)
        )

    def _move_in(
        self, staged: Location, file: Location, partition_by: Sequence[str]
    ) -> DataFile | None:
        import pyarrow.parquet

        footer = pyarrow.parquet.read_metadata(stream_of(file, size := file.size()))
        if not footer.num_rows:
            return None
        spelled = (each.partition("=")[2] for each in folders_between(staged, file))
        values = tuple(
            None if each == _NULL else bytes.fromhex(each[1:]).decode() for each in spelled
        )
        target = self.table.place_of(
            data_file_name(self.job_id), list(zip(partition_by, values, strict=True))
        )
        target.parent.make_folder()
        file.sync()
        file.move_to(target)
        target.parent.sync()
        return DataFile(target.address, size, footer.num_rows, values, native=footer)


def check_partitioning(schema: StructType, partition_by: Sequence[str]) -> None:
    for name in partition_by:
        if name not in schema.names:
            raise UsageError(
                f"--partition-by {name!r} is not among the columns {listed(schema.names)}"
            )
        if not isinstance(kind := schema[name].dataType, _PARTITION_TYPES) or name == KEY:
            raise UsageError(
                f"--partition-by {name!r} is {kind.simpleString().upper()}: name a column of text, "
                "whole numbers, "
                f"booleans or dates, other than {KEY}"
            )
    if len(set(partition_by)) < len(partition_by) or len(partition_by) == len(schema):
        raise UsageError("--partition-by must name each column once, and leave one out")


def _is_data(top: Location, file: Location) -> bool:
    return not any(
        each.startswith(HIDDEN_PREFIXES) for each in [*folders_between(top, file), file.name]
    )
