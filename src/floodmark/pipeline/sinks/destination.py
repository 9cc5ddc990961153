"""A folder or a table, as a user names it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pyspark.sql import SparkSession

from floodmark.errors import UsageError
from floodmark.pipeline.lakehouse import iceberg, within_reach
from floodmark.pipeline.location import HIDDEN_PREFIXES, Location
from floodmark.pipeline.output_formats import OutputFormat
from floodmark.pipeline.sinks.parquet import ParquetSink
from floodmark.pipeline.sinks.rejects import TOPIC_PREFIX
from floodmark.pipeline.sinks.table.delta import DeltaTable
from floodmark.pipeline.sinks.table.sink import TableSink
from floodmark.pipeline.sinks.table.table import Table
from floodmark.pipeline.spark.filesystems import locate, locator


@dataclass(frozen=True, slots=True)
class Destination:
    name: str
    """A folder, or a table in the `catalog`."""
    format: OutputFormat = OutputFormat.PARQUET
    catalog: str | None = None
    partition_by: Sequence[str] = ()

    @property
    def short_name(self) -> str:
        return self.name if self.catalog else os.path.basename(os.path.abspath(self.name))

    def sink(
        self, spark: SparkSession, run_name: str | None, *, upsert: bool, accept_loss: bool = False
    ) -> ParquetSink | TableSink:
        """`run_name` tells a command without a checkpoint from the table's other writers."""
        if self.format is not OutputFormat.PARQUET:
            return TableSink(self._table(spark), self.partition_by, run_name, upsert=upsert)
        if upsert:
            raise UsageError(
                "rows in Parquet files cannot be updated: give --format delta or iceberg"
            )
        return ParquetSink(locate(spark, self.name), self.partition_by, accept_loss=accept_loss)

    def check_apart(
        self, spark: SparkSession, checkpoint: Location | None, rejects: str | None
    ) -> None:
        """Readers of the folder must find its rows there, and nothing else."""
        if self.catalog is not None:
            return
        folder = locate(spark, self.name)
        is_folder = rejects is not None and not rejects.startswith(TOPIC_PREFIX)
        if is_folder and (place := locate(spark, str(rejects))).is_within(folder):
            raise UsageError(f"--rejects {place} would be read as part of {folder}")
        if checkpoint and checkpoint.is_within(folder):
            below = checkpoint.address.removeprefix(f"{folder.address.rstrip('/')}/")
            if not below.startswith(HIDDEN_PREFIXES):
                raise UsageError(
                    f"--checkpoint {checkpoint} would be read as part of {folder}: "
                    f"name a folder elsewhere, or {folder / '_checkpoint'}"
                )

    def _table(self, spark: SparkSession) -> Table:
        if self.format is OutputFormat.DELTA:
            return DeltaTable(within_reach(locate(spark, self.name)))
        iceberg.require("writing an Iceberg table")
        from floodmark.pipeline.lakehouse.iceberg_folder import FolderCatalog
        from floodmark.pipeline.sinks.table.iceberg import IcebergTable

        catalog: Callable[[], object]
        if self.catalog is None:
            folder = within_reach(locate(spark, self.name))
            name, catalog, identity = str(folder), partial(FolderCatalog, folder), folder.address
        elif "." not in self.name:
            raise UsageError(f"a catalog's table is named NAMESPACE.NAME, not {self.name!r}")
        else:
            name, catalog = self.name, partial(iceberg.named_catalog, self.catalog)
            identity = f"{self.catalog} {name}"
        return IcebergTable(name, catalog, locator(spark), identity)
