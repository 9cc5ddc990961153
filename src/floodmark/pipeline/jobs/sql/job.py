"""Runs a query once, or as a stream into a topic."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from pyspark.errors import AnalysisException, StreamingQueryException
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.streaming.query import StreamingQuery
from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError, UsageError, warn
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.formats.json.values import as_json
from floodmark.pipeline.identifiers import new_id, short_hash
from floodmark.pipeline.jobs.sql.query import Query
from floodmark.pipeline.jobs.sql.tables import Table, count_and_reject, result_of
from floodmark.pipeline.location import Location
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.schema.types import parse_schema
from floodmark.pipeline.sinks.rejects import Rejects
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.destination import Destination
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.stream import StreamToTopic, ends_of
from floodmark.pipeline.sources.topic import connector
from floodmark.pipeline.sources.topic import offsets as positions
from floodmark.pipeline.sources.topic.rows import find_schema
from floodmark.pipeline.spark.errors import root_cause
from floodmark.pipeline.topic import Topic

_POLL_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class StreamOptions:
    checkpoint: str
    output_mode: str | None = None
    group: str | None = None
    follow: bool = False
    accept_loss: bool = False


@dataclass(slots=True)
class SqlJob:
    spark: SparkSession
    progress: Progress
    servers: str
    text: str
    schemas: Mapping[str | None, str] = field(default_factory=dict)
    """By topic, or under None for a query of one topic."""
    rejects: str | None = None

    def result(self) -> DataFrame:
        """Return the query's rows. The caller reports `progress.blockage` after using them."""
        query, topics = self._parse()
        self.progress.blockage = _first_blockage(topics)
        tables, ranges = self._tables_now(topics)
        result = result_of(self.spark, query, tables, skip_bad=self.rejects is not None)
        if rejects := self._rejects(new_id()):
            self.progress.counts = count_and_reject(self.spark, tables, ranges, rejects, 0)
        self.progress.step = Step("Running the query", _size(ranges))
        return result

    def write_once(self, destination: Destination, columns: RecordColumns) -> None:
        query, topics = self._parse()
        if blockage := _first_blockage(topics):
            raise FloodmarkError(blockage)
        tables, ranges = self._tables_now(topics)
        result = result_of(self.spark, query, tables, skip_bad=self.rejects is not None)
        records = columns.encode(result)
        tally = count_and_reject(self.spark, tables, ranges, self._rejects(new_id()), 0)
        job_id = short_hash(f"{destination.name} {query.text}")
        self.progress.step = Step(f"Writing to {destination.name}", _size(ranges))
        with TopicSink.once(destination.topic(), job_id) as sink:
            self.progress.counts = replace(tally, written=sink.write(records, result.schema))

    def write_stream(
        self, destination: Destination, columns: RecordColumns, options: StreamOptions
    ) -> None:
        query, topics = self._parse()
        if not topics:
            raise UsageError("the query reads no topic, so it has no use for --checkpoint")
        if destination.name in query.topics:
            raise UsageError(
                f"the query reads topic {destination.name}, so as a stream it would read its own "
                "rows without end: name another topic for --into"
            )
        folder = Location.of(self.spark, options.checkpoint)
        facts = {"job": "sql", "query": " ".join(query.text.split()), "key": _name(columns.key)}
        blockage = _first_blockage(topics)
        tables = self._streams(topics, Checkpoint.find(folder, facts, topics), options)
        result = result_of(self.spark, query, tables, skip_bad=self.rejects is not None)
        mode = _output_mode(result, options.output_mode)
        stream = StreamToTopic(result, columns, destination, folder, facts, options.group)
        checkpoint, rejects = stream.checkpoint, self._rejects(stream.checkpoint.id)
        read = Counts()

        def before_batch(batch: int) -> None:
            nonlocal read
            ranges = {each.name: _ranges_of(checkpoint, batch, each, options) for each in topics}
            read = count_and_reject(self.spark, tables, ranges, rejects, batch)

        def after_batch(rows: int) -> None:
            self.progress.counts += replace(read, written=rows)

        stream.before_batch, stream.after_batch = before_batch, after_batch
        with checkpoint.locked():
            checkpoint.keep(
                "schemas", {each.topic.name: each.schema.jsonValue() for each in tables}
            )
            self.progress.step = Step(f"Writing to {destination.name}")
            try:
                _await(stream.start(mode, available_now=not options.follow))
            except StreamingQueryException as error:
                if not options.accept_loss:
                    stream.check_sources()
                raise stream.failure or FloodmarkError(root_cause(error)) from error
        self.progress.blockage = blockage

    def _parse(self) -> tuple[Query, list[Topic]]:
        query = Query.parse(self.spark, self.text)
        if None in self.schemas and len(query.topics) != 1:
            raise UsageError("the query does not read exactly one topic: write --schema TOPIC=DDL")
        if unknown := self.schemas.keys() - {None, *query.topics}:
            raise UsageError(f"--schema names topic {unknown.pop()}, which the query does not read")
        self.progress.step = Step("Finding the columns")
        return query, [Topic.existing(self.servers, name) for name in query.topics]

    def _given_schema(self, topic: Topic) -> StructType | None:
        return parse_schema(self.schemas.get(topic.name, self.schemas.get(None)))

    def _rejects(self, job_id: str) -> Rejects | None:
        return Rejects.at(self.spark, self.rejects, job_id)

    def _tables_now(self, topics: list[Topic]) -> tuple[list[Table], dict[str, list[range]]]:
        ranges = {topic.name: topic.offsets() for topic in topics}
        tables = [
            Table(
                topic,
                self._given_schema(topic) or find_schema(self.spark, topic, ranges[topic.name]),
                connector.read_ranges(self.spark, topic, ranges[topic.name]),
            )
            for topic in topics
        ]
        return tables, ranges

    def _streams(
        self, topics: list[Topic], checkpoint: Checkpoint | None, options: StreamOptions
    ) -> list[Table]:
        """Types that an earlier run used stay, so only the unread records are looked at."""
        kept = {} if checkpoint is None else checkpoint.kept("schemas")
        tables = []
        for topic in topics:
            if (schema := self._given_schema(topic)) is None:
                read = (
                    ends_of(checkpoint, checkpoint.next_batch() - 1, topic.name)
                    if checkpoint
                    else []
                )
                earlier = StructType.fromJson(kept[topic.name]) if topic.name in kept else None
                unread = positions.unread(topic, read, accept_loss=options.accept_loss)
                schema = find_schema(self.spark, topic, unread, earlier)
            loss = {"failOnDataLoss": json.dumps(not options.accept_loss)}
            tables.append(Table(topic, schema, connector.read_stream(self.spark, topic, loss)))
        return tables


