"""A topic as a source whose batches are ranges of offsets."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pyspark.sql import Observation
from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.positions import Positions
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.schema.types import readable
from floodmark.pipeline.sources.topic import offsets
from floodmark.pipeline.sources.topic.connector import MAX_RECORDS_IN_A_BATCH
from floodmark.pipeline.sources.topic.decoded import counts_of
from floodmark.pipeline.sources.topic.reader import TopicReader
from floodmark.pipeline.topic import Topic

_POLL_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class TopicSource:
    reader: TopicReader
    progress: Progress
    group: str
    schema: StructType | None = None
    skip_bad: bool = False
    follow: bool = False
    accept_loss: bool = False

    @property
    def topics(self) -> Sequence[Topic]:
        return [self.reader.topic]

    def read_all(self) -> Batch:
        if held_back := offsets.held_back(self.reader.topic):
            raise FloodmarkError(held_back)
        ranges = self.reader.topic.offsets()
        return self._batch(ranges, self._first_schema(ranges))

    def read_from(self, checkpoint: Checkpoint, first: int) -> Iterator[Batch]:
        topic, positions = self.reader.topic, Positions(checkpoint, self.topics, self.group)
        ends: list[int] = checkpoint.plan_of(first - 1)["ends"] if first else []
        # Readers take the columns from one of the files, so all batches must have the same.
        schema = StructType.fromJson(checkpoint.plan_of(first - 1)["schema"]) if first else None
        held_back = None if self.follow else offsets.held_back(topic)
        ahead = offsets.unread(topic, ends, accept_loss=self.accept_loss)
        goal = None if self.follow else [span.stop for span in ahead]
        positions.resume(first - 1, {topic.name: ends})

        for number in itertools.count(first):
            if not any(ahead := self._wait_for_records(ends, goal)):
                break
            schema = schema or self._first_schema(ahead)
            share = max(1, MAX_RECORDS_IN_A_BATCH // sum(map(bool, ahead)))
            ranges = [span[:share] for span in ahead]
            ends = [span.stop for span in ranges]
            positions.before_batch(number, {topic.name: ends})
            yield self._batch(ranges, schema)
            checkpoint.forget(number - 1)
            positions.publish({topic.name: ends})
        self.progress.held_back = held_back

    def _wait_for_records(self, ends: Sequence[int], goal: Sequence[int] | None) -> list[range]:
        """With a goal, return at once what lies before it."""
        while True:
            ahead = offsets.unread(self.reader.topic, ends, accept_loss=self.accept_loss)
            if goal is not None:
                return offsets.up_to(ahead, goal)
            if any(ahead):
                return ahead
            self.progress.step = Step("Waiting for records")
            time.sleep(_POLL_SECONDS)

    def _first_schema(self, ranges: Sequence[range]) -> StructType:
        self.progress.step = Step("Finding the columns", sum(map(len, ranges)))
        return readable(self.schema or self.reader.find_schema(ranges))

    def _batch(self, ranges: Sequence[range], schema: StructType) -> Batch:
        decoded, observation = self.reader.read(ranges, schema), Observation()
        counted = decoded.observed(observation)
        return Batch(
            (counted.skipping_bad() if self.skip_bad else counted.failing_on_bad()).table(),
            count=lambda: counts_of(observation.get),
            rejects=decoded.rejects,
            plan={"ends": [span.stop for span in ranges], "schema": schema.jsonValue()},
            records_to_read=sum(map(len, ranges)),
        )
