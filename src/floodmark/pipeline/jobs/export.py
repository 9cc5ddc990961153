"""A topic to Parquet."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import SparkSession

from floodmark.errors import UsageError
from floodmark.pipeline.checkpoint.loop import Job
from floodmark.pipeline.checkpoint.positions import default_group
from floodmark.pipeline.jobs.common import JobOptions
from floodmark.pipeline.location import HIDDEN_PREFIXES, Location
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.schema.types import parse_schema
from floodmark.pipeline.sinks.parquet import ParquetSink
from floodmark.pipeline.sources.topic.reader import TopicReader
from floodmark.pipeline.sources.topic.source import TopicSource
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.spark.filesystems import locate
from floodmark.pipeline.topic import Topic


@dataclass(frozen=True, slots=True)
class ExportJob(JobOptions):
    topic: Topic
    folder: str
    schema: str | None = None
    partition_by: Sequence[str] = ()
    group: str | None = None
    accept_loss: bool = False

    def run(self, spark: SparkSession, progress: Progress) -> None:
        with spark_errors(f"cannot export topic {self.topic.name}"):
            folder = locate(spark, self.folder)
            sink = ParquetSink(folder, self.partition_by, accept_loss=self.accept_loss)
            job = self.job(spark, progress, sink, {"job": "export", "--schema": self.schema})
            _check_apart(job, folder)
            if job.checkpoint is None:
                sink.check_empty()  # now, before a long search for the columns
            source = TopicSource(
                TopicReader(spark, self.topic),
                progress,
                self.group or default_group(folder.name),
                parse_schema(self.schema),
                skip_bad=self.rejects is not None,
                follow=self.follow,
                accept_loss=self.accept_loss,
            )
            job.run(source)


def _check_apart(job: Job, folder: Location) -> None:
    """Readers of the folder must find its rows there, and nothing else."""
    if job.rejects and job.rejects.is_within(folder):
        raise UsageError(f"--rejects {job.rejects} would be read as part of {folder}")
    if job.checkpoint and job.checkpoint.is_within(folder):
        below = job.checkpoint.address.removeprefix(f"{folder.address}/")
        if not below.startswith(HIDDEN_PREFIXES):
            raise UsageError(
                f"--checkpoint {job.checkpoint} would be read as part of {folder}: "
                f"name a folder elsewhere, or {folder / '_checkpoint'}"
            )
