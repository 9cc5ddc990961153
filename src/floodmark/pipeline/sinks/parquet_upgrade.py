"""Writes a folder's earlier files again when its columns change.

Readers take the columns from one of the files. They would miss a new one, and DuckDB would round
fractions to the first file's whole numbers. Each file is replaced in one step, under its own name,
so a kill doubles no row, and the next run finishes the work.
"""

from collections import defaultdict
from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.location import Location
from floodmark.pipeline.schema.conversion import Defaults, converted, default_of
from floodmark.pipeline.schema.names import named
from floodmark.pipeline.sinks.folder import OutputFolder, files_under, folders_between
from floodmark.pipeline.sinks.partition_folders import Partitioning
from floodmark.pipeline.spark.filesystems import as_pattern
from floodmark.pipeline.spark.literals import small_table
from floodmark.pipeline.spark.parquet_footer import declared_columns

_FILE, _ROW, _FOLDERS = "floodmark_file", "floodmark_row", "floodmark_folders"


def upgrade(
    spark: SparkSession,
    output: OutputFolder,
    schema: StructType,
    partitioning: Partitioning,
    defaults: Defaults,
) -> None:
    in_folders = set(partitioning.columns) - partitioning.in_files
    stored = StructType([field for field in schema if field.name not in in_folders])
    by_declaration = defaultdict(list)
    for _, file in output.own_files():
        by_declaration[declared_columns(spark, file.address)].append(file)
    rewriting = output.for_other_work("upgrade")
    for files in by_declaration.values():
        table = _converted(spark, output.folder, files, stored, partitioning, defaults)
        in_order = table.repartition(_FILE).sortWithinPartitions(_FILE, _ROW).drop(_ROW)
        with rewriting.staged(in_order.write.partitionBy(_FILE).parquet) as staged:
            for file in files:
                if not (new := staged / f"{_FILE}={file.name}").exists():
                    table.drop(_FILE, _ROW).limit(0).write.parquet(new.address)
                [part] = files_under(new)
                output.move_in(part, file)
                path = partitioning.renamed(folders_between(output.folder, file))
                if (target := output.folder / "/".join([*path, file.name])).address != file.address:
                    target.parent.make_folder()
                    file.move_to(target)
                for each in (file, target):
                    each.parent.sync()
    output.remove_empty_folders()


def _converted(
    spark: SparkSession,
    folder: Location,
    files: Sequence[Location],
    schema: StructType,
    partitioning: Partitioning,
    defaults: Defaults,
) -> DataFrame:
    old = spark.read.parquet(*(as_pattern(file.address) for file in files))
    if dropped := [name for name in old.columns if name not in schema.names]:
        raise FloodmarkError(f"{folder} has the column {dropped[0]!r}, which --schema lacks")
    places = [
        {_FILE: file.name, _FOLDERS: partitioning.values_in(folders_between(folder, file))}
        for file in files
    ]
    metadata = old.metadataColumn("_metadata")
    rows = old.withColumns({_FILE: metadata["file_name"], _ROW: metadata["row_index"]}).join(
        small_table(spark, places, f"{_FILE} STRING, {_FOLDERS} MAP<STRING, STRING>"), _FILE
    )
    columns = (
        converted(
            named(each.name), old.schema[each.name].dataType, each.dataType, each.name, defaults
        )
        if each.name in old.columns
        else functions.col(_FOLDERS)[each.name].cast(each.dataType)
        if each.name in partitioning.columns
        else default_of(each.dataType, defaults, (each.name,))
        for each in schema
    )
    return rows.select(
        *(c.alias(name) for c, name in zip(columns, schema.names, strict=True)), _FILE, _ROW
    )
