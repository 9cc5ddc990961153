"""Runs a streaming query into the sink, and watches the topics that it reads."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql.streaming.query import StreamingQuery

from floodmark.errors import FloodmarkError
from floodmark.pipeline.checkpoint.store import START_OVER, Checkpoint
from floodmark.pipeline.location import Location
from floodmark.pipeline.scala import items
from floodmark.pipeline.schema.store import store_schema
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.destination import Destination
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sources.topic import offsets as positions
from floodmark.pipeline.topic import Topic


@dataclass(frozen=True, slots=True)
class Source:
    topic: Topic
    accepts_loss: bool


class StreamToTopic:
    def __init__(
        self,
        table: DataFrame,
        columns: RecordColumns,
        destination: Destination,
        folder: Location,
        facts: Mapping[str, str | None],
        group: str | None,
    ) -> None:
        self._schema, self._records = table.schema, columns.encode(table)
        self.sources = _sources_of(table)
        self.group = group or positions.default_group(destination.name)
        self.failure: FloodmarkError | None = None
        """Spark passes on only the text of what a batch raises."""
        self.before_batch: Callable[[int], None] = lambda batch: None
        self.after_batch: Callable[[int], None] = lambda rows: None
        self._topic, self.checkpoint = destination.with_checkpoint(
            folder, facts, [source.topic for source in self.sources]
        )

    def check_sources(self) -> None:
        batch = self.checkpoint.next_batch() - 1
        for source in self.sources:
            read = ends_of(self.checkpoint, batch, source.topic.name)
            positions.unread(source.topic, read, accept_loss=source.accepts_loss)

    def start(self, output_mode: str, *, available_now: bool) -> StreamingQuery:
        self.check_sources()
        sink = TopicSink.resume(self._topic, self.checkpoint)
        store_schema(self._topic, self._schema)
        self._publish(sink.next_batch - 1)

        def on_batch(records: DataFrame, batch: int) -> None:
            try:
                self._write(sink, records, batch)
            except FloodmarkError as error:
                self.failure = error
                raise

        writer = self._records.writeStream.outputMode(output_mode).foreachBatch(on_batch)
        if available_now:
            writer = writer.trigger(availableNow=True)
        return writer.start(checkpointLocation=self.checkpoint.folder.address)

    def _write(self, sink: TopicSink, records: DataFrame, batch: int) -> None:
        for source in self.sources:
            source.topic.check_unchanged()
        if batch == sink.next_batch:
            self.before_batch(batch)
            self.after_batch(sink.write(records, None))
        elif batch == sink.next_batch - 1:
            # It has arrived, but the query's state advances only if the batch runs.
            records.write.format("noop").mode("append").save()
        else:
            raise FloodmarkError(
                f"Spark is at batch {batch} of checkpoint {self.checkpoint}, "
                f"and topic {self._topic.name} at batch {sink.next_batch}. {START_OVER}"
            )
        self._publish(batch)

    def _publish(self, batch: int) -> None:
        for source in self.sources:
            if ends := ends_of(self.checkpoint, batch, source.topic.name):
                positions.publish(source.topic, self.group, ends)


def ends_of(checkpoint: Checkpoint, batch: int, topic: str) -> list[int]:
    """Return where Spark planned a batch to end in each partition; nothing before the first."""
    if batch < 0:
        return []
    # A version and the query's settings come first, then a line for each source.
    for line in checkpoint.plan_text(batch).splitlines()[2:]:
        try:
            ends = json.loads(line[line.find("{") :])[topic]
            return [int(ends[str(index)]) for index in range(len(ends))]
        except (KeyError, TypeError, ValueError):
            continue  # another source's
    return []


def _sources_of(table: DataFrame) -> list[Source]:
    sources = {}
    for leaf in items(table._jdf.queryExecution().analyzed().collectLeaves()):
        if leaf.nodeName() == "StreamingRelationV2" and leaf.sourceName() == "kafka":
            options = dict(leaf.extraOptions())
            accepts_loss = options.get("failondataloss", "true").lower() == "false"
            for name in filter(None, map(str.strip, options.get("subscribe", "").split(","))):
                topic = Topic.existing(options["kafka.bootstrap.servers"], name)
                sources[name] = Source(topic, accepts_loss)
    return list(sources.values())
