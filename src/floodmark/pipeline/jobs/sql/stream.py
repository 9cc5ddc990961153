"""A query with a checkpoint, which runs as a stream into a topic."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame
from pyspark.sql.streaming.query import StreamingQuery
from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError, UsageError, warn
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.loop import Job
from floodmark.pipeline.checkpoint.positions import default_group
from floodmark.pipeline.checkpoint.store import Checkpoint, Identity, Options, locked
from floodmark.pipeline.checkpoint.streaming import Stream, Subscription
from floodmark.pipeline.jobs.sql.job import SqlJob, first_held_back
from floodmark.pipeline.jobs.sql.query import from_version_1, normal_form
from floodmark.pipeline.jobs.sql.tables import Table, batch_of, result_of
from floodmark.pipeline.progress import Step
from floodmark.pipeline.schema.store import store_schema
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sources.topic.reader import TopicReader
from floodmark.pipeline.spark.errors import root_cause
from floodmark.pipeline.spark.filesystems import locate
from floodmark.pipeline.spark.plans import why_not_streamable

_POLL_SECONDS = 0.5
_SCHEMAS = "schemas.json"


@dataclass(frozen=True, slots=True)
class SqlStream:
    sql: SqlJob
    target: Target
    columns: RecordColumns
    checkpoint: str
    output_mode: str | None = None
    group: str | None = None
    follow: bool = False
    accept_loss: bool = False
    new_job: bool = False

    def run(self) -> None:
        sql, folder = self.sql, locate(self.sql.spark, self.checkpoint)
        query, topics = sql.parse()
        self._check_topics(query.syntax.topics)
        subscriptions = [Subscription(topic, self.accept_loss) for topic in topics]
        held_back, options = first_held_back(topics), self._options()
        with locked(folder):
            identity = Identity(options, {each.name: each.id for each in topics}, self._migrate)
            earlier = Checkpoint.find(folder, identity)
            tables = [self._table(each, earlier) for each in subscriptions]
            result = result_of(sql.spark, query, tables, skip_bad=sql.skips_bad)
            mode, records = _output_mode(result, self.output_mode), self.columns.encode(result)

            options = {**options, "output mode": mode}
            sink, rejects = TopicSink(self.target), sql.rejects_folder()
            job = Job(sink, sql.progress, options, folder, rejects, self.new_job)
            group = self.group or default_group(self.target.name)
            stream = Stream.resume(job, subscriptions, group, self._migrate)
            schemas = {each.name: each.schema.jsonValue() for each in tables}
            stream.loop.checkpoint.save(_SCHEMAS, schemas)
            store_schema(self.target.create(), result.schema)
            self._run_stream(stream, records, tables, mode)
        sql.progress.held_back = held_back

    def _check_topics(self, names: Sequence[str]) -> None:
        if not names:
            raise UsageError("the query reads no topic, so it has no use for --checkpoint")
        if self.target.name in names:
            raise UsageError(
                f"the query reads topic {self.target.name}, so as a stream it would read its own "
                "rows without end: name another topic for --into"
            )

    def _options(self) -> Options:
        key, timestamp = (
            each if isinstance(each, str) else None
            for each in (self.columns.key, self.columns.timestamp)
        )
        query = normal_form(self.sql.spark, self.sql.text)
        return {"job": "sql", "query": query, "key": key, "timestamp": timestamp}

    def _migrate(self, options: Options) -> Options:
        if (recorded := options.get("query")) is None:
            return options
        return {**options, "query": from_version_1(self.sql.spark, recorded, self.sql.text)}

    def _table(self, subscription: Subscription, checkpoint: Checkpoint | None) -> Table:
        """Types that an earlier run used stay, so only the unread records are looked at."""
        topic, loss = subscription.topic, {"failOnDataLoss": json.dumps(not self.accept_loss)}
        reader = TopicReader(self.sql.spark, topic, loss)
        if (schema := self.sql.given_schema(topic)) is None:
            kept = checkpoint.load(_SCHEMAS).get(topic.name) if checkpoint else None
            last_batch = checkpoint.next_batch() - 1 if checkpoint else -1
            unread = subscription.unread_after(checkpoint, last_batch)
            schema = reader.find_schema(unread, kept and StructType.fromJson(kept))
        return Table(reader, schema, reader.read_stream(schema))

    def _run_stream(
        self, stream: Stream, records: DataFrame, tables: Sequence[Table], mode: str
    ) -> None:
        def as_batch(rows: DataFrame, number: int) -> Batch:
            ranges = {
                each.topic.name: each.ranges_of(stream.loop.checkpoint, number)
                for each in stream.subscriptions
            }
            return batch_of(rows, None, tables, ranges, skip_bad=self.sql.skips_bad)

        self.sql.progress.step = Step(f"Writing to topic {self.target.name}")
        try:
            _await(stream.start(records, mode, available_now=not self.follow, as_batch=as_batch))
        except StreamingQueryException as error:
            if stream.failure is None:
                stream.check_offsets()
            raise stream.failure or FloodmarkError(root_cause(error)) from error


def _output_mode(result: DataFrame, wanted: str | None) -> str:
    """Choose the mode in which the fewest rows are written more than once."""
    problem = None
    for mode in [wanted] if wanted else ["append", "update", "complete"]:
        if (reason := why_not_streamable(result, mode)) is None:
            if mode != "append" and not wanted:
                warn(
                    "the query's rows can change, so a batch may write a newer version of a row "
                    f"(output mode {mode}); with WATERMARK, each window is written once"
                )
            return str(mode)
        problem = problem or reason
    raise UsageError(f"Spark cannot run this query as a stream, as --checkpoint asks: {problem}")


def _await(query: StreamingQuery) -> None:
    reported = -1
    try:
        while True:
            has_ended = query.awaitTermination(_POLL_SECONDS)  # type: ignore[arg-type]
            for batch in query.recentProgress:
                late = sum(each.numRowsDroppedByWatermark for each in batch.stateOperators)
                if late and batch.batchId > reported:
                    reported = batch.batchId
                    warn(
                        f"batch {reported}: rows came after the watermark had passed their window, "
                        f"and are left out (at least {late:,}); a longer DELAY would keep them"
                    )
            if has_ended:
                return
    finally:
        query.stop()
