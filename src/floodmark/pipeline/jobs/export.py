"""A topic to Parquet."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pyspark.sql import SparkSession

from floodmark.admin.offset_reset import parse_start
from floodmark.errors import UsageError
from floodmark.pipeline.checkpoint.loop import Job
from floodmark.pipeline.checkpoint.positions import default_group
from floodmark.pipeline.jobs.common import TABLES, JobOptions
from floodmark.pipeline.location import HIDDEN_PREFIXES, Location
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.schema.types import parse_schema
from floodmark.pipeline.sinks.parquet import ParquetSink
from floodmark.pipeline.sinks.rejects import FolderRejects
from floodmark.pipeline.sources.topic.reader import TopicReader, View
from floodmark.pipeline.sources.topic.source import TopicSource
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.spark.filesystems import locate
from floodmark.pipeline.topic import Topic


@dataclass(frozen=True, slots=True)
class ExportJob(JobOptions):
    topic: Topic
    folder: str
    schema: str | None = None
    types: str | None = None
    start: str | None = None
    partition_by: Sequence[str] = ()
    group: str | None = None
    accept_loss: bool = False

    def run(self, spark: SparkSession, progress: Progress) -> None:
        with spark_errors(f"cannot export topic {self.topic.name}"):
            folder, tables = locate(spark, self.folder), self.tables_among(spark, [self.topic])
            sink = ParquetSink(folder, self.partition_by, accept_loss=self.accept_loss)
            options = {"job": "export", TABLES: " ".join(tables)}
            options |= {"--from": self.start} if self.start else {}
            job = self.job(spark, progress, self.topic.servers, sink, options)
            self.check_rejects_apart([self.topic.name])
            _check_apart(job, folder)
            if job.checkpoint is None:
                sink.check_empty()  # now, before a long search for the columns
            reader = self._reader(spark, is_table=bool(tables))
            source = TopicSource(
                reader,
                progress,
                self.group or default_group(folder.name),
                skip_bad=self.rejects is not None,
                follow=self.follow,
                accept_loss=self.accept_loss,
                written_changes=partial(sink.published, spark)
                if reader.view is View.HISTORY
                else None,
            )
            job.run(source)

    def _reader(self, spark: SparkSession, *, is_table: bool) -> TopicReader:
        """Files are only ever added, so a job that goes on later writes a table's changes."""
        view = View.RECORDS
        if is_table:
            view = View.LATEST if self.checkpoint is None and self.start is None else View.HISTORY
        given = parse_schema(self.schema), parse_schema(self.types, "--types")
        return TopicReader(spark, self.topic, view, *given, parse_start(self.start))


def _check_apart(job: Job, folder: Location) -> None:
    """Readers of the folder must find its rows there, and nothing else."""
    if isinstance(job.rejects, FolderRejects) and job.rejects.folder.is_within(folder):
        raise UsageError(f"--rejects {job.rejects} would be read as part of {folder}")
    if job.checkpoint and job.checkpoint.is_within(folder):
        below = job.checkpoint.address.removeprefix(f"{folder.address}/")
        if not below.startswith(HIDDEN_PREFIXES):
            raise UsageError(
                f"--checkpoint {job.checkpoint} would be read as part of {folder}: "
                f"name a folder elsewhere, or {folder / '_checkpoint'}"
            )
