"""What the commands that read and write have in common."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pyspark.sql import SparkSession

from floodmark.errors import UsageError
from floodmark.pipeline.checkpoint.loop import Job
from floodmark.pipeline.checkpoint.store import Checkpoint, Options
from floodmark.pipeline.location import Location
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.sinks.rejects import TOPIC_PREFIX, FolderRejects, Rejects
from floodmark.pipeline.sinks.sink import Sink
from floodmark.pipeline.sinks.topic.rejects import TopicRejects
from floodmark.pipeline.spark.filesystems import locate
from floodmark.pipeline.topic import Topic

TABLES = "tables"
"""The option that records which topics a job reads as tables."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobOptions:
    checkpoint: str | None = None
    rejects: str | None = None
    max_rejects: int | None = None
    follow: bool = False
    new_job: bool = False

    def folder_of_checkpoint(self, spark: SparkSession) -> Location | None:
        return None if self.checkpoint is None else locate(spark, self.checkpoint)

    def check_rejects_apart(self, topics: Collection[str]) -> None:
        if self.rejects in [TOPIC_PREFIX + name for name in topics]:
            raise UsageError(f"--rejects {self.rejects} is one of the job's own topics")

    def tables_among(self, spark: SparkSession, topics: Sequence[Topic]) -> list[str]:
        """A job that has begun goes on as it did, whatever the topics' settings are now."""
        folder = self.folder_of_checkpoint(spark)
        if (recorded := folder and Checkpoint.recorded_option(folder, TABLES)) is not None:
            return str(recorded).split()
        return sorted(topic.name for topic in topics if topic.is_table())

    def job(
        self, spark: SparkSession, progress: Progress, servers: str, sink: Sink, options: Options
    ) -> Job:
        folder, rejects = self.folder_of_checkpoint(spark), rejects_at(spark, servers, self.rejects)
        return Job(sink, progress, options, folder, rejects, self.new_job, self.max_rejects)


def rejects_at(spark: SparkSession, servers: str, name: str | None) -> Rejects | None:
    if name is None:
        return None
    if not name.startswith(TOPIC_PREFIX):
        return FolderRejects(locate(spark, name))
    # Loaded only here, since a query that prints its result should not wait for Arrow.

    return TopicRejects(servers, name.removeprefix(TOPIC_PREFIX))
