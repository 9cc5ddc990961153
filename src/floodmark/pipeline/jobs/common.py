"""What the commands that write have in common."""

from dataclasses import dataclass

from pyspark.sql import SparkSession

from floodmark.pipeline.checkpoint.loop import Job
from floodmark.pipeline.checkpoint.store import Options
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.sinks.sink import Sink
from floodmark.pipeline.spark.filesystems import locate


@dataclass(frozen=True, slots=True, kw_only=True)
class JobOptions:
    checkpoint: str | None = None
    rejects: str | None = None
    follow: bool = False
    new_job: bool = False

    def job(self, spark: SparkSession, progress: Progress, sink: Sink, options: Options) -> Job:
        checkpoint, rejects = (
            None if name is None else locate(spark, name)
            for name in (self.checkpoint, self.rejects)
        )
        return Job(sink, progress, options, checkpoint, rejects, self.new_job)