def as_texts(result: DataFrame, most: int) -> list[tuple[str | None, ...]]:
    renamed = result.toDF(*map(str, range(len(result.columns))))
    rows = renamed.select(*(renamed[name].cast("string") for name in renamed.columns))
    return [tuple(row) for row in rows.take(most)]


def as_objects(result: DataFrame) -> Iterator[str]:
    objects = result.select(as_json(functions.struct("*")))
    return (text for (text,) in objects.toLocalIterator(prefetchPartitions=True))


def _name(choice: object) -> str | None:
    return choice if isinstance(choice, str) else None


def _size(ranges: Mapping[str, list[range]]) -> int:
    return sum(len(span) for spans in ranges.values() for span in spans)


def _first_blockage(topics: list[Topic]) -> str | None:
    return next(filter(None, map(positions.blockage, topics)), None)


def _ranges_of(
    checkpoint: Checkpoint, batch: int, topic: Topic, options: StreamOptions
) -> list[range]:
    before = ends_of(checkpoint, batch - 1, topic.name)
    ahead = positions.unread(topic, before, accept_loss=options.accept_loss)
    ends = ends_of(checkpoint, batch, topic.name)
    return [
        range(span.start, max(span.start, ends[index] if index < len(ends) else 0))
        for index, span in enumerate(ahead)
    ]


def _output_mode(result: DataFrame, wanted: str | None) -> str:
    """Choose the mode in which the fewest rows are written more than once."""
    jvm = result.sparkSession._jvm
    assert jvm is not None
    catalyst = jvm.org.apache.spark.sql.catalyst
    problem = None
    for mode in [wanted] if wanted else ["append", "update", "complete"]:
        try:
            catalyst.analysis.UnsupportedOperationChecker.checkForStreaming(
                result._jdf.queryExecution().analyzed(),
                catalyst.streaming.InternalOutputModes.apply(mode),
            )
        except AnalysisException as error:
            problem = problem or root_cause(error)
        else:
            if mode != "append" and not wanted:
                warn(
                    "the query's rows can change, so a batch may write a newer version of a row "
                    f"(output mode {mode}); with WATERMARK, each window is written once"
                )
            return mode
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
