"""Files to a topic."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import SparkSession

from floodmark.errors import UsageError
from floodmark.pipeline.jobs.common import JobOptions
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sources.files.listing import list_files
from floodmark.pipeline.sources.files.options import FileOptions
from floodmark.pipeline.sources.files.source import FileSource
from floodmark.pipeline.spark.filesystems import locate


@dataclass(frozen=True, slots=True)
class IngestJob(JobOptions):
    names: Sequence[str]
    target: Target
    options: FileOptions

    def run(self, spark: SparkSession, progress: Progress) -> None:
        self._check_apart(spark)
        files = list_files(spark, self.names)
        source = FileSource(
            spark,
            progress,
            self.names,
            files,
            self.options,
            self.target,
            skip_bad=self.rejects is not None,
            follow=self.follow,
        )
        run_name = " ".join([self.target.name, *(file.address for file in files)])
        sink = TopicSink(self.target, run_name)
        self.job(spark, progress, sink, {"job": "ingest", "key": self.options.key}).run(source)

    def _check_apart(self, spark: SparkSession) -> None:
        inputs = [locate(spark, name) for name in self.names]
        for flag, name in (("--checkpoint", self.checkpoint), ("--rejects", self.rejects)):
            if name is not None and any(map(locate(spark, name).is_within, inputs)):
                raise UsageError(f"{flag} {name} would be read as input: name a folder elsewhere")
