"""Files to a topic."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import SparkSession

from floodmark.errors import UsageError
from floodmark.pipeline.jobs.common import JobOptions
from floodmark.pipeline.jobs.preview import Preview, preview
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.sinks.rejects import TOPIC_PREFIX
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
    key: Sequence[str] = ()

    def run(self, spark: SparkSession, progress: Progress) -> None:
        self._check_apart(spark)
        self.check_rejects_apart([self.target.name])
        if not self.key and self.target.is_compacted():
            raise UsageError("each record of a compacted topic needs a key: give --key")
        source = self._source(spark, progress, skip_bad=self.rejects is not None)
        run_name = " ".join([self.target.name, *(file.address for file in source.files)])
        sink = TopicSink(self.target, run_name)
        options = {"job": "ingest", "key": ",".join(self.key) or None, **self.target.options}
        self.job(spark, progress, self.target.servers, sink, options).run(source)

    def preview(self, spark: SparkSession, progress: Progress) -> Preview:
        source = self._source(spark, progress, skip_bad=True)
        return preview(source, self.folder_of_checkpoint(spark))

    def _source(self, spark: SparkSession, progress: Progress, *, skip_bad: bool) -> FileSource:
        files = list_files(spark, self.names)
        return FileSource(
            spark,
            progress,
            self.names,
            files,
            self.options,
            self.target,
            self.key,
            skip_bad,
            self.follow,
        )

    def _check_apart(self, spark: SparkSession) -> None:
        inputs = [locate(spark, name) for name in self.names]
        for flag, name in (("--checkpoint", self.checkpoint), ("--rejects", self.rejects)):
            is_folder = name is not None and not name.startswith(TOPIC_PREFIX)
            if is_folder and any(map(locate(spark, str(name)).is_within, inputs)):
                raise UsageError(f"{flag} {name} would be read as input: name a folder elsewhere")
