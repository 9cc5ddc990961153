"""A topic to Parquet files, or to a Delta or Iceberg table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pyspark.sql import DataFrame, SparkSession, functions

from floodmark.admin.offset_reset import parse_start
from floodmark.pipeline.checkpoint.positions import default_group
from floodmark.pipeline.jobs.common import TABLES, JobOptions
from floodmark.pipeline.output_formats import ChangeFormat, OutputFormat
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.schema.types import parse_schema
from floodmark.pipeline.sinks.destination import Destination
from floodmark.pipeline.sinks.table.upserts import as_changes
from floodmark.pipeline.sources.topic.decoded import Decoded
from floodmark.pipeline.sources.topic.reader import TopicReader, View
from floodmark.pipeline.sources.topic.source import TopicSource
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.topic import Topic


@dataclass(frozen=True, slots=True)
class ExportJob(JobOptions):
    topic: Topic
    folder: str
    """Or a table in the `catalog`."""
    format: OutputFormat = OutputFormat.PARQUET
    catalog: str | None = None
    partition_by: Sequence[str] = ()
    schema: str | None = None
    types: str | None = None
    start: str | None = None
    group: str | None = None
    accept_loss: bool = False
    upsert: bool | None = None
    """By default, for changes and for a topic that is a table, if the format allows."""
    cdc: ChangeFormat | None = None

    @property
    def destination(self) -> Destination:
        return Destination(self.folder, self.format, self.catalog, self.partition_by)

    def run(self, spark: SparkSession, progress: Progress) -> None:
        with spark_errors(f"cannot export topic {self.topic.name}"):
            tables = self.tables_among(spark, [self.topic])
            view = self._view(is_table=bool(tables))
            upsert = view is View.UPSERTS
            sink = self.destination.sink(
                spark, self.topic.id, upsert=upsert, accept_loss=self.accept_loss
            )
            options = {"job": "export", TABLES: " ".join(tables), "--cdc": self.cdc}
            options |= {"--from": self.start} if self.start else {}
            job = self.job(spark, progress, self.topic.servers, sink, options)
            self.check_rejects_apart([self.topic.name])
            self.destination.check_apart(spark, job.checkpoint, self.rejects)
            if job.checkpoint is None:
                sink.check_empty()  # now, before a long search for the columns
            given = parse_schema(self.schema), parse_schema(self.types, "--types")
            source = TopicSource(
                TopicReader(spark, self.topic, view, *given, parse_start(self.start), cdc=self.cdc),
                progress,
                self.group or default_group(self.destination.short_name),
                skip_bad=self.rejects is not None,
                follow=self.follow,
                accept_loss=self.accept_loss,
                written_changes=partial(sink.published, spark)
                if tables and view.has_deletions
                else None,
                as_rows=_as_upserts if upsert else Decoded.table,
            )
            job.run(source)

    def _view(self, *, is_table: bool) -> View:
        has_changes = is_table or self.cdc is not None
        can_upsert = self.format is not OutputFormat.PARQUET
        if self.upsert or (self.upsert is None and has_changes and can_upsert):
            return View.UPSERTS
        if not has_changes:
            return View.RECORDS
        # Rows are only ever added, so a job that goes on later writes the changes.
        is_once = self.checkpoint is None and self.start is None and self.cdc is None
        return View.LATEST if is_once else View.HISTORY


def _as_upserts(decoded: Decoded) -> DataFrame:
    place = functions.struct("partition", "offset", "timestamp")
    changes = as_changes(
        decoded.fields, functions.col("key_text"), functions.isnull("value"), place
    )
    return decoded.records.select(*(column.alias(name) for name, column in changes.items()))
