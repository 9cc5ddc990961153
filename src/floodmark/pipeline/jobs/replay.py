"""Rejected records back into a topic."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, SparkSession, functions

from floodmark.errors import UsageError, warn
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.positions import default_group
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.jobs.common import JobOptions
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.schema.names import listed, literal
from floodmark.pipeline.sinks.rejects import NO_JOB, TOPIC_PREFIX
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sources.files.listing import list_files
from floodmark.pipeline.sources.files.options import FileOptions, Format
from floodmark.pipeline.sources.files.source import FileSource
from floodmark.pipeline.sources.source import Source
from floodmark.pipeline.sources.topic.reader import REPLAY_HEADER, TopicReader
from floodmark.pipeline.sources.topic.source import TopicSource
from floodmark.pipeline.topic import Topic

_HEADERS = "ARRAY<STRUCT<key: STRING, value: BINARY>>"
_REJECT = f"topic STRING, key BINARY, headers {_HEADERS}, bytes BINARY, text STRING, job STRING"


@dataclass(frozen=True, slots=True)
class ReplayJob(JobOptions):
    name: str
    target: Target

    def run(self, spark: SparkSession, progress: Progress) -> None:
        target = self.target
        if target.is_compacted():
            raise UsageError(
                f"topic {target.name} is compacted, so an old record would replace its key's "
                "newer one: write the key's current row instead"
            )
        source: Source
        job_ids = set[str]()
        if self.name.startswith(TOPIC_PREFIX):
            topic = Topic.existing(target.servers, self.name.removeprefix(TOPIC_PREFIX))
            source = TopicSource(
                TopicReader(spark, topic), progress, default_group(f"replay-{target.name}")
            )
        else:
            files, options = list_files(spark, [self.name]), FileOptions(format=Format.JSONL)
            job_ids = {
                id_ for file in files for id_ in re.findall(r"-rejects-(\w+)\.", file.address)
            }
            source = FileSource(spark, progress, [self.name], files, options, None)
        job = self.job(spark, progress, target.servers, TopicSink(target), {"job": "replay"})
        job.run(_Originals(source, target.name, job_ids.pop() if len(job_ids) == 1 else None))


@dataclass(frozen=True, slots=True)
class _Originals:
    """The records that a source's rejects stand for."""

    source: Source
    target: str
    job_id: str | None
    """Version 1 named a reject's job only in the name of its file."""

    @property
    def topics(self) -> Sequence[Topic]:
        return self.source.topics

    def read_all(self) -> Batch:
        return self._converted(self.source.read_all())

    def read_from(self, checkpoint: Checkpoint, first: int) -> Iterator[Batch]:
        return map(self._converted, self.source.read_from(checkpoint, first))

    def _converted(self, batch: Batch) -> Batch:
        is_table = "value" not in batch.rows.columns
        text = functions.to_json(functions.struct("*")) if is_table else functions.col("value")
        rejects = batch.rows.select(functions.from_json(text, _REJECT).alias("r")).select("r.*")
        rejects = rejects.fillna({"job": self.job_id}) if self.job_id else rejects
        return replace(
            batch, rows=self._records(self._of_one_topic(rejects)), schema=None, expected_rows=None
        )

    def _of_one_topic(self, rejects: DataFrame) -> DataFrame:
        topics = sorted(str(name) for (name,) in rejects.select("topic").distinct().collect())
        if len(topics) < 2:
            return rejects
        if self.target not in topics:
            raise UsageError(
                f"the rejects come from {listed(topics)}: give one of those as --topic"
            )
        warn(
            f"the rejects come from {listed(topics)}, and only those of {self.target} are replayed"
        )
        return rejects.where(functions.col("topic") == self.target)

    def _records(self, rejects: DataFrame) -> DataFrame:
        is_unchanged = "(text <=> make_valid_utf8(string(bytes)))"
        is_object = "json_object_keys(text) IS NOT NULL"
        not_a_record = literal("a file's row that is no JSON object must be mended, and ingested")
        own = f"filter(coalesce(headers, array()), each -> each.key != '{REPLAY_HEADER}')"
        job = "coalesce(job, raise_error('a reject names no job: replay one file at a time'))"
        header = f"array(named_struct('key', '{REPLAY_HEADER}', 'value', binary({job})))"
        # A mended record that no job with a checkpoint has rejected is for every reader.
        for_one_job = (
            f"topic <=> {literal(self.target)} AND ({is_unchanged} OR NOT job <=> '{NO_JOB}')"
        )
        return rejects.selectExpr(
            "key",
            f"CASE WHEN topic IS NULL AND NOT {is_object} THEN raise_error({not_a_record}) "
            f"WHEN {is_unchanged} THEN bytes ELSE binary(text) END AS value",
            f"if({for_one_job}, concat({own}, {header}), {own}) AS headers",
        )
