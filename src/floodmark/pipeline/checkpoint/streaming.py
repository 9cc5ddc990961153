"""Runs the loop under Structured Streaming, which plans the batches and keeps the query's state."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from pyspark.sql import DataFrame
from pyspark.sql.streaming.query import StreamingQuery

from floodmark.errors import FloodmarkError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.loop import Job, Loop
from floodmark.pipeline.checkpoint.positions import Ends, Positions
from floodmark.pipeline.checkpoint.spark_log import initial_offsets, planned_ends
from floodmark.pipeline.checkpoint.store import START_OVER, Checkpoint, Identity, Options
from floodmark.pipeline.sources.topic import offsets
from floodmark.pipeline.spark.plans import kafka_streams
from floodmark.pipeline.spark.shipping import for_driver
from floodmark.pipeline.topic import Topic

AsBatch: TypeAlias = Callable[[DataFrame, int], Batch]
"""Takes a batch's rows and number, and adds its counts and rejects."""

# A file's time may be this much behind the clock.
_CLOCK_SLACK_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Subscription:
    topic: Topic
    accepts_loss: bool
    start: Sequence[int] = ()
    """Where a new job begins, if not at the beginning."""

    def unread_after(self, checkpoint: Checkpoint | None, batch: int) -> list[range]:
        ends, name = self.start, self.topic.name
        if checkpoint is not None and batch >= 0:
            ends = planned_ends(checkpoint, batch, name)
        elif checkpoint is not None and checkpoint.is_planned(0):
            ends = initial_offsets(checkpoint, name)
        return offsets.unread(self.topic, ends, accept_loss=self.accepts_loss)

    def ranges_of(self, checkpoint: Checkpoint, batch: int) -> list[range]:
        ends = planned_ends(checkpoint, batch, self.topic.name)
        return offsets.up_to(self.unread_after(checkpoint, batch - 1), ends)


@dataclass(slots=True)
class Stream:
    """Under Spark Connect it is pickled and runs on the server, so it holds no DataFrame."""

    loop: Loop
    subscriptions: Sequence[Subscription]
    positions: Positions
    failure: FloodmarkError | None = None
    """Spark passes on only the text of what a batch raises."""
    _synced_at: float = field(default=0.0)

    @classmethod
    def resume(
        cls,
        job: Job,
        subscriptions: Sequence[Subscription],
        group: str,
        migrate: Callable[[Options], Options] = dict,
    ) -> Self:
        topics = [each.topic for each in subscriptions]
        identity = Identity(job.options, {topic.name: topic.id for topic in topics}, migrate)
        loop = Loop.resume(job, identity)
        stream = cls(loop, subscriptions, Positions(loop.checkpoint, topics, group))
        stream.check_offsets()
        stream.positions.resume(loop.next_batch - 1, stream._ends(loop.next_batch - 1))
        return stream

    def check_offsets(self) -> None:
        checkpoint = self.loop.checkpoint
        batch = checkpoint.next_batch()
        for each in self.subscriptions:
            each.unread_after(checkpoint, batch - 1)
            if checkpoint.is_planned(batch):
                # Spark will read that batch again, and would wait for offsets that are not there.
                offsets.check_reached(each.topic, planned_ends(checkpoint, batch, each.topic.name))

    def start(
        self,
        rows: DataFrame,
        output_mode: str,
        *,
        available_now: bool,
        as_batch: AsBatch | None = None,
    ) -> StreamingQuery:
        self.failure = None
        on_batch = for_driver(rows.sparkSession, _Callback(self, as_batch))
        writer = rows.writeStream.outputMode(output_mode).foreachBatch(on_batch)
        if available_now:
            writer = writer.trigger(availableNow=True)
        return writer.start(checkpointLocation=self.loop.checkpoint.log.address)

    def process(self, rows: DataFrame, sparks_number: int, as_batch: AsBatch | None) -> None:
        loop = self.loop
        number = loop.checkpoint.log_start + sparks_number
        loop.check_in_place()
        for each in self.subscriptions:
            each.topic.check_unchanged()
        if number == loop.next_batch:
            self.positions.before_batch(number, self._ends(number))
            loop.write(as_batch(rows, number) if as_batch else Batch(rows), self._sync)
        elif number == loop.next_batch - 1:
            # It has arrived, but the query's state advances only if the batch runs.
            rows.write.format("noop").mode("append").save()
        else:
            raise FloodmarkError(
                f"Spark is at batch {number} of checkpoint {loop.checkpoint}, "
                f"and {loop.job.sink} at batch {loop.next_batch}. {START_OVER}"
            )
        self.positions.publish(self._ends(number))

    def _sync(self, plan: Mapping[str, object]) -> None:
        """Spark syncs neither plan nor state, and a power loss must not leave the sink ahead."""
        if plan:
            self.loop.checkpoint.note_plan(self.loop.next_batch, plan)
        now = time.time()
        self.loop.checkpoint.folder.sync_changes(self._synced_at - _CLOCK_SLACK_SECONDS)
        self._synced_at = now

    def _ends(self, batch: int) -> Ends:
        names = (each.topic.name for each in self.subscriptions)
        return {name: planned_ends(self.loop.checkpoint, batch, name) for name in names}


@dataclass(frozen=True, slots=True)
class _Callback:
    stream: Stream
    as_batch: AsBatch | None

    def __call__(self, rows: DataFrame, number: int) -> None:
        try:
            self.stream.process(rows, number, self.as_batch)
        except FloodmarkError as error:
            self.stream.failure = error
            raise


def subscriptions_of(table: DataFrame) -> list[Subscription]:
    found = {}
    for options in kafka_streams(table):
        accepts_loss = options.get("failondataloss", "true").lower() == "false"
        for name in filter(None, map(str.strip, options.get("subscribe", "").split(","))):
            topic = Topic.existing(options["kafka.bootstrap.servers"], name)
            found[name] = Subscription(topic, accepts_loss)
    return list(found.values())
